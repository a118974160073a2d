"""Compute 95% intervals for a score, over the choice of rows. They do not cover the choice of seed."""

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence, Set
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

Interval = tuple[float, float]
Shares = TypeVar("Shares", float, NDArray[np.float64])

_Z = 1.959964


def share_interval(earned: Sequence[float], possible: Sequence[float] | None = None) -> Interval:
    """Return the interval of `sum(earned) / sum(possible)`. Each row's `possible` is 1 unless it is given.

    This is Wilson's interval, for as many right-or-wrong trials as would vary as much as these rows do.
    """
    got = np.asarray(earned, dtype=np.float64)
    most = np.ones_like(got) if possible is None else np.asarray(possible, dtype=np.float64)
    if not most.any():
        return 0.0, 1.0
    share = got.sum() / most.sum()
    variance = np.square(got - share * most).sum() / most.sum() ** 2
    trials = share * (1 - share) / variance if variance > 1e-20 else np.count_nonzero(most)
    low, high = _wilson(float(share), float(trials))
    return float(np.clip(low, 0, share)), float(np.clip(high, share, 1))


def overlap_interval(rows: Sequence[tuple[Set[Hashable], Set[Hashable]]]) -> Interval:
    """Return the interval of the micro F1, given each row's set of predicted items and its set of right ones."""
    return share_interval([2 * len(a & b) for a, b in rows], [len(a) + len(b) for a, b in rows])


def correlation_interval(found: Sequence[float], gold: Sequence[float]) -> Interval:
    """Return Fisher's interval for Pearson's correlation, widened if a few rows weigh more than in normal data."""
    pairs = np.array([found, gold], dtype=np.float64)  # [2, rows]
    if len(gold) < 4 or not np.ptp(pairs[1]):
        return -1.0, 1.0
    if not np.ptp(pairs[0]):  # a constant scores 0 on any rows
        return 0.0, 0.0
    x, y = (pairs - pairs.mean(axis=1, keepdims=True)) / pairs.std(axis=1, keepdims=True)
    if abs(r := float(np.mean(x * y))) > 1 - 1e-9:
        return (float(round(r)),) * 2
    influence = (x * y - r * (x**2 + y**2) / 2) / (1 - r**2)  # each row's influence on atanh(r)
    margin = _Z * max(1.0, float(influence.std())) / math.sqrt(len(gold) - 3)
    return math.tanh(math.atanh(r) - margin), math.tanh(math.atanh(r) + margin)


def macro_f1_interval(found: Sequence[str | None], gold: Sequence[str], others: Iterable[str] = ()) -> Interval:
    """Return the interval of the mean F1 over classes. A class of `others` that no row has may have any F1.

    A class's F1 is 2J / (1 + J), where J is the share of hits among the rows that are labelled or predicted as it, and
    has Wilson's interval. The classes' margins are added as correlated errors are (MOVER; Zou and Donner, 2008).
    """
    cells = Counter(zip(gold, found, strict=True))
    number = {name: i for i, name in enumerate(dict.fromkeys(name for name in (*gold, *found) if name is not None))}
    hits, errors = np.zeros((2, len(number)))
    for (true, predicted), count in cells.items():
        if true == predicted:
            hits[number[true]] += count
        else:
            errors[[number[name] for name in (true, predicted) if name is not None]] += count
    rows = hits + errors
    shares = np.array([hits / rows, *_wilson(hits / rows, rows)])  # [estimate, low and high; classes]
    f1, low, high = 2 * shares / (1 + shares)
    # Over many small classes, lopsided margins average out, and the F1 of a few rows is too low on average.
    share, variance = shares[0], shares[0] * (1 - shares[0]) / rows
    least, bias = _Z * 2 * np.sqrt(variance) / (1 + share) ** 2, 2 * variance / (1 + share) ** 3
    # A row of one class that is taken for another lowers both, which correlates them.
    by_error = np.sqrt(hits / (rows * np.maximum(errors, 1)))
    confused = [(number[a], number[b], count) for (a, b), count in cells.items() if b is not None and a != b]

    def margin(margins: NDArray[np.float64]) -> float:
        margins = np.maximum(margins, least)
        each = margins * by_error
        return math.sqrt(np.square(margins).sum() + 2 * sum(count * each[a] * each[b] for a, b, count in confused))

    unscored = len(set(others) - number.keys())
    classes, score = len(number) + unscored, float(f1.mean())
    lowest = (f1.sum() - margin(f1 - low)) / classes
    highest = (f1.sum() + bias.sum() + margin(high - f1) + unscored) / classes
    return float(np.clip(lowest, 0, score)), float(np.clip(highest, score, 1))


def _wilson(share: Shares, trials: Shares) -> tuple[Shares, Shares]:
    centre = share + _Z**2 / (2 * trials)
    margin = _Z * (share * (1 - share) / trials + (_Z / (2 * trials)) ** 2) ** 0.5
    return (centre - margin) / (1 + _Z**2 / trials), (centre + margin) / (1 + _Z**2 / trials)
