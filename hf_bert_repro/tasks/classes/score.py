"""Score predicted classes and sets of classes.

The scores are scikit-learn's. They come from counts here, since its checks take many times as long as the sums, and a
comparison of two models scores hundreds of samples.
"""

import math
from collections.abc import Collection, Hashable, Sequence

import numpy as np


def score_classes(
    predictions: Sequence[Hashable], references: Sequence[Hashable], *, positive: Hashable | None = None
) -> dict[str, float]:
    """Return the accuracy, F1 and Matthews correlation. A prediction of None stands for no class.

    `f1` is that of the `positive` class or, if there is none, the mean over classes.
    """
    number = {name: i for i, name in enumerate(dict.fromkeys([positive, *references, *predictions]))}
    gold, found = (np.array([number[name] for name in names], int) for names in (references, predictions))
    hits, true, predicted = (
        np.bincount(each, minlength=len(number)).astype(float) for each in (gold[gold == found], gold, found)
    )
    rows, f1 = len(gold), _f1(hits, true, predicted)
    spread = math.sqrt((rows**2 - true @ true) * (rows**2 - predicted @ predicted))
    return {
        "accuracy": float(hits.sum() / rows),
        "f1": float(f1[1:].mean() if positive is None else f1[0]),
        "matthews_correlation": float((rows * hits.sum() - true @ predicted) / spread) if spread else 0.0,
    }


def score_label_sets(predictions: Sequence[Collection[str]], references: Sequence[Collection[str]]) -> dict[str, float]:
    """Return the micro F1 as `f1`, the macro F1, and as `accuracy` the share of examples whose whole set is right."""
    names = sorted({name for labels in (*references, *predictions) for name in labels})
    gold, found = (
        np.array([[name in labels for name in names] or [False] for labels in sets])
        for sets in (references, predictions)
    )
    counts = np.array([gold & found, gold, found]).sum(axis=1)  # [3, labels]
    return {
        "f1": float(_f1(*counts.sum(axis=1))),
        "f1_macro": float(_f1(*counts).mean()),
        "accuracy": float((gold == found).all(axis=1).mean()),
    }


def _f1(hits: np.ndarray, true: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    return 2 * hits / np.maximum(true + predicted, 1)
