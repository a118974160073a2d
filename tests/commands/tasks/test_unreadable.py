"""Text that a model's vocabulary cannot spell, and models that decline to answer."""

import csv
import json
import shutil

import pytest
import torch
import transformers

from hf_bert_repro import audit, evaluate, predict
from hf_bert_repro.tokenization.borrowed_vocabulary import load_as_plain_bert
from tests.support import tasks
from tests.support.models import make_model_folder

THAI, ANGRY = "สินค้าไม่ดีเลย ส่งช้ามาก", "😡😡😡"


@pytest.mark.parametrize(
    ("task", "item", "expected"),
    [
        ("classify", lambda text: text, {"label": None, "score": None, "probabilities": {}}),
        ("regress", lambda text: text, {"value": None}),
        ("ner", lambda text: text, {"entities": []}),
        ("ner", lambda text: {"tokens": [text]}, {"entities": [], "tags": ["O"]}),
        ("swag", lambda text: {"text": text, "choices": [text, text]}, {"label": None, "probabilities": []}),
        ("squad", lambda text: {"question": text, "context": "we went oslo"}, {"answer": "", "candidates": []}),
        ("squad", lambda text: {"question": "who", "context": text}, {"answer": "", "score": None}),
    ],
)
def test_unreadable_text_gets_no_prediction_and_a_warning(trained, capsys, task, item, expected):
    folder = trained(task).folder
    capsys.readouterr()
    assert predict(folder, [item(f"good day ada moss {ANGRY}")])
    assert "cannot read" not in capsys.readouterr().err
    for found in predict(folder, [item(THAI), item(f"{ANGRY}!!!")]):
        assert {name: found[name] for name in expected} == expected
    assert "Warning: The model cannot read 2 of the texts" in capsys.readouterr().err


@pytest.mark.parametrize(("task", "up", "down"), [("classify", "up", "down"), ("regress", 90_000, 50_000)])
def test_evaluate_and_audit_score_what_predict_gives(trained, tmp_path, task, up, down):
    rows = [("text", "gold"), ("good day", up), ("bad day", down), (ANGRY, down), (THAI, up), ("day good", up)]
    data, folder = tasks.write_csv(tmp_path / "data.csv", rows), trained(task).folder
    predict(folder, input=data, output=tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8-sig") as file:
        assert [any(row[2:]) for row in list(csv.reader(file))[1:]] == [True, True, False, False, True]
    flags = {"data": data, "label_column": "gold"}
    saved, metric = evaluate(task, predictions=tmp_path / "out.csv", **flags), "accuracy" if up == "up" else "pearson"
    assert evaluate(task, model=folder, **flags)[metric] == pytest.approx(saved[metric])
    assert audit(task, model=folder, output=tmp_path / "audit", **flags)[metric] == pytest.approx(saved[metric])
    if task == "classify":  # each class has one miss, and no false alarm
        assert (saved["accuracy"], saved["f1"]) == pytest.approx((3 / 5, (4 / 5 + 2 / 3) / 2))


def test_validation_scores_what_predict_gives(tmp_path, base):
    validation = [*tasks.reviews(18, seed=1), {"text": ANGRY, "label": "up"}, {"text": ANGRY * 2, "label": "down"}]
    assert tasks.fit(tmp_path, "classify", base, tasks.reviews(160), validation).metrics["accuracy"] == 0.9


def test_a_script_that_is_only_spelt_out_is_read_once_it_is_trained_on(tmp_path):
    letters = [prefix + letter for prefix in ("", "##") for letter in "плохαβ"]
    base = make_model_folder(tmp_path / "base", words=[*tasks.WORDS, *letters], num_hidden_layers=1)
    rows = [*tasks.reviews(20), {"text": "плохо", "label": "down"}, {"text": "good α day", "label": "up"}]
    folder = tasks.fit(tmp_path, "classify", base, rows, rows[:2], steps=1).folder
    found = predict(folder, ["холл", "αβ βα", "bad αβ day"])
    assert [each["label"] is not None for each in found] == [True, False, True]


def test_a_word_survives_the_emoji_that_touches_it_also_in_stock(tmp_path, base, capsys):
    def rows(count, seed):
        return [
            row | {"text": row["text"].replace("good", "good👍🏽").replace("bad", "👍🏽bad")}
            for row in tasks.reviews(count, seed)
        ]

    run = tasks.fit(tmp_path / "on", "classify", base, rows(160, 0), rows(20, 1))
    assert run.metrics["accuracy"] == 1
    tokenizer = transformers.BertTokenizer.from_pretrained(run.folder)
    assert tokenizer.tokenize("good👍🏽day") == ["good", "👍", "🏽", "day"]
    assert load_as_plain_bert(run.folder).tokenize("good👍") == ["good", "👍"]  # as a student borrows it
    with torch.no_grad():
        stock = transformers.BertForSequenceClassification.from_pretrained(run.folder)
        score = stock(**tokenizer("bad👍 day", return_tensors="pt")).logits.softmax(1).max().item()
    assert predict(run.folder, "bad👍 day")[0]["score"] == pytest.approx(score, abs=1e-5)
    assert "an emoji touches a word" not in capsys.readouterr().err
    predict(run.folder, "the good😎 day")
    assert "an emoji touches a word, as in 'good😎'" in capsys.readouterr().err
    tasks.fit(tmp_path / "off", "classify", base, rows(20, 0), steps=1, overrides={"task.add_emoji": False})
    assert "an emoji touches a word" in capsys.readouterr().err


@pytest.mark.parametrize("task", ["squad", "squad_v2"])
def test_a_model_from_elsewhere_abstains_only_if_it_has_learnt_to(trained, tmp_path, task):
    folder = shutil.copytree(trained(task).folder, tmp_path / "model")
    config = json.loads((folder / "config.json").read_text())
    del config["finetuning"]
    (folder / "config.json").write_text(json.dumps(config))
    rows = tasks.questions(20, seed=2, unanswerable=True)
    found = predict(folder, [{"question": row["question"], "context": row["context"]} for row in rows])
    assert [bool(each["answer"]) for each in found] == [task == "squad" or bool(row["answers"]["text"]) for row in rows]
    if task == "squad_v2":
        assert evaluate(task, model=folder, data=rows)["NoAns_exact"] == 100
        assert predict(folder, question="who", context="the red day", null_threshold=1000)[0]["answer"]
