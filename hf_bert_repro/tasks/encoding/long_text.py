"""Let the data say where a long text's label shows: in its opening, all over it, or in some one place."""

from collections.abc import Sequence
from typing import Any

import numpy as np

MOST_TEXTS = 1000  # the fit below is cubic in these
_FEWEST_TEXTS = 12


def opening_says_more(openings: Sequence[list[int]], wholes: Sequence[list[int]], targets: Sequence[Any]) -> bool:
    """Return whether ridge regression on the openings' pieces clearly beats one on all the pieces.

    Each text is left out in turn. It takes a moment where training the model both ways would take twice the run, and
    it reads no validation data.
    """
    values = np.asarray(targets)
    if len(values) < _FEWEST_TEXTS:
        return False
    if values.dtype.kind == "i":
        values = values[:, None] == np.unique(values)
    values = values.reshape(len(values), -1).astype(np.float64)  # [texts, outputs]
    gains = _errors(wholes, values) - _errors(openings, values)
    return bool(gains.mean() > 2 * gains.std() / np.sqrt(len(gains)))


def ranking_score(logits: Sequence[np.ndarray], targets: Sequence[Any]) -> float:
    """Return accuracy or, where several labels may apply, average precision. Neither depends on calibration."""
    from sklearn.metrics import average_precision_score

    found, gold = np.asarray(logits), np.asarray(targets)
    if gold.ndim == 1:
        return float(np.mean(found.argmax(axis=1) == gold))
    return float(average_precision_score(gold.ravel(), found.ravel())) if gold.any() else 0.0


def _errors(texts: Sequence[list[int]], values: np.ndarray) -> np.ndarray:
    """Return each text's squared error under a fit to the others."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import RidgeCV

    bags = TfidfVectorizer(analyzer=iter, sublinear_tf=True).fit_transform(texts)
    fit = RidgeCV(alphas=(0.1, 1.0, 10.0), store_cv_results=True).fit(bags, values)
    errors = fit.cv_results_.reshape(len(texts), -1, 3).sum(axis=1)  # [texts, alphas]
    return errors[:, errors.sum(axis=0).argmin()]
