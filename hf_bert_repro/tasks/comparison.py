"""Compare two models' predictions for the same rows: the difference in score, its interval, and the rows that changed.

Every difference is the second model's score minus the first's.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import fmean
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from hf_bert_repro.console import notice
from hf_bert_repro.tasks.data.splits import Split
from hf_bert_repro.tasks.examples import Prediction
from hf_bert_repro.tasks.kind import kind_of
from hf_bert_repro.tasks.metrics.intervals import Interval
from hf_bert_repro.tasks.metrics.paired import paired_difference

_MOST_DEALS, _ROWS_IN_ALL_DEALS = 5, 10_000  # a small set is dealt into the jackknife's groups several times
_SHOWN_OF_EACH, _LONGEST_SHOWN = 3, 70  # rows; characters


class Change(NamedTuple):
    """A row that the two models predict differently."""

    change: str  # `fixed` if only the second model is right, `broken` if only the first, and otherwise `other`
    first_prediction: str
    second_prediction: str
    first_score: float | None
    second_score: float | None
    example: int  # its place among the examples of the data, counted from 1


class Comparison:
    """Two models' predictions for `split`. `numbers` has each example's place in the data, counted from 1."""

    def __init__(
        self, split: Split, first: Sequence[Prediction], second: Sequence[Prediction], numbers: Sequence[int]
    ) -> None:
        self._split, self._first, self._second = split, first, second
        self._examples = dict(zip(numbers, split.examples, strict=True))
        self._reviewer = kind_of(split.task).reviewer(split)
        self._scores = split.score(first), split.score(second)
        self._metric = split.main_metric
        self._difference = self._scores[1][self._metric] - self._scores[0][self._metric]
        self._right = np.array([list(map(self._reviewer.is_right, split.examples, each)) for each in (first, second)])
        self.changes = list(self._changes())
        self.interval = self._interval()

    def metrics(self) -> dict[str, float]:
        """Return both models' scores, their differences, the main one's interval, and the counts of changed rows."""
        first, second = ({name: each[name] for name in each if name != "examples"} for each in self._scores)
        shared = [name for name in first if name in second and "/" not in name]
        metrics = {f"difference/{name}": second[name] - first[name] for name in shared}
        for end, value in zip(("low", "high"), self.interval, strict=True):
            metrics[f"difference/interval/{self._metric}/{end}"] = value
        metrics |= {f"first/{name}": value for name, value in first.items()}
        metrics |= {f"second/{name}": value for name, value in second.items()}
        counts = {"changed/examples": len(self.changes)}
        counts |= {f"changed/{change}": len(self._changed(change)) for change in ("fixed", "broken")}
        return metrics | {"examples": len(self._split.examples)} | counts

    def report(self, first_name: str, second_name: str) -> None:
        """Say which model is better, if these rows can tell, and show a few of the rows that changed."""
        percent, count = self._split.kind.to_percent, len(self._split.examples)
        first, second = (percent * scores[self._metric] for scores in self._scores)
        low, high = (percent * end for end in self.interval)
        verdict = "These rows do not show which is better."
        if low > 0 or high < 0:
            verdict = f"{second_name if low > 0 else first_name} is better."
        notice(
            f"{self._metric} on {count:,} examples: {first:.1f} for {first_name}, and {second:.1f} for {second_name}. "
            f"The difference is {second - first:+.1f} (95% interval: {low:+.1f} to {high:+.1f}). {verdict}"
        )
        fixed, broken = self._changed("fixed"), self._changed("broken")
        notice(
            f"Predictions that changed: {len(self.changes):,}. Only the second model is right on {len(fixed):,}, "
            f"and only the first on {len(broken):,}."
        )
        for change in _spread(fixed) + _spread(broken):
            text, before, after = map(_shortened, (self._examples[change.example].prose, *change[1:3]))
            notice(f"  {change.change:<6}  {before} → {after}: {text}")

    def _changed(self, change: str) -> list[Change]:
        return [each for each in self.changes if each.change == change]

    def _changes(self) -> Iterator[Change]:
        rows = zip(self._examples.items(), self._first, self._second, self._right.T.tolist(), strict=True)
        for (number, example), first, second, (was_right, is_right) in rows:
            before, after = (self._reviewer.verdict(example, each).found for each in (first, second))
            if before != after:
                change = "other" if was_right == is_right else "fixed" if is_right else "broken"
                yield Change(change, before, after, first.get("score"), second.get("score"), number)

    def _interval(self) -> Interval:
        """Return the 95% interval of the difference in the main metric, over the choice of rows."""
        count, whole = len(self._split.examples), 100 / self._split.kind.to_percent
        widest = 2.0 if self._metric in ("pearson", "matthews_correlation") else whole
        if count < 3:
            return -widest, widest
        scores = [each[self._metric] for each in self._scores]
        if self._metric == "accuracy" and np.allclose(self._right.mean(axis=1), scores, rtol=0, atol=1e-9):
            # For a mean over rows, the jackknife that leaves out one row at a time has a closed form.
            gains = np.diff(self._right.astype(np.float64), axis=0)
            error, freedom = math.sqrt(gains.var(ddof=1) / count + 2 / count**2), count - 1
        else:
            error, freedom = self._jackknife_error()
        margin = float(stdtrit(freedom, 0.975)) * error
        return max(self._difference - margin, -widest), min(self._difference + margin, widest)

    def _jackknife_error(self) -> tuple[float, int]:
        """Return the standard error and its degrees of freedom.

        The rows are dealt at random from a fixed order, so neither a file's order nor a pattern in it matters.
        """
        examples = self._split.examples
        in_order = sorted(range(len(examples)), key=lambda row: repr((examples[row].content, examples[row].gold)))
        found = []
        for seed in range(min(_MOST_DEALS, math.ceil(_ROWS_IN_ALL_DEALS / len(examples)))):
            rows = np.random.default_rng(seed).permutation(in_order).tolist()
            dealt, first, second = ([each[row] for row in rows] for each in (examples, self._first, self._second))
            found.append(paired_difference(replace(self._split, examples=dealt), second, first))
        error = math.sqrt(fmean(each.error**2 for each in found)) / self._split.kind.to_percent
        return error, min(len(examples) - 1, sum(each.groups - 1 for each in found))


def _spread(changes: list[Change]) -> list[Change]:
    """Return a few changes from all over the data, which may be sorted by label."""
    return changes[:: max(1, len(changes) // _SHOWN_OF_EACH)][:_SHOWN_OF_EACH]


def _shortened(text: str) -> str:
    text = " ".join(text.split()) or "(nothing)"
    return text if len(text) <= _LONGEST_SHOWN else text[:_LONGEST_SHOWN] + "…"
