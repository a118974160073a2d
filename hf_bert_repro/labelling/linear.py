"""Fit linear classifiers to soft labels. scikit-learn's logistic regression takes only hard ones."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import softmax

Floats = NDArray[np.floating]
Integers = NDArray[np.integer]


@dataclass(frozen=True)
class LinearClassifier:
    """A linear layer over vectors of unit length, with the shapes of `torch.nn.Linear`."""

    weight: Floats  # [classes, width]
    bias: Floats  # [classes]

    def logits(self, vectors: Floats) -> Floats:
        return unit(vectors) @ self.weight.T + self.bias

    def probabilities(self, vectors: Floats) -> Floats:
        return softmax(self.logits(vectors), axis=1)


def unit(vectors: Floats) -> Floats:
    """Return the rows at unit length, in float32. A row of zeros stays so."""
    vectors = np.asarray(vectors, np.float32)
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)


def softmax_regression(rows: Floats, targets: Floats, c: float, steps: int, start: Floats | None = None) -> Floats:
    """Return the weights [width, classes] of a logistic regression with no bias, whose penalty is 1 / `c`.

    The sum of a row's `targets` [rows, classes] is its weight in the loss.
    """
    shape, row_weights = (rows.shape[1], targets.shape[1]), targets.sum(axis=1, keepdims=True)

    def loss_and_gradient(flat: Floats) -> tuple[float, Floats]:
        weights = flat.reshape(shape).astype(np.float32)
        logits = rows @ weights
        logits -= logits.max(axis=1, keepdims=True)
        shares = np.exp(logits)
        totals = shares.sum(axis=1, keepdims=True)
        loss = np.vdot(row_weights, np.log(totals)) - np.vdot(targets, logits) + np.vdot(weights, weights) / (2 * c)
        shares *= row_weights / totals
        shares -= targets
        return float(loss), (rows.T @ shares + weights / c).ravel().astype(float)

    first = np.zeros(shape) if start is None else start
    options = {"maxiter": steps, "maxcor": 5}
    found = minimize(loss_and_gradient, first.ravel(), jac=True, method="L-BFGS-B", options=options)
    return found.x.reshape(shape).astype(np.float32)
