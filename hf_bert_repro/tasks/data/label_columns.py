"""Choose a table's label columns: by flag, then by name, then by content. Ambiguity is an error."""

import re
from collections.abc import Callable
from itertools import islice
from statistics import median

from hf_bert_repro.errors import UserError
from hf_bert_repro.io.tables import Table
from hf_bert_repro.io.tables.base import is_filled
from hf_bert_repro.io.tables.names import LABEL_WORDS, LABELS, words_of
from hf_bert_repro.io.tables.numbers import possible_values
from hf_bert_repro.tasks.data.columns import headerless_column, other_columns
from hf_bert_repro.tasks.data.reading import Reading
from hf_bert_repro.tasks.formats.column_content import counts_rows, is_stamp, is_varied, names_in, share_names
from hf_bert_repro.tasks.formats.marks import holds_marks, marks_every_row
from hf_bert_repro.tasks.formats.own_predictions import predicted_field

_RANK = re.compile(r"\d+|first|second|third|primary|secondary|tertiary|main|other|additional|extra")
_SAMPLE_ROWS = 1000


def label_columns(table: Table, reading: Reading, texts: list[str], suits: Callable[[str], bool]) -> list[str]:
    """Return no column for a test file, and otherwise one that `suits` the kind, or several with a row's labels."""
    if columns := reading.options.named(
        table, reading.options.given.label_columns, reading.options.known.label_columns
    ):
        if shared := set(columns) & set(texts):
            raise UserError(f"{shared.pop()!r} cannot be both the text and the label. Name another column.")
        if not reading.options.given.label_columns:
            _refuse_likely_predictions(table, columns[0], other_columns(table, [*texts, *columns]))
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
        if _continue_each_other(table, reading, family := [each for each in rest if _stem(each) == _stem(columns[0])]):
            columns = family
        else:
            _refuse_likely_predictions(table, columns[0], rest)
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
    if named and all(holds_marks(table, each) for each in rest) and any(_has_blanks(table, each) for each in named):
        named = []  # Rating is here one label among others, each with a column of marks
    return _one_of(table, reading, named or rest)


def _one_of(table: Table, reading: Reading, candidates: list[str]) -> list[str]:
    if len(candidates) > 1:
        candidates = [column for column in candidates if table.filled(column)] or candidates[:1]
    if len(candidates) < 2 or _continue_each_other(table, reading, candidates):
        return candidates
    remedy = "Name it with --label-column."
    if reading.options.task.allows_several_labels:
        marked = [column for column in candidates if holds_marks(table, column)]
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
    if not have_one_stem(columns) or all(holds_marks(table, column) for column in columns):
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
        marked = [column for column in candidates if holds_marks(table, column)]
        if len(marked) > 1 and (not names or not names.isdisjoint(map(str.casefold, marked))):
            alike = marked
    return alike or list(filter(_is_named_as_labels, candidates))


def _numbers_in(table: Table, column: str) -> list[float]:
    return [min(readings.values()) for readings in map(possible_values, table.filled(column)) if readings]


def _refuse_likely_predictions(table: Table, column: str, rest: list[str]) -> None:
    """Refuse a `label` that fills in an earlier column of the same classes, though its scores are rounded or gone."""
    if column != "label":
        return
    before, after = table.columns[: table.columns.index(column)], table.columns[table.columns.index(column) + 1 :]
    rivals = [each for each in before if each in rest and share_names(names_in(table, each), names_in(table, column))]
    if len(rivals) != 1 or _has_blanks(table, column):
        return
    shares = (
        [possible_values(str(cell).removesuffix("%")) for cell in table.filled("score")] if "score" in after else []
    )
    is_scored = after[:1] == ["score"] and 2 * sum(map(bool, shares)) > len(shares)
    is_worded = not holds_marks(table, rivals[0]) and not all(map(possible_values, table.filled(rivals[0])))
    if (is_scored and is_worded) or ((is_scored or is_worded) and _has_blanks(table, rivals[0])):
        raise UserError(
            f"{table.name} has the same classes in {rivals[0]!r} and in 'label', which may hold what `predict` wrote. "
            "Name the column of your own labels with --label-column."
        )


def _warn_of_other_labels(table: Table, reading: Reading, columns: list[str], rest: list[str]) -> None:
    def holds_labels(column: str) -> bool:
        if not (names := names_in(table, column)):
            return False
        rows = islice(table, _SAMPLE_ROWS)
        pairs = {(str(row.values[columns[0]]), str(row.values[column])) for row in rows}
        if len(pairs) == len({first for first, _ in pairs}) == len({second for _, second in pairs}):
            return False  # the same labels under other names, as in `label_text`
        return _is_named_as_labels(column) or share_names(names, names_in(table, columns[0]))

    if unread := list(filter(holds_labels, rest)):
        remedy = "Choose with --label-column"
        if reading.options.task.allows_several_labels:
            remedy += ", and repeat it to give a row several labels"
        message = f"there are also labels in {', '.join(map(repr, unread))}, which are not read. {remedy}."
        reading.tell(table, message, warning=True)
