"""Rows with named columns, from CSV, TSV, JSON, JSON Lines, Parquet, spreadsheets and Hub data sets."""

import re
from pathlib import Path

from hf_bert_repro.errors import UserError
from hf_bert_repro.io.files import TextFile, first_bytes, format_suffix
from hf_bert_repro.locate import StrPath

from .arrow import HubTable, ParquetTable, hub_splits, parse_hub_name
from .base import Row, Table
from .delimited import DelimitedTable
from .numbers import parse_number
from .records import JsonTable
from .spreadsheet import SpreadsheetTable

__all__ = [
    "Row",
    "Table",
    "hub_splits",
    "open_hub_table",
    "open_table",
    "parse_hub_name",
    "parse_number",
    "table_format",
]

_FORMATS = {
    **dict.fromkeys([".csv", ".tsv", ".tab"], "delimited"),
    **dict.fromkeys([".json", ".jsonl", ".ndjson"], "json"),
    **dict.fromkeys([".xlsx", ".xlsm", ".xls", ".ods"], "spreadsheet"),
    ".parquet": "parquet",
}
_JSON_OPENING = re.compile(r'\s*(\[\s*)?\{\s*"(?:[^"\\]|\\.)*"\s*:')
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def open_table(path: StrPath, *, encoding: str | None = None) -> Table:
    """Open a file of rows. Its format, separator, quoting and header are worked out from the file."""
    file = TextFile(Path(path).expanduser(), encoding)
    match table_format(file):
        case "parquet":
            return ParquetTable(file.path)
        case "spreadsheet":
            return SpreadsheetTable(file.path)
        case "json":
            return JsonTable(file)
        case _:
            return DelimitedTable(file)


def open_hub_table(hub_id: str, *, config: str | None = None, split: str) -> HubTable:
    """Stream one split of a Hub data set."""
    return HubTable(hub_id, config, split)


def table_format(file: TextFile) -> str | None:
    """`delimited`, `json`, `parquet` or `spreadsheet`; None for other text. The content outranks the name."""
    if file.path.exists() and not (file.path.is_file() or file.path.is_dir()):
        raise UserError(f"{file.path} is a pipe or a device, but it must be read more than once. Save it to a file.")
    signature, named = first_bytes(file.path), _FORMATS.get(format_suffix(file.path))
    if signature.startswith(b"PAR1") and (named or not signature.decode("latin-1").isprintable()):
        return "parquet"
    if signature.startswith(_WORKBOOK_SIGNATURES) and named:
        return "spreadsheet"
    opening = "\n".join(file.head(4096)).lstrip()
    if _JSON_OPENING.match(opening) or (named == "json" and opening.startswith(("[", "{"))):
        return "json"
    if named == "spreadsheet":  # many programs export tab-separated text under the name .xls
        return "delimited"
    return named
