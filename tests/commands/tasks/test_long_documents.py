"""A text that is longer than the model is trained the way it is scored."""

import json
import random

import numpy as np
import pytest

import hf_bert_repro
from hf_bert_repro.tasks.encoding.decoder import ValidationOutputs
from hf_bert_repro.tasks.encoding.long_text import opening_says_more
from hf_bert_repro.tasks.metrics.unseen import UnseenRows
from tests.support import tasks


def documents(count, place, seed=0):
    """Sixty words, of which the one at `place` tells the label."""
    chance, rows = random.Random(seed), []
    for number in range(count):
        words, label = chance.choices(tasks.FILLER, k=60), ("good", "bad")[number % 2]
        words[place] = label
        rows.append({"text": " ".join(words), "label": label})
    return rows


def stored_reading(folder):
    return json.loads((folder / "config.json").read_bytes())["finetuning"]["task"]["long_text"]


def test_a_label_that_shows_late_is_learnt(base, tmp_path):
    dev = documents(20, -3, seed=1)
    result = tasks.fit(tmp_path, "classify", base, documents(60, -3), dev, max_length=16, steps=100)
    assert stored_reading(result.folder) in ("mean", "max")
    assert result.metrics["accuracy"] == 1
    assert hf_bert_repro.evaluate("classify", model=result.folder, data=dev)["accuracy"] == 1


def test_a_model_that_learnt_from_openings_reads_only_those(base, tmp_path):
    def misleading(count, seed):
        chance, rows = random.Random(seed), documents(count, 0, seed)
        return [row | {"text": " ".join([row["text"], *chance.choices(["good", "bad"], k=30)])} for row in rows]

    result = tasks.fit(tmp_path, "classify", base, misleading(60, 0), misleading(20, 1), max_length=16)
    assert (stored_reading(result.folder), result.metrics["accuracy"]) == ("start", 1)
    opening = "good " + "day " * 13
    short, long = hf_bert_repro.predict(result.folder, [opening, opening + "bad " * 99])
    assert long["score"] == pytest.approx(short["score"])


@pytest.mark.parametrize("target", [int, float, lambda value: np.array([value, 1], dtype=np.float32)])
def test_openings_win_only_where_they_say_more(target):
    chance = np.random.default_rng(0)
    labels, noise = [0, 1] * 20, chance.integers(2, 50, size=(40, 5)).tolist()
    telling = [[label, *each] for label, each in zip(labels, noise, strict=True)]
    targets = [target(label) for label in labels]
    assert opening_says_more(telling, [[0, 1, *each] for each in noise], targets)
    assert not opening_says_more(noise, telling, targets)
    assert not opening_says_more(telling, telling, targets)


@pytest.mark.parametrize(("way", "train", "validation"), [("start", 1, 1), ("mean", 64, 100), (None, 1, 100)])
def test_the_windows_of_each_way(base, way, train, validation):
    rows = [{"text": "day " * 600, "label": label} for label in "ab"]
    data = hf_bert_repro.TaskData(
        "classify", base, train=rows, validation=rows, max_length=8, overrides={"task.long_text": way}
    )
    assert (len(data.train), len(data.validation)) == (2 * train, 2 * validation)


@pytest.mark.parametrize(("others", "expected"), [(1.0, "max"), (-1.0, "mean")])
def test_validation_chooses_how_windows_are_pooled(base, others, expected):
    rows = [{"text": "day " * 60, "label": label} for label in "ab"]
    split = hf_bert_repro.TaskData("classify", base, train=rows, validation=rows, max_length=8).validation
    for_a = np.array([[-3 * others, *[others] * 9], [3 * others, *[-others] * 9]]).ravel() * -1
    outputs = {"logits": np.stack([for_a, -for_a], axis=1)}
    head = split._head.tuned(ValidationOutputs(UnseenRows(split._split, None), split._rows, outputs))
    assert head.settings.task.long_text == expected
    assert [each["label"] for each in head.predictions(split._split.examples, split._rows, outputs)] == ["a", "b"]
