"""One sheet of an Excel or OpenDocument workbook, read as the text that a CSV export would hold."""

import re
import zipfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import IO, Any

from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from hf_bert_repro.errors import UserError
from hf_bert_repro.io.encoding import NoText
from hf_bert_repro.io.notices import tell_once
from hf_bert_repro.io.places import Shown

from .grid import SAMPLE_ROWS, Cells, GridTable, filled, named_header

# A sheet is held in memory as a full rectangle, however few of its cells are used.
MAX_CELLS = 50_000_000
MAX_UNPACKED = 2_000_000_000  # bytes
_USED_CELL = re.compile(rb'<(?:\w+:)?c r="([A-Z]{1,3})(\d{1,9})"[^>/]*>')


class SpreadsheetTable(GridTable):
    unit = "row"

    def __init__(self, path: Path) -> None:
        try:
            _check_size(path)
            with path.open("rb") as file:  # from a path, the library would trust the suffix
                book = CalamineWorkbook.from_filelike(file)
            sheets = [
                book.get_sheet_by_name(sheet.name)
                for sheet in book.sheets_metadata
                if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
            ]
        except UserError:
            raise
        except Exception as error:  # the zip, XML and workbook layers each raise their own kinds
            raise UserError(
                f"{path} is not a readable workbook ({error}). It may be cut short or have a password. Save it again."
            ) from None
        self._sheet = _choose([sheet for sheet in sheets if sheet.end is not None], path)
        super().__init__(str(path))

    def _grid(self) -> Iterator[tuple[int, Cells]]:
        return enumerate(_rows(self._sheet), 1)

    def describe(self) -> dict[str, Any]:
        return {"format": "spreadsheet", "sheet": self._sheet.name, **super().describe()}


def _choose(sheets: list[Any], path: Path) -> Any:
    """The only sheet with cells, or the only one with a recognisable header."""
    if not sheets:
        raise NoText(path, "is empty", "Check that it was saved in full.")
    if len(sheets) == 1:
        return sheets[0]
    samples = [list(islice(_rows(sheet), SAMPLE_ROWS)) for sheet in sheets]
    tables = [s for s, rows in zip(sheets, samples, strict=True) if named_header(rows) is not None] or [
        s for s, rows in zip(sheets, samples, strict=True) if sum(filled(cells) > 1 for cells in rows) > 1
    ]
    names = ", ".join(repr(sheet.name) for sheet in sheets)
    if len(tables) != 1:
        raise UserError(f"{path} has several sheets with data ({names}). Save the one to read as a file of its own.")
    tell_once(path, "several sheets", f"{path} has the sheets {names}; reading {tables[0].name!r}.")
    return tables[0]


def _rows(sheet: Any) -> Iterator[Cells]:
    return ([cell if isinstance(cell, str) else Shown(_text(cell), cell) for cell in row] for row in sheet.iter_rows())


def _text(cell: Any) -> str:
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
    """The last row and column that hold a value. The size that a sheet declares also counts mere formatting."""
    rows, letters, tail = 0, {b"A"}, b""
    while chunk := sheet.read(1 << 20):
        if cells := _USED_CELL.findall(tail + chunk):
            rows = max(rows, int(cells[-1][1]))
            letters.update(column for column, _ in cells)
        tail = chunk[-200:]
    return rows, max(sum((letter - 64) * 26**power for power, letter in enumerate(name[::-1])) for name in letters)
