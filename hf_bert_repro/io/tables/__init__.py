"""Read rows with named columns from text files, JSON, Parquet, Arrow, spreadsheets, Hub data sets and memory."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from hf_bert_repro.errors import UserError
from hf_bert_repro.io.files import TextFile, format_suffix
from hf_bert_repro.io.notices import tell_once
from hf_bert_repro.locate import StrPath, could_be_hub_id, public_name

from .arrow import ArrowTable, ParquetTable
from .base import Row as Row
from .base import Table
from .delimited import DelimitedTable
from .docbin import DocBinTable
from .formats import table_format
from .hub import HubSplit, HubTable
from .labelled import FastTextTable, FolderTable
from .memory import MemoryTable
from .records import JsonTable
from .spreadsheet import SpreadsheetTable

_FILE_SUFFIXES = {".txt", ".md", ".csv", ".tsv", ".json", ".jsonl", ".parquet", ".xlsx", ".conll", ".arrow", ".spacy"}


class Frame(Protocol):
    """This matches a pandas DataFrame or Series, or a `datasets.Dataset`."""

    @property
    def shape(self) -> tuple[int, ...]: ...


Data = StrPath | Frame | Sequence[Mapping[Any, Any]] | MemoryTable
Origin = Path | HubSplit | MemoryTable


def local_origin(data: Data) -> Path | MemoryTable:
    """Return the path or the rows in memory, for an argument that cannot name a Hub data set."""
    if isinstance(data, str | os.PathLike):
        return Path(os.path.expanduser(data))  # noqa: PTH111 - pathlib's raises for an unknown ~user
    return data if isinstance(data, MemoryTable) else MemoryTable(data)


def find_origin(data: Data) -> Origin:
    """Return the path, the rows in memory or the Hub split that `data` names, and refuse a mistyped path.

    A name that is not on disk is read as `owner/name[@revision][:config[:split]]`.
    """
    if isinstance(origin := local_origin(data), MemoryTable) or (data and os.path.lexists(origin)):
        return origin
    repository, config, split, *_ = *str(data).split(":", 2), "", ""
    hub_id, _at, revision = repository.partition("@")
    is_hub_id = isinstance(data, str) and "/" in hub_id and could_be_hub_id(hub_id)
    if not is_hub_id or format_suffix(Path(repository)) in _FILE_SUFFIXES:
        raise UserError(f"There is no file or folder {data}. Check the path, or name a Hub data set as owner/name.")
    return HubSplit(hub_id, config or None, split, revision or None)


def data_name(data: Data) -> str:
    """Return a name for the data that a model card can show in public."""
    return public_name(data) if isinstance(data, str | os.PathLike) else local_origin(data).name


def data_key(data: Data) -> str:
    """Return what identifies the data in the name of a run's folder: its path, or a digest of rows in memory."""
    if isinstance(data, str | os.PathLike):
        return os.path.normpath(data)
    return (data if isinstance(data, MemoryTable) else MemoryTable(data)).fingerprint


def open_table(origin: Origin, *, encoding: str | None = None, sheet: str | None = None) -> Table:
    """Open a table. A file's format, separator, quoting and header are detected. A Hub split is streamed."""
    if isinstance(origin, MemoryTable):
        return origin
    if isinstance(origin, HubSplit):
        return HubTable(origin)
    file_format = table_format(file := TextFile(origin, encoding))
    if sheet is not None and file_format != "spreadsheet":
        tell_once(origin, "no sheets", f"{origin} is not a workbook, so --sheet does not apply to it.")
    match file_format:
        case "parquet":
            return ParquetTable(origin)
        case "arrow":
            return ArrowTable(origin)
        case "spacy":
            return DocBinTable(origin)
        case "fasttext":
            return FastTextTable(file)
        case "folders":
            return FolderTable(origin, encoding)
        case "spreadsheet":
            return SpreadsheetTable(origin, sheet)
        case "json":
            return JsonTable(file)
        case _:
            return DelimitedTable(file)
