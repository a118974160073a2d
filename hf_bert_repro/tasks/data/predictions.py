"""Files of predictions: writing them, and reading those of any tool back for scoring."""

import json
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from hf_bert_repro.errors import UserError
from hf_bert_repro.io.files import TextFile
from hf_bert_repro.io.tables import MemoryTable, Origin, Row, Table, open_table, table_format
from hf_bert_repro.io.tables.names import IDS
from hf_bert_repro.tasks.data.joining import PREFIX
from hf_bert_repro.tasks.data.reading import id_of, name_of
from hf_bert_repro.tasks.examples import Example, Prediction
from hf_bert_repro.tasks.formats.cells import structure_of
from hf_bert_repro.tasks.formats.own_predictions import predicted_field, prediction_columns

Writer = Callable[[Path, Sequence[Example], Sequence[Prediction]], None]


def with_id(example: Example, prediction: Prediction) -> Prediction:
    return prediction if example.id is None else {"id": example.id, **prediction}


def write_predictions(path: Path, examples: Sequence[Example], predictions: Sequence[Prediction]) -> None:
    """JSON Lines, with each example beside its prediction so that errors can be read."""
    with path.open("w", encoding="utf-8") as file:
        for example, prediction in zip(examples, predictions, strict=True):
            line = with_id(example, prediction) | {"example": example.as_row()}
            file.write(json.dumps(line, ensure_ascii=False) + "\n")


def read_saved(
    source: Origin,
    field: str,
    value_of: Callable[[Table, Row, str], Any],
    *other_names: str,
    extras: Callable[[Row], Prediction] = lambda row: {},
) -> list[Prediction]:
    """Read a table's predictions. `value_of` reads `field` from its cell, and `extras` the rest from the row."""
    table = open_table(source)
    latest = [column for column in prediction_columns(table) if predicted_field(column) == field][-1:]
    column = table.find(*latest, PREFIX + field, "prediction", "prediction_text", field, "label", *other_names)
    if column is None and len(table.columns) > 1:
        raise UserError(f"{table.name} has no column `prediction` or `{field}`. It has: {', '.join(table.columns)}.")
    id_column = table.find(*IDS)
    return [
        {"id": id_of(row, id_column), field: value_of(table, row, column or table.columns[0]), **extras(row)}
        for row in table
    ]


def in_sheet(source: Origin, sheet: str | None) -> Origin:
    """Return the data's sheet of a workbook that was written back whole, and any other source as it is."""
    if sheet is None or not isinstance(source, Path) or table_format(TextFile(source)) != "spreadsheet":
        return source
    try:
        rows = MemoryTable([row.values for row in open_table(source, sheet=sheet)])
    except UserError:  # the predictions have a workbook of their own
        return source
    rows.name = str(source)
    return rows


def saved_names(table: Table, row: Row, column: str) -> list[str]:
    if not isinstance(names := structure_of(row.values[column]), list):
        raise UserError(f"{row.where}: {column} should be a list.")
    return [name_of(name, row.where) or "" for name in names]


def keys_of(examples: Sequence[Example]) -> list[str]:
    """Return each example's id or, if it has none, its position."""
    return [str(number) if example.id is None else example.id for number, example in enumerate(examples)]


def align(found: list[Prediction], examples: Sequence[Example], source: Origin) -> list[Prediction]:
    """Return one prediction for each example: matched by id where both sides have ids, and otherwise by order."""
    by_id = {prediction.get("id"): prediction for prediction in found}
    ids, positions = keys_of(examples), [str(number) for number in range(len(examples))]
    if None not in by_id and len(by_id) == len(found) and len(set(ids)) == len(ids):
        missing = [name for name in ids if name not in by_id]
        if not missing:
            return [by_id[name] for name in ids]
        if by_id.keys() == set(positions):  # a GLUE submission numbers its rows
            return [by_id[name] for name in positions]
        if examples[0].id is not None:
            raise UserError(
                f"{source} has no prediction for {len(missing):,} of the {len(ids):,} examples, "
                f"such as {missing[0]!r}. Check that it was made for this data."
            )
    if len(found) != len(examples):
        raise UserError(f"{source} holds {len(found):,} predictions, but the data has {len(examples):,} examples.")
    given = [prediction.get("id") for prediction in found]
    if None not in given and examples[0].id is not None and given not in (ids, positions):
        twice = Counter(ids if len(set(ids)) < len(ids) else given).most_common(1)[0][0]
        raise UserError(
            f"{source} is not in the data's order, and cannot be matched by id, because ids such as {twice!r} repeat. "
            "Give each row an id of its own, or put the predictions in the data's order."
        )
    return found
