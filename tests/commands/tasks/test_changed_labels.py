"""Fine-tuning a fine-tuned model on rows with other labels."""

import pytest
import torch
import transformers

from tests.support import tasks
from tests.support.models import make_model_folder

UNCHANGED = {"steps": 1, "lr": 1e-12, "overrides": {"head.start": "fitted", "task.calibrate": False}}


def first_model(folder, cls, labels, **config):
    names = {"id2label": dict(enumerate(labels)), "label2id": {name: n for n, name in enumerate(labels)}}
    return make_model_folder(folder, cls, tasks.WORDS, num_hidden_layers=1, initializer_range=0.3, **names, **config)


@torch.no_grad()
def stock_logits(folder, cls):
    model, tokenizer = cls.from_pretrained(folder), transformers.AutoTokenizer.from_pretrained(folder)
    logits = model(**tokenizer("the good day in oslo", return_tensors="pt")).logits
    return {name: logits[..., number] for number, name in model.config.id2label.items()}


@pytest.mark.parametrize("several", [False, True])
@pytest.mark.parametrize("now", [("good", "bad"), ("good", "bad", "ada"), ("good", "bad", "ada", "red", "blue")])
def test_classes_that_stay_keep_their_logits_and_lost_ones_are_named(tmp_path, capsys, now, several):
    cls = transformers.BertForSequenceClassification
    problem = "multi_label_classification" if several else None
    old = first_model(tmp_path / "v1", cls, ["red", "good", "bad"], problem_type=problem)
    rows = [
        {"text": text, "label": [cue, *now[: n % 2]] if several else cue}
        for n, (text, cue) in enumerate(tasks.phrases(30, *now))
    ]
    before, after = (
        stock_logits(old, cls),
        stock_logits(tasks.fit(tmp_path, "classify", old, rows, **UNCHANGED).folder, cls),
    )
    assert after.keys() == set(now)
    for name in before.keys() & after.keys():
        torch.testing.assert_close(after[name], before[name], atol=1e-4, rtol=0)
    assert (f"Warning: The training rows lack these labels of {old}: red." in capsys.readouterr().err) == (
        "red" not in now
    )


def test_entity_types_that_stay_keep_their_logits(tmp_path, capsys):
    cls = transformers.BertForTokenClassification
    old = first_model(tmp_path / "v1", cls, ["B-ORG", "I-ORG", "B-PER", "I-PER", "O"])
    run = tasks.fit(tmp_path, "ner", old, tasks.sentences(20), **UNCHANGED)
    before, after = stock_logits(old, cls), stock_logits(run.folder, cls)
    for name in ("O", "B-PER", "I-PER"):
        torch.testing.assert_close(after[name], before[name], atol=1e-4, rtol=0)
    assert f"Warning: The training rows lack these labels of {old}: ORG." in capsys.readouterr().err


def test_a_new_class_starts_fitted_beside_the_kept_ones(tmp_path, trained):
    names = {"good": "up", "bad": "down", "red": "colour"}
    rows = [{"text": text, "label": names[cue]} for text, cue in tasks.phrases(120, *names)]
    fitted, random = (
        tasks.fit(
            tmp_path / start,
            "classify",
            trained("classify").folder,
            rows,
            rows[:60],
            steps=1,
            lr=1e-12,
            overrides={"head.start": start},
        )
        for start in ("fitted", "random")
    )
    assert random.metrics["accuracy"] == pytest.approx(2 / 3, abs=0.02)
    assert fitted.metrics["accuracy"] > 0.75
