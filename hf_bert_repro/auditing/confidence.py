"""Measure whether a model's confidences match its accuracy, and which predictions need no check."""

from collections.abc import Sequence

import numpy as np

from hf_bert_repro.tasks.metrics.intervals import share_interval
from hf_bert_repro.tasks.metrics.review import Section

_BINS = 10
_TARGETS = (0.9, 0.95, 0.99)


def review_confidences(pairs: Sequence[tuple[float, bool]], unit: str) -> tuple[dict[str, float], list[Section]]:
    """Return metrics and tables, given the model's confidence in each `unit` and whether it was right."""
    if not pairs:
        return {}, []
    sure, right = np.array(sorted(pairs, key=lambda pair: -pair[0]), dtype=np.float64).T
    error, calibration = _calibration(sure, right, unit)
    shares, acceptance = _acceptance(sure, right, unit)
    return {"calibration_error": error, **shares}, [calibration, acceptance]


def _calibration(sure: np.ndarray, right: np.ndarray, unit: str) -> tuple[float, Section]:
    bins, rows, error = np.minimum((sure * _BINS).astype(int), _BINS - 1), [], 0.0
    for number in np.unique(bins).tolist():
        own = bins == number
        error += abs(sure[own].sum() - right[own].sum()) / len(sure)
        rows.append(
            {
                "confidence": f"{number / _BINS:.1f} to {(number + 1) / _BINS:.1f}",
                "count": int(own.sum()),
                "mean confidence": float(sure[own].mean()),
                "accuracy": float(right[own].mean()),
                "interval": share_interval(right[own].tolist()),
            }
        )
    note = (
        f"The calibration error is {error:.3f}: the mean gap between confidence and accuracy, over "
        f"{len(sure):,} {unit}. The model is {sure.mean():.1%} sure on average, and {right.mean():.1%} right."
    )
    return float(error), Section("Calibration", note, rows, "calibration.csv", chart="mean confidence", diagonal=True)


def _acceptance(sure: np.ndarray, right: np.ndarray, unit: str) -> tuple[dict[str, float], Section]:
    """Return how many predictions can be accepted at each accuracy, and the table. `sure` is sorted high to low."""
    counts = np.flatnonzero(np.diff(sure, append=-1)) + 1  # equal confidences pass a threshold together
    accuracies = np.cumsum(right)[counts - 1] / counts
    best = {target: int(counts[accuracies >= target].max(initial=0)) for target in _TARGETS}
    tenths = counts[np.searchsorted(counts, np.arange(1, 11) * len(sure) / 10)]
    rows = [
        {
            "from confidence": float(sure[count - 1]),
            "count": count,
            "share accepted": count / len(sure),
            "accuracy": float(right[:count].mean()),
            "interval": share_interval(right[:count].tolist()),
        }
        for count in sorted({*tenths.tolist(), *best.values()} - {0})
    ]
    reached = "; ".join(f"{target:.0%} accuracy on {count / len(sure):.0%} of them" for target, count in best.items())
    note = (
        f"Accept the {unit} from some confidence up, and check the rest by hand. That gives {reached}. "
        f"These thresholds were picked on the same {unit}, so go by the interval's low end."
    )
    section = Section("What can be accepted", note, rows, "acceptance.csv", ["from confidence"], chart="share accepted")
    return {f"accepted/{target}": count / len(sure) for target, count in best.items()}, section
