"""Check that rows fit a sheet, and choose a workbook's writer. openpyxl is imported late, since it is slow."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

from hf_bert_repro.console import warn
from hf_bert_repro.errors import UserError
from hf_bert_repro.io.tables.spreadsheet import SpreadsheetTable

from .spool import Rows, as_text

MAX_ROWS, MAX_COLUMNS, MAX_CHARACTERS = 1_048_575, 16_384, 32_767  # the rows are those under the header


def check_sheet(target: Path, rows: Iterable[Mapping[str, Any]]) -> None:
    """Refuse rows that do not fit, since Excel would not open the file."""
    remedy = "Nothing was written. Choose an --output that ends in .csv or .parquet."
    columns: set[str] = set()
    for number, row in enumerate(rows, 1):
        columns.update(row)
        for count, most, what in ((number, MAX_ROWS, "rows"), (len(columns), MAX_COLUMNS, "columns")):
            if count > most:
                raise UserError(f"{target} would have more {what} than the {most:,} that a sheet holds. {remedy}")
        for column, value in row.items():
            if (length := len(as_text(value))) > MAX_CHARACTERS:
                raise UserError(
                    f"Row {number:,} has {length:,} characters in {column!r}, but a cell of {target} holds "
                    f"{MAX_CHARACTERS:,}. {remedy}"
                )


def write_workbook(path: Path, rows: Rows) -> None:
    from .workbook_parts import write_new_workbook

    write_new_workbook(path, rows)


def workbook_like(source: SpreadsheetTable) -> Callable[[Path, Rows], None]:
    """Return a writer that adds the new columns to a copy of the workbook that `source` is a sheet of."""
    from .workbook_parts import WorkbookCopy

    try:
        return WorkbookCopy(source)
    except (BadZipFile, ValueError, SyntaxError):  # it is .xls, .ods or .xlsb
        warn(f"The output gets only the values of {source.name}. To keep formats and formulas, save that as .xlsx.")
        return write_workbook
