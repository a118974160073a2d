"""Compare two models on the same rows, by any metric."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from hf_bert_repro.tasks.data.splits import Split
from hf_bert_repro.tasks.examples import Prediction

_GROUPS = 20


class Difference(NamedTuple):
    """The first model's lead over the second, in points out of 100, with its standard error."""

    points: float
    error: float
    groups: int

    @property
    def is_clear_lead(self) -> bool:
        """Return whether the 95% interval lies above zero."""
        return self.groups > 1 and bool(self.points > stdtrit(self.groups - 1, 0.975) * self.error)


def paired_difference(split: Split, first: Sequence[Prediction], second: Sequence[Prediction]) -> Difference:
    """Return the difference in the main metric. Its error is the jackknife's, with a group of rows left out at a time.

    Models that agree on a few rows may still differ, so the error includes that of one more win and one more loss.
    """
    metric, rows = split.main_metric, range(len(split.examples))

    def lead(kept: Sequence[int]) -> float:
        part = replace(split, examples=[split.examples[row] for row in kept])
        one, other = (part.score([found[row] for row in kept]).get(metric, 0) for found in (first, second))
        return split.kind.to_percent * float(np.nan_to_num(one - other))

    groups = min(_GROUPS, len(rows))
    leads = [lead([row for row in rows if row % groups != group]) for group in range(groups)] if groups > 2 else [0]
    variance = (groups - 1) * float(np.var(leads)) + 2 * (100 / len(rows)) ** 2
    return Difference(lead(rows), math.sqrt(variance), groups)
