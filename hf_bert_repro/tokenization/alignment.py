"""Find where each piece lies in a text, for tokenizers that do not say."""

import unicodedata
from collections.abc import Sequence
from itertools import groupby

_REACH = 500  # characters past the last piece within which the next is looked for


def align(text: str, pieces: Sequence[str | None]) -> list[tuple[int, int]]:
    """Return each piece's span in `text`.

    None is a piece of unknown spelling, which takes what its neighbours leave.
    """
    folds = [_fold(character) for character in text]
    folded = "".join(folds)
    places = [place for place, fold in enumerate(folds) for _ in fold]
    spans: list[tuple[int, int]] = []
    cursor = unknown = 0

    def add(start: int, stop: int) -> None:
        end = spans[-1][1] if spans else 0
        spans.append((places[start], places[stop - 1] + 1) if start < stop else (end, end))

    def share(start: int, stop: int) -> None:
        """Share a stretch of text among the unknown pieces: a word each if that fits, or else equal parts."""
        words = [list(run) for _, run in groupby(range(start, stop), key=lambda at: places[at] - at)]
        cuts = [word[0] for word in words]
        if len(cuts) != unknown:
            cuts = [start + (stop - start) * number // unknown for number in range(unknown)]
        for first, last in zip(cuts, [*cuts[1:], stop], strict=False):
            add(first, last)

    for piece in pieces:
        spelling = _fold(piece or "")
        start = folded.find(spelling, cursor + unknown, cursor + len(spelling) + _REACH * (unknown + 1))
        if piece is None or start < 0:
            unknown += 1
            continue
        share(cursor, start)
        cursor, unknown = start + len(spelling), 0
        add(start, cursor)
    share(cursor, len(folded))
    return spans


def _fold(text: str) -> str:
    """Strip text of all that the usual normalisers may change: case, width, marks, spaces and control characters."""
    kept = (each for each in unicodedata.normalize("NFKD", text).casefold() if not each.isspace())
    return "".join(each for each in kept if unicodedata.category(each) not in ("Mn", "Cc", "Cf"))
