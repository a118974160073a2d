"""Write the user's workbook with new columns, or a new one. A text never becomes a number, a formula or a link.

The rows are added to a copy of the workbook's parts. Loading and saving it with openpyxl would drop the results of its
formulas, which every reader but Excel depends on, as well as shapes and the newer kinds of drop-down list and format.
"""

import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, datetime, time
from io import BytesIO
from itertools import chain
from pathlib import Path
from typing import IO
from xml.etree import ElementTree
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from openpyxl import Workbook
from openpyxl.cell import Cell
from openpyxl.packaging.relationship import get_dependents, get_rels_path
from openpyxl.styles import Font
from openpyxl.utils import get_column_letter
from openpyxl.worksheet.table import Table, TableColumn
from openpyxl.xml.constants import ARC_CONTENT_TYPES, XLSM, XLSX
from openpyxl.xml.functions import fromstring, tostring

from hf_bert_repro.console import notice
from hf_bert_repro.io.tables.spreadsheet import SpreadsheetTable

from .sheet_xml import NewColumns, SheetSurvey, add_columns
from .spool import Rows, as_text

NEW_SHEET = "Sheet1"

_DATE_FORMATS = {datetime: "yyyy-mm-dd hh:mm:ss", date: "yyyy-mm-dd", time: "hh:mm:ss"}
_MACRO_ENTRY = re.compile(rb"<[^<>]*vbaProject[^<>]*/>")
_XML_PER_SPOOLED_BYTE = 15  # a generous bound, which tells zipfile when a part needs its 64-bit form


def write_new_workbook(path: Path | IO[bytes], rows: Rows) -> None:
    book = Workbook()
    sheet = book.active
    sheet.title, sheet.freeze_panes = NEW_SHEET, "A2"
    sample = next(rows.batches(), [])[:200]
    for place, column in enumerate(rows.columns, 1):
        longest = max(len(as_text(cell)) for cell in (column, *(row.get(column) for row in sample)))
        sheet.column_dimensions[get_column_letter(place)].width = min(longest, 60) + 2

    def style(name: str, value: object) -> str:
        setattr(cell := Cell(sheet), name, value)
        return str(cell.style_id)

    new = NewColumns(
        after=0,
        width=len(rows.columns),
        last_row=rows.count + 1,
        rows=enumerate(chain([rows.columns], ([row.get(column) for column in rows.columns] for row in rows)), 1),
        header_row=1,
        header_style=style("font", Font(name="Calibri", size=11, bold=True)),
        date_styles={kind: style("number_format", form) for kind, form in _DATE_FORMATS.items()},
    )
    book.save(empty := BytesIO())
    with ZipFile(empty) as source:
        _copy(source, path, sheet_part(source, sheet.title), new, rows.size, {})


class WorkbookCopy:
    """A writer that copies the workbook of `table` as it is now, whatever is saved over it while the model runs."""

    def __init__(self, table: SpreadsheetTable) -> None:
        self._table, self._source = table, ZipFile(BytesIO(table.path.read_bytes()))
        self._sheet = sheet_part(self._source, table.describe()["sheet"])

    def __call__(self, path: Path, rows: Rows) -> None:
        self.write(path, rows)

    def write(self, path: Path | IO[bytes], rows: Rows) -> dict[str, int]:
        """Write the copy, and return the place of each new column in the sheet, where A is 1."""
        table, source, numbers = self._table, self._source, [row.where.number for row in self._table]
        names = [column for column in rows.columns if column not in table.columns]
        with source.open(self._sheet) as sheet:
            survey = SheetSurvey(sheet, table.header_number or numbers[0])
        # The sheet has its own empty rows and subheadings.
        filled = ([row.get(name) for name in names] for row in rows if row and row not in table.subheadings)
        cells: Iterator[tuple[int, Sequence[object]]] = zip(numbers, filled, strict=True)
        if table.header_number:
            cells = chain([(table.header_number, names)], cells)
        else:
            first = get_column_letter(survey.last_column + 1)
            notice(f"The sheet has no header. The new columns, from {first} on, are: {', '.join(names)}.")
        last_row = numbers[-1] if numbers else table.header_number or 1
        new = NewColumns(survey.last_column, len(names), last_row, cells, table.header_number, survey.last_style)
        changed = _without_macros(source) | dict(_widened_tables(source, self._sheet, new, names))
        _copy(source, path, self._sheet, new, rows.size, changed)
        return {name: place for place, name in enumerate(names, survey.last_column + 1)}


def _copy(
    source: ZipFile, path: Path | IO[bytes], sheet: str, new: NewColumns, size: int, changed: Mapping[str, bytes | None]
) -> None:
    """Copy a workbook with `new` added to one sheet. Other parts that are `changed` are replaced, or left out."""
    with ZipFile(path, "w", ZIP_DEFLATED) as output:
        for member in source.infolist():
            name = member.filename
            if name in changed:
                if content := changed[name]:
                    output.writestr(ZipInfo(name), content, ZIP_DEFLATED)
                continue
            entry = ZipInfo(name)
            entry.compress_type, entry.file_size = ZIP_DEFLATED, member.file_size
            if name == sheet:
                entry.file_size += _XML_PER_SPOOLED_BYTE * size
            with source.open(member) as old, output.open(entry, "w") as part:
                if name == sheet:
                    add_columns(old, part, new)
                else:
                    shutil.copyfileobj(old, part)


def linked_parts(source: ZipFile, part: str, kind: str) -> dict[str, str]:
    """Return the parts of one kind that `part` refers to, by the ids of the references."""
    links = get_dependents(source, path) if (path := get_rels_path(part)) in source.namelist() else []
    return {link.id: link.target for link in links if link.Type.endswith(f"/{kind}")}


def sheet_part(source: ZipFile, title: str) -> str:
    (book,) = linked_parts(source, "", "officeDocument").values()
    sheets = ElementTree.fromstring(source.read(book)).iterfind("{*}sheets/{*}sheet")
    attributes = next(sheet.attrib for sheet in sheets if sheet.get("name") == title)
    return linked_parts(source, book, "worksheet")[
        next(value for name, value in attributes.items() if name.endswith("}id"))
    ]


def _widened_tables(source: ZipFile, sheet: str, new: NewColumns, names: list[str]) -> Iterator[tuple[str, bytes]]:
    """Yield the Excel table that the new columns join, so that sorting it moves each prediction with its row."""
    for part in linked_parts(source, sheet, "table").values():
        table = Table.from_tree(fromstring(source.read(part)))
        # The columns of a table that a query fills are the query's.
        if table.headerRowCount and not table.connectionId and new.widened(table.ref) != table.ref:
            table.ref = new.widened(table.ref)
            if table.autoFilter:
                table.autoFilter.ref = new.widened(table.autoFilter.ref)
            first = max(column.id for column in table.tableColumns) + 1
            added = [TableColumn(id=number, name=name) for number, name in enumerate(names, first)]
            table.tableColumns = [*table.tableColumns, *added]
            yield part, tostring(table.to_tree())


def _without_macros(source: ZipFile) -> dict[str, bytes | None]:
    """Return the changes that make an .xlsm workbook an .xlsx one. Excel does not open one under the other's name."""
    names = source.namelist()
    if ARC_CONTENT_TYPES not in names or XLSM.encode() not in source.read(ARC_CONTENT_TYPES):
        return {}
    notice("An .xlsx file cannot hold macros, so the output has none.")
    (book,) = linked_parts(source, "", "officeDocument").values()
    changed: dict[str, bytes | None] = {name: None for name in names if "vbaProject" in name}
    for name in (ARC_CONTENT_TYPES, get_rels_path(book)):
        changed[name] = _MACRO_ENTRY.sub(b"", source.read(name)).replace(XLSM.encode(), XLSX.encode())
    return changed
