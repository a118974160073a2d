"""Score the baselines that a model has to beat: simple methods that learn from the same rows, without torch."""

from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any

from hf_bert_repro.tasks.data.splits import Split, score_splits
from hf_bert_repro.tasks.examples import Prediction

Baseline = Callable[[Split, Sequence[Any]], list[Prediction]]
"""A baseline learns from a training split, and predicts for some examples in the form that `Split.score` takes."""

TRIVIAL = "trivial"  # the baseline that does not read the text

_known: dict[tuple[str, ...], dict[str, dict[str, float]]] = {}  # every run of a sweep asks for the same scores


def score_baselines(train: Split, validation: Sequence[Split]) -> dict[str, dict[str, float]]:
    """Return the scores of each of the kind's baselines, by its name. Scores by label, such as f1/PER, are left out."""
    key = (train.task.name, *(split.name + split.fingerprint() for split in (train, *validation)))
    if key not in _known:
        _known[key] = {name: _score(each, train, validation) for name, each in train.kind.baselines().items()}
    return _known[key]


def _score(baseline: Baseline, train: Split, splits: Sequence[Split]) -> dict[str, float]:
    found = iter(baseline(train, [example for split in splits for example in split.examples]))
    scores = score_splits(splits, [list(islice(found, len(split.examples))) for split in splits])
    return {name: value for name, value in scores.items() if "/" not in name and not name.startswith("examples")}
