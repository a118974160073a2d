"""Score the baselines that a model has to beat: simple methods that learn from the same rows, without torch."""

from collections.abc import Callable, Sequence
from typing import Any

from hf_bert_repro.tasks.data.splits import Split, score_splits
from hf_bert_repro.tasks.examples import Prediction

Baseline = Callable[[Split, Sequence[Any]], list[Prediction]]
"""A baseline learns from a training split, and predicts for some examples in the form that `Split.score` takes."""

TRIVIAL = "trivial"  # the baseline that does not read the text

_known: dict[tuple[str, ...], dict[str, dict[str, float]]] = {}  # every run of a sweep asks for the same scores


def score_baselines(
    train: Split, validation: Sequence[Split], folds: Sequence[tuple[Split, Split]] = ()
) -> dict[str, dict[str, float]]:
    """Return the scores of each of the kind's baselines, by its name."""
    key = (train.task.name, str(len(folds)), *(split.name + split.fingerprint() for split in (train, *validation)))
    if key not in _known:
        baselines = train.kind.baselines().items()
        _known[key] = {name: score_baseline(each, train, validation, folds) for name, each in baselines}
    return _known[key]


def score_baseline(
    baseline: Baseline, train: Split, splits: Sequence[Split], folds: Sequence[tuple[Split, Split]] = ()
) -> dict[str, float]:
    """Return a baseline's scores, apart from those by label, such as f1/PER.

    With `folds`, each row is predicted from the training rows of the fold that holds it out, and not from `train`.
    """
    found: dict[int, Prediction] = {}
    asked = [example for split in splits for example in split.examples]
    for known, examples in [(rest, held_out.examples) for rest, held_out in folds] or [(train, asked)]:
        found.update(zip(map(id, examples), baseline(known, examples), strict=True))
    scores = score_splits(splits, [[found[id(example)] for example in split.examples] for split in splits])
    return {name: value for name, value in scores.items() if "/" not in name and not name.startswith("examples")}
