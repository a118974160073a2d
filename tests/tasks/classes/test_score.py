import numpy as np
import pytest
from sklearn import metrics

from hf_bert_repro.tasks.classes.score import score_classes, score_label_sets


def test_class_scores():
    gold, found = list("aaaabbbc"), list("aaabbbca")
    assert score_classes(found, gold) == pytest.approx(
        {
            "accuracy": 5 / 8,
            "f1": (3 / 4 + 2 / 3 + 0) / 3,
            "matthews_correlation": metrics.matthews_corrcoef(gold, found),
        }
    )
    assert score_classes(found, gold, positive="b")["f1"] == pytest.approx(2 / 3)


def test_label_set_scores():
    scores = score_label_sets([["a"], ["a", "b"], []], [["a"], ["b"], []])
    assert scores == pytest.approx({"f1": 4 / 5, "f1_macro": (2 / 3 + 1) / 2, "accuracy": 2 / 3})


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", range(20))
def test_the_scores_are_scikit_learns(seed):
    chance = np.random.default_rng(seed)
    rows, classes = chance.integers(1, 40), chance.integers(1, 6)
    gold, found = chance.integers(classes, size=(2, rows)).tolist()
    assert score_classes(found, gold) == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(gold, found),
            "f1": metrics.f1_score(gold, found, average="macro"),
            "matthews_correlation": metrics.matthews_corrcoef(gold, found),
        }
    )
    assert score_classes(found, gold, positive=1)["f1"] == pytest.approx(
        metrics.f1_score(gold, found, labels=[1], average="macro", zero_division=0)
    )
    gold, found = chance.random((2, rows + 1, classes + 1)) < 0.4
    gold[0] = True  # so that every label counts
    assert score_label_sets(
        *([np.flatnonzero(row).tolist() for row in sets] for sets in (found, gold))
    ) == pytest.approx(
        {
            "f1": metrics.f1_score(gold, found, average="micro"),
            "f1_macro": metrics.f1_score(gold, found, average="macro"),
            "accuracy": metrics.accuracy_score(gold, found),
        }
    )
