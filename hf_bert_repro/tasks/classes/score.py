"""Score predicted classes and sets of classes. scikit-learn takes a second to import, so it is imported late."""

import warnings
from collections.abc import Collection, Hashable, Sequence

import numpy as np


def score_classes(
    predictions: Sequence[Hashable], references: Sequence[Hashable], *, positive: Hashable | None = None
) -> dict[str, float]:
    """Return the accuracy, F1 and Matthews correlation. A prediction of None stands for no class.

    `f1` is that of the `positive` class or, if there is none, the mean over classes.
    """
    from sklearn import metrics

    # The names become numbers, because NumPy would pad every name to the longest.
    number = {name: i for i, name in enumerate(dict.fromkeys([positive, *references, *predictions]))}
    gold, found = [number[name] for name in references], [number[name] for name in predictions]
    classes = list(range(1, len(number))) if positive is None else [number[positive]]
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # about sets with one class, or with many
        return {
            "accuracy": float(metrics.accuracy_score(gold, found)),
            "f1": float(metrics.f1_score(gold, found, labels=classes, average="macro", zero_division=0)),
            "matthews_correlation": float(metrics.matthews_corrcoef(gold, found)),
        }


def score_label_sets(predictions: Sequence[Collection[str]], references: Sequence[Collection[str]]) -> dict[str, float]:
    """Return the micro F1 as `f1`, the macro F1, and as `accuracy` the share of examples whose whole set is right."""
    from sklearn import metrics

    names = sorted({name for labels in (*references, *predictions) for name in labels})
    # Two spare columns are added. With fewer than two, scikit-learn would not take the matrix for a multi-label one.
    gold, found = (
        np.array([[name in labels for name in names] + [False, False] for labels in sets])
        for sets in (references, predictions)
    )
    columns = range(max(len(names), 1))
    return {
        "f1": float(metrics.f1_score(gold, found, labels=columns, average="micro", zero_division=0)),
        "f1_macro": float(metrics.f1_score(gold, found, labels=columns, average="macro", zero_division=0)),
        "accuracy": float(metrics.accuracy_score(gold, found)),
    }
