"""Choose a round of texts to classify, and suggest a class for each."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hf_bert_repro.inference.model import Model
from hf_bert_repro.inference.trained_rows import trained_on
from hf_bert_repro.labelling.classes import Classes
from hf_bert_repro.labelling.learner import MOST_POOL_ROWS, Fit, Learner
from hf_bert_repro.labelling.linear import Floats, Integers
from hf_bert_repro.labelling.rounds import Advice, Request, Suggestion, predictions_of
from hf_bert_repro.labelling.sampling import Limits
from hf_bert_repro.labelling.selection import Known, choose_rows, margin_doubt
from hf_bert_repro.labelling.trend import FEWEST_LABELS, Mask, Trend, expected_accuracy
from hf_bert_repro.labelling.vectors import MOST_CHARACTERS
from hf_bert_repro.tasks.examples import Example, Text

LIMITS = Limits(rows=MOST_POOL_ROWS, size=2_000_000, longest=MOST_CHARACTERS)

_FEWEST_TO_STOP, _FEWEST_A_CLASS_TO_STOP = 50, 3
_PREDICTED_ROWS = 6000  # of the pool, by the user's model


class _Predicted(NamedTuple):
    probabilities: Floats  # [examples, classes]
    labels: list[list[str] | None]  # from a model that gives several
    scope: Floats | None


def label_counts(examples: Sequence[Text]) -> Counter[str]:
    return Counter(name for example in examples for name in _names_in(example))


def advise_on_classes(request: Request) -> Advice:
    classes, labelled = _all_classes(request), request.labelled
    names, texts, model = classes.names, classes.texts(), request.model
    multi_label = any(isinstance(each.label, tuple) for each in labelled) or bool(model and model.head().multi_label)
    vectors = request.vectors.of_texts([*(each.prose for each in (*request.pool, *labelled)), *texts])
    pool, own, name_vectors = np.split(vectors, np.cumsum([len(request.pool), len(labelled)]))
    # A row with several labels is learnt once for each, and copies of a row only once, or they would check each other.
    pairs = {
        (each.key, name): row for row, each in enumerate(labelled) for name in _names_in(each) if not each.is_blank
    }
    rows, labels = list(pairs.values()), np.array([names.index(name) for _, name in pairs], int)
    known = Known(own[rows], labels, name_vectors)

    probabilities, cautious, summary, reports = None, None, {}, []
    if len(names) > 1 and (texts or len(set(labels)) > 1):
        fit = Learner(len(names), name_vectors if texts else None, own[rows], labels, pool, request.seed).fit()
        probabilities, cautious = fit.classifier.probabilities(pool), fit.cautious.probabilities(pool)
        if not multi_label and (trend := _trend(fit, labels, request.is_random[rows], pool, probabilities)):
            summary, what = trend.summary(), "classes learnt from these labels" if model else "the suggestions"
            reports.append(trend.describe(what))
    doubt, scope, several = None if cautious is None else margin_doubt(cautious), None, None
    if model:
        pool = pool[: max(_PREDICTED_ROWS, 2 * request.count)]
        predicted = _predicted(model, request.pool[: len(pool)], names)
        if not multi_label and (accuracy := _model_accuracy(request, model, names, predicted.probabilities)):
            summary["estimated_model_accuracy"] = round(accuracy, 3)
            reports.append(f"By the labels that it was not trained on, {model.name} has about {accuracy:.0%} accuracy.")
        learnt = None if probabilities is None else probabilities[: len(pool)]
        probabilities, doubt = _combined(predicted.probabilities, learnt, np.isin(names, model.head().labels))
        scope, several = predicted.scope, predicted.labels

    chosen = choose_rows(pool, known, doubt, request.count, taken=request.random_count, scope=scope, seed=request.seed)
    suggestions = []
    for row in chosen.tolist():
        if probabilities is None:
            suggestions.append(Suggestion(row))
            continue
        name, score = names[probabilities[row].argmax()], round(float(probabilities[row].max()), 4)
        suggestions.append(Suggestion(row, (several and several[row]) or [name] if multi_label else name, score))
    return Advice(suggestions, names, multi_label, report=" ".join(reports), summary=summary)


def _names_in(example: Text) -> tuple[str, ...]:
    return example.label if isinstance(example.label, tuple) else (example.label,)


def _all_classes(request: Request) -> Classes:
    """Return the user's classes, and after them any others that the model or the labels have."""
    given = request.classes or Classes.of_labels(())
    others = [*(request.model.head().labels if request.model else ()), *sorted(label_counts(request.labelled))]
    new = [name for name in dict.fromkeys(others) if name not in given.names]
    return Classes((*given.names, *new), given.descriptions + ("",) * len(new), given.source)


def _trend(fit: Fit, labels: Integers, is_random: Mask, pool: Floats, probabilities: Floats) -> Trend | None:
    if fit.held_out is None or len(labels) < FEWEST_LABELS:
        return None
    accuracy, error = expected_accuracy(fit.held_out, labels, is_random, probabilities)
    # The difference of two estimates would be mostly noise, so the full model judges the answers of those with fewer.
    rows = np.arange(len(pool))
    earlier = np.mean([probabilities[rows, fold.logits(pool).argmax(axis=1)].mean() for fold in fit.folds])
    gain = float(probabilities.max(axis=1).mean() - earlier)
    may_stop = len(labels) >= max(_FEWEST_TO_STOP, _FEWEST_A_CLASS_TO_STOP * probabilities.shape[1])
    return Trend("accuracy", accuracy, error, gain, len(labels), int(is_random.sum()), may_stop)


def _predicted(model: Model, examples: Sequence[Example], names: Sequence[str]) -> _Predicted:
    probabilities, labels, scope = np.zeros((len(examples), len(names)), np.float32), [], []
    for row, prediction in enumerate(predictions_of(model, examples)):
        shares = prediction.get("probabilities") or {}  # a text that it cannot read has none
        probabilities[row] = [shares.get(name) or 0 for name in names]
        labels.append(prediction.get("labels"))
        scope.append(prediction.get("scope_score"))
    scores = np.array(scope, float)
    has_scope = not np.isnan(scores).all()
    probabilities += 1e-9
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    return _Predicted(probabilities, labels, np.nan_to_num(scores, nan=np.nanmin(scores)) if has_scope else None)


def _combined(model: Floats, learnt: Floats | None, model_has: Mask) -> tuple[Floats, Floats]:
    """Return the probabilities to suggest by, and each row's doubt, which is also high where the two disagree.

    The model's answer stands, except for the share that the labels give to classes that the model lacks.
    """
    if learnt is None:
        return model, margin_doubt(model)
    new = learnt * ~model_has
    return model * (1 - new.sum(axis=1, keepdims=True)) + new, margin_doubt((model + learnt) / 2)


def _model_accuracy(request: Request, model: Model, names: Sequence[str], pool: Floats) -> float | None:
    seen = trained_on(model.name, request.labelled) or []
    if len(rows := [row for row, is_seen in enumerate(seen) if not is_seen][:_PREDICTED_ROWS]) < FEWEST_LABELS:
        return None
    examples = [request.labelled[row] for row in rows]
    labels = np.array([names.index(example.label) for example in examples])
    return expected_accuracy(_predicted(model, examples, names).probabilities, labels, request.is_random[rows], pool)[0]
