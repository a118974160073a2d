import json

import numpy as np
import pytest
import torch
import transformers
from numpy.testing import assert_allclose

from hf_bert_repro import evaluate, predict
from tests.support import tasks
from tests.support.training import private


def test_confidence_matches_accuracy_and_stock_gives_the_same(tmp_path, base):
    validation = tasks.reviews(100, seed=1)
    for row in validation[:20]:
        row["label"] = {"up": "down", "down": "up"}[row["label"]]
    fitted = tasks.fit(tmp_path / "on", "classify", base, tasks.reviews(160), validation)
    plain = tasks.fit(
        tmp_path / "off", "classify", base, tasks.reviews(160), validation, overrides={"task.calibrate": False}
    )
    saved, unfitted = (
        tasks.read_jsonl((private(run.folder) / "predictions.jsonl").read_text()) for run in (fitted, plain)
    )
    assert fitted.metrics["accuracy"] == plain.metrics["accuracy"] == 0.8
    assert np.mean([row["score"] for row in saved]) == pytest.approx(0.8, abs=0.02)
    assert np.mean([row["score"] for row in unfitted]) > 0.95

    texts = [row["text"] for row in validation]
    inputs = transformers.AutoTokenizer.from_pretrained(fitted.folder)(texts, padding=True, return_tensors="pt")
    with torch.no_grad():
        logits = transformers.BertForSequenceClassification.from_pretrained(fitted.folder)(**inputs).logits
    assert_allclose(logits.softmax(1).max(1).values, [row["score"] for row in saved], atol=1e-5)


@pytest.mark.parametrize("task", ["ner", "swag"])
def test_tags_and_choices_are_calibrated_as_they_are_saved(trained, task):
    def scores(rows):
        return [each["score"] for row in rows for each in row.get("entities", [row])]

    folder = trained(task).folder
    saved = scores(tasks.read_jsonl((private(folder) / "predictions.jsonl").read_text()))
    assert_allclose(scores(predict(folder, input=folder.parent / "validation.jsonl")), saved, atol=1e-5)
    if task == "swag":  # 30 rows, all right
        assert np.mean(saved) == pytest.approx(31 / 32, abs=0.01)


def test_thresholds_are_chosen_saved_and_used(tmp_path, base):
    def rows(count, seed):
        """`red` goes with a rare label, but only two times in five."""
        phrases = enumerate(tasks.phrases(count, "good", "red", seed=seed))
        return [{"text": t, "labels": ["up"] if cue == "good" else ["rare"] * (n % 10 < 4)} for n, (t, cue) in phrases]

    run = tasks.fit(tmp_path, "classify", base, rows(400, 0), rows(40, 1)[1::2] * 2 + rows(2, 2), steps=100)
    data, config = tmp_path / "validation.jsonl", json.loads((run.folder / "config.json").read_text())

    def agrees_with(thresholds):
        least = dict(zip(config["id2label"].values(), thresholds, strict=True))
        found = predict(run.folder, input=data)
        return all(row["labels"] == [n for n, p in row["probabilities"].items() if p >= least[n]] for row in found)

    assert agrees_with(config["finetuning"]["thresholds"])
    assert evaluate("classify", model=run.folder, data=data)["f1"] == run.metrics["f1"]
    del config["finetuning"]["thresholds"], config["finetuning"]["task"]["calibrate"]  # as the first release saved it
    (run.folder / "config.json").write_text(json.dumps(config))
    assert agrees_with([0.5, 0.5])
    assert evaluate("classify", model=run.folder, data=data)["f1"] < run.metrics["f1"] - 0.1


def test_a_run_on_skewed_classes_reports_macro_f1_and_keeps_accuracy(tmp_path, base, capsys):
    def rows(count, seed):
        return [row for number, row in enumerate(tasks.reviews(count, seed)) if row["label"] == "up" or number < 20]

    validation = [row for row in rows(200, 1) if row["label"] == "up"]
    metrics = tasks.fit(tmp_path, "classify", base, rows(400, 0), validation, steps=5).metrics
    assert metrics["interval/f1/low"] < 0.5 < 0.9 < metrics["interval/accuracy/low"]
    assert {"accuracy", "train/accuracy", "baseline/trivial/accuracy"} <= metrics.keys()
    told = capsys.readouterr().err
    assert "Validation f1: " in told
    assert "No validation row has the class 'down'" in told
