"""Look at one file, Hub data set or table in memory, and decide how to read documents from it."""

from itertools import islice
from pathlib import Path

from hf_bert_repro.errors import UserError
from hf_bert_repro.io.encoding import NoText
from hf_bert_repro.io.extraction import document_format, extract
from hf_bert_repro.io.files import TextFile, digest, format_suffix, printable
from hf_bert_repro.io.tables import HubSplit, MemoryTable, Table, names, open_table, table_format
from hf_bert_repro.io.tables.hub import HubTable
from hf_bert_repro.io.tables.records import JsonTable
from hf_bert_repro.recipe.corpus import CorpusSettings

from .detection import SAMPLE, detect_layout, detect_markup, is_wrapped
from .sources import ExtractedSource, FileSource, RowSource, cell_lines

_SAMPLE_ROWS = 100
_ONE_DOCUMENT_SUFFIXES = (".md", ".markdown", ".rst")
_SMALL_FILE = 1 << 16  # bytes


def open_document(path: Path, settings: CorpusSettings) -> ExtractedSource | None:
    """Extract the text of a PDF, Word, HTML or Markdown file, or return None for a file of any other kind."""
    file_format = document_format(path)
    if file_format is None or (file_format == "markdown" and settings.layout != "auto"):  # a layout is about its lines
        return None
    text, _, _, problem = extract(path, file_format, settings.encoding)
    file = TextFile(path, settings.encoding)
    return ExtractedSource(printable(path.name), file_format, file, text, len(text.encode()), digest(text), problem)


def open_file(path: Path, settings: CorpusSettings, *, among_many: bool) -> FileSource:
    name, file = printable(path.name), TextFile(path, settings.encoding)
    # A header makes a table of any text, unless the user names a layout of plain text.
    if settings.layout == "table" or table_format(file, settings.text_column, by_header=settings.layout == "auto"):
        table = open_table(path, encoding=settings.encoding)
        column, layout = _plan(table, settings)
        return FileSource(name, layout, file, column, isinstance(table, JsonTable) and table.line_delimited)
    if settings.layout != "auto":
        return FileSource(name, settings.layout, file)
    small = among_many and path.stat().st_size < _SMALL_FILE
    one_document = small or format_suffix(path) in _ONE_DOCUMENT_SUFFIXES
    return FileSource(name, detect_layout(file.head(SAMPLE), one_document=one_document), file)


def open_rows(name: str, origin: HubSplit | MemoryTable, settings: CorpusSettings) -> RowSource:
    if isinstance(origin, HubSplit):
        origin = origin._replace(split=origin.split or "train")
    table = HubTable(origin) if isinstance(origin, HubSplit) else origin
    column, layout = _plan(table, settings)
    return RowSource(name, layout, origin, column, table.fingerprint)


def text_column(table: Table, given: str | None, title: str | None = None) -> str:
    """Return the column that holds a table's documents. The column `title` is chosen only if no other has text."""
    if isinstance(table, MemoryTable) and len(table.columns) == 1:
        return table.columns[0]  # a Series is its texts, whatever the column of the other tables is called
    return table.require(given) if given else table.find(*names.TEXT) or _only_prose_column(table, title)


def _plan(table: Table, settings: CorpusSettings) -> tuple[str, str]:
    """Return the text column and the layout."""
    column = text_column(table, settings.text_column)
    cells = [cell_lines(value, where, column) for where, value in islice(table.cells(column), _SAMPLE_ROWS)]
    if settings.layout != "auto":
        return column, settings.layout
    if {"id", "url", "title", "text"} <= set(table.columns) and isinstance(table, JsonTable | MemoryTable):
        return column, "wikiextractor"
    # The Hub's WikiText has a line in each row.
    if all(len(lines) == 1 for lines in cells) and detect_markup([lines[0] for lines in cells]) == "wikitext":
        return column, "wikitext"
    blocks = [block.split("\n") for lines in cells for block in "\n".join(map(str.strip, lines)).split("\n\n")]
    multiline = sum(len(lines) > 2 for lines in cells) > len(cells) / 2
    return column, "wrapped" if multiline and is_wrapped([[*filter(None, block)] for block in blocks]) else "table"


def _only_prose_column(table: Table, title: str | None) -> str:
    rows = [row.values for row in islice(table, _SAMPLE_ROWS)]
    prose = [column for column in table.columns if sum(_is_prose(row[column]) for row in rows) > len(rows) / 4]
    prose = [column for column in prose if column != title] or prose
    if len(prose) == 1 or len(table.columns) == 1:
        return (prose or table.columns)[0]
    if not prose and (named := table.find(*names.PROSE) or title):
        return named
    if not prose:
        reason = f"has no column of text (its columns are: {', '.join(table.columns[:20])})"
        raise NoText(table.name, reason, "Name one with --text-column.")
    raise UserError(f"{table.name} has text in several columns ({', '.join(prose)}). Name one with --text-column.")


def _is_prose(value: object) -> bool:
    if isinstance(value, list):
        return any(isinstance(item, str) and _is_prose(item) for item in value[:5])
    if not isinstance(value, str):
        return False
    return len(value[:200].split()) > 3 or sum("\u2e80" <= character <= "\u9fff" for character in value[:200]) > 7
