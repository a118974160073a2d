"""Comparing two models on the same rows, and weighing that against what unseen text leads one to expect."""

import numpy as np
import pytest
from scipy import stats

from hf_bert_repro.distillation.selection import TOLERANCE, Evidence, expected_scores, judged_count
from hf_bert_repro.tasks.catalogue import TASKS
from hf_bert_repro.tasks.classes.distillation_targets import ClassTargets
from hf_bert_repro.tasks.classes.head import ClassHead
from hf_bert_repro.tasks.data.reading import ReadOptions
from hf_bert_repro.tasks.data.splits import Split
from hf_bert_repro.tasks.examples import Text
from hf_bert_repro.tasks.metrics.paired import Difference, paired_difference

NAMES = ("a", "b")


def rows(count):
    examples = [Text(f"text {number}", label=NAMES[number % 2]) for number in range(count)]
    return Split("validation", [], examples, ReadOptions(TASKS["classify"]))


def predictions(right):
    return [{"label": NAMES[(number + (not hit)) % 2]} for number, hit in enumerate(right)]


def compare(first, second):
    return paired_difference(rows(len(first)), predictions(first), predictions(second))


def test_for_accuracy_the_error_is_that_of_a_paired_t_test_with_two_more_disagreements():
    first, second = np.random.default_rng(0).random((2, 20)) < [[0.9], [0.6]]
    differences = 100 * (first.astype(int) - second)
    found = compare(first, second)
    assert found.points == pytest.approx(differences.mean())
    assert found.error == pytest.approx(np.sqrt(stats.sem(differences) ** 2 + 2 * 5**2))


@pytest.mark.parametrize(("wins", "count"), [(1, 1), (2, 2), (3, 3), (4, 6), (4, 13)])
def test_a_few_wins_are_no_clear_lead_as_the_sign_test_says(wins, count):
    assert stats.binomtest(wins, wins).pvalue > 0.05
    assert not compare(np.ones(count, bool), np.arange(count) >= wins).is_clear_lead


def test_a_small_lead_is_clear_where_the_models_otherwise_agree():
    right = np.arange(600) % 7 > 1
    fewer = right & (np.arange(600) % 31 > 0)
    assert compare(right, fewer).is_clear_lead  # though each score lies inside the other's own interval
    assert rows(600).interval(predictions(fewer))[1] > right.mean()
    assert not compare(fewer, right).is_clear_lead


def test_expected_accuracy_is_the_mean_chance_of_the_predicted_class():
    chances = np.random.default_rng(0).dirichlet([1, 1], 300)
    targets = ClassTargets(ClassHead(None, None, NAMES, multi_label=False))
    chosen = {"best": chances.argmax(axis=1), "first": np.zeros(300, int)}
    found = {name: [{"label": NAMES[number]} for number in own] for name, own in chosen.items()}
    expected = {name: 100 * chances[np.arange(300), own].mean() for name, own in chosen.items()}
    assert expected_scores(rows(300), chances[:, None], targets, found, "accuracy") == pytest.approx(expected, abs=1.2)


@pytest.mark.parametrize(
    ("measured", "expected", "is_as_good"),
    [
        (None, None, False),
        (Difference(0, 24, 6), None, False),  # a tie on six rows shows nothing
        (Difference(-17, 29, 6), None, False),
        (Difference(0.5, 1, 20), None, True),
        (Difference(8, 14, 13), 0.5, True),
        (Difference(-8, 14, 13), 5, False),
        (Difference(0, 1, 20), 12, True),  # many labelled rows outweigh the expectation, either way
        (Difference(5, 1, 20), 0, False),
    ],
)
def test_the_more_precise_evidence_decides(measured, expected, is_as_good):
    assert (Evidence(measured, expected).loss <= TOLERANCE) == is_as_good


def test_at_most_a_tenth_of_the_text_is_held_out_for_judging():
    assert list(map(judged_count, (0, 999, 1000, 3000, 200_000))) == [0, 0, 100, 300, 500]
