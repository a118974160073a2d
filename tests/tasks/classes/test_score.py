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
