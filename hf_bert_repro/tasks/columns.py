"""Choose a table's text and label columns: by flag, then by name, then by content. Ambiguity is an error."""

import re
from collections.abc import Callable

from hf_bert_repro.errors import UserError
from hf_bert_repro.io.tables import Table
from hf_bert_repro.io.tables.names import BOOKKEEPING, IDS, LABELS, PAIRS, PROSE
from hf_bert_repro.io.tables.numbers import possible_values
from hf_bert_repro.tasks.reading import Reading, is_row_index

_ADDRESS = re.compile(r"\w+://\S+|\S+@\S+\.\w+")
_SPELLED_DATE = re.compile(r"(?=.*\b(19|20)\d\d\b)(?=.*\b\d\d?(st|nd|rd|th)?\b).{,45}")


def text_columns(table: Table, reading: Reading) -> list[str]:
    """One column, or the two of a pair."""
    given, known = reading.given, reading.known
    if given.pair_column and not given.text_column:
        raise UserError("--pair-column names the second text. Name the first one too, with --text-column.")
    if chosen := reading.named(table, (given.text_column, given.pair_column), (known.text_column, known.pair_column)):
        return chosen
    if _is_official_cola(table, reading):
        return ["4"]
    places = [name for name in (known.text_column, known.pair_column) if name and not table.has_header]
    if len(places) == 2 and (len(table.columns) == 2 or set(places) <= set(table.columns)):
        return places if set(places) <= set(table.columns) else table.columns  # a pair cannot be inferred
    for names in (*reading.task.texts, *PAIRS, ("text",)):
        if None not in (columns := [table.find(name) for name in names]):
            return [column for column in columns if column]
    labels = given.label_columns or ("label", "labels", *LABELS)
    taken = [table.find(name) for name in labels]
    rest = _other_columns(table, [*taken, *table.annotated])
    named = [column for column in rest if column in map(table.find, PROSE)]
    candidates = named or (rest if len(rest) == 1 else _texts_among(table, rest, any(taken)))
    if len(candidates) != 1 and places and places[0] in rest:
        return places
    if len(candidates) != 1:
        raise UserError(
            f"Cannot tell which column of {table.name} holds the text. Its columns are: {', '.join(table.columns)}. "
            "Name it with --text-column, and the second text of a pair with --pair-column."
        )
    return candidates


def label_columns(
    table: Table,
    reading: Reading,
    texts: list[str],
    *,
    suits: Callable[[str], bool] = lambda column: True,
    combines: Callable[[str], bool] = lambda column: False,
) -> list[str]:
    """No column for a test file, and otherwise one that `suits` the kind, or several if it `combines` each of them."""
    if columns := reading.named(table, reading.given.label_columns, reading.known.label_columns):
        if shared := set(columns) & set(texts):
            raise UserError(f"{shared.pop()!r} cannot be both the text and the label. Name another column.")
        return columns
    if _is_official_cola(table, reading):
        return ["2"]
    if annotated := list(filter(suits, table.annotated)):
        return _one_of(table, annotated, combines)
    if found := table.find(*reading.task.label_columns, "label", "labels", "cats"):
        return [found]
    if reading.task.is_glue:
        return []
    rest = _other_columns(table, list(texts))
    if len(rest) > 1:
        rest = [column for column in rest if not (_counts_rows(table, column) or _is_stamp(table, column))] or rest
    if len(rest) > 1:
        rest = list(filter(suits, rest))
    return _one_of(table, [column for column in rest if column in map(table.find, LABELS)] or rest, combines)


def _one_of(table: Table, candidates: list[str], combines: Callable[[str], bool]) -> list[str]:
    if len(candidates) > 1 and not all(map(combines, candidates)):
        raise UserError(
            f"Cannot tell which column of {table.name} holds the label: {', '.join(candidates)}. "
            "Name it with --label-column."
        )
    return candidates


def _is_official_cola(table: Table, reading: Reading) -> bool:
    """Its train and dev files have no header: source, label, the author's mark, sentence."""
    return reading.task.name == "cola" and not table.has_header and len(table.columns) == 4


def _other_columns(table: Table, taken: list[str | None]) -> list[str]:
    taken = taken + [table.find(name) for name in (*IDS, *BOOKKEEPING)]
    return [column for column in table.columns if column not in taken and not is_row_index(table, column)]


def _counts_rows(table: Table, column: str) -> bool:
    cells = [str(value).strip() for value in table.sample(column)]
    return len(cells) > 3 and any(cells == [str(n) for n in range(first, first + len(cells))] for first in (0, 1))


def _texts_among(table: Table, columns: list[str], has_label: bool) -> list[str]:
    """Those that hold prose or, failing that, phrases. A column of dates or codes is the text only as a last resort."""
    strings = [column for column in columns if any(isinstance(cell, str) for cell in table.sample(column))]
    worded = [column for column in strings if not _is_stamp(table, column)]
    if len(worded) == 1 and (has_label or len(strings) == 1):
        return worded
    phrases = [column for column in worded if _mostly(table, column, lambda cell: " " in cell, 0.5)]
    prose = [column for column in columns if _is_prose(table, column)]
    return [column for column in prose if column in worded] or phrases or prose


def _mostly(table: Table, column: str, fits: Callable[[str], bool], share: float) -> bool:
    cells = [text for value in table.sample(column) if value is not None and (text := str(value).strip())]
    return sum(map(fits, cells)) > share * len(cells)


def _is_stamp(table: Table, column: str) -> bool:
    """Dates, times, serial numbers and addresses: long and distinct like prose, but written by a program."""

    def fits(cell: str) -> bool:
        if len(cell) < 8 or possible_values(cell):
            return False
        is_coded = 3 * sum(map(str.isdigit, cell[:200])) > sum(map(str.isalpha, cell[:200]))
        return is_coded or bool(_ADDRESS.fullmatch(cell[:2000]) or _SPELLED_DATE.fullmatch(cell[:50]))

    return _mostly(table, column, fits, 0.9) and len(set(map(str, cells := table.sample(column)))) > len(cells) / 2


def _is_prose(table: Table, column: str) -> bool:
    """Mostly distinct, and longer than a label usually is. Bytes, not characters, so that Chinese counts."""
    texts = [value for value in table.sample(column) if isinstance(value, str) and not possible_values(value)]
    size = sum(len(text.encode(errors="replace")) for text in texts)
    return len(set(texts)) > len(table.sample(column)) / 2 and size >= 12 * len(texts)
