"""Tagged sentences: CoNLL columns, a table with a sentence in each row, or a table with a word in each row."""

import re
from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

from hf_bert_repro.errors import UserError
from hf_bert_repro.io.files import TextFile, format_suffix
from hf_bert_repro.io.tables import Row, Table, table_format
from hf_bert_repro.tasks.catalogue import squeeze
from hf_bert_repro.tasks.columns import WORD_COLUMNS
from hf_bert_repro.tasks.examples import Example
from hf_bert_repro.tasks.reading import ID_COLUMNS, Reading, id_of, name_of, require_column, structure_of, text_of
from hf_bert_repro.tasks.sources import SplitSource
from hf_bert_repro.tasks.tags.schemes import OUTSIDE, find_entities, has_prefix, marks_entities

_TAG_COLUMNS = ("ner_tags", "tags", "ner", "ner_tag", "labels", "tag", "label", "pos_tags", "upos")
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
    def group(self) -> Hashable:
        return tuple(self.tokens) if self.document is None else self.document

    @property
    def size(self) -> int:
        return sum(map(len, self.tokens))

    def words(self) -> list[str]:
        return self.tokens

    def fields(self) -> dict[str, Any]:
        entities = None
        if self.tags is not None and marks_entities(self.tags):
            spans = find_entities(self.tags)
            entities = [{"type": kind, "text": " ".join(self.tokens[start:stop])} for kind, start, stop in spans]
        return {"tokens": self.tokens, "tags": self.tags, "entities": entities}


def read_sentences(source: SplitSource, reading: Reading) -> Iterator[Sentence]:
    table = None
    if isinstance(source, Path) and not _is_table(file := TextFile(source, reading.given.encoding), reading):
        rows = _conll(file, reading)
    else:
        table = reading.open(source)
        rows = _tabulated(table, reading)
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


def holds_words(table: Table, reading: Reading) -> bool:
    """Whether a table has split sentences in it. A list of words with nothing to end a sentence is a text a row."""
    column = reading.column(table, "text_column") or table.find(*WORD_COLUMNS)
    cells = list(islice(table.cells(column), 500)) if column else []
    if cells and all(isinstance(structure_of(value), list) for _, value in cells):
        return True
    if column is None or column != table.find(*WORD_COLUMNS):
        return False
    if sum(isinstance(value, list) or " " in str(value).strip() for _, value in cells) > len(cells) / 2:
        return True
    gaps = any(_number(later) - _number(where) > 1 for (where, _), (later, _) in pairwise(cells))
    return gaps or _sentence_column(table, column) is not None


def is_conll(file: TextFile) -> bool:
    if table_format(file) not in (None, "delimited"):
        return False
    if format_suffix(file.path) in (".conll", ".conllu", ".iob", ".iob2", ".bio"):
        return True
    ends = [line.split()[-1] for line in file.head(4096) if len(line.split()) > 1]
    return sum(end == OUTSIDE or bool(re.match(r"[BIESM]-", end)) for end in ends) > len(ends) / 2


def _is_table(file: TextFile, reading: Reading) -> bool:
    """Delimited text is a table only under a header. Without one, quote marks and commas are words."""
    if table_format(file) not in (None, "delimited"):
        return True
    given, known = reading.given, reading.known
    chosen = given.text_column or known.text_column or ""
    names = {squeeze(name) for name in (*WORD_COLUMNS, "text", "sentence", chosen)} - {""}
    tags = {squeeze(name) for name in (*_TAG_COLUMNS, *(given.label_columns or known.label_columns))}
    for line in file.head(4096)[:10]:
        cells = {squeeze(cell) for cell in re.split(r"[\t,;|]", line)} - {""}
        if any(not cell.isdigit() for cell in cells & names) and cells & tags:
            return True
    return format_suffix(file.path) == ".csv"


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
    words: list[tuple[str, str, str | None]] = []
    document = None
    for number, line in enumerate(file.lines(), 1):
        cells, where = _cells(line), f"{file.path}, line {number}"
        if not any(map(str.strip, cells)) or cells[0] == "-DOCSTART-":
            yield from _sentence(words, document, tagged=width > 1)
            words = []
            if cells[:1] == ["-DOCSTART-"]:
                document = (document or 0) + 1
        elif (not words and _COMMENT.match(line)) or (universal and not cells[0].isdigit()):
            continue  # a comment, or in CoNLL-U a contraction whose parts follow it
        else:
            if len(cells) == width - 1 and line.startswith(" "):  # the word is a space, as in files of characters
                cells = [" ", *cells]
            if len(cells) != width:
                raise UserError(
                    f"{where} has {len(cells)} column{'s' * (len(cells) != 1)}, but most lines have {width}. "
                    "Give each word its tag, and if words hold spaces, separate the columns with tabs."
                )
            words.append((where, cells[word - 1], cells[tag - 1].strip() or None))
    yield from _sentence(words, document, tagged=width > 1)
    reading.details |= {"format": "conll", "encoding": file.found_encoding or "utf-8"}


def _column_number(given: str | None, default: int, width: int, file: TextFile) -> int:
    if given is not None and given not in map(str, range(1, width + 1)):
        raise UserError(f"The columns of {file.path} go by number, from 1 to {width}. There is no {given!r}.")
    return min(int(given or default), width)


def _sentence(words: list[tuple[str, Any, str | None]], document: int | None, *, tagged: bool) -> Iterator[Row]:
    if words:
        places, tokens, tags = map(list, zip(*words, strict=True))
        yield Row(
            places[0], {"words": tokens, "tags": tags if tagged else None, "places": places, "document": document}
        )


def _tabulated(table: Table, reading: Reading) -> Iterator[Row]:
    words = reading.column(table, "text_column") or table.find(*WORD_COLUMNS, "text", "sentence")
    words = words or require_column(table, "tokens")
    tags = reading.column(table, "label_columns") or table.find(*_TAG_COLUMNS)
    reading.used |= {"text_column": words, "label_columns": [tags] if tags else []}
    cells = [structure_of(value) for _, value in islice(table.cells(tags or words), 200)]
    if any(isinstance(cell, list) or " " in str(cell).strip() for cell in cells):
        return _sentence_rows(table, words, tags)
    return _word_rows(table, words, tags)


def _sentence_rows(table: Table, words: str, tags: str | None) -> Iterator[Row]:
    def items(row: Row, column: str) -> list[Any]:
        value = structure_of(row.values[column])
        return value if isinstance(value, list) else text_of(value, row.where, column).split()

    names, id_column = table.class_names.get(tags or ""), table.find(*ID_COLUMNS)
    document_column = table.find(*_DOCUMENT_COLUMNS)
    documents: dict[str | None, int] = {}
    for row in table:
        values: dict[str, Any] = {"words": items(row, words), "tags": None}
        if tags and row.values[tags] not in (None, ""):
            values["tags"] = [name_of(tag, row.where, names) for tag in items(row, tags)]
        if id_column:
            values["id"] = name_of(row.values[id_column], row.where)
        if document_column:
            values["document"] = documents.setdefault(name_of(row.values[document_column], row.where), len(documents))
        yield Row(row.where, values)


def _word_rows(table: Table, words: str, tags: str | None) -> Iterator[Row]:
    """A sentence ends with its document, and where the sentence column changes or, with none, at an empty row."""
    column, document_column = _sentence_column(table, words), table.find(*_DOCUMENT_COLUMNS)
    documents: dict[str, int] = {}
    sentence: list[tuple[str, Any, str | None]] = []
    current: object = None
    document = None
    for count, row in enumerate(table):
        if column:
            key: object = name_of(row.values[column], row.where) or current  # often given at the first word only
        else:
            key = _number(row.where) - count  # grows by one for every row that the table passed over
        name = id_of(row, document_column)
        following = document if name is None else documents.setdefault(name, len(documents))
        if (key, following) != (current, document):
            yield from _sentence(sentence, document, tagged=tags is not None)
            sentence, current, document = [], key, following
        tag = name_of(row.values[tags], row.where, table.class_names.get(tags)) if tags else None
        sentence.append((row.where, row.values[words], tag))
    yield from _sentence(sentence, document, tagged=tags is not None)


def _sentence_column(table: Table, words: str) -> str | None:
    return table.find(*(name for name in _SENTENCE_COLUMNS if table.find(name) != words))


def _number(where: str) -> int:
    return int(where.rpartition(" ")[2])
