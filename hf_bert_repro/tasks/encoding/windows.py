"""Cover a sequence that is too long for the model. Positions count pieces, and leave out [CLS] and [SEP]."""

import math
from typing import NamedTuple


class Window(NamedTuple):
    """A window of a long sequence, and the part of it that it owns.

    Windows overlap, but the parts that they own tile the sequence: a piece belongs where it has most context.
    """

    start: int
    stop: int
    own_start: int
    own_stop: int


def slide(length: int, room: int, step: int) -> list[Window]:
    """Return windows of at most `room` pieces, each `step` after the last. There is one even for an empty sequence.

    `step` is the distance between starts, as in the paper, and not the overlap. It is held to half of `room`, so that
    a short span always lies whole in some window.
    """
    step = max(1, min(step, room // 2))
    starts = range(0, max(length - room, 0) + step, step)
    borders = [0, *(start + (room - step) // 2 for start in starts[1:]), length]
    return [Window(start, min(start + room, length), *borders[i : i + 2]) for i, start in enumerate(starts)]


def share_room(first: int, second: int, room: int) -> tuple[int, int]:
    """Return how much of each side of a pair fits in `room`. The longer side gives way first."""
    kept = min(first, max(room - second, (room + 1) // 2))
    return kept, min(second, room - kept)


def windows_needed(first: int, second: int, room: int) -> int:
    sides = zip((first, second), share_room(first, second, room), strict=True)
    return max(math.ceil(length / kept) if length else 1 for length, kept in sides)


def pair_window(first: list[int], second: list[int], room: int, index: int, count: int) -> list[list[int]]:
    """Return both sides of window `index` of `count`, spread evenly. A side that fits is whole in every window."""
    sides = []
    for ids, kept in zip((first, second), share_room(len(first), len(second), room), strict=True):
        start = (len(ids) - kept) * index // max(count - 1, 1)
        sides.append(ids[start : start + kept])
    return sides
