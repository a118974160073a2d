"""Read one sheet of an Excel or OpenDocument workbook as the text that a CSV export would hold."""

import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import IO, Any

from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from hf_bert_repro.errors import UserError
from hf_bert_repro.io.formula_guard import unguard
from hf_bert_repro.io.places import Shown

from .grid import SAMPLE_ROWS, Cells, GridTable, filled, named_header
from .sheets import choose_sheet, named_sheet

# A sheet is held in memory as a full rectangle, however few of its cells are used.
MAX_CELLS = 50_000_000
MAX_UNPACKED = 2_000_000_000  # bytes
_USED_CELL = re.compile(rb'<(?:\w+:)?c r="([A-Z]{1,3})(\d{1,9})"[^>/]*>')


class SpreadsheetTable(GridTable):
    unit = "row"

    def __init__(self, path: Path, sheet: str | None = None) -> None:
        try:
            _check_size(path)
            with path.open("rb") as file:  # from a path, the library would trust the suffix
                book = CalamineWorkbook.from_filelike(file)
            listed = [each for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
            if sheet is None:
                names = [each.name for each in listed if each.visible == SheetVisibleEnum.Visible]
            else:
                names = [named_sheet([each.name for each in listed], sheet, path)]
            sheets = {name: book.get_sheet_by_name(name) for name in names}
        except UserError:
            raise
        except Exception as error:  # the zip, XML and workbook layers each raise their own kinds
            raise UserError(
                f"{path} is not a readable workbook ({error}). It may be cut short or have a password. Save it again."
            ) from None
        samples = {name: list(islice(_rows(each), SAMPLE_ROWS)) for name, each in sheets.items() if each.end}
        self.path, self._sheet = path, sheets[choose_sheet(samples, path)]
        super().__init__(str(path))

    def _grid(self) -> Iterator[tuple[int, Cells]]:
        return enumerate(_unmerged(self._sheet), 1)

    def column_number(self, column: str) -> int:
        """Return the place of a column in the sheet, where A is 1."""
        return (self._sheet.start or (0, 0))[1] + self._span.start + self.columns.index(column) + 1

    def describe(self) -> dict[str, Any]:
        return {"format": "spreadsheet", "sheet": self._sheet.name, **super().describe()}


def _rows(sheet: CalamineSheet) -> Iterator[Cells]:
    for row in sheet.iter_rows():
        yield [unguard(cell) if isinstance(cell, str) else Shown(_text(cell), cell) for cell in row]


def _unmerged(sheet: CalamineSheet) -> Iterator[Cells]:
    """Yield the rows with a cell that is merged downwards repeated in each row that has something else in it.

    In a header of two rows, the merged names move down instead, beside those under a common heading.
    """
    left = sheet.start[1] if sheet.start else 0  # rows count from the sheet's top, and cells from its first used column
    starting: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)
    for (top, column), (bottom, _) in sheet.merged_cell_ranges or ():
        if bottom > top and 0 <= column - left < sheet.width:
            starting[top].append((column - left, bottom))
    opening = list(islice(_rows(sheet), SAMPLE_ROWS)) if starting else []
    header = named_header(opening)
    merged: dict[int, tuple[str, int]] = {}  # by column: the value, and the last row that has it
    for number, cells in enumerate(_rows(sheet)):
        if merged and filled(cells):
            merged = {column: (value, bottom) for column, (value, bottom) in merged.items() if number <= bottom}
            for column, (value, _) in merged.items():
                cells[column] = value
        for column, bottom in starting.get(number, ()):
            merged[column] = cells[column], bottom
            if number == header and any(map(filled, opening[number + 1 : bottom + 1])):
                cells[column] = ""
        yield cells


def _text(cell: object) -> str:
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, float):
        return f"{cell:.15g}"  # Excel's own precision; the label 1 is stored as 1.0
    return str(cell)


def _check_size(path: Path) -> None:
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED:
            raise UserError(f"{path} unpacks to more than the limit of {MAX_UNPACKED:,} bytes. Save it as CSV.")
        for member in archive.namelist():
            if member.startswith("xl/worksheets/"):
                with archive.open(member) as sheet:
                    rows, columns = _extent(sheet)
                if rows * columns > MAX_CELLS:
                    raise UserError(
                        f"{path} has a sheet of {rows:,} rows by {columns:,} columns, past the limit of "
                        f"{MAX_CELLS:,} cells. Delete any stray cell far from the table, or save it as CSV."
                    )


def _extent(sheet: IO[bytes]) -> tuple[int, int]:
    """Return the last row and column that hold a value. The size that a sheet declares also counts formatting."""
    rows, letters, tail = 0, {b"A"}, b""
    while chunk := sheet.read(1 << 20):
        if cells := _USED_CELL.findall(tail + chunk):
            rows = max(rows, int(cells[-1][1]))
            letters.update(column for column, _ in cells)
        tail = chunk[-200:]
    return rows, max(sum((letter - 64) * 26**power for power, letter in enumerate(name[::-1])) for name in letters)
