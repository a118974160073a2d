"""List and read documents whole, each with its id. Every file can be read alone, so that callers can cache by file."""

import os
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, cast

from hf_bert_repro.corpus.documents import opening
from hf_bert_repro.corpus.documents.listing import is_text, list_corpus
from hf_bert_repro.corpus.documents.reports import problem_lines, report_skipped, skipped_lines
from hf_bert_repro.corpus.documents.reports import report_problems as report_problems
from hf_bert_repro.errors import UserError
from hf_bert_repro.io.encoding import NoText
from hf_bert_repro.io.extraction import document_format, extract, failing_alone
from hf_bert_repro.io.files import TextFile, printable
from hf_bert_repro.io.tables import Data, HubSplit, MemoryTable, Origin, Row, names, open_table, table_format
from hf_bert_repro.io.tables.memory import container, is_missing
from hf_bert_repro.progress import progress_bar
from hf_bert_repro.tasks.data.reading import id_of, text_of

READER_VERSION = 1  # raise it whenever the same file would give other documents or passages

Documents = Data | Iterable[Data]
"""Documents are named as a corpus is, or are a list of the texts themselves."""

_IDS = ("id", "doc_id", "document_id", "corpus_id", *names.IDS)  # `_id` matches the first
_TITLES = ("title", "headline", "subject", "标题", "標題", "主旨")


@dataclass(frozen=True)
class Document:
    """A file, or a row of a table. Offsets count the characters of `text`, which does not include the title."""

    id: str
    text: str
    title: str = ""
    page_starts: Sequence[int] = ()  # offsets, for a PDF

    def page_at(self, offset: int) -> int | None:
        """Return the number of the page that holds this offset, counted from 1, or None if there are no pages."""
        return bisect_right(self.page_starts, offset) or None


class Contents(NamedTuple):
    documents: list[Document]
    problem: str | None = None  # says why all or part of the file could not be read


@dataclass(frozen=True)
class DocumentSource:
    """A file, a Hub split or rows in memory. Nothing is opened until it is read."""

    name: str
    origin: Origin
    text_column: str | None = None
    encoding: str | None = None
    sheet: str | None = None

    @property
    def path(self) -> Path | None:
        return self.origin if isinstance(self.origin, Path) else None

    def read(self) -> Contents:
        documents, problem = self.stream()
        return Contents(list(documents), problem)

    def stream(self) -> tuple[Iterable[Document], str | None]:
        """Return the documents and any problem, as `read` does, but read a table's rows only as they are needed."""
        if self.path is None:
            return self._rows(), None
        try:
            with failing_alone(self.path):
                if file_format := document_format(self.path):
                    text, title, page_starts, problem = extract(self.path, file_format, self.encoding)
                    return [Document(self.name, text, title, page_starts)], problem
                if table_format(file := TextFile(self.path, self.encoding), self.text_column):
                    return self._rows(), None
                return [Document(self.name, "".join(file.blocks()))], None
        except NoText as error:
            return [], error.reason

    def _rows(self) -> Iterator[Document]:
        origin = self.origin
        if isinstance(origin, HubSplit):
            origin = origin._replace(split=origin.split or "train")
        table = open_table(origin, encoding=self.encoding, sheet=self.sheet)
        id_column, title_column = table.find(*_IDS), table.find(*_TITLES)
        column = opening.text_column(table, self.text_column, title_column)

        def document_of(number: int, row: Row) -> Document:
            place = str(number) if isinstance(origin, MemoryTable) else f"{self.name}:{number + 1}"
            text = _cell(row, column)
            title = _cell(row, title_column).strip() if title_column and title_column != column else ""
            if not text.strip() and title:
                text, title = title, ""
            return Document(id_of(row, id_column) or place, text, title)

        return (document_of(number, row) for number, row in enumerate(table))


def _cell(row: Row, column: str) -> str:
    """Return the text of a cell, which may hold a list of paragraphs, or nothing."""
    value = row.values[column]
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        value = "\n".join(value)
    return "" if is_missing(value) else text_of(value, row.where, column)


def list_documents(
    sources: Documents, *, text_column: str | None = None, encoding: str | None = None, sheet: str | None = None
) -> list[DocumentSource]:
    """Return the sources in a fixed order, each file once, and say which of a folder's files are passed over."""
    parts = _parts(sources)
    if not parts:
        raise UserError("There are no documents. Name a file, a folder or a glob, or give a list of texts.")
    found = []
    for listing in list_corpus(parts):
        if listing.skipped is not None and not listing.origins and not listing.overlaps:
            raise UserError(f"{listing.name} holds no documents.{skipped_lines(listing.skipped)}")
        report_skipped(listing.name, listing.skipped)
        for origin in listing.origins:
            name = printable(origin) if isinstance(origin, Path) else listing.name
            found.append(DocumentSource(name, origin, text_column, encoding, sheet))
    return found


def _parts(sources: Documents) -> list[Data]:
    """Return the arguments as a list. Strings are the texts themselves if any reads as text and none is a file."""
    if isinstance(sources, str | Mapping) or container(sources) or not isinstance(sources, Iterable):
        return [cast(Data, sources)]
    parts = list(cast(Iterable[Data], sources))
    if container(parts):
        return [MemoryTable(parts)]
    texts = [part for part in parts if isinstance(part, str)]
    if len(texts) == len(parts) and any(map(is_text, texts)) and not any(map(_is_file, texts)):
        return [MemoryTable([{"text": text} for text in texts])]
    return parts


def _is_file(name: str) -> bool:
    return bool(os.path.splitext(name)[1]) and os.path.isfile(name)  # noqa: PTH113, PTH122 - a text is no valid path


def read_each(sources: Sequence[DocumentSource]) -> Iterator[tuple[DocumentSource, Document]]:
    """Yield each document after its source. At the end, name and count the files that could not be read."""
    problems, has_text = {}, False
    with progress_bar("Reading files" if len(sources) > 1 else None) as show:
        for done, source in enumerate(sources, 1):
            documents, problem = source.stream()
            if problem:
                problems[source.name] = problem
            for document in documents:
                has_text = has_text or bool(document.text.strip())
                yield source, document
            show(done / len(sources), f"{done:,} of {len(sources):,}")
    if not has_text:
        raise UserError(f"The documents hold no text to read.{problem_lines(problems)}")
    report_problems(problems)


def read_documents(
    sources: Documents, *, text_column: str | None = None, encoding: str | None = None
) -> Iterator[Document]:
    """Stream the documents of all the sources."""
    listed = list_documents(sources, text_column=text_column, encoding=encoding)
    return (document for _, document in read_each(listed))
