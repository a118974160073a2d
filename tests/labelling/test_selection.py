"""The choice of rows and the estimate of the score, on made-up vectors whose classes are known."""

import numpy as np
import pytest

from hf_bert_repro.labelling.learner import Learner
from hf_bert_repro.labelling.linear import unit
from hf_bert_repro.labelling.sampling import Limits, draw_sample
from hf_bert_repro.labelling.selection import Known, choose_rows, margin_doubt
from hf_bert_repro.labelling.trend import Trend, calibrated
from hf_bert_repro.labelling.word_selection import choose_sentences
from hf_bert_repro.tasks.examples import Text

WIDTH = 48
NOTHING = Known(np.zeros((0, WIDTH)), np.zeros(0, int), np.zeros((0, WIDTH)))


def clusters(sizes, noise=1.0):
    random = np.random.default_rng(0)
    labels = random.permutation(np.repeat(np.arange(len(sizes)), sizes))
    centres = unit(random.normal(size=(len(sizes), WIDTH)))
    return unit(centres[labels] + noise * unit(random.normal(size=(len(labels), WIDTH)))), labels, centres


def test_with_nothing_known_a_round_has_a_row_of_every_cluster():
    vectors, labels, _ = clusters([200, 100, *[25] * 8], noise=0.6)
    assert set(labels[choose_rows(vectors, NOTHING, None, 10)]) == set(range(10))


@pytest.mark.parametrize("shots", [0, 5])
def test_a_round_finds_a_missing_class_even_if_the_model_is_sure_of_it(shots):
    vectors, labels, centres = clusters([115] * 5 + [50])
    known = np.concatenate([np.flatnonzero(labels == number)[:shots] for number in range(5)])
    fit = Learner(5, centres[:5], vectors[known], labels[known], vectors).fit()
    doubt = np.where(labels == 5, 0.01, margin_doubt(fit.classifier.probabilities(vectors)))
    chosen = choose_rows(vectors, Known(vectors[known], labels[known], centres[:5]), doubt, 50, taken=6)
    assert len(set(chosen)) == 50
    assert list(chosen[-6:]) == list(range(6))
    assert (labels[chosen] == 5).sum() >= 8


@pytest.mark.parametrize("rows", [1, 3, 45])
def test_a_pool_smaller_than_the_round_is_chosen_whole(rows):
    vectors, _, _ = clusters([rows])
    assert sorted(choose_rows(vectors, NOTHING, np.ones(rows), 50, taken=6)) == list(range(rows))


def test_sentences_are_chosen_for_doubtful_words_that_are_new():
    pool = [["ada", "left"], ["ada", "left", "too"], ["oslo", "left"], ["bob", "left"], ["it", "left"]]
    doubt = np.array([float(word in ("ada", "oslo", "bob")) for words in pool for word in words])
    assert choose_sentences(pool, doubt, [["Bob"]], 2) == [0, 2]


def test_random_rows_correct_the_estimate_that_hard_rows_give():
    random = np.random.default_rng(0)
    pool = random.uniform(0.5, 1, 2000)
    held_out, is_random = np.concatenate([random.uniform(0.5, 0.7, 7000), pool[:1000]]), np.arange(8000) >= 7000
    right = random.random(8000) < np.where(is_random, held_out, held_out - 0.2)
    corrected, error = calibrated(held_out, right, is_random, pool)
    assert right.mean() < 0.5
    assert abs(corrected.mean() - pool.mean()) < 3 * error < 0.05


def test_labels_stop_paying_when_the_gain_is_small_and_there_are_enough():
    assert "still pay" in Trend("accuracy", 0.8, 0.02, 0.02, 400, 50, may_stop=True).describe("they")
    assert "stopped paying" in Trend("accuracy", 0.8, 0.02, 0.004, 400, 50, may_stop=True).describe("they")
    assert Trend("accuracy", 0.8, 0.02, 0.0, 20, 2, may_stop=False).summary()["more_labels_pay"]


def test_the_sample_and_its_random_rows_do_not_depend_on_the_order_of_rows():
    texts, limits = [Text(f"text {number}") for number in range(500)], Limits(100, 10**6, 600)
    first = draw_sample(texts, [], limits, 10)
    drawn, chosen = first.examples[:6], first.examples[50:60]
    second = draw_sample([Text("text 7."), *texts[::-1]], [*drawn[:3], *drawn[4:], *chosen], limits, 10)
    assert second.examples == first.examples
    assert (len(second.candidates), second.left) == (85, 485)
    assert second.is_random.tolist() == [True] * 5 + [False] * 10
