"""Estimate a score on the unlabelled rows from held-out labelled ones, and say whether more labels still pay.

Chosen rows are harder than most, so their own score is too low. They only show how being right varies with confidence
(Platt, 1999). The rows that were drawn at random set its level, and the estimate is its mean over the pool.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from hf_bert_repro.labelling.learner import FOLDS
from hf_bert_repro.labelling.linear import Floats, Integers

Mask = NDArray[np.bool_]

FEWEST_LABELS = 16  # for an estimate

# The normal priors are on the slope, the offset, and a further offset for chosen rows. That one is below 0, since a
# chosen row was the first of its kind, so holding it out costs more than holding out another.
_PRIOR_MEAN, _PRIOR_PRECISION = np.array([1.0, 0, -0.3]), np.diag([4.0, 1, 3])
_FURTHER_LABELS, _LEAST_GAIN = 100, 0.005


def calibrated(held_out: Floats, happened: Mask, is_random: Mask, pool: Floats) -> tuple[Floats, float]:
    """Return the pool's probabilities as corrected by the held-out ones, and the standard error of their mean."""

    def features(probabilities: Floats, is_chosen: Mask) -> Floats:
        return np.stack([logit(np.clip(probabilities, 1e-3, 1 - 1e-3)), np.ones(len(is_chosen)), is_chosen], axis=1)

    rows, others, line = features(held_out, ~is_random), features(pool, np.zeros(len(pool), bool)), _PRIOR_MEAN
    for _ in range(30):  # Newton's method, in short steps
        shares = expit(rows @ line)
        curvature = (rows.T * (shares * (1 - shares))) @ rows + _PRIOR_PRECISION
        step = np.linalg.solve(curvature, rows.T @ (shares - happened) + _PRIOR_PRECISION @ (line - _PRIOR_MEAN))
        line = line - step / max(1.0, 4 * float(np.abs(step).max()))
    corrected = expit(others @ line)
    slope = (corrected * (1 - corrected)) @ others / max(len(others), 1)
    return corrected, math.sqrt(slope @ np.linalg.solve(curvature, slope))


@dataclass(frozen=True)
class Trend:
    """The score to expect of the suggestions. `gain` is what the last one in `FOLDS` of the labels has added."""

    metric: str
    score: float
    error: float  # the standard error
    gain: float
    labels: int
    random: int  # of the labels, those of rows that were drawn at random
    may_stop: bool  # whether there are enough labels to tell that more would not pay

    @property
    def further_gain(self) -> float:
        """Return what more labels should add, if the score goes on rising with the logarithm of their number."""
        return self.gain * math.log1p(_FURTHER_LABELS / self.labels) / math.log(FOLDS / (FOLDS - 1))

    @property
    def has_levelled_off(self) -> bool:
        return self.may_stop and self.further_gain < _LEAST_GAIN

    @property
    def interval(self) -> tuple[float, float]:
        margin = 1.96 * self.error / max(self.score * (1 - self.score), 1e-3)
        return float(expit(logit(self.score) - margin)), float(expit(logit(self.score) + margin))

    def summary(self) -> dict[str, Any]:
        return {
            f"estimated_{self.metric}": round(self.score, 3),
            f"interval/estimated_{self.metric}": [round(end, 3) for end in self.interval],
            "recent_gain": round(self.gain, 4),
            "more_labels_pay": not self.has_levelled_off,
        }

    def describe(self, what: str) -> str:
        low, high = self.interval
        if self.has_levelled_off:
            advice = f"More labels have stopped paying: {_FURTHER_LABELS} more would add under half a point."
        elif self.may_stop:
            advice = f"More labels still pay: {_FURTHER_LABELS} more should add about {_points(self.further_gain)}."
        else:
            advice = "That is too few labels to stop at."
        drawn = "taken for a random sample" if self.random == self.labels else f"{self.random:,} of them on random rows"
        return (
            f"On the unlabelled rows, {what} have an estimated {self.metric.replace('_', ' ').replace('f1', 'F1')} of "
            f"{self.score:.0%} ({low:.0%} to {high:.0%}), judging by {self.labels:,} labels, {drawn}. "
            f"The last {self.labels // FOLDS:,} labels added about {_points(self.gain)}. {advice}"
        )


def expected_accuracy(held_out: Floats, labels: Integers, is_random: Mask, pool: Floats) -> tuple[float, float]:
    """Return the accuracy to expect of the probabilities `pool` [rows, classes], and its standard error."""
    corrected, error = calibrated(held_out.max(axis=1), held_out.argmax(axis=1) == labels, is_random, pool.max(axis=1))
    return float(corrected.mean()), error


def _points(share: float) -> str:
    return f"{100 * share:.1f} points"
