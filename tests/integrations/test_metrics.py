import pytest

import hf_bert_repro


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
