"""Turn a run's metrics into the tables of its model card, with words in place of keys."""

from collections.abc import Mapping
from typing import NamedTuple

Table = list[list[str]]  # the first row is the header

_PERCENTAGES = {
    "accuracy": "Accuracy",
    "accuracy_mismatched": "Accuracy on the mismatched set",
    "f1": "F1",
    "f1_macro": "F1, mean over labels",
    "precision": "Precision",
    "recall": "Recall",
    "matthews_correlation": "Matthews correlation",
    "pearson": "Pearson correlation",
    "spearmanr": "Spearman correlation",
    "exact_match": "Exact match",
    "HasAns_f1": "F1, questions with an answer",
    "HasAns_exact": "Exact match, questions with an answer",
    "NoAns_exact": "Exact match, questions with no answer",
    "best_f1": "F1 at the best null threshold",
    "ndcg@10": "nDCG@10",
    "recall@10": "Recall@10",
    "recall@100": "Recall@100",
    "mrr@10": "MRR@10",
    "mlm_accuracy": "Masked-word accuracy",
    "nsp_accuracy": "Next-sentence accuracy",
}
_PLAIN_NUMBERS = {
    "mse": "Mean squared error",
    "mae": "Mean absolute error",
    "best_f1_thresh": "Best null threshold",
    "mlm_loss": "Masked-word loss",
    "nsp_loss": "Next-sentence loss",
    "unigram_loss": "Masked-word loss from token frequencies alone",
}
_NAMES = _PERCENTAGES | _PLAIN_NUMBERS
# The columns beside the model's own scores, by the prefix of their keys.
_COLUMNS = {
    "cross_fitted/": "Cross-fitted",
    "all/": "With the rows left out",
    "train/": "On training rows",
    "start/": "Before training",
    "encoder/": "Vectors alone",
    "start/encoder/": "Vectors alone, before training",
    "baseline/bm25/": "BM25",
    "baseline/frozen/": "Frozen encoder",
    "baseline/tfidf/": "TF-IDF baseline",
    "baseline/lookup/": "Word-lookup baseline",
    "baseline/trivial/": "Trivial baseline",
}
STAGE_TITLES = {
    "teacher": "Teacher",
    "direct": "Student, on the labels alone",
    "nano": "Student of one layer",
    "distilled": "Student, distilled",
}
_BY_LABEL = {"f1": "F1", "precision": "precision", "recall": "recall", "examples": "examples"}


class Scores(NamedTuple):
    """The scores that a card shows. Only `by_label` and `others` hold names that come from the user."""

    table: Table
    stages: Table
    by_label: dict[str, str]
    others: dict[str, float]  # the metrics for which there are no words
    examples: int | None
    left_out: int  # the validation rows that the model was trained on, and that are not in the score
    trained_on: int  # those that it was trained on, and that are in the score
    against_teacher: bool  # whether the labels are the teacher's
    cross_fitted: bool
    folds: int  # of cross-validation
    learnt_since: bool  # whether the model went on to learn the scored rows
    from_names: bool  # whether it learnt from the names of its classes alone, and was never scored


def describe_scores(metrics: Mapping[str, float]) -> Scores:
    """Return the tables for the `metrics` of a run's record."""
    against_teacher = "agreement" in metrics
    metrics = {key.removeprefix("agreement/"): value for key, value in metrics.items() if key != "agreement"}
    shared, any_left_out = int(metrics.get("shared/examples", 0)), "all/examples" in metrics
    return Scores(
        table=_main_table(metrics),
        stages=_stage_table(metrics),
        by_label=_by_label(metrics),
        others={
            key: value
            for key, value in metrics.items()
            if key not in _NAMES and "/" not in key and not key.startswith(("examples", "queries"))
        },
        examples=int(metrics["examples"]) if "examples" in metrics else None,
        left_out=shared if any_left_out else 0,
        trained_on=0 if any_left_out else shared,
        against_teacher=against_teacher,
        cross_fitted=any(key.startswith("cross_fitted/") for key in metrics),
        folds=int(metrics.get("cross_validation/folds", 1)),
        learnt_since="cross_validation/final_examples" in metrics,
        from_names=any(key.startswith("share/") for key in metrics) and (against_teacher or "examples" not in metrics),
    )


def _title(metrics: Mapping[str, float], name: str) -> str:
    one_class_a_row = "matthews_correlation" in metrics
    return "F1, mean over classes" if name == "f1" and one_class_a_row else _NAMES[name]


def _shown(metrics: Mapping[str, float], key: str, name: str) -> str:
    """Return the value under `key` as the metric `name` is written, or nothing if there is none."""
    if key not in metrics:
        return ""
    if name in _PLAIN_NUMBERS:
        return f"{metrics[key]:.4g}"
    scale = 1 if "exact_match" in metrics else 100  # SQuAD's scores are percentages already
    return f"{scale * metrics[key]:.1f}"


def _main_table(metrics: Mapping[str, float]) -> Table:
    rows = [["", "This model", "95% interval", *_COLUMNS.values()]]
    for name in (key for key in metrics if key in _NAMES):
        ends = (_shown(metrics, f"interval/{name}/{end}", name) for end in ("low", "high"))
        beside = (_shown(metrics, prefix + name, name) for prefix in _COLUMNS)
        rows.append([_title(metrics, name), _shown(metrics, name, name), " to ".join(filter(None, ends)), *beside])
    return _without_empty_columns(rows)


def _stage_table(metrics: Mapping[str, float]) -> Table:
    names = [key for key in metrics if key in _NAMES]
    rows = [["Stage", *(_title(metrics, name) for name in names), "Parameters", "Examples a second"]]
    for stage, title in STAGE_TITLES.items():
        prefix = f"stage/{stage}/"
        if f"{prefix}parameters" in metrics:
            sizes = (f"{metrics[prefix + key]:,.0f}" for key in ("parameters", "examples_per_second"))
            rows.append([title, *(_shown(metrics, prefix + name, name) for name in names), *sizes])
    return _without_empty_columns(rows)


def _without_empty_columns(rows: Table) -> Table:
    columns = [column for column in zip(*rows, strict=True) if any(column[1:])]
    return [list(row) for row in zip(*columns, strict=True)]


def _by_label(metrics: Mapping[str, float]) -> dict[str, str]:
    facts: dict[str, list[str]] = {}
    for key, value in metrics.items():
        name, _, label = key.partition("/")
        if label and name in _BY_LABEL:
            shown = f"{value:,.0f}" if name == "examples" else _shown(metrics, key, name)
            facts.setdefault(label, []).append(f"{_BY_LABEL[name]} {shown}")
    return {label: ", ".join(parts) for label, parts in facts.items()}
