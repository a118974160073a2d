"""An Excel workbook of one sheet. A text is never taken for a number, a formula or a link."""

from collections.abc import Iterable, Mapping
from datetime import date, datetime, time
from decimal import Decimal
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hf_bert_repro.errors import UserError
from hf_bert_repro.io.places import Shown

from .spool import Rows, as_text

MAX_ROWS, MAX_COLUMNS, MAX_CHARACTERS = 1_048_575, 16_384, 32_767  # the rows are those under the header
_DATE_FORMATS = {datetime: "yyyy-mm-dd hh:mm:ss", date: "yyyy-mm-dd", time: "hh:mm:ss"}


def check_sheet(target: Path, rows: Iterable[Mapping[str, Any]]) -> None:
    """XlsxWriter would drop or cut what does not fit."""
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


def write_workbook(path: Path, spool: Rows) -> None:
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    with TemporaryDirectory() as scratch:
        book = Workbook(path, {"constant_memory": True, "tmpdir": scratch, "use_zip64": True})
        sheet, bold = book.add_worksheet(), book.add_format({"bold": True})
        dates = {kind: book.add_format({"num_format": form}) for kind, form in _DATE_FORMATS.items()}
        sheet.freeze_panes(1, 0)
        sample = next(spool.batches(), [])[:200]
        for place, column in enumerate(spool.columns):
            longest = max(len(as_text(cell)) for cell in (column, *(row.get(column) for row in sample)))
            sheet.set_column(place, place, min(longest, 60) + 2)
            _write_text(sheet, 0, place, column, bold)
        for number, row in enumerate(spool, 1):
            for place, column in enumerate(spool.columns):
                _write_cell(sheet, number, place, row.get(column), dates)
        try:
            book.close()
        except FileCreateError as error:
            raise error.args[0] from None  # the OSError, which the caller explains


def _write_cell(sheet: Any, row: int, column: int, value: Any, dates: Mapping[Any, Any]) -> None:
    """What Excel would round or shift is written as text: a long id, a time with a zone, a day before 1901."""
    value = value.stored if isinstance(value, Shown) else value
    if isinstance(value, bool):
        sheet.write_boolean(row, column, value)
    elif isinstance(value, int | float | Decimal) and _is_exact(value):
        sheet.write_number(row, column, float(value))
    elif isinstance(value, date | time) and not getattr(value, "tzinfo", None) and getattr(value, "year", 1901) > 1900:
        sheet.write_datetime(row, column, value, next(dates[kind] for kind in dates if isinstance(value, kind)))
    elif text := as_text(value):
        _write_text(sheet, row, column, text)


def _is_exact(number: Any) -> bool:
    return abs(number) < 1e308 and (isinstance(number, float) or len(Decimal(number).as_tuple().digits) <= 15)


def _write_text(sheet: Any, row: int, column: int, text: str, *style: Any) -> None:
    if text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would copy it into the file as markup
        sheet.write_rich_string(row, column, text[0], text[1], text[2:], *style)
    else:
        sheet.write_string(row, column, text, *style)
