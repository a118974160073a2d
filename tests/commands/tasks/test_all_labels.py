"""With few rows and no validation file, a model is scored by cross-validation, and then learns every label."""

import json
import random
import signal

import numpy as np
import pytest
from sklearn.metrics import accuracy_score

from hf_bert_repro import clock, predict
from hf_bert_repro.errors import RunInterrupted
from hf_bert_repro.inference.trained_rows import TrainedRows
from hf_bert_repro.recipe.finetune import DataSettings
from hf_bert_repro.tasks import training_data
from hf_bert_repro.tasks.catalogue import TASKS
from hf_bert_repro.tasks.examples import Text
from hf_bert_repro.tasks.training_data import TrainingFiles, read_training_data
from hf_bert_repro.training.step import Stepper
from tests.support import tasks
from tests.support.training import assert_identical, private, saved_weights


def arbitrary(count):
    """Nothing in a text says its label, so a model can only be right by having learnt that very row."""
    draw = random.Random(0)
    texts = sorted({" ".join(draw.sample(tasks.WORDS, 4)) for _ in range(count)})
    return [{"text": text, "label": draw.choice("ab")} for text in texts]


def learnt(folder, rows):
    return [TrainedRows.load(folder).holds(Text(row["text"])) for row in rows]


def test_every_label_is_learnt_and_none_flatters_the_score(tmp_path, base, capsys):
    rows = arbitrary(60)
    run = tasks.fit(tmp_path, "classify", base, rows, steps=80)
    found = predict(run.folder, [row["text"] for row in rows])
    assert accuracy_score([row["label"] for row in rows], [each["label"] for each in found]) > 0.95
    assert all(learnt(run.folder, rows))

    saved = tasks.read_jsonl((private(run.folder) / "predictions.jsonl").read_text())
    assert sorted(row["example"]["text"] for row in saved) == [row["text"] for row in rows]
    honest = accuracy_score([row["example"]["label"] for row in saved], [row["label"] for row in saved])
    assert run.metrics["accuracy"] == pytest.approx(honest)
    assert run.metrics["interval/accuracy/low"] < 0.5 < run.metrics["interval/accuracy/high"]
    assert run.metrics["baseline/tfidf/accuracy"] < 0.7
    assert np.mean([each["score"] for each in found]) < 0.7  # it has been told that it knows nothing
    assert "Cross-validated accuracy" in capsys.readouterr().err
    assert "by cross-validation in 5 folds" in (run.folder / "README.md").read_text()
    assert not (run.folder / "stages").exists()


@pytest.mark.parametrize("how", ["validation file", "keep_best", "turned off", "many rows"])
def test_held_out_rows_that_must_stay_unseen_do(how, tmp_path, base, monkeypatch):
    rows = arbitrary(40)
    settings = {
        "keep_best": how == "keep_best",
        "overrides": {"data.cross_validate": False} if how == "turned off" else {},
    }
    monkeypatch.setattr(training_data, "MOST_CROSS_VALIDATED", 39 if how == "many rows" else 40)
    files = (rows[4:], rows[:4]) if how == "validation file" else (rows,)
    run = tasks.fit(tmp_path, "classify", base, *files, steps=2, **settings)
    assert (sum(learnt(run.folder, rows)), run.metrics["examples"]) == (36, 4)


def test_numbers_keep_their_units_and_tags_their_rare_types(tmp_path, base):
    prices = [
        {"text": text, "price": 9000 if cue == "good" else 5000} for text, cue in tasks.phrases(60, "good", "bad")
    ]
    run = tasks.fit(tmp_path / "numbers", "regress", base, prices, steps=20)
    assert run.metrics["mae"] < 500
    assert predict(run.folder, "the day was good")[0]["value"] == pytest.approx(9000, abs=500)

    rare = [{"tokens": [word], "ner_tags": [f"B-{word.upper()}"]} for word in tasks.WORDS]  # each type has one row
    run = tasks.fit(tmp_path / "tags", "ner", base, rare, steps=2)
    labels = json.loads((run.folder / "config.json").read_text())["label2id"]
    assert {row["ner_tags"][0] for row in rare} <= labels.keys()


def test_a_run_resumes_in_a_fold_and_in_its_last_part(tmp_path, base, monkeypatch):
    rows, real = arbitrary(40), Stepper.step
    whole = tasks.fit(tmp_path / "whole", "classify", base, rows, steps=6)
    steps = []

    def step(*arguments):
        steps.append(1)
        if len(steps) in (15, 33):
            signal.raise_signal(signal.SIGTERM)
        return real(*arguments)

    monkeypatch.setattr(Stepper, "step", step)
    for _ in range(2):
        with pytest.raises(RunInterrupted):
            tasks.fit(tmp_path / "broken", "classify", base, rows, steps=6)
    resumed = tasks.fit(tmp_path / "broken", "classify", base, rows, steps=6)
    assert (len(steps), resumed.metrics) == (6 * 6, whole.metrics)
    assert_identical(saved_weights(resumed.folder), saved_weights(whole.folder))


def test_a_slow_machine_still_scores_every_row(tmp_path, base, monkeypatch):
    def step(*arguments, real=Stepper.step):
        clock.leave_out(-10)
        return real(*arguments)

    monkeypatch.setattr(Stepper, "step", step)
    run = tasks.fit(tmp_path, "classify", base, arbitrary(40), steps=500, overrides={"training.time_limit": 1000})
    assert run.metrics["examples"] >= 30
    assert json.loads((run.folder / "run.json").read_text())["seconds"] < 1050


@pytest.mark.parametrize("seed", range(8))
def test_folds_share_no_text_and_score_no_row_twice(seed):
    draw = random.Random(seed)
    count = draw.choice([5, 23, 150, 900])
    rows = [
        {"text": f"Text {draw.randrange(count)}" + draw.choice(["", "."]), "label": "abc"[n % 3]} for n in range(count)
    ]
    settings = DataSettings(cross_validate=True, separate_copies=True)
    data = read_training_data(TASKS["classify"], TrainingFiles(train=rows), settings)
    scored = [id(example) for fold in data.folds() for example in fold.held_out.examples]
    assert min(count, 300) <= len(scored) == len(set(scored))
    for train, held_out in data.folds():
        assert len(train.examples) + len(held_out.examples) == count
        assert {each.key for each in train.examples}.isdisjoint(each.key for each in held_out.examples)
