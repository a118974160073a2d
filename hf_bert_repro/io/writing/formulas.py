"""Make a workbook's formulas follow rows that move, as Excel does when rows are cut and pasted."""

import re
from collections.abc import Mapping

from openpyxl.formula.tokenizer import Token, Tokenizer, TokenizerError

_REFERENCE = re.compile(r"(?:(.+)!)?(\$?[A-Z]{0,3}\$?)(\d+)(?::(\$?[A-Z]{0,3}\$?)(\d+))?")
_BY_POSITION = ("ROW(", "OFFSET(", "INDIRECT(")


class RowMoves:
    """The new numbers of those rows of the sheet `title` that change places among themselves."""

    def __init__(self, title: str, numbers: Mapping[int, int]) -> None:
        self.title = title
        self.numbers = {old: new for old, new in numbers.items() if old != new}
        self._first, self._last = min(self.numbers, default=0), max(self.numbers, default=0)

    def __getitem__(self, row: int) -> int:
        return self.numbers.get(row, row)

    def splits(self, top: int, bottom: int) -> bool:
        """Return whether a range of several rows may hold other rows afterwards."""
        return top <= self._last and bottom >= self._first and (top > self._first or bottom < self._last)

    def followed(self, formula: str, *, on_sheet: bool) -> str | None:
        """Return a formula that reads the same cells after the move, or None if there is none.

        `on_sheet` says whether it stands on the sheet whose rows move.
        """
        try:
            tokens = Tokenizer(f"={formula}").items
        except TokenizerError:
            return None
        parts, reads_sheet = [], on_sheet or self.title in formula
        for token in tokens:
            text: str | None = token.value
            if token.type == Token.FUNC and token.value.upper() in _BY_POSITION and reads_sheet:
                return None
            if token.subtype == Token.RANGE:
                text = self.reference(token.value, on_sheet=on_sheet)
            if text is None:
                return None
            parts.append(text)
        return "".join(parts)

    def reference(self, text: str, *, on_sheet: bool = True) -> str | None:
        """Return where a cell or a range lies after the move, or None if it is torn apart."""
        if not (match := _REFERENCE.fullmatch(text)):
            return text
        sheet, left, top, right, bottom = match.groups()
        if not (on_sheet if sheet is None else sheet.strip("'").replace("''", "'").casefold() == self.title.casefold()):
            return text
        if bottom not in (None, top):
            return None if self.splits(int(top), int(bottom)) else text
        row = self[int(top)]
        return f"{sheet + '!' if sheet else ''}{left}{row}" + (f":{right}{row}" if bottom else "")
