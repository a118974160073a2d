import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.neighbors import NearestNeighbors, kneighbors_graph

from hf_bert_repro.tasks.classes import label_propagation
from hf_bert_repro.tasks.classes.label_propagation import nearest, propagated, with_probe


def clusters(size, classes=3):
    """Vectors that tell the classes apart, and a teacher that is wrong about one in seven."""
    gold = np.arange(size) % classes
    vectors = 8 * np.eye(classes, 8)[gold] + np.random.default_rng(0).normal(size=(size, 8))
    said = np.where(np.arange(size) % 7, gold, (gold + 1) % classes)
    return gold, vectors.astype(np.float16), (0.7 * np.eye(classes)[said] + 0.3 / classes).astype(np.float32)


def test_neighbours_are_scikit_learn_s():
    vectors = np.random.default_rng(0).normal(size=(1100, 8)).astype(np.float32)
    expected = NearestNeighbors(n_neighbors=10, metric="cosine").fit(vectors - vectors.mean(0)).kneighbors()[1]
    assert np.mean(np.sort(nearest(vectors, 10)) == np.sort(expected)) > 0.999


def test_many_examples_are_searched_in_parts_by_cosine(monkeypatch):
    monkeypatch.setattr(label_propagation, "_MOST_COMPARED", 50)
    vectors = np.random.default_rng(0).normal(3, size=(100, 8))
    found = nearest(vectors, 4)
    for first in (0, 1):
        centred = vectors[first::2] - vectors[first::2].mean(0)
        expected = cdist(centred, centred, "cosine").argsort()[:, 1:5]
        assert (found[first::2] == first + 2 * expected).all()


@pytest.mark.parametrize(("size", "neighbours"), [(90, 5), (600, 10)])
def test_propagation_nears_its_closed_form_and_corrects_the_teacher(size, neighbours):
    gold, vectors, shares = clusters(size)
    centred = vectors.astype(float) - vectors.astype(float).mean(0)
    links = kneighbors_graph(centred, neighbours, metric="cosine").toarray()
    walk = (links + links.T) / (links + links.T).sum(1, keepdims=True)
    limit = np.linalg.solve(np.eye(size) - 0.85 * walk, 0.15 * shares) ** 2
    found = propagated(shares, vectors)
    assert found == pytest.approx(limit / limit.sum(1, keepdims=True), abs=0.01)
    assert (found.argmax(1) == gold).all()


def test_too_few_examples_a_class_are_left_alone():
    _, vectors, shares = clusters(30)
    assert (propagated(shares, vectors) == shares).all()


@pytest.mark.parametrize(("known", "corrected"), [(0, False), (2, False), (12, True)])
def test_a_probe_corrects_the_teacher_if_every_class_is_labelled(known, corrected):
    gold, vectors, shares = clusters(90)
    shares[90 - known :] = np.eye(3)[gold[90 - known :]]
    found = with_probe(shares, vectors, known)
    assert found.sum(1) == pytest.approx(1)
    assert (found.argmax(1) == gold).all() if corrected else (found == shares).all()
