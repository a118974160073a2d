"""These string types carry extra facts about where they came from."""

from typing import Any, Self


class Place(str):
    """A row's location is a string such as `a.csv, line 3`, so messages and reports can show it as it is."""

    after_gap: int  # how many empty rows, or others that were skipped, come just before
    number: int  # of its row or line in a grid, and otherwise 0

    def __new__(cls, text: str, after_gap: int = 0, number: int = 0) -> Self:
        place = super().__new__(cls, text)
        place.after_gap, place.number = after_gap, number
        return place


class Shown(str):
    """The text of a sheet's number, date or truth value keeps that value, so that a workbook can store it again."""

    stored: Any

    def __new__(cls, text: str, stored: Any = None) -> Self:
        shown = super().__new__(cls, text)
        shown.stored = stored
        return shown
