"""Tune the probability from which each label is predicted, in a task where several labels may apply."""

import numpy as np
from scipy.special import expit

_FEWEST_FOR_ITS_OWN = 30  # held-out rows with a label; a threshold fitted to fewer would fit their noise


def choose_thresholds(logits: np.ndarray, holds: np.ndarray) -> tuple[float, ...]:
    """Return the thresholds with the best micro F1, from two arrays [examples, labels]. Rare labels share one."""
    cuts, found, right = _cuts(logits.ravel(), holds.ravel())
    scores = 2 * right / np.maximum(found + holds.sum(), 1)
    shared, f1 = _best(cuts, scores, usual=0.0), scores.max()
    thresholds = np.full(logits.shape[1], shared)
    for label in np.flatnonzero(holds.sum(axis=0) >= _FEWEST_FOR_ITS_OWN):
        cuts, found, right = _cuts(logits[:, label], holds[:, label], shared)
        # Further predictions raise the F1 over all labels if more than half that share of them are right.
        thresholds[label] = _best(cuts, 2 * right - f1 * found, usual=shared)
    return tuple(expit(thresholds).tolist())


def _cuts(logits: np.ndarray, holds: np.ndarray, usual: float = 0.0) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return every cut worth trying, how many logits reach it, and how many of those are right."""
    levels = np.unique(logits)
    # Halfway between logits, so that rounding on another device does not flip a label.
    cuts = np.concatenate([[usual, levels[0] - 1], (levels[:-1] + levels[1:]) / 2])
    found, right = (len(values) - np.searchsorted(np.sort(values), cuts) for values in (logits, logits[holds]))
    return cuts, found, right


def _best(cuts: np.ndarray, scores: np.ndarray, usual: float) -> float:
    equal = cuts[scores == scores.max()]
    return float(equal[np.abs(equal - usual).argmin()])
