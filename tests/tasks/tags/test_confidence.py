import json

import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from hf_bert_repro import predict
from hf_bert_repro.tasks.tags.confidence import entity_score, fit_calibration
from tests.support import tasks
from tests.support.models import make_model_folder


def test_the_fit_is_logistic_regressions():
    draw = np.random.default_rng(0)
    log_odds = draw.normal(3, 2, 5000)
    is_right = draw.random(5000) < expit(0.6 * log_odds - 1)
    oracle = LogisticRegression(C=1e6).fit(log_odds[:, None], is_right)
    assert fit_calibration(log_odds, is_right) == pytest.approx((oracle.coef_[0, 0], oracle.intercept_[0]), abs=0.02)


def test_a_few_entities_that_are_all_right_prove_little():
    assert fit_calibration([2.0] * 5, [True] * 5) == (1, 0)
    assert 0.9 < entity_score(2.0, fit_calibration([2.0] * 12, [True] * 12)) < 0.99


def test_entities_are_as_sure_as_they_are_right(tmp_path):
    """In a third of the validation rows a name is one word shorter, so most words are still right."""
    base = make_model_folder(tmp_path / "base", words=tasks.WORDS, num_hidden_layers=1, initializer_range=0.1)
    validation = tasks.sentences(120, seed=1)
    for row in validation[::3]:
        row["ner_tags"] = ["O" if tag in ("I-PER", "B-LOC") else tag for tag in row["ner_tags"]]
    run = tasks.fit(tmp_path, "ner", base, tasks.sentences(80), validation, steps=30)

    def mean_score():
        found = predict(run.folder, input=tmp_path / "validation.jsonl")
        return np.mean([entity["score"] for row in found for entity in row["entities"]])

    assert run.metrics["precision"] < 0.75
    assert mean_score() == pytest.approx(run.metrics["precision"], abs=0.04)
    config = json.loads((run.folder / "config.json").read_text())
    del config["finetuning"]["entity_calibration"]  # as earlier releases saved it
    (run.folder / "config.json").write_text(json.dumps(config))
    assert mean_score() > run.metrics["precision"] + 0.1
