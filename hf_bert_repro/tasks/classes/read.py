"""A row's class or classes: a name, GLUE's number for one, a list, or a column of 0 and 1 for each."""

from typing import Any

from hf_bert_repro.errors import UserError
from hf_bert_repro.io.tables import Row, Table
from hf_bert_repro.tasks.columns import label_columns
from hf_bert_repro.tasks.labels import glue_label
from hf_bert_repro.tasks.reading import Reading, name_of, structure_of
from hf_bert_repro.tasks.texts import LabelOf

_FLAG_VALUES = {"0": False, "0.0": False, "false": False, "1": True, "1.0": True, "true": True}


def find_classes(table: Table, reading: Reading, texts: list[str]) -> LabelOf:
    columns = label_columns(table, reading, texts, combines=lambda name: None not in map(_flag, table.sample(name)))
    if not columns:
        return None
    reading.used["label_columns"] = columns
    if len(columns) > 1:
        reading.label_order = columns
        return lambda row: tuple(column for column in columns if _is_set(row, column))
    task, column = reading.task, columns[0]
    class_names = table.class_names.get(column)
    reading.label_order = class_names or []
    separator = reading.given.label_separator or reading.known.label_separator
    if separator:
        reading.used["label_separator"] = separator
    cells = [structure_of(value) for value in table.sample(column) if value]
    listed = bool(cells) and all(isinstance(value, list) for value in cells)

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

    return official_class_of if task.is_glue else classes_of


def _flag(value: Any) -> bool | None:
    return _FLAG_VALUES.get(str(value).strip().lower())


def _is_set(row: Row, column: str) -> bool:
    if (flag := _flag(row.values[column])) is None:
        raise UserError(f"{row.where}: {column} should be 0 or 1, but is {repr(row.values[column])[:60]}.")
    return flag
