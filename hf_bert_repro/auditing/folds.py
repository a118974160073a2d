"""Predictions for every row from a baseline that never saw it."""

import random
from collections import defaultdict
from dataclasses import replace

from hf_bert_repro.progress import progress_bar
from hf_bert_repro.tasks.data.splits import Split
from hf_bert_repro.tasks.examples import Prediction
from hf_bert_repro.tasks.kind import kind_of
from hf_bert_repro.tasks.metrics.baselines import Baseline

_MANY_ROWS = 5000  # from here on, three folds teach enough, at half the cost of five


def out_of_fold(baseline: Baseline, split: Split) -> list[Prediction] | None:
    """Copies of a text, and parts of a document, share a fold. None if that leaves only one."""
    groups = defaultdict(list)
    for number, example in enumerate(split.examples):
        groups[example.group].append(number)
    if len(groups) < 2:
        return None
    shuffled = random.Random(0).sample(list(groups.values()), len(groups))
    if kind_of(split.task).stratified:
        shuffled.sort(key=lambda group: split.examples[group[0]].gold)
    count = min(len(groups), 3 if len(split.examples) >= _MANY_ROWS else 5)
    found: dict[int, Prediction] = {}
    with progress_bar("Judging out of fold") as show:
        for fold in range(count):
            held = {number: split.examples[number] for group in shuffled[fold::count] for number in group}
            rest = replace(split, examples=[each for number, each in enumerate(split.examples) if number not in held])
            if not rest.label_counts() and split.label_counts():  # every label is in this fold
                return None
            found |= dict(zip(held, baseline(rest, list(held.values())), strict=True))
            show((fold + 1) / count, "")
    return [found[number] for number in range(len(split.examples))]
