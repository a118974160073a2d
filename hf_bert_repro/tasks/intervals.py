"""95% intervals for a score, over the choice of rows. They do not cover the choice of seed."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

Interval = tuple[float, float]

_Z = 1.959964


def share_interval(earned: Sequence[float], possible: Sequence[float] | None = None) -> Interval:
    """For the sum of what each row earned over the sum of what it could have, which is 1 unless given.

    This is Wilson's interval, for as many right-or-wrong trials as would vary as much as these rows do.
    """
    got = np.asarray(earned, dtype=np.float64)
    most = np.ones_like(got) if possible is None else np.asarray(possible, dtype=np.float64)
    if not most.any():
        return 0.0, 1.0
    share = got.sum() / most.sum()
    variance = np.square(got - share * most).sum() / most.sum() ** 2
    trials = share * (1 - share) / variance if variance > 1e-20 else np.count_nonzero(most)
    centre = share + _Z**2 / (2 * trials)
    margin = _Z * math.sqrt(share * (1 - share) / trials + (_Z / (2 * trials)) ** 2)
    low, high = np.array([centre - margin, centre + margin]) / (1 + _Z**2 / trials)
    return float(np.clip(low, 0, share)), float(np.clip(high, share, 1))


def overlap_interval(rows: Sequence[tuple[set[Any], set[Any]]]) -> Interval:
    """For the F1 of all that was found against all that is right, given each row's two sets."""
    return share_interval([2 * len(a & b) for a, b in rows], [len(a) + len(b) for a, b in rows])


def correlation_interval(found: Sequence[float], gold: Sequence[float]) -> Interval:
    """Fisher's interval for Pearson's correlation, widened where a few rows weigh more than in normal data."""
    pairs = np.array([found, gold], dtype=np.float64)  # [2, rows]
    if len(gold) < 4 or not np.ptp(pairs[1]):
        return -1.0, 1.0
    if not np.ptp(pairs[0]):  # a constant scores 0 on any rows
        return 0.0, 0.0
    x, y = (pairs - pairs.mean(axis=1, keepdims=True)) / pairs.std(axis=1, keepdims=True)
    if abs(r := float(np.mean(x * y))) > 1 - 1e-9:
        return (float(round(r)),) * 2
    influence = (x * y - r * (x**2 + y**2) / 2) / (1 - r**2)  # of each row, on atanh(r)
    margin = _Z * max(1.0, float(influence.std())) / math.sqrt(len(gold) - 3)
    return math.tanh(math.atanh(r) - margin), math.tanh(math.atanh(r) + margin)
