"""Look at one file or Hub data set, and decide how to read documents from it."""

from itertools import islice
from pathlib import Path
from typing import Any

from hf_bert_repro.errors import UserError
from hf_bert_repro.io.encoding import NoText
from hf_bert_repro.io.files import TextFile, format_suffix, printable
from hf_bert_repro.io.tables import Table, open_hub_table, open_table, parse_hub_name, table_format
from hf_bert_repro.io.tables.base import fold
from hf_bert_repro.io.tables.grid import TEXT_NAMES
from hf_bert_repro.io.tables.records import JsonTable
from hf_bert_repro.locate import StrPath

from .detection import SAMPLE, detect_layout, detect_markup, is_wrapped
from .sources import FileSource, HubSource, cell_lines

_SAMPLE_ROWS = 100
_ONE_DOCUMENT_SUFFIXES = (".md", ".markdown", ".rst")
_SMALL_FILE = 1 << 16  # bytes


def open_file(
    path: Path, *, layout: str, text_column: str | None, encoding: str | None, among_many: bool
) -> FileSource:
    name, file = printable(path.name), TextFile(path, encoding)
    if table_format(file) is None and layout != "table":
        lines = file.head(SAMPLE)
        if layout != "auto":
            return FileSource(name, layout, file)
        if not _has_header(lines[0], text_column):
            small = among_many and path.stat().st_size < _SMALL_FILE
            one_document = small or format_suffix(path) in _ONE_DOCUMENT_SUFFIXES
            return FileSource(name, detect_layout(lines, one_document=one_document), file)
    table = open_table(path, encoding=encoding)
    column, layout = _plan(table, layout, text_column)
    return FileSource(name, layout, file, column, isinstance(table, JsonTable) and table.line_delimited)


def open_hub(name: StrPath, *, layout: str, text_column: str | None) -> HubSource:
    """`name` is `owner/name`, `owner/name:config` or `owner/name:config:split`."""
    hub_id, config, split = parse_hub_name(name)
    table = open_hub_table(hub_id, config=config, split=split or "train")
    column, layout = _plan(table, layout, text_column)
    return HubSource(
        name=str(name),
        layout=layout,
        hub_id=hub_id,
        config=config,
        hub_split=split or "train",
        column=column,
        files_fingerprint=table.fingerprint,
    )


def _has_header(line: str, text_column: str | None) -> bool:
    """Excel saves tab-separated tables as .txt."""
    cells = [fold(cell.strip('"')) for cell in line.split("\t")]
    return len(cells) > 1 and any(fold(name) in cells for name in ([text_column] if text_column else TEXT_NAMES))


def _plan(table: Table, layout: str, text_column: str | None) -> tuple[str, str]:
    """The text column and the layout."""
    column = table.find(text_column) if text_column else table.find(*TEXT_NAMES) or _only_prose_column(table)
    if column is None:
        raise UserError(f"{table.name} has no column {text_column!r}. Its columns are: {', '.join(table.columns)}.")
    cells = [cell_lines(value, where, column) for where, value in islice(table.cells(column), _SAMPLE_ROWS)]
    if layout != "auto":
        return column, layout
    if {"id", "url", "title", "text"} <= set(table.columns) and isinstance(table, JsonTable):
        return column, "wikiextractor"
    # The Hub's WikiText has a line in each row.
    if all(len(lines) == 1 for lines in cells) and detect_markup([lines[0] for lines in cells]) == "wikitext":
        return column, "wikitext"
    blocks = [block.split("\n") for lines in cells for block in "\n".join(map(str.strip, lines)).split("\n\n")]
    wrapped = sum(len(lines) > 2 for lines in cells) > len(cells) / 2 and is_wrapped(
        [[*filter(None, b)] for b in blocks]
    )
    return column, "wrapped" if wrapped else "table"


def _only_prose_column(table: Table) -> str:
    rows = [row.values for row in islice(table, _SAMPLE_ROWS)]
    prose = [column for column in table.columns if sum(_is_prose(row[column]) for row in rows) > len(rows) / 4]
    if len(prose) == 1 or len(table.columns) == 1:
        return (prose or table.columns)[0]
    if not prose:
        reason = f"has no column of text (its columns are: {', '.join(table.columns[:20])})"
        raise NoText(table.name, reason, "Name one with --text-column.")
    raise UserError(f"{table.name} has text in several columns ({', '.join(prose)}). Name one with --text-column.")


def _is_prose(value: Any) -> bool:
    if isinstance(value, list):
        return any(isinstance(item, str) and _is_prose(item) for item in value[:5])
    if not isinstance(value, str):
        return False
    return len(value[:200].split()) > 3 or sum("\u2e80" <= character <= "\u9fff" for character in value[:200]) > 7
