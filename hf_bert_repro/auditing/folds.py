"""Predict every row with a baseline that was not fitted to it."""

from dataclasses import replace

import numpy as np

from hf_bert_repro.progress import progress_bar
from hf_bert_repro.tasks.data.hold_out import fold_numbers
from hf_bert_repro.tasks.data.splits import Split
from hf_bert_repro.tasks.examples import Prediction
from hf_bert_repro.tasks.metrics.baselines import Baseline

_MANY_ROWS = 5000  # from here on, three folds teach enough, at half the cost of five


def out_of_fold(baseline: Baseline, split: Split) -> list[Prediction] | None:
    """Return an out-of-fold prediction for each row, or None if the rows are too few to divide.

    Copies of a text, and parts of a document, share a fold.
    """
    numbers = np.array(fold_numbers(split, 3 if len(split.examples) >= _MANY_ROWS else 5))
    if (count := len(set(numbers))) < 2:
        return None
    found: dict[int, Prediction] = {}
    with progress_bar("Judging out of fold") as show:
        for fold in range(count):
            fitted, held_out = np.flatnonzero(numbers != fold), np.flatnonzero(numbers == fold)
            rest = replace(split, examples=[split.examples[row] for row in fitted])
            if not rest.label_counts() and split.label_counts():  # every label is in this fold
                return None
            found.update(zip(held_out.tolist(), baseline(rest, [split.examples[row] for row in held_out]), strict=True))
            show((fold + 1) / count, "")
    return [found[row] for row in range(len(numbers))]
