"""Correct a teacher's probabilities with a linear probe and with label propagation, both on the teacher's vectors."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import softmax

Floats = NDArray[np.floating]

_MOST_NEIGHBOURS, _ROUNDS, _OWN_SHARE = 10, 10, 0.15
_CLASS_TO_NEIGHBOURS = 6  # an average class has at least this many times as many examples as one has neighbours
_MOST_COMPARED = 20_000  # more examples than this are searched in parts, so that time grows only linearly
_TINY = 1e-7
_PROBE_C = 100  # the inverse of the probe's penalty, for vectors of unit length


def with_probe(shares: Floats, vectors: Floats, known: int) -> Floats:
    """Return the geometric mean of `shares` [examples, classes] and the probabilities of a linear probe.

    The probe is fitted to the last `known` examples. From few rows, it makes other errors than the head does, and no
    more of them.
    """
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import normalize

    first = len(shares) - known
    classes = shares[first:].argmax(axis=1)
    if len(set(classes)) < max(2, shares.shape[1]):
        return shares
    unit = normalize(vectors.astype(np.float32), copy=False)
    # It is solved closely, so that the result does not hang on rounding, which varies with the number of processes.
    probe = LogisticRegression(C=_PROBE_C, solver="newton-cg", tol=1e-8).fit(unit[first:].astype(float), classes)
    return normalize(np.sqrt(shares * probe.predict_proba(unit)), "l1", copy=False).astype(np.float32)


def voted(shares: Floats, others: Floats, weight: float) -> Floats:
    """Return the product of two models' probabilities, where the second has `weight` times the first's say."""
    return softmax((np.log(shares + _TINY) + weight * np.log(others + _TINY)) / max(1, weight), axis=1)


def propagated(shares: Floats, *views: Floats) -> Floats:
    """Return `shares` after label propagation (Zhou et al., 2004), squared to undo the flattening that mixing brings.

    Each of the `views` has a vector for every example, and an equal say in which are neighbours.
    scikit-learn's LabelSpreading does not serve here: it starts from hard labels, and so loses the teacher's doubt.
    """
    from sklearn.preprocessing import normalize

    if (count := min(_MOST_NEIGHBOURS, len(shares) // (_CLASS_TO_NEIGHBOURS * shares.shape[1]))) < 2:
        return shares
    vectors = views[0]
    if views[1:]:
        vectors = np.hstack([normalize(view - view.mean(axis=0, dtype=np.float32)) for view in views])
    starts, ends = np.arange(len(shares)).repeat(count), nearest(vectors, count).ravel()
    links = sparse.csr_array((np.ones(len(ends), np.float32), (starts, ends)), shape=(len(shares),) * 2)
    links, mixed = normalize(links + links.T, "l1", copy=False), shares
    for _ in range(_ROUNDS):
        mixed = _OWN_SHARE * shares + (1 - _OWN_SHARE) * (links @ mixed)
    return normalize(mixed**2, "l1", copy=False)


def nearest(vectors: Floats, count: int) -> NDArray[np.int64]:
    """Return the indices [examples, count] of each example's nearest others, by the cosine of the centred vectors."""
    from sklearn.neighbors import NearestNeighbors
    from sklearn.preprocessing import normalize

    found = np.empty((len(vectors), count), np.int64)
    parts = math.ceil(len(vectors) / _MOST_COMPARED)
    for part in range(parts):
        members = np.arange(part, len(vectors), parts)
        own = vectors[members].astype(np.float32)
        # On unit vectors, the Euclidean search ranks as the cosine does, and it holds no matrix of distances.
        search = NearestNeighbors(n_neighbors=count, algorithm="brute").fit(normalize(own - own.mean(axis=0)))
        found[members] = members[search.kneighbors(return_distance=False)]
    return found
