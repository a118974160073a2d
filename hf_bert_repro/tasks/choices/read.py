"""Read multiple choice from SWAG's columns, or any number of choices in a list or in numbered or lettered columns."""

import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from string import ascii_uppercase
from typing import Any

from hf_bert_repro.errors import UserError
from hf_bert_repro.io.tables import Origin, Row, Table, names
from hf_bert_repro.tasks.catalogue import squeeze
from hf_bert_repro.tasks.data.reading import Reading, id_of, name_of, text_of
from hf_bert_repro.tasks.examples import Example
from hf_bert_repro.tasks.formats.cells import structure_of

_CHOICE_COLUMN = re.compile(r"(?:ending|choice|option|answer)(\d+)|(?:ending|choice|option|answer)?([a-j])")
_SAMPLE_ROWS = 200


@dataclass(slots=True)
class Choices(Example):
    text: str
    choices: tuple[str, ...]
    label: int | None = None
    id: str | None = None

    @property
    def content(self) -> Hashable:
        return self.text, self.choices

    def fields(self) -> dict[str, Any]:
        return {"text": self.text, "choices": self.choices, "label": self.label}


def read_choices(source: Origin, reading: Reading) -> Iterator[Choices]:
    table = reading.open(source)
    texts, opening = _text_columns(table, reading.column(table, "text_column"))
    listed = table.find("choices", "options", "endings")
    columns = [listed] if listed else _choice_columns(table)
    if not texts or not columns:
        raise UserError(
            f"{table.name} needs a text column (such as question or startphrase), and either a list named choices or "
            f"the columns choice0, choice1 and so on. Its columns are: {', '.join(table.columns)}."
        )
    label = reading.column(table, "label_columns") or table.find("label", "answer", "answerKey", "correct", "gold")
    reading.found.details |= {"text_column": texts[-1], "label_columns": [label] if label else []}
    id_column = table.find(*names.IDS)
    numbers = [re.sub(r"\D", "", column) for column in columns]
    column_keys = numbers if numbers == [str(n) for n in range(1, len(columns) + 1)] else []  # option1 is the answer 1

    def parts_of(row: Row) -> tuple[str, list[str], list[str]]:
        cells, keys = _listed(row, listed) if listed else ([row.values[column] for column in columns], column_keys)
        while cells and cells[-1] in (None, ""):  # this row has fewer choices than the table has columns
            cells = cells[:-1]
        choices = [text_of(cell, row.where, "choice") for cell in cells]
        if len(choices) < 2:
            raise UserError(f"{row.where} has fewer than two choices. Add some, or remove the row.")
        name = name_of(row.values[label], row.where) if label and reading.options.labelled else None
        return name or "", choices, keys

    # The whole file has one form of label. Judged row by row, the answer 2 among the choices 2, 3 and 4 would be the
    # third.
    sample = []
    for row in islice(table, _SAMPLE_ROWS):
        with suppress(UserError):  # reported below, with the other bad rows
            sample.append(parts_of(row))
    forms = list(_FORMS)
    if any(name in ("1", "1.0") for name, _, _ in sample):
        forms.append(_counted_from_one)
    find = max(forms, key=lambda form: sum(form(name, choices, keys) is not None for name, choices, keys in sample))

    def example_of(row: Row) -> Choices:
        name, choices, keys = parts_of(row)
        position = find(name, choices, keys)
        if position is None and name not in ("", "-1"):
            raise UserError(
                f"{row.where}: the label {name[:60]!r} is none of its {len(choices)} choices. "
                "Give the choice's number, counted from 0 or 1, its letter or its text, in the same way in every row."
            )
        start = f"{text_of(row.values[opening], row.where, opening)} " if opening else ""
        return Choices(
            " ".join(text_of(row.values[column], row.where, column) for column in texts),
            tuple(start + choice for choice in choices),
            position,
            id_of(row, id_column),
        )

    return reading.convert(table, example_of, table)


def _text_columns(table: Table, given: str | None) -> tuple[list[str], str | None]:
    """Return the columns that make the first segment, and the one that opens every choice (SWAG's sent2)."""
    if given:
        return [given], None
    if (first := table.find("sent1")) and (second := table.find("sent2")):
        return [first], second
    context = table.find("startphrase", "context", "ctx", "premise", "passage", "article", "text", "sentence")
    return [column for column in (context, table.find("question", "prompt")) if column], None


def _choice_columns(table: Table) -> list[str]:
    matches = {column: match for column in table.columns if (match := _CHOICE_COLUMN.fullmatch(squeeze(column)))}
    return sorted(matches, key=lambda column: (int(matches[column][1] or 0), matches[column][2] or ""))


def _listed(row: Row, column: str) -> tuple[list[Any], list[str]]:
    """Return the choices, and their keys if the row has its own, as ARC's rows do."""
    value = structure_of(row.values[column])
    keys: Any = []
    if isinstance(value, dict):
        value, keys = (value["text"], value.get("label") or []) if "text" in value else (list(value.values()), value)
    if not isinstance(value, list):
        raise UserError(f'{row.where}: {column} should be a list, such as ["one", "two"].')
    return value, [str(key) for key in keys] if isinstance(keys, list | dict) else []


def _index(name: str, spellings: Sequence[str]) -> int | None:
    return spellings.index(name) if name and name in spellings else None


def _counted_from_one(name: str, choices: list[str], keys: list[str]) -> int | None:
    return _index(name.removesuffix(".0"), [str(n + 1) for n in range(len(choices))])


# A label is a key of its row, a number from 0, a letter or a choice's text. Of forms that fit alike, the earlier wins.
_FORMS: list[Callable[[str, list[str], list[str]], int | None]] = [
    lambda name, choices, keys: _index(name.removesuffix(".0"), keys[: len(choices)]),
    lambda name, choices, keys: _index(name.removesuffix(".0"), [str(n) for n in range(len(choices))]),
    lambda name, choices, keys: _index(name.upper(), list(ascii_uppercase[: len(choices)])),
    lambda name, choices, keys: _index(name, [choice.strip() for choice in choices]),
]
