"""Texts and pairs with a class, a set of classes or a number: GLUE, `classify` and `regress`."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from hf_bert_repro.errors import UserError
from hf_bert_repro.io.tables import Row, Table, parse_number
from hf_bert_repro.tasks.catalogue import Task, squeeze
from hf_bert_repro.tasks.examples import Text
from hf_bert_repro.tasks.read.columns import flag_of, label_columns, text_columns
from hf_bert_repro.tasks.read.reading import ID_COLUMNS, Reading, id_of, name_of, structure_of, text_of
from hf_bert_repro.tasks.sources import Source


def read_texts(source: Source, reading: Reading) -> Iterator[Text]:
    table, task = reading.open(source), reading.task
    texts = text_columns(table, reading)
    if task.texts and len(texts) != len(task.texts[0]):
        raise UserError(
            f"{task.name} reads the columns {' and '.join(task.texts[0])}, but {table.name} has: "
            f"{', '.join(table.columns)}. Check the task, or name columns with --text-column and --pair-column."
        )
    labels = label_columns(table, reading, texts) if reading.labelled else []
    reading.used |= dict(zip(("text_column", "pair_column"), texts, strict=False)) | {"label_columns": labels}
    label_of, id_column = _label_reader(table, reading, labels), table.find(*ID_COLUMNS)

    def example_of(row: Row) -> Text:
        first, *second = (text_of(row.values[column], row.where, column) for column in texts)
        if not all(text.strip() for text in (first, *second)):
            reading.note("empty_texts", row.where)
        return Text(first, second[0] if second else None, label_of(row), id_of(row, id_column))

    return reading.convert(table, example_of, table)


def glue_label(task: Task, name: str) -> str | None:
    """The label that a file's number or spelling stands for."""
    for number, label in enumerate(task.labels):
        if name in (label, str(number), f"{number}.0") or squeeze(name) == squeeze(label):
            return label
    return None


def _label_reader(table: Table, reading: Reading, columns: list[str]) -> Callable[[Row], Any]:
    if not columns:
        return lambda row: None
    if len(columns) > 1:
        reading.label_order = columns
        return lambda row: tuple(column for column in columns if _is_set(row, column))
    task, column = reading.task, columns[0]
    class_names = table.class_names.get(column)
    reading.label_order = class_names or []
    separator = reading.given.label_separator or reading.known.label_separator
    if separator:
        reading.used["label_separator"] = separator
    sample = [structure_of(value) for _, value in islice(table.cells(column), 200) if value]
    listed = task.name == "classify" and bool(sample) and all(isinstance(value, list) for value in sample)

    def value_of(row: Row) -> float | None:
        if name_of(row.values[column], row.where) is None:
            return None
        if not task.is_glue:
            return table.number(row, column)
        number = parse_number(str(row.values[column]).replace(",", "."), row.where)  # scores end at 5
        return None if number == -1 else number  # as the Hub marks its test rows

    def official_class_of(row: Row) -> str | None:
        name = name_of(row.values[column], row.where, class_names)
        if name is None or name == "-1":
            return None
        if (label := glue_label(task, name)) is None:
            raise UserError(f"{row.where}: {name[:60]!r} is not a label of {task.name} ({', '.join(task.labels)}).")
        return label

    def classes_of(row: Row) -> str | tuple[str, ...] | None:
        value = structure_of(row.values[column]) if listed else row.values[column]
        if separator and isinstance(value, str):
            value = value.split(separator)
        if not isinstance(value, list):
            return name_of(value, row.where, class_names)
        return tuple(dict.fromkeys(filter(None, (name_of(each, row.where, class_names) for each in value))))

    return value_of if task.kind == "value" else official_class_of if task.is_glue else classes_of


def _is_set(row: Row, column: str) -> bool:
    if (flag := flag_of(row.values[column])) is None:
        raise UserError(f"{row.where}: {column} should be 0 or 1, but is {repr(row.values[column])[:60]}.")
    return flag
