"""The baselines for classes are the commonest class and logistic regression on TF-IDF."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from itertools import accumulate
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import softmax

from hf_bert_repro.tasks.data.splits import Split
from hf_bert_repro.tasks.examples import Prediction, Text
from hf_bert_repro.tasks.metrics.tfidf import tfidf_features

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix
    from sklearn.linear_model import LogisticRegression

_MANY_CLASSES, _MOST_SPANNED = 10, 1500  # classes and rows, within which the weights cost more than the rows' products


def commonest(train: Split, examples: Sequence[Text]) -> list[Prediction]:
    """Predict the commonest class or, where several labels may apply, as many as give the best F1 in training."""
    names, counts = zip(*train.label_counts().most_common(), strict=True)
    if not train.multi_label:
        return [{"label": names[0]} for _ in examples]
    f1 = [right / (size * len(train.examples) + sum(counts)) for size, right in enumerate(accumulate(counts), 1)]
    return [{"labels": list(names[: np.argmax(f1) + 1])} for _ in examples]


def tfidf(train: Split, examples: Sequence[Text]) -> list[Prediction]:
    names = list(train.label_counts())
    if not train.multi_label:
        shares = tfidf_probabilities(train, examples, names)
        return [{"label": names[row.argmax()], "score": float(row.max()), **_named(names, row)} for row in shares]
    known, golds, asked = tfidf_features(train.examples, examples, len(names))
    options = {"C": _fit(train), "class_weight": "balanced", "solver": "liblinear", "random_state": 0}
    columns = [_probabilities(known, [int(name in gold) for gold in golds], asked, 2, **options) for name in names]
    shares = np.stack(columns, axis=1)[..., 1]  # [examples, labels]
    chosen = shares >= 0.5
    if all(golds):  # no training row is without a label
        chosen[np.arange(len(examples)), shares.argmax(axis=1)] = True
    return [
        {"labels": [names[number] for number in np.flatnonzero(row)], **_named(names, own)}
        for row, own in zip(chosen, shares, strict=True)
    ]


def tfidf_probabilities(train: Split, examples: Sequence[Text], names: Sequence[str]) -> np.ndarray:
    """Return the [examples, names] probabilities where a row has one class. Rows of any other class are not learnt."""
    numbers = {name: number for number, name in enumerate(names)}
    rows = [example for example in train.examples if example.gold in numbers]
    known, golds, asked = tfidf_features(rows, examples, len(names))
    return _probabilities(known, [numbers[gold] for gold in golds], asked, len(names), C=_fit(train))


def _fit(train: Split) -> float:
    """Return the inverse of the penalty. A pair's words say less, and are easily learnt by rote."""
    return 30 if train.examples[0].text_pair is None else 4


def _named(names: list[str], shares: np.ndarray) -> Prediction:
    """Return the probabilities by label, without the tiny ones, since thousands of labels would fill the memory."""
    return {"probabilities": {names[number]: float(shares[number]) for number in np.flatnonzero(shares > 1e-5)}}


def _probabilities(known: csr_matrix, classes: list[int], asked: csr_matrix, count: int, **options: Any) -> np.ndarray:
    """Return logistic regression's probabilities [examples, count]. A class that the training rows lack gets 0."""
    shares, present = np.zeros((asked.shape[0], count)), sorted(set(classes))
    shares[:, present] = 1
    if len(present) > 1:
        if len(present) >= _MANY_CLASSES and known.shape[0] <= min(_MOST_SPANNED, known.shape[1]):
            # The best weights lie in the span of the rows, so these few coordinates give the same model, much sooner.
            squares, axes = np.linalg.eigh((known @ known.T).toarray())
            kept = squares > 1e-9
            basis = axes[:, kept] / np.sqrt(squares[kept])  # [rows, coordinates], as sums of rows
            model = _fitted(basis * squares[kept], classes, options)
            shares[:, present] = softmax(asked @ (known.T @ (basis @ model.coef_.T)) + model.intercept_, axis=1)
        else:
            shares[:, present] = _fitted(known, classes, options).predict_proba(asked)
    return shares


def _fitted(features: csr_matrix | np.ndarray, classes: list[int], options: dict[str, Any]) -> LogisticRegression:
    from sklearn.linear_model import LogisticRegression

    # The limit on iterations bounds the time. The warnings are about it, and about classes with one row each.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return LogisticRegression(max_iter=60, **options).fit(features, classes)
