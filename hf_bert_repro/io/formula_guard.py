"""Keep a spreadsheet program from running a cell of a CSV file as a formula, in a way that can be undone exactly.

The guard is a word joiner, which has no width and which BERT's tokenizers drop. The usual apostrophe would show in
Excel, and a reader could not tell ours from one that a user typed. The word joiner can always be taken off, also
after the file has been moved, corrected and saved again.
"""

import re

GUARD = "\u2060"

_RISKY = re.compile(rf"{GUARD}*(?:[\t\r]|\s*[-+=@－＋＝＠].)", re.DOTALL)  # a sign alone, as the label +, is harmless
_SIGNED_NUMBER = re.compile(r" *[-+][$€£¥]?[.,]?\d+(?:[.,]\d+|[ '\xa0\u202f]\d{3})*\.?(?:[eE][-+]?\d+)?\s?[%$€£¥]? *")


def guard(text: str) -> str:
    """Return the cell as it is to be written. A number, such as -5 or -0,3, is left to be a number."""
    return GUARD + text if _is_risky(text) else text


def unguard(cell: str) -> str:
    """Return the text that `guard` was given."""
    return cell[1:] if cell.startswith(GUARD) and _is_risky(cell[1:]) else cell


def _is_risky(text: str) -> bool:
    return _RISKY.match(text) is not None and _SIGNED_NUMBER.fullmatch(text) is None
