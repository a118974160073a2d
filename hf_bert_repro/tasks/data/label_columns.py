"""Choose a table's label columns: by flag, then by name, then by content. Ambiguity is an error."""

import re
from collections.abc import Callable
from itertools import islice
from statistics import median

from hf_bert_repro.errors import UserError
from hf_bert_repro.io.tables import Table
from hf_bert_repro.io.tables.base import is_filled
from hf_bert_repro.io.tables.names import LABEL_WORDS, LABELS, fold, words_of
from hf_bert_repro.io.tables.numbers import possible_values
from hf_bert_repro.tasks.data.columns import headerless_column, other_columns
from hf_bert_repro.tasks.data.reading import Reading
from hf_bert_repro.tasks.formats.column_content import counts_rows, is_stamp, is_varied, names_in, share_names
from hf_bert_repro.tasks.formats.marks import holds_marks, marked_columns, marks_every_row
from hf_bert_repro.tasks.formats.own_predictions import are_model_scores, may_be_outputs, predicted_field, shares_in

_RANK = re.compile(r"\d+|first|second|third|primary|secondary|tertiary|main|other|additional|extra")
_SAMPLE_ROWS = 1000
_GUESS = re.compile(r"predict.*|preds?|suggest.*|guess.*|model")


def label_columns(table: Table, reading: Reading, texts: list[str], suits: Callable[[str], bool]) -> list[str]:
    """Return no column for a test file, and otherwise one that `suits` the kind, or several with a row's labels."""
    if columns := reading.options.named(
        table, reading.options.given.label_columns, reading.options.known.label_columns
    ):
        if shared := set(columns) & set(texts):
            raise UserError(f"{shared.pop()!r} cannot be both the text and the label. Name another column.")
        if not reading.options.given.label_columns:
            _check_for_predictions(table, reading, columns[0], other_columns(table, [*texts, *columns]))
        return columns
    if official := headerless_column(table, reading, "label"):
        return [official]
    if annotated := list(filter(suits, table.annotated)):
        return _one_of(table, reading, annotated)
    found = table.find(*reading.options.task.label_columns, "label", "labels", "cats")
    if reading.options.task.label_columns:
        return [found] if found else []
    rest = other_columns(table, list(texts))
    columns = [found] if found else _inferred(table, reading, rest, suits)
    if len(columns) == 1:
        _check_for_predictions(table, reading, columns[0], rest)
        if _continue_each_other(table, reading, family := [each for each in rest if _stem(each) == _stem(columns[0])]):
            columns = family
    if columns:
        _warn_of_other_labels(table, reading, columns, list(filter(suits, other_columns(table, [*texts, *columns]))))
    return columns


def have_one_stem(columns: list[str]) -> bool:
    """Return whether the names differ only in rank, as `label`, `label2` and `Third label` do."""
    return len(set(map(_stem, columns))) == 1 and bool(_stem(columns[0]))


def _stem(column: str) -> str:
    return "".join(word for word in words_of(column) if not _RANK.fullmatch(word))


def _is_named_as_labels(column: str) -> bool:
    return not LABEL_WORDS.isdisjoint(words_of(column))


def _inferred(table: Table, reading: Reading, rest: list[str], suits: Callable[[str], bool]) -> list[str]:
    if len(rest) > 1:
        rest = [column for column in rest if not (counts_rows(table, column) or is_stamp(table, column))] or rest
    if len(rest) > 1:
        rest = list(filter(suits, rest))
    rest = _like_the_predictions(table, reading, rest)
    named = [column for column in rest if column in map(table.find, LABELS)]
    if named and marked_columns(table, rest) == rest and any(_has_blanks(table, each) for each in named):
        named = []  # Rating is here one label among others, each with a column of marks
    return _one_of(table, reading, named or rest)


def _one_of(table: Table, reading: Reading, candidates: list[str]) -> list[str]:
    if len(candidates) > 1:
        candidates = [column for column in candidates if table.filled(column)] or candidates[:1]
    if len(candidates) < 2 or _continue_each_other(table, reading, candidates):
        return candidates
    remedy = "Name it with --label-column."
    if reading.options.task.allows_several_labels:
        marked = marked_columns(table, candidates)
        others = [column for column in candidates if column not in marked]
        if len(marked) > 1 and all(is_varied(table, each) and not _is_named_as_labels(each) for each in others):
            return [column for column in marked if not marks_every_row(table, column)] or marked
        remedy += " Repeat the flag if a row's labels are spread over several columns."
    raise UserError(f"Cannot tell which column of {table.name} holds the label: {', '.join(candidates)}. {remedy}")


def _has_blanks(table: Table, column: str) -> bool:
    return not all(map(is_filled, table.sample(column, _SAMPLE_ROWS)))


def _continue_each_other(table: Table, reading: Reading, columns: list[str]) -> bool:
    """Return whether `label2` holds more labels. A second opinion repeats the first, and subclasses differ."""
    if not (reading.options.given.combine and reading.options.task.allows_several_labels and len(columns) > 1):
        return False
    if not have_one_stem(columns) or marked_columns(table, columns) == columns:
        return False
    names = [names_in(table, column) for column in columns]
    rows = [
        [str(row.values[each]) for each in columns if is_filled(row.values[each])]
        for row in islice(table, _SAMPLE_ROWS)
    ]
    repeats = [len(set(cells)) < len(cells) for cells in rows if len(cells) > 1]
    return share_names(names[0], set().union(*names[1:])) and sum(repeats) <= len(repeats) / 10


def _like_the_predictions(table: Table, reading: Reading, candidates: list[str]) -> list[str]:
    """Return the candidates that our predictions in this table could stand for, so that no other is taken instead."""
    field = reading.options.kind.field
    predicted = [column for column in reading.found.predicted if predicted_field(column) in (field, f"{field}s")]
    if not predicted or reading.found.table is None:
        return candidates
    if field == "value":
        centre = median(_numbers_in(reading.found.table, predicted[0]) or [0])
        ranges = {column: _numbers_in(table, column) for column in candidates}
        alike = [column for column, numbers in ranges.items() if numbers and min(numbers) <= centre <= max(numbers)]
    else:
        names = set().union(*(names_in(reading.found.table, column) for column in predicted))
        alike = [column for column in candidates if share_names(names, names_in(table, column))]
        if len(marked := marked_columns(table, candidates)) > 1:
            if not names or not names.isdisjoint(map(str.casefold, marked)):
                return marked
            return alike or candidates  # a model of other classes says nothing against the marks
    return alike or list(filter(_is_named_as_labels, candidates))


def _numbers_in(table: Table, column: str) -> list[float]:
    return [min(readings.values()) for readings in map(possible_values, table.filled(column)) if readings]


def _check_for_predictions(table: Table, reading: Reading, column: str, rest: list[str]) -> None:
    """Refuse a column that is likely to be our predictions after an edit, and warn of one that only could be."""
    if not reading.options.given.combine:  # a stored recipe reads the labels that it had
        return
    doubt = f"{column!r} may hold what `predict` wrote"
    if fold(column) == "value" and may_be_outputs(table.filled(column)):
        message = f"{doubt}, since its numbers have seven digits. If they are yours, pass --label-column {column}."
        reading.tell(table, message, warning=True)
    if fold(column) not in ("label", "labels"):
        return
    score = next((each for each in table.columns if fold(each) == "score"), None)
    scores = shares_in(table.filled(score)) if score and fold(column) == "label" else []
    rivals = [each for each in rest if each not in (column, score) and _is_rival(table, each, column, bool(scores))]
    remedy = "Name the column of your own labels with --label-column"
    if len(rivals) == 1:  # several are the opinions behind an agreed label
        raise UserError(
            f"{table.name} has the same classes in {rivals[0]!r} and in {column!r}, which may hold what `predict` "
            f"wrote. {remedy}."
        )
    if are_model_scores(scores):
        raise UserError(
            f"{table.name} has probabilities in {score!r}, so {doubt}. {remedy} or, if these labels are checked, pass "
            f"--label-column {column}."
        )
    if not set(scores) <= {0, 1}:
        message = f"{doubt}, since {score!r} is between 0 and 1. If the labels are yours, pass --label-column {column}."
        reading.tell(table, message, warning=True)


def _is_rival(table: Table, other: str, column: str, is_scored: bool) -> bool:
    """Return whether another column could as well hold the user's labels, and would give other ones."""
    if any(map(_GUESS.fullmatch, words_of(other))) or not share_names(names_in(table, other), names_in(table, column)):
        return False
    if _stem(other) == _stem(column) and table.columns.index(other) > table.columns.index(column):
        return False  # `label2` holds more labels, or a second opinion
    if all(fold(str(row.values[other])) == fold(str(row.values[column])) for row in table):
        return False
    is_worded = not holds_marks(table, other) and not all(map(possible_values, table.filled(other)))
    return is_worded or _is_named_as_labels(other) or (is_scored and _has_blanks(table, other))


def _warn_of_other_labels(table: Table, reading: Reading, columns: list[str], rest: list[str]) -> None:
    def holds_labels(column: str) -> bool:
        if not (names := names_in(table, column)):
            return False
        rows = islice(table, _SAMPLE_ROWS)
        pairs = {(str(row.values[columns[0]]), str(row.values[column])) for row in rows}
        if len(pairs) == len({first for first, _ in pairs}) == len({second for _, second in pairs}):
            return False  # the same labels under other names, as in `label_text`
        chosen = names_in(table, columns[0])
        if column.casefold() in chosen and len(names) <= 2:  # marks for one of the classes, which should follow them
            return len(pairs) > len({first for first, _ in pairs})
        return _is_named_as_labels(column) or share_names(names, chosen)

    if unread := list(filter(holds_labels, rest)):
        remedy = "Choose with --label-column"
        if reading.options.task.allows_several_labels:
            remedy += ", and repeat it to give a row several labels"
        message = f"there are also labels in {', '.join(map(repr, unread))}, which are not read. {remedy}."
        reading.tell(table, message, warning=True)
