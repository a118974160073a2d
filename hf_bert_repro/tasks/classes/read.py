"""A row's class or classes: a name, GLUE's number for one, a list, or a 0 or 1 for each class."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from hf_bert_repro.errors import UserError
from hf_bert_repro.io.tables import Row, Table
from hf_bert_repro.tasks.columns import label_columns
from hf_bert_repro.tasks.labels import glue_label
from hf_bert_repro.tasks.reading import Reading, name_of, structure_of
from hf_bert_repro.tasks.splits import Split
from hf_bert_repro.tasks.texts import LabelOf

_FLAG_VALUES = {"0": False, "0.0": False, "false": False, "1": True, "1.0": True, "true": True}
_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")


def find_classes(table: Table, reading: Reading, texts: list[str]) -> LabelOf:
    columns = label_columns(
        table,
        reading,
        texts,
        suits=lambda name: name != "ner_tags" and not any(map(_holds_spans, table.sample(name))),
        combines=lambda name: None not in map(_flag, table.sample(name)),
    )
    if not columns:
        return None
    reading.used["label_columns"] = columns
    if len(columns) > 1:
        reading.label_order = columns
        return lambda row: _chosen(row, columns, [row.values[column] for column in columns])
    reading.label_order = table.class_names.get(columns[0]) or []
    return (_official if reading.task.is_glue else _in_cell)(table, reading, columns[0])


def settle_classes(split: Split) -> None:
    """Rows take several labels if any has other than one. Tools write a list whether or not it can hold more."""
    reading, examples = split.reading, split.examples
    sizes = {len(gold) for gold in split.golds if isinstance(gold, tuple)}
    reading.listed = bool(sizes)
    if sizes - {1} or (sizes and (reading.given.label_separator or len(examples) == 1)):  # one row shows nothing
        split.make_multi_label()
        return
    for example in examples:
        example.label = example.label[0] if isinstance(example.label, tuple) else example.label
    # pandas writes 1.0 for 1 wherever a column has a gap, so joined files have both.
    whole = {name: match[1] for name in set(split.golds) if (match := _WHOLE_NUMBER.fullmatch(name))}
    if not set(whole.values()).isdisjoint(split.golds):
        for number, example in enumerate(examples, 1):
            if example.label in whole:
                what = "Labels such as 1.0 beside labels such as 1, which are read as the same"
                reading.note("respelled_labels", what, f"{split.location}, example {number}")
                example.label = whole[example.label]


def _official(table: Table, reading: Reading, column: str) -> Callable[[Row], str | None]:
    task, class_names = reading.task, table.class_names.get(column)

    def class_of(row: Row) -> str | None:
        name = name_of(row.values[column], row.where, class_names)
        if name_of(row.values[column], row.where) in ("-1", "-"):  # the annotators did not agree, or it is a test row
            table.unlabelled.add(row.where)
        if name is None or row.where in table.unlabelled:
            return None
        if (label := glue_label(task, name)) is None:
            raise UserError(f"{row.where}: {name[:60]!r} is not a label of {task.name} ({', '.join(task.labels)}).")
        return label

    return class_of


def _in_cell(table: Table, reading: Reading, column: str) -> Callable[[Row], str | tuple[str, ...] | None]:
    class_names = table.class_names.get(column)
    is_doccano = table.describe().get("format") == "csv" and column == "label" and "Comments" in table.columns
    separator = reading.given.label_separator or reading.known.label_separator or "#" * is_doccano
    if separator:
        reading.used["label_separator"] = separator

    def parsed(value: Any) -> Any:
        found = structure_of(value)
        return found.split(separator) if separator and isinstance(found, str) else found

    cells = [parsed(value) for value in table.sample(column) if value not in (None, "")]
    listed = bool(cells) and all(isinstance(cell, list) for cell in cells)
    by_name = bool(cells) and all(isinstance(cell, dict) and "choices" not in cell for cell in cells)
    # Lists of class numbers would differ in length, or hold a number above 1.
    width = len(cells[0]) if listed and len({len(cell) for cell in cells}) == 1 else 0
    by_place = width > 1 and all(_flag(each) is not None for cell in cells for each in cell)
    places = [str(place) for place in range(width)]
    if by_place:
        reading.label_order = places

    def classes_of(row: Row) -> str | tuple[str, ...] | None:
        cell = row.values[column]
        if row.where in table.unlabelled:
            return None
        if isinstance(value := parsed(cell), dict) and isinstance(value.get("choices"), list):  # Label Studio's
            value = value["choices"]
        elif by_name and isinstance(value, dict):  # spaCy's, where one name alone is a yes or a no
            chosen = _chosen(row, list(value), list(value.values()))
            return chosen or (f"not {next(iter(value))}",) if len(value) == 1 else chosen
        elif by_place:
            if not isinstance(value, list) or len(value) != width:
                raise UserError(f"{row.where}: {column} should be a list of {width} zeros and ones, as in other rows.")
            return _chosen(row, places, value)
        elif listed and cell in (None, "") and not (separator and cell == ""):
            reading.note("missing_labels", "Rows with no list of labels, which are read as having none", row.where)
            return ()
        elif not listed and not separator:
            value = cell  # one class may be named [1]
        if _holds_spans(value):
            raise UserError(f"{row.where}: {column} holds spans of the text, not classes. Use the task ner.")
        if not isinstance(value, list):
            if class_names and isinstance(value, int) and value < 0:
                table.unlabelled.add(row.where)
            return name_of(value, row.where, class_names)
        names = (each.get("label", each) if isinstance(each, dict) else each for each in value)
        return tuple(dict.fromkeys(filter(None, (name_of(each, row.where, class_names) for each in names))))

    return classes_of


def _holds_spans(cell: Any) -> bool:
    first = cell[0] if isinstance(cell := structure_of(cell), list) and cell else None
    if isinstance(first, dict):
        return "start" in first or "start_offset" in first
    return isinstance(first, list) and len(first) > 2 and isinstance(first[0], int)


def _flag(value: Any) -> bool | None:
    return _FLAG_VALUES.get(str(value).strip().lower())


def _chosen(row: Row, names: Sequence[str], values: Sequence[Any]) -> tuple[str, ...]:
    for name, value in zip(names, values, strict=True):
        if _flag(value) is None:
            raise UserError(f"{row.where}: {name} should be 0 or 1, but is {repr(value)[:60]}.")
    return tuple(name for name, value in zip(names, values, strict=True) if _flag(value))
