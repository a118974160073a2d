"""`evaluate` with two models."""

import csv
import json
import random

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import f1_score

from hf_bert_repro import UserError, evaluate, predict
from hf_bert_repro.inference.running import Inference
from hf_bert_repro.tasks.catalogue import TASKS
from hf_bert_repro.tasks.comparison import Comparison
from hf_bert_repro.tasks.data.reading import ReadOptions
from hf_bert_repro.tasks.data.splits import Split
from hf_bert_repro.tasks.examples import Text
from tests.support import tasks

ROWS = [
    {"ticket": f"T{n}", "text": f"{row['text']} {n}", "label": row["label"]}
    for n, row in enumerate(tasks.reviews(60, 7))
]


@pytest.fixture(scope="module")
def pair(tmp_path_factory, base, trained):
    """A model that has learnt the labels backwards from the first ten of `ROWS`, and one that has learnt them right."""
    flipped = [{"text": row["text"], "label": "up" if row["label"] == "down" else "down"} for row in ROWS[:10]]
    poor = tasks.fit(tmp_path_factory.mktemp("poor"), "classify", base, flipped, tasks.reviews(4, 9), steps=2)
    return poor.folder, trained("classify").folder


def test_two_models_are_compared_on_the_rows_that_neither_has_seen(pair, tmp_path, cli):
    data = tasks.write_jsonl(tmp_path / "rows.jsonl", ROWS)
    flags = ["--model", pair[0], "--model", pair[1], "--data", data, "--output", tmp_path / "changes.csv"]
    code, out, err = cli("evaluate", "classify", *flags)
    assert code == 0, err
    rows, found = ROWS[10:], json.loads(out)
    first, second = ([each["label"] for each in predict(model, [row["text"] for row in rows])] for model in pair)
    right = np.array([first, second]) == [row["label"] for row in rows]
    assert (found["examples"], found["shared/examples"]) == (50, 10)
    assert [found["first/accuracy"], found["second/accuracy"]] == pytest.approx(right.mean(axis=1))
    assert found["difference/accuracy"] == pytest.approx(right[1].mean() - right[0].mean())
    assert (found["changed/fixed"], found["changed/broken"]) == (
        (right[1] > right[0]).sum(),
        (right[0] > right[1]).sum(),
    )
    assert f"{pair[1]} is better" in err

    with (tmp_path / "changes.csv").open(encoding="utf-8-sig") as file:
        written = [(row["ticket"], row["first_prediction"], row["second_prediction"]) for row in csv.DictReader(file)]
    assert written == [(row["ticket"], a, b) for row, a, b in zip(rows, first, second, strict=True) if a != b]
    assert len(written) == found["changed/examples"] > 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["changes.csv", "rows.jsonl"]

    swapped = evaluate("classify", model=pair[::-1], data=ROWS)
    assert swapped["difference/interval/accuracy/low"] == pytest.approx(-found["difference/interval/accuracy/high"])


@pytest.mark.parametrize("task", ["ner", "squad_v2", "regress", "swag"])
def test_a_model_of_any_kind_does_not_differ_from_itself(task, trained, tmp_path, capsys):
    folder = trained(task).folder
    data = folder.parent / "validation.jsonl"
    alone = evaluate(task, model=folder, data=data)
    found = evaluate(task, model=[folder, folder], data=data, output=tmp_path / "changes.tsv")
    metric = next(iter(alone))
    assert (found[f"first/{metric}"], found[f"difference/{metric}"], found["changed/examples"]) == (alone[metric], 0, 0)
    assert found[f"difference/interval/{metric}/low"] < 0 < found[f"difference/interval/{metric}/high"]
    assert "do not show which is better" in capsys.readouterr().err
    assert (tmp_path / "changes.tsv").read_text().rstrip().endswith("second_score\texample")


def test_a_stopped_comparison_keeps_the_first_models_predictions(pair, tmp_path, monkeypatch):
    calls, real = [], Inference.run

    def run(self, *arguments):
        calls.append(self)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return real(self, *arguments)

    expected = evaluate("classify", model=pair, data=ROWS)
    monkeypatch.setattr(Inference, "run", run)
    with pytest.raises(KeyboardInterrupt):
        evaluate("classify", model=pair, data=ROWS, output=tmp_path / "changes.jsonl")
    assert evaluate("classify", model=pair, data=ROWS, output=tmp_path / "changes.jsonl") == expected
    assert len(calls) == 3


def test_what_cannot_be_compared_is_refused(pair, trained, tmp_path):
    for task, options, message in [
        ("classify", {"model": [*pair, pair[0]]}, "two to compare, but got 3"),
        ("classify", {"model": [pair[0], trained("ner").folder]}, "no trained head for classify"),
        ("classify", {"model": pair, "output": tmp_path / "changes.txt"}, "--output must end in"),
        ("pretrain", {"model": pair}, "takes one --model"),
    ]:
        with pytest.raises(UserError, match=message):
            evaluate(task, data=ROWS, **options)


def compare(rows):
    """Compare two models from rows of (number, label, first prediction, second prediction)."""
    split = Split("test", [], [Text(f"text {row[0]}", label=row[1]) for row in rows], ReadOptions(TASKS["mrpc"]))
    found = ([{"label": row[side], "probabilities": {row[side]: 1.0}} for row in rows] for side in (2, 3))
    return Comparison(split, *found, range(1, len(rows) + 1))


def noisy_rows(count):
    chance, names = random.Random(0), TASKS["mrpc"].labels
    return [
        (n, names[n % 2], *(names[(n + (chance.random() < rate)) % 2] for rate in (0.3, 0.2))) for n in range(count)
    ]


def test_the_interval_of_accuracy_is_that_of_a_paired_t_test(monkeypatch):
    monkeypatch.setattr(Split, "main_metric", "accuracy")
    rows = noisy_rows(1000)
    expected = stats.ttest_rel(*([float(row[side] == row[1]) for row in rows] for side in (3, 2))).confidence_interval()
    assert compare(rows).interval == pytest.approx(tuple(expected), abs=2e-4)


def test_the_interval_of_f1_is_near_a_bootstraps_in_any_order(monkeypatch):
    monkeypatch.setattr(Split, "main_metric", "f1")
    monkeypatch.setattr("hf_bert_repro.tasks.comparison._MOST_DEALS", 2)
    rows = noisy_rows(200)  # the labels alternate, which groups of every twentieth row would mistake for variance
    gold, first, second = (np.array([row[side] == TASKS["mrpc"].labels[1] for row in rows]) for side in (1, 2, 3))

    def gain(gold, first, second, axis):
        return np.subtract(
            *(2 * (each & gold).sum(axis) / (each.sum(axis) + gold.sum(axis)) for each in (second, first))
        )

    assert gain(gold, first, second, 0) == pytest.approx(f1_score(gold, second) - f1_score(gold, first))
    expected = stats.bootstrap((gold, first, second), gain, paired=True, random_state=0).confidence_interval
    found = compare(rows).interval
    assert found == pytest.approx(tuple(expected), abs=0.015)
    assert compare(rows[::-1]).interval == pytest.approx(found)
