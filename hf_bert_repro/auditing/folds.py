"""Predict every row with a baseline that was not fitted to it."""

import random
from collections.abc import Hashable
from dataclasses import replace

from hf_bert_repro.progress import progress_bar
from hf_bert_repro.tasks.data.splits import Split
from hf_bert_repro.tasks.examples import Example, Prediction
from hf_bert_repro.tasks.kind import kind_of
from hf_bert_repro.tasks.metrics.baselines import Baseline

_MANY_ROWS = 5000  # from here on, three folds teach enough, at half the cost of five


def out_of_fold(baseline: Baseline, split: Split) -> list[Prediction] | None:
    """Return an out-of-fold prediction for each row, or None if the rows are too few to divide.

    Copies of a text, and parts of a document, share a fold.
    """
    from sklearn.model_selection import PredefinedSplit

    # The groups are dealt out in order of label. StratifiedGroupKFold would refuse numbers, sets of labels, and
    # classes that are all smaller than the fold count.
    firsts: dict[Hashable, Example] = {}
    for example in split.examples:
        firsts.setdefault(example.group, example)
    ordered = random.Random(0).sample(list(firsts.values()), len(firsts))
    if kind_of(split.task).stratified:
        ordered.sort(key=lambda example: example.gold)
    numbers = {example.group: number for number, example in enumerate(ordered)}
    if len(numbers) < 2:
        return None
    groups = [numbers[example.group] for example in split.examples]
    count = min(len(numbers), 3 if len(groups) >= _MANY_ROWS else 5)
    found: dict[int, Prediction] = {}
    with progress_bar("Judging out of fold") as show:
        for done, (fitted, held_out) in enumerate(PredefinedSplit([group % count for group in groups]).split(), 1):
            rest = replace(split, examples=[split.examples[row] for row in fitted])
            if not rest.label_counts() and split.label_counts():  # every label is in this fold
                return None
            found.update(zip(held_out.tolist(), baseline(rest, [split.examples[row] for row in held_out]), strict=True))
            show(done / count, "")
    return [found[row] for row in range(len(groups))]
