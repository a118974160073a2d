"""Move a sheet's rows and set some of its cells, in its XML. Formats, results of formulas and links go with them."""

import re
from collections.abc import Collection, Iterator, Mapping
from html import unescape
from typing import NamedTuple
from xml.sax.saxutils import escape

from openpyxl.formula.tokenizer import TokenizerError
from openpyxl.formula.translate import Translator, TranslatorError
from openpyxl.utils import column_index_from_string, get_column_letter
from openpyxl.worksheet.cell_range import CellRange

from .formulas import RowMoves
from .sheet_xml import cell_xml

Changes = Mapping[int, Mapping[int, object]]  # new values, by the row's old number and then by column


def element(name: str) -> re.Pattern[str]:
    """Return a pattern for an element that does not nest. Its groups are the prefix, the attributes and the content."""
    return re.compile(rf"<(\w+:|){name}((?:\s[^<>]*?)?)(?:/>|>(.*?)</\1{name}>)", re.DOTALL)


def attribute(attributes: str, name: str) -> str:
    match = re.search(rf"""\s{name}=(["'])(.*?)\1""", attributes)
    return match[2] if match else ""


def without(attributes: str, *names: str) -> str:
    return re.sub(rf"""\s(?:{"|".join(names)})=(["']).*?\1""", "", attributes)


_SHEET_DATA, _ROW, _CELL, _FORMULA = map(element, ("sheetData", "row", "c", "f"))
_MERGES, _MERGE, _LINK = map(element, ("mergeCells", "mergeCell", "hyperlink"))


class _Cell(NamedTuple):
    attributes: str  # without its place
    content: str


class SheetEdit:
    """One pass over a sheet. On any other sheet than that of `moves`, only the formulas change."""

    def __init__(self, moves: RowMoves, *, on_sheet: bool) -> None:
        self._moves, self._on_sheet = moves, on_sheet
        self._shared: dict[str, Translator] = {}
        self.frozen = 0  # the number of formulas that could not follow, and were replaced by their results

    def apply(self, xml: str, changes: Changes, shown: Collection[int] = ()) -> str:
        """Return the edited sheet. The rows `shown` are visible afterwards, even if a filter had hidden them."""
        if not (data := _SHEET_DATA.search(xml)) or not data[3]:
            return xml
        prefix, before, after = data[1], xml[: data.start(3)], xml[data.end(3) :]
        torn: list[CellRange] = []
        if self._on_sheet:
            after = _MERGES.sub(lambda merges: self._merges(merges, torn), after)
            after = _LINK.sub(lambda link: with_moved_ref(link[0], self._moves), after)
        rows, number = {}, 0
        repeated: dict[str, _Cell] = {}  # the top cell of each torn range, which its other rows now get
        for row in _ROW.finditer(xml, data.start(3), data.end(3)):
            number = int(attribute(row[2], "r") or number + 1)
            new = self._moves[number] if self._on_sheet else number
            ranges = [span for span in torn if span.min_row <= number <= span.max_row]
            if new == number and not (ranges or number in changes or number in shown or f"<{prefix}f" in row[0]):
                rows[new] = row[0]
                continue
            cells = dict(self._cells(row[3] or "", number))
            for span in ranges:
                cells[span.min_col] = repeated.setdefault(span.coord, cells.get(span.min_col, _Cell("", "")))
            attributes = without(row[2], "r", "spans", *(["hidden"] if number in shown else []))
            content = _cells_xml(prefix, new, cells, changes.get(number, {}))
            rows[new] = f'<{prefix}row r="{new}"{attributes}>{content}</{prefix}row>'
        return "".join([before, *(rows[number] for number in sorted(rows)), after])

    def _cells(self, row: str, number: int) -> Iterator[tuple[int, _Cell]]:
        column = 0
        for cell in _CELL.finditer(row):
            letters = attribute(cell[2], "r").rstrip("0123456789")
            column = column_index_from_string(letters) if letters else column + 1
            attributes, content = without(cell[2], "r"), cell[3] or ""
            if formula := _FORMULA.search(content):
                followed = self._followed(formula, f"{get_column_letter(column)}{number}")
                content = content[: formula.start()] + followed + content[formula.end() :]
                if not followed:
                    self.frozen += 1
                    attributes = without(attributes, "cm")  # which marks a formula that spills
            yield column, _Cell(attributes, content)

    def _followed(self, formula: re.Match[str], place: str) -> str:
        """Return the element of a formula that reads what this one did, or nothing."""
        prefix, attributes, text = formula[1], formula[2], unescape(formula[3] or "")
        kind = attribute(attributes, "t")
        if kind == "shared":  # only the first of a column of like formulas is spelt out
            try:
                if text:
                    self._shared[attribute(attributes, "si")] = Translator(f"={text}", place)
                text = self._shared[attribute(attributes, "si")].translate_formula(place)[1:]
            except (KeyError, TokenizerError, TranslatorError):
                return ""
            attributes = without(attributes, "t", "si", "ref")
        elif kind in ("array", "dataTable") and self._on_sheet:
            return ""
        if (followed := self._moves.followed(text, on_sheet=self._on_sheet)) is None:
            return ""
        return f"<{prefix}f{attributes}>{escape(followed)}</{prefix}f>"

    def _merges(self, merges: re.Match[str], torn: list[CellRange]) -> str:
        """Return the merged ranges that stay whole, and add to `torn` those whose rows part."""
        kept = []
        for merge in _MERGE.finditer(merges[3] or ""):
            span = CellRange(attribute(merge[2], "ref"))
            if span.max_row > span.min_row and any(row in self._moves.numbers for row, _ in span.left):
                torn.append(span)
            else:
                kept.append(with_moved_ref(merge[0], self._moves))
        return f"<{merges[1]}mergeCells>{''.join(kept)}</{merges[1]}mergeCells>" if kept else ""


def with_moved_ref(xml: str, moves: RowMoves) -> str:
    """Return the XML with the `ref` of each element, such as a link or a comment, at its row's new place."""

    def moved(match: re.Match[str]) -> str:
        return f'{match[1]}"{moves.reference(match[2]) or match[2]}"'

    return re.sub(r"""(<[^<>]*\sref=)["']([A-Z0-9:]+)["']""", moved, xml)


def _cells_xml(prefix: str, row: int, cells: Mapping[int, _Cell], changes: Mapping[int, object]) -> str:
    parts = []
    for column in sorted({*cells, *changes}):
        place, (attributes, content) = f"{get_column_letter(column)}{row}", cells.get(column, _Cell("", ""))
        if column in changes:
            parts.append(cell_xml(prefix, place, changes[column], attribute(attributes, "s"), {}))
        else:
            parts.append(f'<{prefix}c r="{place}"{attributes}>{content}</{prefix}c>')
    return "".join(parts)
