"""Detect and score skewed classes, where accuracy hides that a model misses the rare ones."""

from collections import Counter
from collections.abc import Mapping, Sequence

from hf_bert_repro.console import notice, some, warn
from hf_bert_repro.tasks.data.splits import Split

# A class is rare below this fraction of an even share of the rows. With two classes, that is one row in six.
_RARE = 1 / 3
_MANY_RARE = 0.2  # the data is skewed if this share of its classes is rare
_FEW_ROWS = 10  # with fewer rows than this, a class's score says little
_LOW_RECALL = 0.5


def rare_classes(split: Split) -> list[str]:
    """Return the rare classes, rarest first, if there are enough of them to call the data skewed.

    The training rows count too, since a few held-out rows may lack a rare class altogether.
    """
    if split.multi_label or split.task.metrics or not split.options.given.macro_f1_if_skewed:
        return []
    own = split.label_counts()
    for counts in (own + split.training_counts, own):
        least = _RARE * counts.total() / max(len(counts), 1)
        if len(rare := [name for name in counts if counts[name] < least]) >= _MANY_RARE * len(counts):
            return sorted(rare, key=lambda name: (counts[name], name))
    return []


def score_rare_classes(split: Split, found: Sequence[str | None]) -> dict[str, float]:
    """Return `examples/NAME` for each rare class and, where they are defined, `recall/NAME` and `precision/NAME`."""
    labelled, predicted = split.label_counts(), Counter(found)
    right = Counter(gold for gold, label in zip(split.golds, found, strict=True) if gold == label)
    scores: dict[str, float] = {}
    for name in rare_classes(split):
        scores[f"examples/{name}"] = labelled[name]
        if labelled[name]:
            scores[f"recall/{name}"] = right[name] / labelled[name]
        if predicted[name]:
            scores[f"precision/{name}"] = right[name] / predicted[name]
    return scores


def explain_skew(split: Split, metrics: Mapping[str, float]) -> None:
    """Say why the main score is macro F1, and how the rare classes fare."""
    rows = {name: int(metrics[key]) for name in rare_classes(split) if (key := f"examples/{name}") in metrics}
    if not rows:
        return
    notice(
        "The classes are skewed, so f1 is the mean over classes (macro F1). "
        f"Accuracy, {100 * metrics['accuracy']:.1f}, says little about the rare ones."
    )
    recalls = {name: metrics[f"recall/{name}"] for name in rows if rows[name]}
    if recalls:
        worst = sorted(recalls, key=recalls.__getitem__)
        found = [f"{round(recalls[name] * rows[name]):,} of the {rows[name]:,} rows of {name!r}" for name in worst]
        tell = warn if recalls[worst[0]] <= _LOW_RECALL else notice
        tell(f"The model finds {some(found)}.")
    if absent := [repr(name) for name in rows if not rows[name]]:
        warn(
            f"No validation row has the class {some(absent)}, so the score cannot show whether the model finds it. "
            "Label more such rows, or give some with --validation."
        )
    elif few := [repr(name) for name in rows if rows[name] < _FEW_ROWS]:
        notice(f"With so few validation rows of {some(few)}, go by the interval and not by the score.")
