import random

import numpy as np
import pytest
from seqeval.metrics import classification_report
from sklearn import metrics

import hf_bert_repro
from hf_bert_repro.tasks.answers.score import best_threshold, score_answers
from hf_bert_repro.tasks.classes.score import score_classes, score_label_sets, score_values
from hf_bert_repro.tasks.tags.schemes import find_entities, to_iob2
from hf_bert_repro.tasks.tags.score import score_tags


@pytest.mark.parametrize("prefixes", ["BI", "BIES"])
def test_entity_scores_equal_seqeval(prefixes):
    chance = random.Random(0)
    tags = ["O"] * 3 + [f"{prefix}-{kind}" for prefix in prefixes for kind in ("PER", "creative-work")]
    gold = [chance.choices(tags, k=chance.randint(1, 12)) for _ in range(300)]
    found = [[tag if chance.random() < 0.8 else chance.choice(tags) for tag in sentence] for sentence in gold]
    scores, report = score_tags(found, gold), classification_report(gold, found, output_dict=True)
    for suffix, row in {"": "micro avg", "/PER": "PER", "/creative-work": "creative-work"}.items():
        ours = [scores[name + suffix] for name in ("precision", "recall", "f1")]
        assert ours == pytest.approx([report[row][name] for name in ("precision", "recall", "f1-score")], abs=1e-12)


@pytest.mark.parametrize(
    "tags", ["I-A I-A I-A B-A O I-B", "B-A I-A E-A S-A O S-B", "B-A I-A L-A U-A O U-B", "B_A M_A E_A S_A O S_B"]
)
def test_schemes_mean_the_same(tags):
    assert find_entities(tags.split()) == [("A", 0, 3), ("A", 3, 4), ("B", 5, 6)]
    assert to_iob2(tags.split()) == ["B-A", "I-A", "I-A", "B-A", "O", "B-B"]


def test_parts_of_speech_get_accuracy():
    assert score_tags([["NN", "NN", "VB", "S"]], [["NN", "NN", "NN", "S"]]) == {"accuracy": 0.75}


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


def test_value_scores():
    scores = score_values([1, 2, 9], [1, 2, 3])
    assert scores == pytest.approx(
        {"pearson": np.corrcoef([1, 2, 9], [1, 2, 3])[0, 1], "spearmanr": 1, "mse": 12, "mae": 2}
    )
    assert score_values([2, 2, 2], [1, 2, 3])["pearson"] == 0


def test_answers_are_normalised_and_take_their_best_reference():
    scores = score_answers(["The  Broncos!", "red big ball"], [["x", "broncos"], ["a red ball", "blue"]])
    assert scores == pytest.approx({"exact_match": 50, "f1": (100 + 80) / 2})


def test_chinese_answers_are_scored_by_character():
    assert score_answers(["在北京"], [["北京"]]) == pytest.approx({"exact_match": 0, "f1": 80})
    assert score_answers(["「1786 年」"], [["1786年"]]) == {"exact_match": 100, "f1": 100}


def test_a_chinese_name_in_an_english_set_is_scored_as_the_official_script_does():
    assert score_answers(["在北京"] + ["x"] * 49, [["北京"]] + [["x"]] * 49)["f1"] == 98


def test_the_best_threshold_is_the_best_of_all():
    chance = random.Random(0)
    references = [chance.choice([[], ["a b"], ["c"]]) for _ in range(60)]
    spans = [chance.choice(["a b", "b", "c"]) for _ in references]
    margins = [chance.randint(-6, 3) + 3 * (not answers) for answers in references]

    def f1_at(threshold):
        answers = [span if margin <= threshold else "" for span, margin in zip(spans, margins, strict=True)]
        return score_answers(answers, references, no_answer=True)["f1"]

    f1, threshold = best_threshold(spans, margins, references)
    assert f1 == pytest.approx(f1_at(threshold)) == max(map(f1_at, range(-7, 8)))


def test_metric_classes(tmp_path):
    import evaluate

    def compute(name, predictions, references, *config):
        metric = getattr(hf_bert_repro, name)(*config, cache_dir=str(tmp_path))
        assert isinstance(metric, evaluate.Metric)
        metric.add(prediction=predictions[0], reference=references[0])
        metric.add_batch(predictions=predictions[1:], references=references[1:])
        return metric.compute()

    assert compute("GlueMetric", [1, 1, 0, 0], [1, 0, 0, 0], "mrpc") == pytest.approx({"accuracy": 0.75, "f1": 2 / 3})
    assert compute("GlueMetric", [0.5, 2, 4], [1, 4, 8], "stsb") == pytest.approx({"pearson": 1, "spearmanr": 1})
    assert compute("ClassificationMetric", ["01", "1"], ["1", "1"])["accuracy"] == 0.5
    assert compute("ClassificationMetric", [0, 1], [1, 1])["accuracy"] == 0.5
    assert compute("ClassificationMetric", [["a"], []], [["a"], ["b"]])["f1"] == pytest.approx(2 / 3)
    assert compute("RegressionMetric", [1, 2.5], [1, 2])["mae"] == 0.25
    assert compute("EntityMetric", [["B-A"], ["O"]], [["S-A"], ["S-A"]])["recall"] == 0.5
    found = [{"id": "b", "prediction_text": ""}, {"id": "a", "prediction_text": "x y", "no_answer_probability": 0.1}]
    gold = [
        {"id": "a", "answers": {"text": ["x"], "answer_start": [0]}},
        {"id": "b", "answers": {"text": [], "answer_start": []}},
    ]
    scores = compute("SquadMetric", found, gold, "squad_v2")
    assert (scores["exact_match"], scores["HasAns_f1"]) == pytest.approx((50, 200 / 3))
