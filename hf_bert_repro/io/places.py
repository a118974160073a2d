"""Texts that remember something of their source."""

from typing import Any, Self


class Place(str):
    """Where a row stands. Reads as `a.csv, line 3`, and so goes as it is into messages and reports."""

    after_gap: int  # how many empty rows, or others that were skipped, come just before
    number: int  # of its row or line in a grid, and otherwise 0

    def __new__(cls, text: str, after_gap: int = 0, number: int = 0) -> Self:
        place = super().__new__(cls, text)
        place.after_gap, place.number = after_gap, number
        return place


class Shown(str):
    """A sheet's number, date or truth value, as text. In another workbook it becomes what it was."""

    stored: Any

    def __new__(cls, text: str, stored: Any = None) -> Self:
        shown = super().__new__(cls, text)
        shown.stored = stored
        return shown
