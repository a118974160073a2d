"""Tagged sentences: CoNLL columns, a table with a sentence in each row, or a table with a word in each row."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby, islice
from pathlib import Path
from typing import Any, NamedTuple

from hf_bert_repro.errors import UserError
from hf_bert_repro.io.files import TextFile, format_suffix
from hf_bert_repro.io.places import Place
from hf_bert_repro.io.tables import Origin, Row, Table, table_format
from hf_bert_repro.io.tables.names import IDS, TAGS, WORDS
from hf_bert_repro.tasks.examples import Example
from hf_bert_repro.tasks.reading import Reading, id_of, name_of, structure_of, text_of
from hf_bert_repro.tasks.tags.schemes import OUTSIDE, find_entities, has_prefix, marks_entities

_SENTENCE_COLUMNS = ("sentence_id", "sent_id", "sentence #", "sentence")
_DOCUMENT_COLUMNS = ("document_id", "doc_id", "document")
_COMMENT = re.compile(r"# ?[\w. ]+ = |# (id|newdoc|newpar)\b")


@dataclass(slots=True)
class Sentence(Example):
    tokens: list[str]
    tags: list[str] | None = None
    document: int | None = None
    id: str | None = None

    @property
    def gold(self) -> list[str] | None:
        return self.tags

    @property
    def content(self) -> Hashable:
        return tuple(self.tokens)

    @property
    def group(self) -> Hashable:
        return tuple(self.tokens) if self.document is None else self.document

    @property
    def size(self) -> int:
        return sum(map(len, self.tokens))

    @property
    def is_blank(self) -> bool:
        return not self.tokens

    def words(self) -> list[str]:
        return self.tokens

    def fields(self) -> dict[str, Any]:
        entities = None
        if self.tags is not None and marks_entities(self.tags):
            spans = find_entities(self.tags)
            entities = [{"type": kind, "text": " ".join(self.tokens[start:stop])} for kind, start, stop in spans]
        return {"tokens": self.tokens, "tags": self.tags, "entities": entities}


class _Word(NamedTuple):
    where: Place
    token: Any
    tag: str | None
    sentence: Hashable  # neighbours with the same one, in the same document, make a sentence
    document: int | None


def read_sentences(source: Origin, reading: Reading) -> Iterator[Sentence]:
    table = None
    if file := reading.plain_text(source, columnar=True):  # without a header, quote marks and commas are words
        rows = _conll(file, reading)
    else:
        rows = _tabulated(table := reading.open(source), reading)
    first_seen: dict[str, str] = {}

    def example_of(row: Row) -> Sentence:
        words = [text_of(word, row.where, "word") for word in row.values["words"]]
        example = Sentence(words, document=row.values.get("document"), id=row.values.get("id"))
        tags = row.values["tags"]
        if tags is not None and reading.labelled:
            if len(tags) != len(words):
                raise UserError(f"{row.where} has {len(words)} words but {len(tags)} tags. Give each word one tag.")
            for tag, where in zip(tags, row.values.get("places") or [row.where] * len(tags), strict=True):
                if tag is None:
                    raise UserError(f"{where} has a word with no tag. Words outside entities take O.")
                first_seen.setdefault(tag, where)
            example.tags = tags
        return example

    yield from reading.convert(rows, example_of, table)
    if any(tag.startswith(("B-", "I-")) for tag in first_seen):
        for tag, where in first_seen.items():
            if tag != OUTSIDE and not (has_prefix(tag) and len(tag) > 1):
                raise UserError(f"{where}: {tag[:60]!r} does not fit the other tags. Write O, or as in B-PER or I-PER.")


def holds_words(source: Origin, reading: Reading) -> bool:
    """Whether a source has split sentences in it. A list of words with nothing to end a sentence is a text a row."""
    if isinstance(source, Path) and _is_conll(TextFile(source, reading.given.encoding)):
        return True
    if not reading.given.text_column and reading.plain_text(source):
        return False
    table = reading.open(source)
    column = reading.column(table, "text_column") or table.find(*WORDS)
    cells = list(islice(table.cells(column), 500)) if column else []
    if cells and all(isinstance(structure_of(value), list) for _, value in cells):
        return True
    if column is None or column != table.find(*WORDS):
        return False
    if sum(isinstance(value, list) or " " in str(value).strip() for _, value in cells) > len(cells) / 2:
        return True
    return any(where.after_gap for where, _ in cells[1:]) or _sentence_column(table, column) is not None


def _is_conll(file: TextFile) -> bool:
    if table_format(file) not in (None, "delimited"):
        return False
    if format_suffix(file.path) in (".conll", ".conllu", ".iob", ".iob2", ".bio"):
        return True
    ends = [line.split()[-1] for line in file.head(4096) if len(line.split()) > 1]
    return sum(end == OUTSIDE or bool(re.match(r"[BIESM]-", end)) for end in ends) > len(ends) / 2


def _cells(line: str) -> list[str]:
    # Not `split()`: a no-break or ideographic space can be a word.
    if "\t" in line.strip(" \t") or line.startswith(" \t"):
        return [cell.strip(" ") or cell for cell in line.rstrip(" \t").split("\t")]
    return [cell for cell in line.strip(" \t").split(" ") if cell]


def _conll(file: TextFile, reading: Reading) -> Iterator[Row]:
    sample = [_cells(line) for line in file.head(1 << 16) if line.strip(" \t") and not line.startswith(("#", "-DOC"))]
    width = Counter(map(len, sample)).most_common(1)[0][0] if sample else 2
    universal = format_suffix(file.path) == ".conllu"
    firsts = [cells[0] for cells in sample]
    counts_words = firsts[:2] in (["0", "1"], ["1", "2"]) and sum(map(str.isdigit, firsts)) > 0.9 * len(firsts)
    numbered = universal or (width > 2 and counts_words)
    chosen = (reading.given.text_column, next(iter(reading.given.label_columns), None))
    known = (reading.known.text_column, next(iter(reading.known.label_columns), None))
    if not any(chosen) and {*known} <= {str(number) for number in range(1, width + 1)}:
        chosen = known
    word = _column_number(chosen[0], 2 if numbered else 1, width, file)
    tag = _column_number(chosen[1], 4 if universal else width, width, file)
    # A model remembers only numbers that were asked for: the last of two columns is not the second of four.
    record = reading.used if any(chosen) else reading.details
    record.update(text_column=str(word), label_columns=[str(tag)] * (width > 1))

    def words() -> Iterator[_Word]:
        sentence, document, begun = 0, None, False
        for number, line in enumerate(file.lines(), 1):
            cells, where = _cells(line), Place(f"{file.path}, line {number}")
            if not any(map(str.strip, cells)) or cells[0] == "-DOCSTART-":
                sentence, begun = number, False
                document = (document or 0) + 1 if cells[:1] == ["-DOCSTART-"] else document
                continue
            if (not begun and _COMMENT.match(line)) or (universal and not cells[0].isdigit()):
                continue  # a comment, or in CoNLL-U a contraction whose parts follow it
            if len(cells) == width - 1 and line.startswith(" "):  # the word is a space, as in files of characters
                cells = [" ", *cells]
            if len(cells) != width:
                raise UserError(
                    f"{where} has {len(cells)} column{'s' * (len(cells) != 1)}, but most lines have {width}. "
                    "Give each word its tag, and if words hold spaces, separate the columns with tabs."
                )
            begun = True
            yield _Word(where, cells[word - 1], cells[tag - 1].strip() or None, sentence, document)

    yield from _sentences(words(), tagged=width > 1)
    reading.details |= {"format": "conll", "encoding": file.found_encoding or "utf-8"}


def _column_number(given: str | None, default: int, width: int, file: TextFile) -> int:
    if given is not None and given not in map(str, range(1, width + 1)):
        raise UserError(f"The columns of {file.path} go by number, from 1 to {width}. There is no {given!r}.")
    return min(int(given or default), width)


def _sentences(words: Iterable[_Word], *, tagged: bool) -> Iterator[Row]:
    for (_, document), group in groupby(words, lambda word: (word.sentence, word.document)):
        places, tokens, tags, *_ = map(list, zip(*group, strict=True))
        values = {"words": tokens, "tags": tags if tagged else None, "places": places, "document": document}
        yield Row(places[0], values)


def _tabulated(table: Table, reading: Reading) -> Iterator[Row]:
    words = reading.column(table, "text_column") or table.find(*WORDS, "text", "sentence") or table.require("tokens")
    tags = reading.column(table, "label_columns") or table.find(*TAGS)
    reading.used |= {"text_column": words, "label_columns": [tags] if tags else []}
    cells = map(structure_of, table.sample(tags or words))
    if any(isinstance(cell, list) or " " in str(cell).strip() for cell in cells):
        return _sentence_rows(table, words, tags)
    return _sentences(_word_rows(table, words, tags), tagged=tags is not None)


def _sentence_rows(table: Table, words: str, tags: str | None) -> Iterator[Row]:
    def items(row: Row, column: str) -> list[Any]:
        value = structure_of(row.values[column])
        return value if isinstance(value, list) else text_of(value, row.where, column).split()

    names, id_column = table.class_names.get(tags or ""), table.find(*IDS)
    document_column = table.find(*_DOCUMENT_COLUMNS)
    documents: dict[str | None, int] = {}
    for row in table:
        values: dict[str, Any] = {"words": items(row, words), "tags": None, "id": id_of(row, id_column)}
        if tags and row.values[tags] not in (None, ""):
            values["tags"] = [name_of(tag, row.where, names) for tag in items(row, tags)]
        if document_column:
            values["document"] = documents.setdefault(id_of(row, document_column), len(documents))
        yield Row(row.where, values)


def _word_rows(table: Table, words: str, tags: str | None) -> Iterator[_Word]:
    """A sentence ends with its document, and where the sentence column changes or, with none, at an empty row."""
    column, document_column = _sentence_column(table, words), table.find(*_DOCUMENT_COLUMNS)
    documents: dict[str, int] = {}
    sentence, document, gaps = None, None, 0
    for row in table:
        sentence = id_of(row, column) or sentence  # often given at the first word only
        gaps += row.where.after_gap
        if (name := id_of(row, document_column)) is not None:
            document = documents.setdefault(name, len(documents))
        tag = name_of(row.values[tags], row.where, table.class_names.get(tags)) if tags else None
        yield _Word(row.where, row.values[words], tag, sentence if column else gaps, document)


def _sentence_column(table: Table, words: str) -> str | None:
    return table.find(*(name for name in _SENTENCE_COLUMNS if table.find(name) != words))
