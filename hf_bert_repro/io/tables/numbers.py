"""Parse numbers as spreadsheets write them in any locale."""

import math
import re
from collections.abc import Iterable
from typing import Any

from hf_bert_repro.errors import UserError

_SPELLINGS = {
    mark: re.compile(rf"[-+]?(\d*|[1-9]\d{{0,2}}([{group} ']\d{{3}})+)([{mark}]\d*)?([eE][-+]?\d+)?")
    for mark, group in (".,", ",.")
}
_TYPOGRAPHY = str.maketrans("\u2212\xa0\u202f\u2019．，－＋", "-  '.,-+")


def parse_number(value: Any, where: str, *, decimal: str | None = None) -> float:
    """Read a finite number. Without `decimal` (the decimal mark), 1.234 is about one, and 1,234 is refused."""
    readings = possible_values(value)
    if not readings:
        raise UserError(f"{where}: {repr(value)[:60]} is not a number. Correct it or remove the row.")
    if decimal in readings:
        return readings[decimal]
    if len(set(readings.values())) > 1 and "," in value:
        raise UserError(
            f"{where}: {value!r} could be {readings[',']:g} or {readings['.']:g}. "
            "Write numbers with a decimal point and no thousands separator."
        )
    return next(iter(readings.values()))


def decimal_mark(values: Iterable[object]) -> str | None:
    """Return the decimal mark of a column, if some values show it and none contradicts them."""
    marks = {mark for readings in map(possible_values, values) if len(readings) == 1 for mark in readings}
    return marks.pop() if len(marks) == 1 else None


def possible_values(value: object) -> dict[str, float]:
    """Return the number that `value` is under each decimal mark that fits it."""
    if isinstance(value, bool):
        return {}
    text = str(value).strip().translate(_TYPOGRAPHY)
    readings = {}
    for mark, spelling in _SPELLINGS.items():
        if (mark == "." or isinstance(value, str)) and spelling.fullmatch(text):
            try:
                number = float(re.sub(rf"[^-+\deE{mark}]", "", text).replace(",", "."))
            except ValueError:  # the pattern lets a sign or a mark pass with no digit
                continue
            if math.isfinite(number):
                readings[mark] = number
    return readings
