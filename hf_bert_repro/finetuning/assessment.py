"""Assess a fine-tuned model: its score's interval, the baselines on the same rows, and what to try next."""

import random
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from hf_bert_repro.console import notice, warn
from hf_bert_repro.inference.running import Inference
from hf_bert_repro.tasks.data.splits import Split
from hf_bert_repro.tasks.examples import Prediction
from hf_bert_repro.tasks.kind import kind_of
from hf_bert_repro.tasks.metrics.baselines import TRIVIAL, score_baselines
from hf_bert_repro.tasks.metrics.cross_fitting import expected_score
from hf_bert_repro.tasks.training_data import TrainingData

FOLDS = "cross_validation/folds"  # the metric that counts the folds whose rows are scored
LEARNT = "cross_validation/final_examples"  # the examples of the final model, if it has learnt the scored ones too
TEMPERATURE = "calibration/temperature"
_TRAINING_SAMPLE = 256
# A model has fitted its training rows once it is this share of the way from the trivial score to a perfect one.
_FITTED = 0.75


def assess(
    inference: Inference, read: TrainingData, predictions: Sequence[Prediction], cross_fitted: Sequence[Prediction]
) -> dict[str, float]:
    """Return the entries of metrics.json that put the first validation split's score in context."""
    split, sample = read.validation[0], _sample(read.train)
    fitted = sample.score(inference.run(sample.examples))
    facts: dict[str, float] = {}
    for metric, (low, high) in intervals(split, predictions, cross_fitted).items():
        facts |= {f"interval/{metric}/low": low, f"interval/{metric}/high": high}
        if metric in fitted:  # a sample of tags may hold no entity
            facts[f"train/{metric}"] = fitted[metric]
    baselines = inference.runtime.on_main(lambda: score_baselines(read.train, read.validation, read.pooled_folds))
    for baseline, scores in baselines.items():
        facts |= {f"baseline/{baseline}/{name}": value for name, value in scores.items()}
    return facts


def intervals(
    split: Split, predictions: Sequence[Prediction], cross_fitted: Sequence[Prediction]
) -> dict[str, tuple[float, float]]:
    """Return the 95% intervals. Tuning flatters its own rows, so each also spans that of any cross-fitted score."""
    kind = kind_of(split.task)
    own = kind.intervals(split, predictions)
    fair = kind.intervals(split, cross_fitted) if cross_fitted else own
    return {name: (min(low, fair[name][0]), max(high, fair[name][1])) for name, (low, high) in own.items()}


def baseline_scores(metrics: Mapping[str, float], metric: str) -> dict[str, float]:
    """Return each baseline's score in this metric, by its name."""
    parts = ((key.split("/"), value) for key, value in metrics.items())
    return {key[1]: value for key, value in parts if key[0] == "baseline" and key[2:] == [metric]}


def explain(
    metrics: Mapping[str, float], split: Split, remedy: str = "more --epochs, a higher --lr or a larger model"
) -> None:
    """Say in words what `metrics`, with the entries from `assess`, come to."""
    metric, kind, rows = split.main_metric, kind_of(split.task), int(metrics["examples"])

    def shown(value: float) -> str:
        return f"{kind.to_percent * value:.1f}"

    score, low, high = (metrics[key] for key in (metric, f"interval/{metric}/low", f"interval/{metric}/high"))
    baselines = baseline_scores(metrics, metric)
    how = "Cross-validated" if metrics.get(FOLDS, 1) > 1 else "Validation"
    notice(f"{how} {metric}: {shown(score)} (95% interval {shown(low)} to {shown(high)}, on {rows:,} examples).")
    if LEARNT in metrics:
        notice(f"That is the score without those rows. The model has since learnt all {metrics[LEARNT]:,.0f} examples.")
    kind.explain(split, metrics)
    if baselines:
        notice(f"Baselines: {', '.join(f'{name} {shown(value)}' for name, value in baselines.items())}.")

    perfect, trivial = 100 / kind.to_percent, baselines.get(TRIVIAL, 0)
    fitted = metrics.get(f"train/{metric}", perfect)
    if underfits := fitted < trivial + _FITTED * (perfect - trivial) and fitted < 0.95 * perfect:
        warn(
            f"The model underfits: its {metric} is only {shown(fitted)} on examples that it trained on. "
            f"Try {remedy}, and check that the labels are consistent."
        )
    score = expected_score(metrics, metric)
    if not baselines or score >= perfect:
        return
    name, best = max(baselines.items(), key=lambda each: each[1])
    if score <= best:
        how = "loses to" if high < best else "does not beat"
        advice = "" if underfits else " Label more examples, or start from a larger model or one that knows such text."
        warn(f"The model {how} the {name} baseline: {shown(score)} against {shown(best)}.{advice}")
    elif low <= best:
        notice(f"The {name} baseline is inside the interval, so more validation examples may not bear out the lead.")


def _sample(train: Split) -> Split:
    """Return whole groups at random, so that a sentence keeps the neighbours that it was trained with."""
    groups = defaultdict(list)
    for example in train.examples:
        groups[example.group].append(example)
    chosen = random.Random(0).sample(list(groups.values()), min(len(groups), _TRAINING_SAMPLE))
    return replace(train, examples=[example for group in chosen for example in group][:_TRAINING_SAMPLE])
