"""Fit a `Scope` to the vectors of a classifier's own texts. No text from outside the scope is needed."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from hf_bert_repro.batch import Indices
from hf_bert_repro.checkpoint.scope import LEAST_DISTANCE, Floats, Scope, directions

FEWEST_TEXTS = 16
SMALLEST_GROUP = 3  # texts, so that no stored centre is the vector of one
_TEXTS_A_GROUP, _MOST_GROUPS = 10, 256
_SHRINKAGE = 0.07  # of the mean variance, which is added to the variance in every direction
_RADIUS_POWER = 0.1  # how far a wide group's distances are excused. At 1, such a group would take in any text.
_MOST_CONFIDENCE, _CONFIDENCE_A_CLASS = 0.7, 0.015  # among few classes, any text is clearly nearest to one
_FOLDS = 5
_MISSED, _RISK = 0.05, 0.03  # the share of new texts that may be refused, and the chance that it is more


@dataclass(frozen=True)
class Readings:
    """What a model makes of some texts."""

    vectors: Floats  # [texts, parts, width]
    logits: Floats  # [texts, labels]

    def __len__(self) -> int:
        return len(self.logits)

    def __getitem__(self, rows: Indices | slice) -> "Readings":
        return Readings(self.vectors[rows], self.logits[rows])


def fit_statistics(
    own: Readings, probes: Readings, labelled: Indices, classifier: Floats, *, multi_label: bool
) -> Scope:
    """Return the scope of the `own` texts, with a threshold that keeps at least 95% of texts like the `probes`.

    Each probe is, or was made from, the text at its place in `own`. It is scored by statistics that leave that out.
    The `labelled` rows of `own` are kept as often, in case the other texts are of another sort than the task's.
    """
    evidence, own_evidence = np.empty((len(probes), 2)), np.empty((len(own), 2))
    for fold in range(_FOLDS):
        held = slice(fold, None, _FOLDS)
        without = _geometry(own[np.delete(np.arange(len(own)), held)], classifier)
        evidence[held] = without.evidence(probes.vectors[held], probes.logits[held])
        own_evidence[held] = without.evidence(own.vectors[held], own.logits[held])
    weights = np.array([-1 / _spread(evidence[:, 0]), 0])
    if not multi_label:
        weights[1] = min(_MOST_CONFIDENCE, _CONFIDENCE_A_CLASS * own.logits.shape[1]) / _spread(evidence[:, 1])
    weights /= _spread(evidence @ weights)
    threshold = _threshold(evidence @ weights)
    if len(labelled):
        threshold = min(threshold, float(np.quantile(own_evidence[labelled] @ weights, _MISSED)))
    return replace(_geometry(own, classifier), weights=np.append(weights, -threshold).astype(np.float32))


def _spread(values: np.ndarray) -> float:
    return max(float(values.std()), 0.05)  # a smaller unit would magnify rounding


def _threshold(scores: np.ndarray) -> float:
    """Return a lower tolerance limit: the score that `_MISSED` of new texts fall below, but for a `_RISK`."""
    from scipy.stats import binom

    if rank := int(binom.ppf(_RISK, len(scores), _MISSED)):
        return float(np.sort(scores)[rank - 1])
    return float(min(scores.min(), scores.mean() - 2.5 * _spread(scores)))  # too few to have reached the tail


def _geometry(texts: Readings, classifier: Floats) -> Scope:
    """Return a scope without weights, from the groups' means and their shared covariance."""
    means = texts.vectors.mean(axis=0)
    points = directions(texts.vectors, means)
    groups = list(_groups(points, texts.logits.argmax(axis=1))) or [np.arange(len(points))]
    centres = np.stack([points[group].mean(axis=0) for group in groups])
    residuals = np.concatenate([points[group] - centre for group, centre in zip(groups, centres, strict=True)])
    variances, axes = np.linalg.eigh(residuals.T @ residuals / len(residuals))
    # The lesser axes share one variance. Few texts say little about those, and all axes together would span each text.
    lesser = max(1, len(variances) - len(residuals) // 4)
    variances[:lesser] = variances[:lesser].mean()
    scales = (variances.clip(0) + _SHRINKAGE * variances.mean() + LEAST_DISTANCE**2) ** -0.5
    whitening = (axes * scales) @ axes.T

    sizes = np.array([len(group) for group in groups])
    squares = np.square(residuals @ whitening).sum(axis=1) * np.repeat((sizes / (sizes - 1)) ** 2, sizes)
    radii = np.log(np.maximum(squares, LEAST_DISTANCE))  # of each text, as if it were not in its group's mean
    excess = np.add.reduceat(radii - radii.mean(), sizes.cumsum() - sizes) / (sizes + _TEXTS_A_GROUP / 2)
    tightness = np.exp(-_RADIUS_POWER * excess).astype(np.float32)
    return Scope(means, whitening, centres @ whitening, tightness, np.zeros(3, np.float32), classifier[0].copy())


def _groups(points: Floats, classes: Indices) -> Iterator[Indices]:
    """Yield groups of similar points of one class. Classes that are too small for a group are grouped together."""
    most = min(_MOST_GROUPS, 2 * points.shape[1] // 3)  # so that scoring stays cheap beside a narrow model
    usual = max(_TEXTS_A_GROUP, len(points) // most)
    is_rare = np.bincount(classes)[classes] < SMALLEST_GROUP
    parts = [(np.flatnonzero(classes == name), usual) for name in np.unique(classes[~is_rare])]
    for members, size in [*parts, (np.flatnonzero(is_rare), SMALLEST_GROUP + 1)]:
        clusters = _k_means(points[members], len(members) // size)
        for cluster in np.flatnonzero(np.bincount(clusters) >= SMALLEST_GROUP):
            yield members[clusters == cluster]


def _k_means(points: Floats, count: int) -> Indices:
    """Return each point's cluster. scikit-learn would take longer to set each of these many small problems up."""
    from scipy.cluster.vq import kmeans2

    if count < 2:
        return np.zeros(len(points), np.int64)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of an empty cluster, which does no harm
        return kmeans2(points, points[:count], iter=8, minit="matrix")[1].astype(np.int64)
