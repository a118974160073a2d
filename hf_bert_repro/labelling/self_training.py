"""Let unlabelled rows move a classifier's boundaries, and measure whether their clusters follow the classes."""

from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import softmax

from hf_bert_repro.labelling.linear import Floats, Integers, softmax_regression, unit
from hf_bert_repro.tasks.classes.label_propagation import nearest

_MOST_NEIGHBOURS = 10
_CLASS_TO_NEIGHBOURS = 6  # an average class has at least this many times as many rows as one has neighbours
_ROUNDS, _SPREADS, _OWN_SHARE = 3, 4, 0.25
_SHARPNESS = 2.0  # turns standard scores into logits
_START_SHARE = 0.25  # of the first classifier's scores, in every round
_LABEL_IN_GRAPH, _LABEL_IN_LOSS = 4.0, 5.0  # the weight of a labelled row, where an unlabelled one has 1
_EVENING = 0.5  # at 1, every class would get the same share of the rows
_SHRINKAGE = 15.0  # of the covariance towards the identity, in mean variances
_C, _STEPS = 1.0, 10
_DRIFT_ROUNDS = 7
# Where the first and the last centroids have a cosine below the first value, the pool is not trusted at all.
_UNSTABLE, _STABLE = 0.62, 0.8


class Pool:
    """The centred vectors [rows, width] of labelled and unlabelled rows, with the graph of their neighbours."""

    def __init__(self, rows: Floats, class_count: int) -> None:
        self.rows, self._class_count = rows, class_count
        self._covariance = rows.T @ rows / len(rows)

    def standardised(self, weights: Floats) -> Floats:
        """Scale the weights [width, classes] so that a row's scores have mean 0 and a mean variance of 1."""
        weights = weights - weights.mean(axis=1, keepdims=True)
        variance = np.vdot(weights, self._covariance @ weights) / weights.shape[1]
        return weights / max(float(variance), 1e-12) ** 0.5

    def self_trained(self, start: Floats, anchors: Floats, known: Integers, labels: Integers) -> Floats:
        """Return the weights that follow from `start` when it labels the pool, and learns from those labels in turn.

        `anchors` [classes, width] are the classes' directions without the pool, and the rows `known` have `labels`.
        """
        weights = start
        for _ in range(_ROUNDS):
            targets = self._pseudo_labels((1 - _START_SHARE) * weights + _START_SHARE * start, known, labels)
            targets[known] *= _LABEL_IN_LOSS
            centroids = unit(unit(targets.T @ self.rows) + 0.3 * anchors).T
            whitened = self._precision @ centroids
            weights = self.standardised(whitened / np.sqrt((whitened * centroids).sum(axis=0) + 1e-9))
        return self.standardised(softmax_regression(self.rows, targets, _C, _STEPS, _SHARPNESS * weights))

    def trust(self, start: Floats) -> float:
        """Return from 0 to 1 how far the pool's clusters are the classes that `start` scores. This needs no labels.

        Self-training is left to run with nothing to hold it. If the classes are topics, their centroids stay where
        the first round put them. If they are moods or forms, the centroids drift off to the topics.
        """
        nothing, weights, found = np.zeros(0, int), start, []
        for _ in range(_DRIFT_ROUNDS):
            found.append(unit(self._pseudo_labels(weights, nothing, nothing).T @ self.rows))
            weights = self.standardised(found[-1].T)
        stability = float((found[0] * found[-1]).sum(axis=1).mean())
        return float(np.interp(stability, [_UNSTABLE, _STABLE], [0, 1]))

    def _pseudo_labels(self, weights: Floats, known: Integers, labels: Integers) -> Floats:
        """Return each row's probabilities after label propagation (Zhou et al., 2004), sharpened."""
        true = np.eye(self._class_count, dtype=np.float32)[labels]
        own = softmax(self.rows @ (_SHARPNESS * self.standardised(weights)), axis=1)
        own[known] = _LABEL_IN_GRAPH * true
        shares, kept = own, _OWN_SHARE * own
        for _ in range(_SPREADS):
            shares = self._links @ shares
            shares += kept
            shares[known] = own[known]
        shares = _as_shares(shares * shares)
        for _ in range(2):
            shares = _as_shares(shares / (shares.mean(axis=0) + 1e-9) ** _EVENING)
        shares[known] = true
        return shares

    @cached_property
    def _links(self) -> sparse.csr_array:
        """Return the graph, in which each row's weights sum to the share that it takes from its neighbours."""
        size = len(self.rows)
        count = int(np.clip(size // (_CLASS_TO_NEIGHBOURS * self._class_count), 2, _MOST_NEIGHBOURS))
        starts, ends = np.arange(size).repeat(count), nearest(self.rows, count).ravel()
        links = sparse.csr_array((np.ones(len(ends), np.float32), (starts, ends)), shape=(size, size))
        links = links + links.T
        return sparse.csr_array(links.multiply((1 - _OWN_SHARE) / links.sum(axis=1)[:, None]), dtype=np.float32)

    @cached_property
    def _precision(self) -> Floats:
        width = len(self._covariance)
        relative = self._covariance * (width / max(float(np.trace(self._covariance)), 1e-12))
        return np.linalg.inv(relative + _SHRINKAGE * np.eye(width)).astype(np.float32)


def _as_shares(weights: Floats) -> Floats:
    weights += 1e-12  # this also keeps out denormal numbers, which are very slow
    weights /= weights.sum(axis=1, keepdims=True)
    return weights
