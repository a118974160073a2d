"""Correcting a teacher's probabilities by where its vectors put the texts."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

_MOST_NEIGHBOURS, _ROUNDS, _OWN_SHARE = 10, 10, 0.15
_CLASS_TO_NEIGHBOURS = 6  # an average class has at least this many times as many examples as one has neighbours
_MOST_COMPARED, _AT_ONCE = 20_000, 1000  # examples; more are smoothed in parts, so that time grows only with them
_PROBE_LOOSENESS = 100  # the inverse of its penalty, for vectors of unit length


def with_probe(shares: NDArray[Any], vectors: NDArray[Any], known: int) -> NDArray[Any]:
    """The geometric mean of `shares` [examples, classes] and a linear model's, fitted to the last `known` examples.

    From few rows, a probe of the mean state makes other errors than the head does, and no more of them.
    """
    from sklearn.linear_model import LogisticRegression

    first = len(shares) - known
    classes = shares[first:].argmax(axis=1)
    if len(set(classes)) < max(2, shares.shape[1]):
        return shares
    unit = _unit(vectors.astype(np.float32))
    # Solved closely, so that the result does not hang on rounding, which varies with the number of processes.
    probe = LogisticRegression(C=_PROBE_LOOSENESS, solver="newton-cg", tol=1e-8).fit(
        unit[first:].astype(float), classes
    )
    return _normalised(np.sqrt(shares * probe.predict_proba(unit))).astype(np.float32)


def propagated(shares: NDArray[Any], vectors: NDArray[Any]) -> NDArray[Any]:
    """Label propagation (Zhou et al., 2004), then squared, since mixing flattens what it corrects."""
    if (count := min(_MOST_NEIGHBOURS, len(shares) // (_CLASS_TO_NEIGHBOURS * shares.shape[1]))) < 2:
        return shares
    starts, ends = np.arange(len(shares)).repeat(count), nearest(vectors, count).ravel()
    links = sparse.csr_array((np.ones(len(ends), np.float32), (starts, ends)), shape=(len(shares),) * 2)
    links, mixed = links + links.T, shares
    for _ in range(_ROUNDS):
        mixed = _OWN_SHARE * shares + (1 - _OWN_SHARE) * _normalised(links @ mixed)
    return _normalised(mixed**2)


def nearest(vectors: NDArray[Any], count: int) -> NDArray[np.int64]:
    """[examples, count], by cosine."""
    found = np.empty((len(vectors), count), np.int64)
    parts = -(-len(vectors) // _MOST_COMPARED)
    for part in range(parts):
        members = np.arange(part, len(vectors), parts)
        own = vectors[members].astype(np.float32)
        unit = _unit(own - own.mean(axis=0))
        for first in range(0, len(members), _AT_ONCE):
            distances = -unit[first : first + _AT_ONCE] @ unit.T
            np.fill_diagonal(distances[:, first:], np.inf)
            found[members[first : first + _AT_ONCE]] = members[distances.argpartition(count)[:, :count]]
    return found


def _unit(vectors: NDArray[Any]) -> NDArray[Any]:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-9)


def _normalised(shares: NDArray[Any]) -> NDArray[Any]:
    return shares / shares.sum(axis=1, keepdims=True)
