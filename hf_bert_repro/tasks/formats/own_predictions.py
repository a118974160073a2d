"""Recognise the columns that `predict`, `evaluate` and `audit` add to a user's table, so that none is read as a label.

The files carry no mark that would survive Excel or pandas. The columns are known by their names, which come in fixed
sets, and by their numbers, which have the seven significant digits of float32. Where a user's own numbers could look
the same, the ledger of outputs decides.
"""

import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from itertools import islice
from pathlib import Path
from statistics import median, mode
from typing import Any

from hf_bert_repro.checkpoint.scope import IN_SCOPE, SCORE
from hf_bert_repro.io.outputs import is_unchanged_output
from hf_bert_repro.io.tables import Row, Table
from hf_bert_repro.io.tables.numbers import decimal_mark, possible_values
from hf_bert_repro.tasks.formats.cells import structure_of

_NAME = re.compile(r"(predicted\d*_|suggested_|)(.*)", re.DOTALL)
_RANKED = re.compile(r"(label|score)_\d+")
_MENTION_KEYS = {"type", "text", "start", "end", "score"}
_SCOPE = {SCORE, IN_SCOPE}
_DIGITS = 7
_SAMPLE_ROWS = 200
_DENOMINATORS = (6, 7, 8, 9, 20)  # people give confidences in steps of 0.05, and agreement as a share of a few votes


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

    if prefix == "suggested_":  # `suggest` writes one column, so a user's `suggested_answer` stays theirs
        return fields & {"label", "labels", "entities", "tags"}
    ours, ranked = set(), set(filter(_RANKED.fullmatch, fields))
    if fields >= _SCOPE:
        ours |= _SCOPE
    is_scored = shows("score", _are_probabilities) or ("score" in fields and (bool(ours) or "probabilities" in fields))
    if "label" in fields and (prefix or is_scored):
        ours |= {"label", "score", "choice", "probabilities", *ranked}
    if "labels" in fields and (prefix or fields >= {"label_1", "score_1"} or shows("probabilities", _are_rankings)):
        ours |= {"labels", "probabilities", *ranked}
    if "value" in fields and (prefix or _holds_outputs(table, columns["value"])):
        ours |= {"value"}
    if "answer" in fields and (prefix or fields & {"null_margin", "candidates"} or shows("score", _are_scores)):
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
    return 2 * digits.count(_DIGITS) >= len(digits) > 0 and _fit_float32(numbers)


def _are_probabilities(cells: list[Any]) -> bool:
    """Return whether the cells look like our scores. People type fewer digits, and other programs write more."""
    numbers = _numbers(cells)
    shares = [number for number in numbers if 0 <= number <= 1]
    return len(shares) >= 0.75 * len(numbers) and _are_rounded([share for share in shares if share != 1])


def shares_in(cells: list[Any]) -> list[float]:
    """Return the cells as probabilities, whether or not they are in per cent, or nothing if they are not such."""
    if sum(str(cell).endswith("%") for cell in cells) > len(cells) / 2:
        numbers = [number / 100 for number in _numbers([str(cell).removesuffix("%") for cell in cells])]
    else:
        numbers = _numbers(cells)
    shares = [number for number in numbers if 0 <= number <= 1]
    return shares if len(shares) >= 0.9 * len(numbers) else []


def are_model_scores(shares: list[float]) -> bool:
    """Return whether probabilities could be ours at some rounding, and are not ones that people would give."""
    odd = {share for share in shares if all(abs(share - round(share * n) / n) > 0.0051 for n in _DENOMINATORS)}
    return len(odd) >= 3 and _fit_float32(shares)


def _are_scores(cells: list[Any]) -> bool:
    return _are_probabilities(cells) or are_model_scores(shares_in(cells))


def _fit_float32(numbers: list[float]) -> bool:
    return sum(_digits(number) > _DIGITS for number in numbers) <= len(numbers) / 10


def may_be_outputs(cells: list[Any]) -> bool:
    """Return whether numbers have seven digits at every size. Money has two decimals, so small sums have fewer."""
    numbers = _numbers(cells)
    return _are_rounded(numbers) and (len(others := _of_other_sizes(numbers)) < 2 or _are_rounded(others))


def _of_other_sizes(numbers: list[float]) -> list[float]:
    """Return the numbers that have more or fewer digits before the point than most have."""
    sizes = [Decimal(number).adjusted() for number in numbers]
    usual = mode(sizes)
    return [number for number, size in zip(numbers, sizes, strict=True) if size != usual]


def _holds_outputs(table: Table, column: str) -> bool:
    """Return whether a column holds a regression model's values. Seven digits alone may be a price or a count."""
    cells = table.filled(column)
    numbers = _numbers(cells)
    if numbers and _fit_float32(numbers) and _was_just_added(table, column):
        return True
    if not _are_rounded(numbers):
        return False
    if any(round(number, 2) != number for number in numbers):
        return True
    if not may_be_outputs(cells):
        return False
    if len(_of_other_sizes(numbers)) > 2 or all(str(cell).endswith(".0") for cell in cells):
        return True
    centre = median(numbers)
    others = (_numbers(table.filled(other)) for other in table.columns if other != column)
    return any(known and min(known) <= centre <= max(known) for known in others)  # such as the user's own prices


def _was_just_added(table: Table, column: str) -> bool:
    """Return whether it is the last column of a file that we wrote, and that nobody has changed."""
    return column == table.columns[-1] and is_unchanged_output(Path(table.name))


def _are_rankings(cells: list[Any]) -> bool:
    return bool(cells) and all(isinstance(structure_of(cell), dict) for cell in cells)


def _holds_mentions(table: Table, column: str, tags_column: str | None) -> bool:
    """Return whether the mentions have our keys and a model's scores. People give every span a score of 1.

    A tagger that found none is known by its tags of O alone.
    """
    cells = islice(filter(None, (structure_of(cell) for _, cell in table.cells(column))), _SAMPLE_ROWS)
    if (first := next(cells, None)) is not None:
        if not (isinstance(first, list) and isinstance(first[0], dict) and first[0].keys() == _MENTION_KEYS):
            return False
        mentions = (each for cell in (first, *cells) if isinstance(cell, list) for each in cell)
        is_scored = any(isinstance(each, dict) and each.get("score") not in (1, None) for each in mentions)
        return is_scored or _was_just_added(table, column)
    if tags_column is None:
        return False
    tags = map(structure_of, table.filled(tags_column))
    return all(isinstance(each, list) and set(map(str, each)) <= {"O"} for each in tags)
