"""Choose the rows whose classes are most worth knowing.

Most of a round covers the doubtful part of the pool, by greedy facility location (Wei et al., 2015). The least
confident rows alone would be outliers and copies of each other. The rest of a round goes to the dense region that is
least like any known class, since a model is often sure of itself on a class that it lacks.
"""

from typing import NamedTuple

import numpy as np

from hf_bert_repro.labelling.linear import Floats, Integers, unit

MOST_ROWS = 2000  # in one round

_SAMPLE = 6000  # rows, all of which are compared with each other
_DOUBT_POWER, _LEAST_DOUBT = 1.5, 0.02
_STRANGE_ROUND_SHARE, _STRANGE_POOL_SHARE = 0.25, 0.04
_DENSITY_NEIGHBOUR, _SMOOTHING_NEIGHBOURS, _SMOOTHINGS = 20, 10, 3


class Known(NamedTuple):
    """What is known of the classes, as vectors [count, width]. Any part may have no rows."""

    labelled: Floats
    labels: Integers
    names: Floats  # a row for each class, or none


def margin_doubt(probabilities: Floats) -> Floats:
    """Return, for each row, 1 less the lead of its likeliest class over the next."""
    second, first = np.partition(probabilities, -2, axis=1)[:, -2:].T
    return 1 - (first - second)


def choose_rows(
    pool: Floats,
    known: Known,
    doubt: Floats | None,
    count: int,
    *,
    taken: int = 0,
    scope: Floats | None = None,
    seed: int = 0,
) -> Integers:
    """Return the numbers of up to `count` rows of `pool` [rows, width]. With no `doubt`, they represent all of it.

    The pool's first `taken` rows are among them, and come last. `scope` is a model's own measure of how much each
    row is like its texts.
    """
    taken = min(taken, len(pool))
    others = taken + np.random.default_rng([seed, len(known.labels)]).permutation(len(pool) - taken)
    sample = np.concatenate([np.arange(taken), others])[:_SAMPLE]
    plain, labelled = unit(pool[sample]), unit(known.labelled)
    mean = np.concatenate([plain, labelled]).mean(axis=0)
    rows = unit(plain - mean)
    similarity = rows @ rows.T  # [rows, rows]
    np.fill_diagonal(similarity, 0)  # or a row that is like no other would gain by covering itself
    covered = np.maximum(_nearest_cosine(rows, unit(labelled - mean)), 0)
    doubts = np.ones(len(rows)) if doubt is None else np.clip(doubt[sample], 0, 1)
    weights = (doubts**_DOUBT_POWER + _LEAST_DOUBT).astype(np.float32)
    cover, count = _Cover(similarity, covered, weights), min(count, len(rows))
    for row in range(taken):
        cover.take(row)
    if doubt is not None and len(rows) > 2 * _DENSITY_NEIGHBOUR:
        strangeness = _strangeness(plain, mean, known, similarity, doubts, None if scope is None else scope[sample])
        reserved = int(_STRANGE_ROUND_SHARE * count)
        region = np.argsort(-strangeness)[: max(2 * reserved, int(_STRANGE_POOL_SHARE * len(rows)))]
        cover.add(count - reserved - taken, np.arange(len(rows)))
        cover.add(reserved, region)
    cover.add(count - len(cover.chosen), np.arange(len(rows)))
    return sample[np.roll(cover.chosen, -taken)]


class _Cover:
    """Rows that are chosen one by one, each to raise most the weighted similarity of all rows to their nearest one."""

    def __init__(self, similarity: Floats, covered: Floats, weights: Floats) -> None:
        self._similarity, self._covered, self._weights = similarity, covered, weights
        self.chosen: list[int] = []

    def add(self, count: int, candidates: Integers) -> None:
        if count < 1:
            return
        candidates = np.setdiff1d(candidates, self.chosen)
        bounds = np.array([self._gain(row) for row in candidates])
        for _ in range(min(count, len(candidates))):
            # Gains only fall, so one that is still the best after it is measured again is the best of all.
            while (gain := self._gain(candidates[best := bounds.argmax()])) < bounds[best]:
                bounds[best] = gain
            self.take(int(candidates[best]))
            bounds[best] = -1

    def take(self, row: int) -> None:
        self.chosen.append(row)
        self._covered = np.maximum(self._covered, self._similarity[row])
        self._covered[row] = 1

    def _gain(self, row: int) -> float:
        return float(np.maximum(self._similarity[row] - self._covered, 0) @ self._weights)


def _strangeness(
    plain: Floats, mean: Floats, known: Known, similarity: Floats, doubt: Floats, scope: Floats | None
) -> Floats:
    """Return how much each row's neighbourhood looks like a class that nobody has named or labelled."""
    rows, labelled, names = unit(plain - mean), unit(known.labelled), unit(known.names)
    neighbours, density = _neighbours(similarity)
    centroids = np.zeros((max(len(names), known.labels.max(initial=0) + 1), rows.shape[1]), np.float32)
    np.add.at(centroids, known.labels, unit(labelled - mean))
    if len(names):
        centroids += unit(names - names.mean(axis=0))

    def regional(values: Floats) -> Floats:
        for _ in range(_SMOOTHINGS):
            values = values[neighbours].mean(axis=1)
        return (values - values.mean()) / max(float(values.std()), 1e-6)

    remoteness = -_nearest_cosine(plain, np.concatenate([labelled, names]))
    found = regional(density - _nearest_cosine(rows, unit(centroids))) + (regional(remoteness) + regional(doubt)) / 2
    return found if scope is None else found - regional(scope)


def _neighbours(similarity: Floats) -> tuple[Integers, Floats]:
    """Return each row's nearest others, and its cosine to a farther one, which is high where rows are dense."""
    places = [-_DENSITY_NEIGHBOUR, -_SMOOTHING_NEIGHBOURS]
    ranked = np.stack([np.argpartition(row, places)[-_DENSITY_NEIGHBOUR:].copy() for row in similarity])
    return ranked[:, -_SMOOTHING_NEIGHBOURS:], similarity[np.arange(len(ranked)), ranked[:, 0]]


def _nearest_cosine(rows: Floats, others: Floats) -> Floats:
    """Return each row's highest cosine to `others`, or 0 if there are none."""
    if not len(others):
        return np.zeros(len(rows), np.float32)
    parts = range(0, len(others), _SAMPLE)
    return np.max([(rows @ others[start : start + _SAMPLE].T).max(axis=1) for start in parts], axis=0)
