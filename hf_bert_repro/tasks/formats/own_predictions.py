"""Recognise the columns that `predict`, `evaluate` and `audit` add to a user's table, so that none is read as a label.

The files carry no mark that would survive Excel or pandas. The columns are known by their names, which come in fixed
sets, and by their numbers, which have the seven significant digits of float32.
"""

import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Any

from hf_bert_repro.io.tables import Row, Table
from hf_bert_repro.io.tables.numbers import decimal_mark, possible_values
from hf_bert_repro.tasks.formats.cells import structure_of

_NAME = re.compile(r"(predicted\d*_|)(.*)", re.DOTALL)
_RANKED = re.compile(r"(label|score)_\d+")
_MENTION_KEYS = {"type", "text", "start", "end", "score"}
_DIGITS = 7


class WithoutColumns(Table):
    """A table in which some columns cannot be found."""

    def __init__(self, table: Table, hidden: list[str]) -> None:
        super().__init__(table.name)
        self._table, self.has_header = table, table.has_header
        self.class_names, self.unlabelled = table.class_names, table.unlabelled
        self.columns = [column for column in table.columns if column not in hidden]
        self.annotated = [column for column in table.annotated if column not in hidden]

    def __iter__(self) -> Iterator[Row]:
        return iter(self._table)

    def describe(self) -> dict[str, Any]:
        return self._table.describe()


def prediction_columns(table: Table) -> list[str]:
    """Return the columns that hold our predictions, in the table's order."""
    by_prefix: dict[str, dict[str, str]] = {}
    for column in table.columns:
        if match := _NAME.fullmatch(_plain(column)):
            by_prefix.setdefault(match[1], {})[match[2]] = column
    found = {named[field] for prefix, named in by_prefix.items() for field in _our_fields(table, prefix, named)}
    return [column for column in table.columns if column in found]


def predicted_field(column: str) -> str:
    """Return a prediction column's name without its prefix."""
    return _NAME.sub(r"\2", _plain(column), count=1)


def _plain(column: str) -> str:
    return "_".join(column.casefold().split())


def _our_fields(table: Table, prefix: str, columns: dict[str, str]) -> set[str]:
    """Return those of the fields under one prefix that are ours, given each one's column. A prefix is itself proof."""
    fields = set(columns)

    def shows(field: str, test: Callable[[list[Any]], bool]) -> bool:
        return field in fields and (bool(prefix) or test(table.filled(columns[field])))

    ours, ranked = set(), set(filter(_RANKED.fullmatch, fields))
    if "label" in fields and (prefix or shows("score", _are_probabilities) or fields >= {"score", "probabilities"}):
        ours |= {"label", "score", "choice", "probabilities", *ranked}
    if "labels" in fields and (prefix or shows("score_1", _are_probabilities) or shows("probabilities", _are_rankings)):
        ours |= {"labels", "probabilities", *ranked}
    if shows("value", _are_outputs):
        ours |= {"value"}
    if "answer" in fields and (prefix or fields & {"null_margin", "candidates"} or shows("score", _are_probabilities)):
        ours |= {"answer", "start", "end", "score", "null_margin", "candidates"}
    for field in fields & {"entities", "words"}:
        if prefix or _holds_mentions(table, columns[field], columns.get("tags")):
            ours |= {field, "tags"}
    if fields >= {"doubt", "place"}:  # an audit's lists
        ours |= {"prediction", "suggestion", "doubt", "judge", "place"}
    return ours & fields


def _numbers(cells: list[Any]) -> list[float]:
    """Return the cells that are numbers, or nothing if most are not."""
    mark = decimal_mark(cells) or "."
    numbers = [readings[mark] for readings in map(possible_values, cells) if mark in readings]
    return numbers if len(numbers) > len(cells) / 2 else []


def _digits(number: float) -> int:
    """Count the significant digits, without any noise that another program's arithmetic has added."""
    return len(Decimal(f"{number:.12g}").normalize().as_tuple().digits)


def _are_rounded(numbers: list[float]) -> bool:
    """Return whether most have our number of digits. The rest end in a zero, or were typed in later."""
    digits = list(map(_digits, numbers))
    return 2 * digits.count(_DIGITS) >= len(digits) > 0 and sum(count > _DIGITS for count in digits) <= len(digits) / 10


def _are_probabilities(cells: list[Any]) -> bool:
    """Return whether the cells look like our scores. People type fewer digits, and other programs write more."""
    numbers = _numbers(cells)
    shares = [number for number in numbers if 0 <= number <= 1]
    return len(shares) >= 0.75 * len(numbers) and _are_rounded([share for share in shares if share != 1])


def _are_outputs(cells: list[Any]) -> bool:
    numbers = _numbers(cells)
    return _are_rounded(numbers) and not all(number.is_integer() for number in numbers)


def _are_rankings(cells: list[Any]) -> bool:
    return bool(cells) and all(isinstance(structure_of(cell), dict) for cell in cells)


def _holds_mentions(table: Table, column: str, tags_column: str | None) -> bool:
    """Return whether the first mention has our keys. A tagger that found none is known by its tags of O alone."""
    for _, cell in table.cells(column):
        if mentions := structure_of(cell):
            first = mentions[0] if isinstance(mentions, list) else None
            return isinstance(first, dict) and first.keys() == _MENTION_KEYS
    if tags_column is None:
        return False
    tags = map(structure_of, table.filled(tags_column))
    return all(isinstance(each, list) and set(map(str, each)) <= {"O"} for each in tags)
