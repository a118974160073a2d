"""Score a decision rule that is tuned on the validation rows, with each row decided by a rule tuned on the others."""

from collections.abc import Callable, Mapping, Sequence

from hf_bert_repro.batch import Indices
from hf_bert_repro.console import notice
from hf_bert_repro.tasks.data.splits import Split
from hf_bert_repro.tasks.examples import Prediction

PREFIX = "cross_fitted/"
_FOLDS = 10

Decide = Callable[[Indices, Indices], Sequence[Prediction]]
"""Such a function tunes a rule on the first rows, and returns its predictions for the second."""


def cross_fitted_predictions(split: Split, decide: Decide) -> list[Prediction]:
    """Return a prediction for each row. Questions on one context, and copies of a text, share a fold."""
    from sklearn.model_selection import GroupKFold

    numbers: dict[object, int] = {}
    groups = [numbers.setdefault(example.group, len(numbers)) for example in split.examples]
    if len(numbers) < 2:
        return []
    found: dict[int, Prediction] = {}
    for tuning, held_out in GroupKFold(min(_FOLDS, len(numbers))).split(groups, groups=groups):
        found.update(zip(held_out.tolist(), decide(tuning, held_out), strict=True))
    return [found[row] for row in range(len(groups))]


def cross_fitted_scores(split: Split, predictions: Sequence[Prediction]) -> dict[str, float]:
    """Return the scores of any cross-fitted predictions, under `PREFIX`."""
    scores = split.score(predictions) if predictions else {}
    return {PREFIX + name: value for name, value in scores.items() if "/" not in name and name != "examples"}


def expected_score(metrics: Mapping[str, float], metric: str) -> float:
    """Return the score to expect on new rows, which is the one to compare with a baseline's."""
    return metrics.get(PREFIX + metric, metrics[metric])


def explain_tuning(split: Split, metrics: Mapping[str, float], tuned: str) -> None:
    """Say which score to expect on new rows, if `metrics` has a cross-fitted one. `tuned` names what was tuned."""
    if (score := metrics.get(PREFIX + split.main_metric)) is not None:
        notice(
            f"These rows also chose {tuned}, which flatters the score. With each row left out of that choice "
            f"(cross-fitted), {split.main_metric} is {split.kind.to_percent * score:.1f}: expect that on new rows."
        )
