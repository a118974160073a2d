import csv
import json
import shutil
from html.parser import HTMLParser

import numpy as np
import pytest
from sklearn.calibration import calibration_curve
from sklearn.metrics import precision_recall_fscore_support

from hf_bert_repro import UserError, audit, evaluate, predict
from hf_bert_repro.auditing.confidence import review_confidences
from tests.support import tasks

OTHER = {"up": "down", "down": "up"}
MARKUP = '<script>alert(1)</script><img src="x.png"> 好評 & good'


class Page(HTMLParser):
    def __init__(self, folder):
        super().__init__()
        self.tags, self.text, self.marked, self._style = [], "", {}, None
        self.feed((folder / "audit.html").read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        self._style = dict(attributes).get("class") if tag == "span" else None

    def handle_data(self, data):
        self.text += data
        self.marked.setdefault(self._style, set()).add(data)
        self._style = None


def table(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_new_rows_get_scores_lists_and_a_page_that_keeps_text_as_text(trained, tmp_path, cli):
    model, rows = trained("classify").folder, [(row["text"] + " oslo", row["label"]) for row in tasks.reviews(30, 5)]
    rows += [
        (MARKUP, OTHER[predict(model, MARKUP)[0]["label"]]),
        (f" {rows[0][0].upper()}", OTHER[rows[0][1]]),
        rows[1],
    ]
    lines = [("ticket", "text", "label"), *((f"00{number}", *row) for number, row in enumerate(rows))]
    data, output = tasks.write_csv(tmp_path / "new.csv", lines), tmp_path / "audit"
    code, out, _ = cli("audit", "classify", "--model", model, "--data", data, "--output", output)
    metrics, found = json.loads(out), [row["label"] for row in predict(model, input=data)]
    assert metrics.items() >= evaluate("classify", model=model, data=data).items()
    assert metrics["interval/accuracy/low"] < metrics["accuracy"] < metrics["interval/accuracy/high"]
    assert (code, metrics["baseline/trivial/accuracy"] < 0.6 < metrics["baseline/tfidf/accuracy"]) == (0, True)

    by_label = sorted(table(output / "by_label.csv"), key=lambda row: row["label"])
    expected = precision_recall_fscore_support([label for _, label in rows], found)
    assert np.allclose(
        [[float(row[n]) for row in by_label] for n in ("precision", "recall", "f1", "labelled")], expected
    )
    wrong = {f"00{number}": other for number, other in enumerate(found) if other != rows[number][1]}
    suspects = table(output / "suspect_labels.csv")
    assert {row["ticket"]: row["suggestion"] for row in suspects} == wrong
    assert wrong.keys() >= {"0030", "0031"}
    added = ["suggestion", "doubt", "judge", "scope_score", "in_scope", "place"]
    assert list(suspects[0]) == ["ticket", "text", "label", *added]
    conflicts = [(row["ticket"], row["place"]) for row in table(output / "conflicts.csv")]
    assert conflicts == [("000", "new.csv, line 2"), ("0031", "new.csv, line 33")]
    assert sum(int(row["rows"]) for row in table(output / "confused_pairs.csv")) == len(wrong)

    page = Page(output)
    assert MARKUP in page.text
    assert str(tmp_path) not in page.text
    assert "script" not in dict(page.tags)
    assert [attributes["src"][:10] for _, attributes in page.tags if "src" in attributes] == ["data:image"]


def test_labels_that_the_model_has_learnt_by_heart_are_judged_out_of_fold(base, tmp_path):
    rows, swapped = tasks.reviews(40), {"good red": "down", "bad blue": "up"}  # a word of its own to know each by
    rows += [{"text": text, "label": label} for text, label in swapped.items()]
    model = tasks.fit(tmp_path / "run", "classify", base, rows, tasks.reviews(4, 9), steps=80).folder
    data = tasks.write_jsonl(tmp_path / "all.jsonl", rows + tasks.reviews(4, 9))
    assert [row["label"] for row in predict(model, input=rows)] == [row["label"] for row in rows]

    def first_suspects(**flags):
        metrics = audit("classify", model=model, data=data, output=tmp_path / "audit", **flags)
        first = table(tmp_path / "audit/suspect_labels.csv")
        return metrics["examples"], {row["text"] for row in [row for row in first if row["judge"] != "model"][:2]}

    assert first_suspects() == (4, set(swapped))
    (model / "trained_rows.json").unlink()
    assert first_suspects(train=rows) == (4, set(swapped))
    assert first_suspects() == (46, set(swapped))
    assert "does not record which rows" in Page(tmp_path / "audit").text


def test_errors_of_tags_and_answers_are_marked_in_the_text(trained, tmp_path):
    sentence = {
        "tokens": ["we", "ate", "oslo", "then", "ada", "moss"],
        "tags": ["O", "B-LOC", "O", "O", "B-PER", "I-PER"],
    }
    audit("ner", model=trained("ner").folder, data=[{"source": "007"} | sentence], output=tmp_path)
    assert [next(iter(row.items())) for row in table(tmp_path / "errors.csv")] == [("source", "007")]
    marked = Page(tmp_path).marked
    assert ("ate" in marked["missed"], "oslo" in marked["wrong"], "ada moss" in marked["right"]) == (True, True, True)
    assert {row["label"]: float(row["f1"]) for row in table(tmp_path / "by_label.csv")} == {"LOC": 0, "PER": 1}

    question = {"question": "who", "context": "we ate then oslo went home", "answer": "home"}
    audit("squad", model=trained("squad").folder, data=[question], output=tmp_path)
    marked = Page(tmp_path).marked
    assert ("home" in marked["missed"], "oslo" in marked["wrong"]) == (True, True)
    assert not (tmp_path / "by_label.csv").exists()  # the earlier audit's


@pytest.mark.parametrize("task", ["regress", "swag", "squad_v2", "ner"])
def test_every_kind_is_scored_on_the_rows_that_it_has_not_seen(trained, tmp_path, task):
    folder = trained(task).folder
    seen, rest = (tasks.read_jsonl((folder.parent / f"{n}.jsonl").read_text()) for n in ("train", "validation"))
    field = {"regress": "text", "swag": "question", "squad_v2": "context", "ner": "tokens"}[task]
    rest = [row | {"id": f"new{n}"} for n, row in enumerate(rest) if row[field] not in [each[field] for each in seen]]
    metrics = audit(task, model=folder, data=[{"id": "old"} | row for row in seen] + rest, output=tmp_path)
    expected = evaluate(task, model=folder, data=rest)
    assert {name: metrics[name] for name in expected} == pytest.approx(expected, rel=1e-3)
    assert metrics["all/examples"] == len(seen) + len(rest)


def test_calibration_and_acceptance_agree_with_plain_counts():
    chance = np.random.default_rng(0)
    sure = chance.random(500).round(2) * 0.99 + 0.001
    right = chance.random(500) < sure**0.5
    metrics, (calibration, acceptance) = review_confidences(list(zip(sure, right, strict=True)), "rows")
    accuracy, confidence = calibration_curve(right, sure, n_bins=10)
    assert [row["accuracy"] for row in calibration.rows] == pytest.approx(accuracy)
    sizes = np.histogram(sure, 10, (0, 1))[0]
    assert metrics["calibration_error"] == pytest.approx(np.average(abs(accuracy - confidence), weights=sizes))
    for row in acceptance.rows:
        taken = sure >= row["from confidence"]
        assert (row["share accepted"], row["accuracy"]) == pytest.approx((taken.mean(), right[taken].mean()))
    assert metrics["accepted/0.9"] == max((sure >= at).mean() for at in sure if right[sure >= at].mean() >= 0.9)


@pytest.mark.draws
def test_the_picture_of_many_classes_has_the_most_confused_side_by_side(tmp_path, monkeypatch):
    from unittest.mock import Mock

    from hf_bert_repro.tasks.classes import confusion

    monkeypatch.setattr(confusion, "_draw", draw := Mock())
    names = [str(number) for number in range(77)]
    confusion.write_confusion(tmp_path / "a", names, names + ["70"] * 3 + ["5"] * 2, names + ["40"] * 3 + ["76"] * 2)
    matrix, drawn, _ = draw.call_args.args
    assert (list(drawn.values())[:4], matrix[1, 0], matrix.shape) == (["40", "70", "5", "76"], 3, (20, 21))


def test_an_audit_overwrites_nothing_but_an_earlier_audit(trained, base, tmp_path):
    model = trained("classify").folder
    data = shutil.copy(model.parent / "validation.jsonl", tmp_path)
    for changes, message in [
        ({"output": tmp_path}, "could be overwritten"),
        ({"output": model}, "already holds other work"),
        ({"model": base}, "no trained head"),
        ({"data": [{"text": "good day"}]}, "has no labels"),
    ]:
        with pytest.raises(UserError, match=message):
            audit("classify", **{"model": model, "data": data, "output": tmp_path / "audit"} | changes)
    assert [path.name for path in tmp_path.iterdir()] == ["validation.jsonl"]


def test_corrections_survive_a_second_audit(trained, tmp_path):
    def run(output):
        audit("classify", model=model, data=rows, output=output)
        return contents(output)

    def contents(folder):
        return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}

    model = trained("classify").folder
    rows = [{"text": "=we ate good", "label": "down"}, {"text": "= We ate  good.", "label": "up"}]
    first = run(tmp_path / "first")
    assert [row["text"] for row in table(tmp_path / "first/conflicts.csv")] == ["\u2060" + row["text"] for row in rows]
    folder = (tmp_path / "first").rename(tmp_path / "moved")
    assert run(folder) == first
    (folder / "errors.csv").write_bytes(first["errors.csv"].replace(b"down", b"up"))
    corrected = contents(folder)
    with pytest.raises(UserError, match=r"changed or added since the last audit \(errors.csv\)"):
        run(folder)
    assert contents(folder) == corrected

    record = json.loads(corrected["audit.json"])
    del record["digests"]  # as the first release wrote it
    (folder / "audit.json").write_text(json.dumps(record))
    assert run(folder) == first
    assert contents(folder / "earlier-1") == {name: corrected[name] for name in record["files"]}


def test_a_text_that_the_model_cannot_read_is_an_error_but_no_suspect(trained, tmp_path):
    rows = [{"text": "😡😡😡", "label": "down"}, {"text": "good oslo good", "label": "up"}]
    audit("classify", model=trained("classify").folder, data=rows, output=tmp_path)
    assert [row["text"] for row in table(tmp_path / "errors.csv")] == ["😡😡😡"]
    assert table(tmp_path / "suspect_labels.csv") == []
