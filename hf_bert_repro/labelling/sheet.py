"""Read the user's table of partly labelled rows, and find or name the column that takes the labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hf_bert_repro.embedding.inputs import input_texts
from hf_bert_repro.errors import UserError
from hf_bert_repro.io.extraction import document_format
from hf_bert_repro.io.tables import Table, open_table
from hf_bert_repro.io.tables.base import is_filled
from hf_bert_repro.io.tables.labelled import class_folders
from hf_bert_repro.io.tables.memory import MemoryTable
from hf_bert_repro.io.tables.names import LABEL_WORDS, TAGS, words_of
from hf_bert_repro.labelling.classes import Classes, class_key
from hf_bert_repro.recipe.finetune import DataSettings
from hf_bert_repro.tasks.catalogue import TASKS, Task
from hf_bert_repro.tasks.data.columns import other_columns
from hf_bert_repro.tasks.data.reading import Findings, Reading, ReadOptions
from hf_bert_repro.tasks.data.splits import Split
from hf_bert_repro.tasks.examples import Example
from hf_bert_repro.tasks.formats.flat_exports import DoccanoRows
from hf_bert_repro.tasks.kind import kind_of
from hf_bert_repro.tasks.tags.brat import brat_files
from hf_bert_repro.tasks.tags.read import holds_words
from hf_bert_repro.tasks.tags.sentence import Sentence
from hf_bert_repro.tasks.tags.span_cells import span_columns

Origin = Path | MemoryTable

_SPAN_COLUMNS = ("entities", "ents", "spans", "label", "labels")


@dataclass(frozen=True)
class LabelSheet:
    """The rows to write again, and the examples that were read from them."""

    name: str
    table: Table | None  # None if the source has no row for each text, as with lines of text or of words
    columns: list[str]
    rows: list[dict[str, Any]]
    examples: list[Any]
    row_numbers: Sequence[int]  # of each example
    text_columns: list[str]
    label_columns: list[str]  # the last of them may be new, and then is not among `columns`
    settings: DataSettings  # as it was read

    @property
    def has_words(self) -> bool:
        """Return whether its texts are lists of words, whose labels are then tags and not spans."""
        first = self.examples[0]
        return isinstance(first, Sentence) and first.source is None


def is_tagging(task: Task) -> bool:
    return task.kind_name == TASKS["ner"].kind_name


def read_sheet(
    task: Task, origin: Origin, given: DataSettings, known: DataSettings, classes: Classes | None
) -> LabelSheet:
    """Read every row. `known` has the columns that a model was trained on."""
    options = ReadOptions(task, given, known.model_copy(update={"label_columns": ()}), missing_is_blank=True)
    labels, is_labelled = _label_columns(origin, options, known, classes)
    named = given.model_copy(update={"label_columns": tuple(labels) if is_labelled else ()})
    reading = Reading(replace(options, given=named, labelled=is_labelled), Findings(places={}))
    examples = list(kind_of(task).read(origin, reading) if is_labelled else input_texts(origin, reading))
    if all(example.is_blank for example in examples):
        raise UserError(
            f"{origin} has no text. Check that it was saved in full, or name the column with --text-column."
        )
    labels = list(reading.found.used.get("label_columns") or labels)
    sheet = _own_rows(origin, reading, examples, labels) or _made_rows(str(origin), task, examples, labels)
    if labelled := [example for example in sheet.examples if example.gold is not None]:
        kind_of(task).settle(Split("labelled", [origin], labelled, reading.options, reading.found))
    return replace(sheet, settings=DataSettings(**reading.found.used))


def _label_columns(
    origin: Origin, options: ReadOptions, known: DataSettings, classes: Classes | None
) -> tuple[list[str], bool]:
    """Return the columns for labels, and whether the source has labels to read. No column leaves it to the reader."""
    tagging, asked = is_tagging(options.task), list(options.given.label_columns)
    if isinstance(origin, Path) and (origin.is_dir() or brat_files(origin)):
        return asked, bool(brat_files(origin) or class_folders(origin))
    if isinstance(origin, Path) and document_format(origin):
        return asked, False
    if tagging and options.plain_text(origin, columnar=True) and holds_words(origin, Reading(options)):
        return asked, True
    if not options.given.text_column and options.plain_text(origin):
        return asked, False
    table = Reading(options).open(origin)
    if len(asked) > 1 or (table.annotated and not asked):
        return asked, True
    if asked:
        column = table.find(asked[0])
    elif tagging:
        column = _tag_column(table, origin, options, known)
    else:
        column = table.find("label", "labels", *known.label_columns[:1]) or _class_column(table, classes)
    if column is None:
        return asked, False
    return [column], not tagging or bool(table.filled(column))


def _tag_column(table: Table, origin: Origin, options: ReadOptions, known: DataSettings) -> str | None:
    if len(spans := span_columns(table, Reading(options))) > 1:
        raise UserError(
            f"{table.name} has a row for each span, so no row is left to label. Give it as --train, and the "
            "unlabelled text as --data."
        )
    return table.find(
        *spans, *known.label_columns[:1], *(TAGS if holds_words(origin, Reading(options)) else _SPAN_COLUMNS)
    )


def _class_column(table: Table, classes: Classes | None) -> str | None:
    """Return the column that holds or awaits the classes, among the others that an export of tickets has."""
    columns = other_columns(table, [])
    cells = {column: [class_key(str(cell)[:200]) for cell in table.filled(column)] for column in columns}
    keys = set(map(class_key, classes.names)) if classes else set()
    if holding := [
        column for column in columns if 2 * sum(cell in keys for cell in cells[column]) > len(cells[column])
    ]:
        return _only(table, holding)
    named = [column for column in columns if not LABEL_WORDS.isdisjoint(words_of(column))]
    blanks, total = dict.fromkeys(columns, 0), 0
    for total, row in enumerate(table, 1):  # noqa: B007
        for column in columns:
            blanks[column] += not is_filled(row.values[column])
    if unfinished := [column for column in named if blanks[column]]:
        return _only(table, [column for column in unfinished if cells[column]] or unfinished)
    if classes:
        return None
    begun = [column for column in columns if 2 * blanks[column] > total and cells[column]]
    repeating = [column for column in begun if 1 < len(set(cells[column])) <= 0.7 * len(cells[column])]
    found = (begun if len(table.columns) == 2 else repeating) or named
    return _only(table, found) if found else None


def _only(table: Table, columns: list[str]) -> str:
    if len(columns) > 1:
        raise UserError(
            f"Cannot tell which column of {table.name} is for the labels: {', '.join(columns)}. Name it with "
            "--label-column, which can also name a new one."
        )
    return columns[0]


def _own_rows(origin: Origin, reading: Reading, examples: list[Any], labels: list[str]) -> LabelSheet | None:
    """Return the sheet of a table that has a row for each example, or None for any other source."""
    if (table := reading.found.table) is None or "text_column" not in reading.found.used:
        return None
    if isinstance(table, DoccanoRows):  # which may be any table with a column of comments, and is written as it is
        table = open_table(origin, encoding=reading.options.given.encoding, sheet=reading.options.given.sheet)
    numbers, rows = dict[str, int](), []
    for number, row in enumerate(table):
        numbers[row.where] = number
        rows.append(row.values)
    first, used, places = examples[0], reading.found.used, reading.found.places or {}
    is_split = isinstance(first, Sentence) and first.source is None
    if len(rows) == len(examples):
        row_numbers: Sequence[int] = range(len(rows))
    elif isinstance(first, Sentence) and not is_split:  # the copies of a text with spans are read as one
        row_numbers = [numbers[places[id(example)]] for example in examples]
    else:
        return None
    if not labels:
        name = _new_column(reading.options.task, first)
        labels = [f"true_{name}" if table.find(name) else name]  # `predict` may have taken the name
    if len(labels) == 1:  # a reader may take a blank cell for an empty list, but here it is yet to be filled in
        for example, number in zip(examples, row_numbers, strict=True):
            if example.gold is not None and not is_filled(rows[number].get(labels[0])):
                setattr(example, "tags" if isinstance(example, Sentence) else "label", None)
    texts = [used["text_column"], *used.get("more_text_columns", ()), *filter(None, [used.get("pair_column")])]
    return LabelSheet(
        str(origin), table, list(table.columns), rows, examples, row_numbers, texts, labels, DataSettings()
    )


def _made_rows(name: str, task: Task, examples: list[Any], labels: list[str]) -> LabelSheet:
    examples = [example for example in examples if not example.is_blank]
    is_split = isinstance(examples[0], Sentence)
    text = "tokens" if is_split else "text"
    label = labels[0] if labels and not is_split else _new_column(task, examples[0])
    rows = []
    for example in examples:
        row = {"id": example.id, "document_id": example.document, text: example.tokens if is_split else example.text}
        rows.append({key: value for key, value in (row | {label: example.gold}).items() if value is not None})
    columns = list({key: None for row in rows for key in row})
    return LabelSheet(name, None, columns, rows, examples, range(len(rows)), [text], [label], DataSettings())


def _new_column(task: Task, example: Example) -> str:
    if not is_tagging(task):
        return "label"
    return "tags" if isinstance(example, Sentence) and example.source is None else "entities"
