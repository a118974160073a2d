"""Saved predictions: this package's JSON Lines, SQuAD's official file, a GLUE submission, or CoNLL columns."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hf_bert_repro.console import warn
from hf_bert_repro.errors import UserError
from hf_bert_repro.io.files import TextFile, format_suffix, read_json
from hf_bert_repro.io.tables import Row, Table, open_table, parse_number, table_format
from hf_bert_repro.tasks.catalogue import Task
from hf_bert_repro.tasks.examples import Example, Prediction, Sentence
from hf_bert_repro.tasks.read.reading import ID_COLUMNS, Reading, id_of, name_of, structure_of
from hf_bert_repro.tasks.read.sentences import read_sentences
from hf_bert_repro.tasks.read.texts import glue_label

_FIELDS = {"classes": "label", "value": "value", "answers": "answer", "choices": "label", "tags": "tags"}


def question_ids(examples: Sequence[Example]) -> list[str]:
    """The keys of SQuAD's predictions file. A question with no id goes by its position."""
    return [str(number) if example.id is None else example.id for number, example in enumerate(examples)]


def read_predictions(task: Task, path: Path, examples: Sequence[Example]) -> list[Prediction]:
    """One prediction for each example: matched by id where both sides have ids, and otherwise by order."""
    found: list[Prediction]
    if task.kind == "answers" and (official := _official_answers(path)) is not None:
        found = [{"id": key, "answer": answer} for key, answer in official.items()]
    elif task.kind == "tags" and table_format(TextFile(path)) != "json":
        found = [{"tags": sentence.tags or []} for sentence in read_sentences(path, Reading(task))]
    else:
        field = "labels" if isinstance(examples[0].gold, tuple) else _FIELDS[task.kind]
        found = _tabulated(task, open_table(path), field)
    predictions = _align(found, examples, path)
    if task.name == "classify" and "label" in predictions[0]:
        names = {prediction["label"] for prediction in predictions}
        if not names & {example.gold for example in examples}:
            warn(f"No label in {path}, such as {min(names)!r}, is a label of the data. Labels are matched by name.")
    for number, (example, prediction) in enumerate(zip(examples, predictions, strict=True), 1):
        if isinstance(example, Sentence) and len(prediction["tags"]) != len(example.tokens):
            raise UserError(
                f"{path}, sentence {number} has {len(prediction['tags'])} tags for {len(example.tokens)} words."
            )
    return predictions


def _official_answers(path: Path) -> dict[str, str] | None:
    if format_suffix(path) != ".json" or not TextFile(path).head(4096)[0].lstrip().startswith("{"):
        return None
    try:
        value = read_json(path)
    except UserError:  # perhaps JSON Lines, which the table reader takes or explains
        return None
    is_official = all(isinstance(answer, str) for answer in value.values()) and not value.keys() >= {"id", "answer"}
    return value if is_official else None


def _tabulated(task: Task, table: Table, field: str) -> list[Prediction]:
    column = table.find("prediction", "prediction_text", field, "label", *(["score"] * (field == "value")))
    if column is None and len(table.columns) > 1:
        raise UserError(f"{table.name} has no column `prediction` or `{field}`. It has: {', '.join(table.columns)}.")
    id_column = table.find(*ID_COLUMNS)
    predictions = []
    for row in table:
        prediction = {"id": id_of(row, id_column), field: _value(task, table, row, column or table.columns[0], field)}
        if field == "answer" and row.values.get("null_margin") is not None:
            candidates = structure_of(row.values.get("candidates"))
            if isinstance(candidates, list) and all(isinstance(each, dict) and "answer" in each for each in candidates):
                prediction |= {
                    "null_margin": parse_number(row.values["null_margin"], row.where),
                    "candidates": candidates,
                }
        predictions.append(prediction)
    return predictions


def _value(task: Task, table: Table, row: Row, column: str, field: str) -> Any:
    value = row.values[column]
    if field == "value":
        return table.number(row, column)
    if field in ("labels", "tags"):
        if not isinstance(names := structure_of(value), list):
            raise UserError(f"{row.where}: {column} should be a list.")
        return [name_of(name, row.where) or "" for name in names]
    name = name_of(value, row.where)
    if field == "answer":
        return name or ""
    if task.kind == "choices":
        if not (name or "").isdecimal():
            raise UserError(f"{row.where}: the prediction should be a choice's number, counted from 0.")
        return int(str(name))
    if (label := glue_label(task, name) if name and task.is_glue else name) is None:
        raise UserError(f"{row.where}: {repr(value)[:60]} is not a label of {task.name}.")
    return label


def _align(found: list[Prediction], examples: Sequence[Example], path: Path) -> list[Prediction]:
    by_id = {prediction.get("id"): prediction for prediction in found}
    ids, positions = question_ids(examples), [str(number) for number in range(len(examples))]
    if None not in by_id and len(by_id) == len(found) and len(set(ids)) == len(ids):
        missing = [name for name in ids if name not in by_id]
        if not missing:
            return [by_id[name] for name in ids]
        if by_id.keys() == set(positions):  # a GLUE submission numbers its rows
            return [by_id[name] for name in positions]
        if examples[0].id is not None:
            raise UserError(
                f"{path} has no prediction for {len(missing):,} of the {len(ids):,} examples, such as {missing[0]!r}. "
                "Check that it was made for this data."
            )
    if len(found) != len(examples):
        raise UserError(f"{path} holds {len(found):,} predictions, but the data has {len(examples):,} examples.")
    return found
