"""The learner on made-up vectors, where it is known whether the clusters and the names follow the classes."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from hf_bert_repro.labelling.learner import Learner
from hf_bert_repro.labelling.linear import softmax_regression, unit
from hf_bert_repro.labelling.overview import describe_unscored

WIDTH, CLASSES, ROWS = 48, 4, 800


def world(topic_strength=0.0, class_strength=1.0, name_noise=1.6, seed=0):
    """Return vectors, classes and names. Topics are clusters that have nothing to do with the classes."""
    random = np.random.default_rng(seed)
    centres, topics = unit(random.normal(size=(2 * CLASSES, WIDTH))).reshape(2, CLASSES, WIDTH)
    labels = np.arange(ROWS) % CLASSES
    noise = random.normal(size=(ROWS, WIDTH)) / WIDTH**0.5
    vectors = class_strength * centres[labels] + topic_strength * topics[random.integers(CLASSES, size=ROWS)]
    names = centres + name_noise * unit(random.normal(size=centres.shape))
    return unit(vectors + 1.5 * noise), labels, unit(names)


def accuracy(scores, labels):
    return (scores.argmax(axis=1) == labels).mean()


def fit(vectors, labels, names, count):
    return Learner(CLASSES, names, vectors[:count], labels[:count], vectors[count:]).fit()


def test_the_regression_is_scikit_learns():
    vectors, labels, _ = world()
    ours = softmax_regression(vectors, np.eye(CLASSES, dtype=np.float32)[labels], 2.0, 200)
    theirs = LogisticRegression(C=2.0, fit_intercept=False, tol=1e-8).fit(vectors, labels)
    np.testing.assert_allclose(ours.T, theirs.coef_, atol=0.02)


def test_a_pool_of_topics_improves_on_the_nearest_name():
    vectors, labels, names = world()
    found = fit(vectors, labels, names, 0)
    assert found.pool_weight > 0.9
    assert accuracy(found.classifier.logits(vectors), labels) > accuracy(vectors @ names.T, labels) + 0.1


def test_a_pool_whose_clusters_are_not_the_classes_is_not_trusted():
    vectors, labels, names = world(topic_strength=1.5, class_strength=0.7, name_noise=0.2)
    found = fit(vectors, labels, names, 0)
    assert found.pool_weight < 0.5
    assert accuracy(found.classifier.logits(vectors), labels) > accuracy(vectors @ names.T, labels) - 0.02


@pytest.mark.parametrize("topic_strength", [0.0, 1.5])
def test_misleading_names_do_no_harm(topic_strength):
    vectors, labels, names = world(topic_strength, name_noise=0.2)
    found = fit(vectors, labels, np.roll(names, 1, axis=0), 40)
    plain = LogisticRegression(C=100).fit(vectors[:40], labels[:40])
    assert found.name_weight == 0
    assert accuracy(found.classifier.logits(vectors), labels) > plain.score(vectors, labels) - 0.01


def test_a_class_needs_a_name_or_a_labelled_row():
    vectors, labels, names = world(name_noise=0.8)
    known = np.flatnonzero(labels[:40] < 2)
    named, unnamed = (
        Learner(CLASSES, each, vectors[known], labels[known], vectors[40:]).fit() for each in (names, None)
    )
    assert accuracy(named.classifier.logits(vectors[labels > 1]), labels[labels > 1]) > 0.9
    assert unnamed.classifier.probabilities(vectors)[:, 2:].max() < 1e-6


@pytest.mark.parametrize(("count", "pool"), [(0, 0), (0, 1), (1, 0), (1, 30), (9, 0)])
def test_very_few_rows_give_probabilities(count, pool):
    vectors, labels, names = world(name_noise=0.2)
    found = Learner(CLASSES, names, vectors[:count], labels[:count], vectors[count : count + pool]).fit()
    assert accuracy(found.classifier.probabilities(vectors), labels) > 0.8


def test_the_report_without_labels_has_shares_typical_texts_and_the_way_to_a_score():
    vectors = np.array([[1, 0.1], [1, 0], [1, 0], [1, -0.9], [0, 1]])
    texts, probabilities = ["near", "middle", "Middle.", "far", "alone"], np.eye(3)[[0, 0, 0, 0, 1]]
    report = describe_unscored(["a", "b", "c"], texts, probabilities, vectors, "pool.csv", "classes.txt").splitlines()
    assert "accuracy is unknown" in report[0]
    assert [line.split() for line in report[2:7]] == [["80.0%", "a"], ["middle"], ["near"], ["20.0%", "b"], ["alone"]]
    assert report[7].startswith("No text went to: c.")
    assert "suggest classify --data pool.csv --classes classes.txt" in report[9]
