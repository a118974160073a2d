"""Read tagged text from CoNLL columns, a table with a sentence or a word in each row, or a table of spans."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from hf_bert_repro.console import notice
from hf_bert_repro.errors import UserError
from hf_bert_repro.io.files import TextFile
from hf_bert_repro.io.tables import Origin, Row, Table, open_table
from hf_bert_repro.io.tables.names import IDS, SENTENCE_IDS, TAGS, WORDS
from hf_bert_repro.tasks.data.predictions import align, read_saved, saved_names
from hf_bert_repro.tasks.data.reading import Reading, id_of, name_of, text_of
from hf_bert_repro.tasks.examples import Prediction
from hf_bert_repro.tasks.formats.cells import structure_of
from hf_bert_repro.tasks.formats.own_predictions import predicted_field, prediction_columns
from hf_bert_repro.tasks.tags.brat import BratTable, brat_files
from hf_bert_repro.tasks.tags.conll import is_conll, read_conll
from hf_bert_repro.tasks.tags.schemes import OUTSIDE, UNKNOWN, has_prefix, is_entity_tag, usual_spellings
from hf_bert_repro.tasks.tags.sentence import Sentence, Word, as_sentences
from hf_bert_repro.tasks.tags.span_cells import span_columns, spans_in
from hf_bert_repro.tasks.tags.spans import GLINER_WORDS, read_spans, tags_of_mentions

_DOCUMENT_COLUMNS = ("document_id", "doc_id", "document")


def read_sentences(source: Origin, reading: Reading, *, outermost: bool = True) -> Iterator[Sentence]:
    table: Table | None = None
    if brat_files(source):
        reading.found.table = BratTable(source, reading.options.given.encoding)
        return read_spans(reading.found.table, ["entities"], reading)
    if file := reading.options.plain_text(source, columnar=True):  # without a header, quote marks and commas are words
        rows = read_conll(file, reading, outermost=outermost)
    elif columns := span_columns(table := reading.open(source), reading):
        return read_spans(table, columns, reading)
    else:
        rows = _tabulated(table, reading)
    first_seen: dict[str, str] = {}

    def example_of(row: Row) -> Sentence:
        words = [text_of(word, row.where, "word") for word in row.values["words"]]
        example = Sentence(words, document=row.values.get("document"), id=row.values.get("id"))
        tags, places = row.values["tags"], row.values.get("places") or [row.where] * len(words)
        for word, where in zip(words, places, strict=True):
            if not word:
                reading.found.note("empty_words", "Empty words, which are kept", where)
        if tags is not None and reading.options.labelled:
            if len(tags) != len(words):
                raise UserError(f"{row.where} has {len(words)} words but {len(tags)} tags. Give each word one tag.")
            for tag, where in zip(tags, places, strict=True):
                if tag is None:
                    raise UserError(f"{where} has a word with no tag. Words outside entities take O.")
                first_seen.setdefault(tag, where)
            example.tags = tags
        return example

    examples = reading.convert(rows, example_of, table)
    return iter(_checked(list(examples), first_seen)) if reading.options.labelled else examples


def saved_tags(source: Origin, examples: Sequence[Sentence]) -> list[Prediction]:
    """Read a table of predictions. `predict` gives tags to words that came split, and only entities to a text."""
    table = open_table(source)
    fields = set(map(predicted_field, prediction_columns(table)))
    has_tags = "tags" in fields if fields else table.find("predicted_tags", "prediction", "tags") is not None
    if has_tags or not ("entities" in fields or table.find("entities")):
        return read_saved(source, "tags", saved_names)
    found = read_saved(source, "entities", lambda _, row, column: (spans_in(row, [column], ""), row.where))
    return [
        {"id": example.id, "tags": tags_of_mentions(example, *prediction["entities"])}
        for example, prediction in zip(examples, align(found, examples, source), strict=True)
    ]


def _checked(examples: list[Sentence], first_seen: dict[str, str]) -> list[Sentence]:
    """Give the tags their usual spelling, which only the whole set can show, and refuse any that fits no scheme."""
    counts = Counter(tag for example in examples for tag in example.tags or ())
    if usual := usual_spellings(counts):
        tag = max(usual, key=counts.__getitem__)
        more = ", and so on" if len(usual) > 1 else ""
        notice(f"{first_seen[tag]}: the tag {tag} is read as {usual[tag]}{more}.")
        for example in examples:
            if example.tags:
                example.tags = [usual.get(tag, tag) for tag in example.tags]
    tags = {usual.get(tag, tag): where for tag, where in first_seen.items()}
    if any(tag.startswith(("B-", "I-")) for tag in tags):
        for tag, where in tags.items():
            if tag not in (OUTSIDE, UNKNOWN) and not (has_prefix(tag) and len(tag) > 1):
                raise UserError(f"{where}: {tag[:60]!r} does not fit the other tags. Write O, or as in B-PER or I-PER.")
    return examples


def holds_words(source: Origin, reading: Reading) -> bool:
    """Return whether a source holds sentences that are split into words.

    A list of words with nothing to end a sentence is read as one text in each row.
    """
    if brat_files(source) or (isinstance(source, Path) and is_conll(TextFile(source, reading.options.given.encoding))):
        return True
    if not reading.options.given.text_column and reading.options.plain_text(source):
        return False
    table = reading.open(source)
    column = reading.column(table, "text_column") or table.find(*WORDS, GLINER_WORDS)
    cells = list(islice(table.cells(column), 500)) if column else []
    if any(isinstance(value, list) and value and isinstance(value[0], dict) for _, value in cells):
        return False  # spaCy's and Prodigy's own tokens, beside the text
    if cells and all(isinstance(structure_of(value), list) for _, value in cells):
        return True
    if column is None or column != table.find(*WORDS):
        return False
    if sum(isinstance(value, list) or " " in str(value).strip() for _, value in cells) > len(cells) / 2:
        return True
    return any(where.after_gap for where, _ in cells[1:]) or _sentence_column(table, column) is not None


def _tabulated(table: Table, reading: Reading) -> Iterator[Row]:
    tags = reading.column(table, "label_columns") or table.find(*TAGS) or _column_of_tags(table)
    words = reading.column(table, "text_column") or table.find(*WORDS, "text", "sentence")
    if words is None:
        others = [column for column in table.columns if column != tags]
        words = others[0] if tags and len(others) == 1 else table.require("tokens")
    reading.found.used |= {"text_column": words, "label_columns": [tags] if tags else []}
    cells = map(structure_of, (table.filled(tags) if tags else []) or table.sample(words))
    if any(isinstance(cell, list) or " " in str(cell).strip() or (tags and _joins_tags(cell)) for cell in cells):
        return _sentence_rows(table, words, tags)
    return as_sentences(_word_rows(table, words, tags), tagged=tags is not None)


def _column_of_tags(table: Table) -> str | None:
    """Return the last column whose cells look like entity tags, whatever its name."""
    for column in reversed(table.columns):
        cells = map(structure_of, table.sample(column))
        tags = [str(tag) for cell in cells for tag in (cell if isinstance(cell, list) else _between_marks(str(cell)))]
        usual = usual_spellings(Counter(tags := [tag for tag in tags if tag != UNKNOWN]))
        if len(set(tags)) > 1 and sum(is_entity_tag(usual.get(tag, tag)) for tag in tags) > 0.9 * len(tags):
            return column
    return None


def _between_marks(text: str) -> list[str]:
    return re.findall(r"[^\s,;|]+", text)


def _joins_tags(cell: object) -> bool:
    return len(tags := _between_marks(str(cell))) > 1 and any(is_entity_tag(tag.upper()) for tag in tags)


def _sentence_rows(table: Table, words: str, tags: str | None) -> Iterator[Row]:
    def items(row: Row, column: str) -> list[Any]:
        value = structure_of(row.values[column])
        if isinstance(value, list):
            return value
        text = text_of(value, row.where, column)
        # Among parts of speech, a comma is a tag.
        return _between_marks(text) if column == tags and _joins_tags(text) else text.split()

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


def _word_rows(table: Table, words: str, tags: str | None) -> Iterator[Word]:
    """Yield the words of a table that has one in each row.

    A sentence ends with its document, and where the sentence column changes or, with none, at an empty row.
    """
    column, document_column = _sentence_column(table, words), table.find(*_DOCUMENT_COLUMNS)
    documents: dict[str, int] = {}
    sentence, document, gaps = None, None, 0
    for row in table:
        sentence = id_of(row, column) or sentence  # often given at the first word only
        gaps += row.where.after_gap
        if (name := id_of(row, document_column)) is not None:
            document = documents.setdefault(name, len(documents))
        tag = name_of(row.values[tags], row.where, table.class_names.get(tags)) if tags else None
        yield Word(row.where, row.values[words], tag, sentence if column else gaps, document)


def _sentence_column(table: Table, words: str) -> str | None:
    return table.find(*(name for name in SENTENCE_IDS if table.find(name) != words))
