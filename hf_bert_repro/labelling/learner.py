"""Learn classes from their names, from labelled rows and from unlabelled ones, each as far as the data supports it.

Four linear models over frozen sentence vectors vote: the nearest name, a logistic regression on the labels and the
names, the same after self-training on the pool, and the labels' frequencies. Their weights start from the pool's
stability, and are then fitted to cross-validated scores (stacking; Wolpert, 1992).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from hf_bert_repro.labelling.linear import Floats, Integers, LinearClassifier, softmax_regression, unit
from hf_bert_repro.labelling.self_training import Pool

MOST_POOL_ROWS = 12_000  # of a larger pool, a random sample is used
FOLDS = 4

_FEWEST_TO_VALIDATE = 8
_FEWEST_POOL_ROWS = 20
_C, _STEPS = 10.0, 20
_USELESS_NAMES, _USEFUL_NAMES = 0.1, 0.45  # factors on their standard scores
_NAME_IN_LABELS = 8  # a useful name starts with the vote of this many labelled rows
_VOTE_DEVIATION = 0.4  # of the normal prior on each model's weight
_NAMES, _LABELS, _POOL, _FREQUENCIES = range(4)


@dataclass(frozen=True)
class Fit:
    classifier: LinearClassifier
    cautious: LinearClassifier  # the pool has at most half its vote, so it doubts where self-training is sure and alone
    name_weight: float  # from 0 to 1; a class with no labelled row always counts its name fully
    pool_weight: float  # the share of the vote that the self-trained model has
    held_out: Floats | None  # [labelled rows, classes], each row's probabilities from models that did not see its label
    folds: tuple[LinearClassifier, ...] = ()  # those models, each of which lacks one in `FOLDS` of the labels


class Learner:
    """It takes the vectors [count, width] of one encoder, at any length. `labels` are numbers of classes.

    `names` has a row for each class, or is None if the names mean nothing. There may be no labelled rows or no pool.
    A class with neither a name nor a labelled row is never predicted.
    """

    def __init__(
        self, class_count: int, names: Floats | None, labelled: Floats, labels: Integers, pool: Floats, seed: int = 0
    ) -> None:
        if names is None and not len(labels):
            raise ValueError("A learner needs names or labels.")
        self._random = np.random.default_rng(seed)
        if len(pool) > MOST_POOL_ROWS:
            pool = pool[np.sort(self._random.choice(len(pool), MOST_POOL_ROWS, replace=False))]
        self.labels, self._class_count = np.asarray(labels, int), class_count
        self._names = None if names is None else unit(names)
        self._has_pool = len(pool) >= _FEWEST_POOL_ROWS
        parts = [labelled, pool] if self._has_pool else [labelled, pool, names]  # a few rows alone have no useful mean
        vectors = unit(np.concatenate([part for part in parts if part is not None and len(part)]))
        self._mean = vectors.mean(axis=0)
        vectors -= self._mean
        self._scale = max(float(np.linalg.norm(vectors, axis=1).mean()), 1e-6)
        self._pool = Pool(vectors / self._scale, class_count)

    def fit(self) -> Fit:
        voters = self._voters(np.arange(len(self.labels)))
        votes, held_out, by_fold = self._prior_votes, None, list[Floats]()
        if len(self.labels) >= _FEWEST_TO_VALIDATE:
            scores, by_fold = self._cross_validated()
            votes = self._stacked(scores)
            held_out = softmax(scores @ votes + self._exclusions, axis=1)
        pool_weight = float(votes[_POOL] / max(votes[:_FREQUENCIES].sum(), 1e-9))
        folds = tuple(self._classifier(each @ votes) for each in by_fold)
        cautious, excess = votes.copy(), max(pool_weight - 0.5, 0) * votes[:_FREQUENCIES].sum()
        cautious[[_LABELS, _POOL]] += excess, -excess
        classifiers = self._classifier(voters @ votes), self._classifier(voters @ cautious)
        return Fit(*classifiers, self._name_weight, pool_weight, held_out, folds)

    def _voters(self, known: Integers) -> Floats:
        """Return the weights [width + 1, classes, voters], with the biases last, from the labelled rows `known`."""
        labels, rows = self.labels[known], self._pool.rows
        voters = np.zeros((rows.shape[1] + 1, self._class_count, 4), np.float32)
        voters[..., _NAMES] = self._nearest_name
        start, anchors = self._supervised(known)
        voters[:-1, :, _LABELS] = start
        if self._has_pool:
            voters[:-1, :, _POOL] = self._pool.self_trained(start, anchors, known, labels)
        counts = np.bincount(labels, minlength=self._class_count)
        if (seen := counts > 0).any():  # a class that nobody has labelled yet need not be rare
            voters[-1, seen, _FREQUENCIES] = np.log1p(counts[seen]) - np.log1p(counts[seen]).mean()
        return voters

    def _supervised(self, known: Integers) -> tuple[Floats, Floats]:
        """Return the weights that the labels and the names give without the pool, and each class's direction."""
        identity = np.eye(self._class_count, dtype=np.float32)
        rows, targets = self._pool.rows[known], identity[self.labels[known]]
        if self._names is not None:
            weights = np.where(targets.any(axis=0), self._name_weight, 1).astype(np.float32)
            # Names are unlike texts in a way that they all share, so they are centred on their own mean.
            rows = np.concatenate([rows, unit(self._names - self._names.mean(axis=0))])
            targets = np.concatenate([targets, identity * weights])
        anchors = unit(targets.T @ rows)
        if not len(known):
            return self._pool.standardised(anchors.T), anchors
        totals = np.maximum(targets.sum(axis=0), 1)  # chosen rows say little about how common a class is
        weights = softmax_regression(rows, targets * (totals.mean() / totals), _C, _STEPS)
        return self._pool.standardised(weights), anchors

    @cached_property
    def _nearest_name(self) -> Floats:
        """Return the weights and the biases that rank classes by the plain cosine to their names."""
        if self._names is None:
            return np.zeros((len(self._mean) + 1, self._class_count), np.float32)
        names = (self._names - self._names.mean(axis=0)).T
        factor = np.linalg.norm(self._pool.standardised(names)) / max(float(np.linalg.norm(names)), 1e-9)
        return factor * np.vstack([names, self._mean @ names / self._scale])

    @cached_property
    def _name_weight(self) -> float:
        """Return how far the names count, by the factor on their scores that the labels make most probable.

        The names' accuracy would not serve, since rows are chosen where the names are in doubt.
        """
        if self._names is None:
            return 0.0
        scores = self._pool.rows[: len(self.labels)] @ self._nearest_name[:-1]
        factor = _most_probable(scores[..., None], self.labels, np.ones(1), [(0, None)])[0]
        return float(np.interp(factor, [_USELESS_NAMES, _USEFUL_NAMES], [0, 1]))

    @cached_property
    def _prior_votes(self) -> Floats:
        """Return the voters' weights before any cross-validation."""
        count, trust = len(self.labels), 0.0
        if self._has_pool:
            trust = self._pool.trust(self._supervised(np.arange(count))[0])
        learnt = count / (count + _NAME_IN_LABELS * self._class_count * self._name_weight)
        pool = np.interp(trust, [0, 1], [0.4 * learnt, 1.0]) if self._has_pool else 0.0
        sharpness = 1.0 + 0.6 * trust + 0.6 * learnt
        return np.array([sharpness * (1 - pool) * (1 - learnt), sharpness * (1 - pool) * learnt, sharpness * pool, 0])

    @cached_property
    def _exclusions(self) -> Floats:
        """Return the logits that rule out the classes of which nothing is known."""
        is_known = np.bincount(self.labels, minlength=self._class_count) > 0
        return np.where(is_known | (self._names is not None), 0, -100).astype(np.float32)

    def _cross_validated(self) -> tuple[Floats, list[Floats]]:
        """Return the voters' held-out scores [labelled rows, classes, voters], and each fold's voters."""
        # Rows are dealt out class by class. StratifiedKFold refuses classes that all have fewer rows than it has folds.
        order = np.lexsort((self._random.random(len(self.labels)), self.labels))
        scores, found = np.zeros((len(order), self._class_count, 4), np.float32), []
        for fold in range(FOLDS):
            left_out = order[fold::FOLDS]
            found.append(voters := self._voters(np.setdiff1d(order, left_out)))
            scores[left_out] = np.tensordot(self._pool.rows[left_out], voters[:-1], 1) + voters[-1]
        return scores, found

    def _stacked(self, scores: Floats) -> Floats:
        """Return the most probable weights of the voters, given their held-out scores.

        Only classes with labels compete, or the weights would learn to rule out the others.
        """
        present, labels, counts = np.unique(self.labels, return_inverse=True, return_counts=True)
        usable = counts[labels] > (self._names is None)  # with no name, a class's only row cannot be predicted
        bounds = [(0, None), (0.01, None), (0, None), (0, 1)]
        return _most_probable(scores[usable][:, present], labels[usable], self._prior_votes, bounds)

    def _classifier(self, weights: Floats) -> LinearClassifier:
        weight = weights[:-1].T / self._scale
        bias = weights[-1] - weight @ self._mean + self._exclusions
        return LinearClassifier(weight.astype(np.float32), bias.astype(np.float32))


def _most_probable(
    scores: Floats, labels: Integers, prior: Floats, bounds: Sequence[tuple[float, float | None]]
) -> Floats:
    """Return the weights of `scores` [rows, classes, voters] that fit the labels best, under a normal prior."""
    scores, places = scores.astype(float), np.arange(len(labels))

    def loss_and_gradient(votes: Floats) -> tuple[float, Floats]:
        logs, offset = log_softmax(scores @ votes, axis=1), (votes - prior) / _VOTE_DEVIATION
        gradient = np.tensordot(np.exp(logs), scores, 2) - scores[places, labels].sum(axis=0)
        return offset @ offset / 2 - logs[places, labels].sum(), gradient + offset / _VOTE_DEVIATION

    if not len(labels):
        return prior
    return minimize(loss_and_gradient, prior, jac=True, method="L-BFGS-B", bounds=bounds).x
