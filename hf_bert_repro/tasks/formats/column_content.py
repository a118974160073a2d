"""Tell what a column holds from a sample of its cells."""

import re
from collections.abc import Callable

from hf_bert_repro.io.tables import Table
from hf_bert_repro.io.tables.numbers import possible_values
from hf_bert_repro.tasks.formats.cells import structure_of

_ADDRESS = re.compile(r"\w+://\S+|\S+@\S+\.\w+")
_SPELLED_DATE = re.compile(r"(?=.*\b(19|20)\d\d\b)(?=.*\b\d\d?(st|nd|rd|th)?\b).{,45}")
_BETWEEN_NAMES = re.compile(r"""[,;|#\[\]{}'"]""")


def mostly(table: Table, column: str, fits: Callable[[str], bool], share: float = 0.5) -> bool:
    """Return whether more than `share` of the cells that are not blank fit."""
    cells = [text for value in table.sample(column) if value is not None and (text := str(value).strip())]
    return sum(map(fits, cells)) > share * len(cells)


def counts_rows(table: Table, column: str) -> bool:
    cells = [str(value).strip() for value in table.sample(column)]
    return len(cells) > 3 and any(cells == [str(n) for n in range(first, first + len(cells))] for first in (0, 1))


def is_varied(table: Table, column: str) -> bool:
    """Return whether most cells differ from each other, as texts and ids do and labels do not."""
    return len(set(map(str, cells := table.sample(column)))) > len(cells) / 2


def is_stamp(table: Table, column: str) -> bool:
    """Return whether it holds dates, times, serial numbers or addresses, which are as long and varied as prose."""

    def fits(cell: str) -> bool:
        if len(cell) < 8 or possible_values(cell):
            return False
        is_coded = 3 * sum(map(str.isdigit, cell[:200])) > sum(map(str.isalpha, cell[:200]))
        return is_coded or bool(_ADDRESS.fullmatch(cell[:2000]) or _SPELLED_DATE.fullmatch(cell[:50]))

    return mostly(table, column, fits, 0.9) and is_varied(table, column)


def is_prose(table: Table, column: str) -> bool:
    """Return whether cells are varied, and longer than most labels. Bytes are counted, so that Chinese qualifies."""
    texts = [value for value in table.sample(column) if isinstance(value, str) and not possible_values(value)]
    size = sum(len(text.encode(errors="replace")) for text in texts)
    return len(set(texts)) > len(table.sample(column)) / 2 and size >= 12 * len(texts)


def has_words(table: Table, column: str, fewest: int) -> bool:
    """Return whether most cells are text of so many words. Two Chinese characters count as a word."""

    def fits(cell: str) -> bool:
        opening = cell[:200]
        unspaced = sum(character >= "\u0e00" and character.isalpha() for character in opening)
        return max(len(opening.split()), unspaced // 2) >= fewest and isinstance(structure_of(cell), str)

    return any(isinstance(cell, str) for cell in table.sample(column)) and mostly(table, column, fits)


def holds_text(table: Table, column: str) -> bool:
    """Return whether it holds something that a person wrote, and a model could learn from."""
    is_worded = has_words(table, column, 3) and (is_varied(table, column) or has_words(table, column, 6))
    return is_worded and not is_stamp(table, column)


def names_in(table: Table, column: str) -> set[str]:
    """Return the labels in a column, however its cells list them."""
    parts = (part for cell in table.filled(column) for part in _BETWEEN_NAMES.split(str(cell)[:500]))
    return {part.strip().casefold().removesuffix(".0") for part in parts} - {""}


def share_names(first: set[str], second: set[str]) -> bool:
    """Return whether two columns draw on one set of labels."""
    return 2 * len(first & second) >= min(len(first), len(second)) > 0
