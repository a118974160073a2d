"""Add columns to a sheet's XML as it streams past, and leave the rest of it as it is."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, time
from decimal import Decimal
from io import TextIOWrapper
from typing import IO, Any
from xml.sax import ContentHandler, parse
from xml.sax.saxutils import XMLGenerator, escape

from openpyxl.utils import column_index_from_string, get_column_letter
from openpyxl.utils.datetime import to_excel
from openpyxl.worksheet.cell_range import CellRange

from hf_bert_repro.io.places import Shown

from .spool import as_text

# A workbook spells a character that XML cannot hold as _x000B_, so a text that looks like that is spelt too.
_UNSPELLABLE = re.compile(r"[\0-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")


@dataclass
class NewColumns:
    """The cells to add to the right of the column `after`. Rows and columns are counted from 1."""

    after: int
    width: int
    last_row: int
    rows: Iterator[tuple[int, Sequence[object]]]  # each row's number and values, in order
    header_row: int | None = None
    header_style: str | None = None
    date_styles: Mapping[type, str] = field(default_factory=dict)

    def widened(self, cells: str) -> str:
        """Return a range such as A1:C9 with the new columns in it, if it is the range of the table that they join."""
        span = CellRange(cells)
        if (span.min_row, span.max_col) == (self.header_row, self.after):
            span.expand(right=self.width)
        return span.coord


class _Position:
    """The row and the column that a parser has reached. A row or a cell need not state its own."""

    def __init__(self) -> None:
        self.row = self.column = 0
        self.in_cells = False  # elsewhere, a drawing's anchor has an element named `row` too

    def enter(self, name: str, attributes: Mapping[str, str]) -> str:
        """Note the start of an element, and return its name without the prefix."""
        tag = name.rpartition(":")[2]
        self.in_cells = self.in_cells or tag == "sheetData"
        if self.in_cells and tag == "row":
            self.row, self.column = int(attributes.get("r") or self.row + 1), 0
        elif self.in_cells and tag == "c":
            letters = attributes.get("r", "").rstrip("0123456789")
            self.column = column_index_from_string(letters) if letters else self.column + 1
        return tag

    def leave(self, name: str) -> str:
        tag = name.rpartition(":")[2]
        self.in_cells = self.in_cells and tag != "sheetData"
        return tag


class SheetSurvey(ContentHandler):
    """A parser that finds the last column in use from `first_row` down, and the style of the last cell in that row."""

    def __init__(self, sheet: IO[bytes], first_row: int) -> None:
        super().__init__()
        self.last_column = 0
        self.last_style: str | None = None
        self._first_row, self._at, self._style = first_row, _Position(), None
        parse(sheet, self)

    def startElement(self, name: str, attrs: Any) -> None:
        at = self._at
        tag = at.enter(name, attrs)
        if tag == "c":
            self._style = attrs.get("s")
        elif tag in ("v", "f", "is") and at.in_cells and at.row >= self._first_row:
            self.last_column = max(self.last_column, at.column)
            if at.row == self._first_row:
                self.last_style = self._style
        elif tag == "mergeCell" and (merged := CellRange(attrs["ref"])).max_row >= self._first_row:
            self.last_column = max(self.last_column, merged.max_col)

    def endElement(self, name: str) -> None:
        self._at.leave(name)


def add_columns(sheet: IO[bytes], output: IO[bytes], new: NewColumns) -> None:
    with TextIOWrapper(output, "utf-8", newline="") as text:
        parse(sheet, _Copier(text, new))


class _Copier(XMLGenerator):
    def __init__(self, output: TextIOWrapper, new: NewColumns) -> None:
        super().__init__(output, "UTF-8", short_empty_elements=True)
        self._new, self._at, self._prefix = new, _Position(), ""
        self._next = next(new.rows, None)
        self._unwritten: Sequence[object] | None = None  # the new values of the row that is open
        self._dropping = False

    def startElement(self, name: str, attrs: Any) -> None:
        new, at, attributes = self._new, self._at, dict(attrs)
        tag = at.enter(name, attributes)
        if tag == "sheetData":
            self._prefix = name.removesuffix(tag)
        elif tag == "dimension":
            attributes["ref"] = self._with_new_cells(attributes["ref"])
        elif tag == "autoFilter" and "ref" in attributes:  # sorting by it would otherwise leave the new cells behind
            attributes["ref"] = new.widened(attributes["ref"])
        elif tag == "row" and at.in_cells:
            self._write_rows_before(at.row)
            attributes["r"] = str(at.row)
            attributes.pop("spans", None)  # an optional hint of the columns in use
            if self._next and self._next[0] == at.row:
                self._unwritten, self._next = self._next[1], next(new.rows, None)
        elif tag == "c" and at.column > new.after and self._unwritten is not None:
            self._dropping = at.column <= new.after + new.width  # it is empty, and has only a style
            if not self._dropping:
                self._finish_row()
        if not self._dropping:
            super().startElement(name, attributes)  # type: ignore[arg-type]

    def endElement(self, name: str) -> None:
        tag = self._at.leave(name)
        if self._dropping:
            self._dropping = tag != "c"
            return
        if tag == "row":
            self._finish_row()
        elif tag == "sheetData":
            self._write_rows_before(self._new.last_row + 1)
        super().endElement(name)

    def characters(self, content: str) -> None:
        self._write_markup(escape(content, {"\r": "&#13;"}))  # a bare one would be read as a line feed

    def _write_markup(self, markup: str) -> None:
        self.ignorableWhitespace(markup)  # the base class's only way to write text unescaped

    def _with_new_cells(self, cells: str) -> str:
        span = CellRange(cells)
        column, row = max(span.max_col, self._new.after + self._new.width), max(span.max_row, self._new.last_row)
        return CellRange(min_col=span.min_col, min_row=span.min_row, max_col=column, max_row=row).coord

    def _finish_row(self) -> None:
        if self._unwritten is not None:
            self._write_markup(self._cells(self._at.row, self._unwritten))
            self._unwritten = None

    def _write_rows_before(self, limit: int) -> None:
        """Write the new rows that the sheet does not have."""
        while self._next and self._next[0] < limit:
            number, values = self._next
            self._write_markup(f'<{self._prefix}row r="{number}">{self._cells(number, values)}</{self._prefix}row>')
            self._next = next(self._new.rows, None)

    def _cells(self, row: int, values: Sequence[object]) -> str:
        new = self._new
        style = new.header_style if row == new.header_row else None
        places = ((f"{get_column_letter(column)}{row}", value) for column, value in enumerate(values, new.after + 1))
        return "".join(cell_xml(self._prefix, place, value, style, new.date_styles) for place, value in places)


def cell_xml(prefix: str, place: str, value: object, style: str | None, date_styles: Mapping[type, str]) -> str:
    """Return a cell's XML. What Excel would round or shift is text: a long id, a time with a zone, an early day."""
    value, p = value.stored if isinstance(value, Shown) else value, prefix
    dates = [style for kind, style in date_styles.items() if isinstance(value, kind)]
    if isinstance(value, bool):
        kind, content = "b", f"<{p}v>{value:d}</{p}v>"
    elif isinstance(value, int | float | Decimal) and _is_exact(value):
        kind, content = "n", f"<{p}v>{str(float(value)).removesuffix('.0')}</{p}v>"
    elif dates and isinstance(value, date | time) and _is_plain_date(value):
        kind, content, style = "n", f"<{p}v>{to_excel(value)}</{p}v>", dates[0]
    elif text := as_text(value):
        text = escape(_UNSPELLABLE.sub(lambda match: f"_x{ord(match[0]):04X}_", text))
        kind, content = "inlineStr", f'<{p}is><{p}t xml:space="preserve">{text}</{p}t></{p}is>'
    else:
        return ""
    styled = f' s="{style}"' if style else ""
    return f'<{p}c r="{place}"{styled} t="{kind}">{content}</{p}c>'


def _is_exact(number: int | float | Decimal) -> bool:
    return -1e308 < number < 1e308 and (isinstance(number, float) or len(Decimal(number).as_tuple().digits) <= 15)


def _is_plain_date(value: date | time) -> bool:
    return not getattr(value, "tzinfo", None) and getattr(value, "year", 1901) > 1900
