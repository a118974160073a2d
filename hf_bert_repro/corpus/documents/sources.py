"""Define the sources that documents come from. Each is picklable, and opens its data anew on every read."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, pairwise

from hf_bert_repro.errors import UserError
from hf_bert_repro.io.extraction import extract
from hf_bert_repro.io.files import TextFile, digest
from hf_bert_repro.io.tables import HubSplit, MemoryTable, Table, open_table
from hf_bert_repro.io.tables.records import JsonTable

from . import layouts
from .layouts import Documents

_CUT_SEARCH = 1 << 22  # bytes


@dataclass
class Source(ABC):
    name: str  # fit to publish: it holds no local path
    layout: str
    hub_id: str | None = field(default=None, init=False)

    @property
    def size(self) -> int | None:
        """Return the bytes on disk, or None if that is not known."""
        return None

    @abstractmethod
    def fingerprint(self) -> str:
        """Return a hash that changes when the documents would, but not when a file is moved or touched."""

    @abstractmethod
    def documents(self) -> Documents:
        """Return the documents, each as a stream of sentences. Finish with one before asking for the next."""

    def split(self, shard_bytes: int) -> list["Source"]:
        """Return parts of about this size that hold, in order, exactly the same documents."""
        return [self]


@dataclass
class FileSource(Source):
    """A source that is a file of plain text, or one `column` of a table's file."""

    file: TextFile
    column: str | None = None
    json_lines: bool = False

    @property
    def size(self) -> int:
        return (self.file.end or self.file.path.stat().st_size) - self.file.start

    def fingerprint(self) -> str:
        content = hashlib.sha256(json.dumps([self.layout, self.column, self.file.encoding]).encode())
        for chunk in self.file.chunks():
            content.update(chunk)
        return content.hexdigest()

    def documents(self) -> Documents:
        if self.column is None:
            return layouts.read_documents(self.layout, self.file.lines(), str(self.file.path))
        if self.json_lines:  # a shard need not start with the records that showed the column
            return _table_documents(JsonTable(self.file, [self.column]), self.column, self.layout)
        return _table_documents(open_table(self.file.path, encoding=self.file.encoding), self.column, self.layout)

    def split(self, shard_bytes: int) -> list[Source]:
        if self.column is None:
            pattern = layouts.CUTS.get(self.layout)
        else:
            pattern = layouts.CUTS["json-lines"] if self.json_lines and self.layout in ROW_READERS else None
        size, whole = self.size, self.file.start == 0 and self.file.end is None
        if size <= shard_bytes or pattern is None or not whole or self.file.is_compressed():
            return [self]
        # Settled here, because shards that guessed for themselves might disagree.
        encoding = next(filter(None, (self.file.found_encoding for _ in self.file.blocks())), "utf-8")
        if "\n".encode(encoding) != b"\n":
            return [self]

        cuts = [0]
        for target in range(shard_bytes, size, shard_bytes):
            if target > cuts[-1]:
                match = pattern.search(b"".join(self._bytes(target, target + min(_CUT_SEARCH, shard_bytes))))
                if match and target + match.start(1) < size:
                    cuts.append(target + match.start(1))
        shards: list[Source] = []
        line = 1
        for start, end in pairwise([*cuts, size]):
            shards.append(replace(self, file=TextFile(self.file.path, encoding, start, end, line)))
            line += sum(chunk.count(b"\n") for chunk in self._bytes(start, end))
        return shards if len(shards) > 1 else [self]

    def _bytes(self, start: int, end: int) -> Iterator[bytes]:
        return TextFile(self.file.path, start=start, end=end).chunks()


@dataclass
class ExtractedSource(Source):
    """A source that is one PDF, Word, HTML or Markdown file. Its `layout` is the name of that format."""

    file: TextFile
    text: str | None  # None if it is not kept in memory, and is extracted for each read
    text_size: int  # in bytes
    text_digest: str
    problem: str | None  # says what part of the file could not be read

    @property
    def size(self) -> int:
        return self.text_size

    def fingerprint(self) -> str:
        return self.text_digest

    def read(self) -> str:
        return self.text or extract(self.file.path, self.layout, self.file.encoding).text

    def documents(self) -> Documents:
        return iter([layouts.paragraphs(self.read().split("\n"))])


@dataclass
class RowSource(Source):
    """A source that is one `column` of a Hub split, or of rows in memory."""

    origin: HubSplit | MemoryTable
    column: str
    rows_fingerprint: str

    def __post_init__(self) -> None:
        self.hub_id = self.origin.hub_id if isinstance(self.origin, HubSplit) else None

    def fingerprint(self) -> str:
        return digest([self.rows_fingerprint, self.layout, self.column])

    def documents(self) -> Documents:
        return _table_documents(open_table(self.origin), self.column, self.layout)


# Under these layouts, each row of a table is a document. Under the others, the rows are the lines of one text.
ROW_READERS = {
    "table": layouts.paragraphs,
    "article-lines": layouts.paragraphs,
    "wrapped": layouts.wrapped,
    "wikiextractor": layouts.wiki_article,
}


def _table_documents(table: Table, column: str, layout: str) -> Documents:
    rows = (cell_lines(value, where, column) for where, value in table.cells(column))
    if layout in ROW_READERS:
        return map(ROW_READERS[layout], rows)
    return layouts.read_documents(layout, chain.from_iterable(rows), table.name)


def cell_lines(value: object, where: str, column: str) -> list[str]:
    """Return the lines of a cell, which holds a text, a list of paragraphs or sentences, or nothing."""
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        value = "\n".join(value)
    if isinstance(value, dict | list | bytes):
        raise UserError(f"{where}: the column {column!r} does not hold text. Name another with --text-column.")
    return ("" if value is None or value != value else str(value)).splitlines() or [""]  # NaN is pandas' "nothing"
