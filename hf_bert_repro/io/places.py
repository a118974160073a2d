"""Where in its source a row stands."""

from typing import Self


class Place(str):
    """Reads as `a.csv, line 3`, and so goes as it is into messages and reports."""

    after_gap: bool  # an empty row, or another that was skipped, comes just before

    def __new__(cls, text: str, after_gap: bool = False) -> Self:
        place = super().__new__(cls, text)
        place.after_gap = after_gap
        return place
