import json
import subprocess
import sys

import pytest
import torch

from hf_bert_repro import BertForSequenceClassification, UserError, evaluate
from hf_bert_repro.inference.running import Inference
from tests.support.models import make_model_folder
from tests.support.tasks import write_csv, write_jsonl


def always_first(path, labels):
    """A classifier that always gives its first output."""
    folder = make_model_folder(path, BertForSequenceClassification, id2label=dict(enumerate(labels)))
    model = BertForSequenceClassification.from_pretrained(folder)
    with torch.no_grad():
        model.classifier.bias[0] = 100
    model.save_pretrained(folder)
    return folder


@pytest.fixture
def mnli(tmp_path):
    rows = [(n + 10, "a", "b", label) for n, label in enumerate(["contradiction"] * 3 + ["entailment"])]
    return write_csv(tmp_path / "dev.tsv", [("index", "sentence1", "sentence2", "gold_label"), *rows], delimiter="\t")


def test_labels_are_matched_by_name(tmp_path, mnli):
    model = always_first(tmp_path / "m", ["CONTRADICTION", "NEUTRAL", "ENTAILMENT"])
    assert evaluate("mnli", model=model, data=mnli) == {"accuracy": 0.75, "examples": 4}


def test_unnamed_labels_must_be_named(tmp_path, mnli, cli):
    command = [
        "evaluate",
        "mnli",
        "--model",
        always_first(tmp_path / "m", ["LABEL_0", "LABEL_1", "LABEL_2"]),
        "--data",
        mnli,
    ]
    code, _, err = cli(*command)
    assert (code, "--labels" in err) == (2, True)
    assert json.loads(cli(*command, "--labels", "contradiction,entailment,neutral")[1])["accuracy"] == 0.75


def test_a_model_without_the_head_is_refused(base, trained, mnli):
    for model in (base, trained("ner").folder):
        with pytest.raises(UserError, match="no trained head for mnli"):
            evaluate("mnli", model=model, data=mnli)


def test_pairs_are_refused_for_a_model_of_single_texts(trained, cases):
    with pytest.raises(UserError, match="trained on single texts"):
        evaluate("classify", model=trained("classify").folder, data=cases / "bare_quotes.tsv")


def test_pretrain_refuses_flags_that_it_would_ignore(base, cases):
    with pytest.raises(UserError, match="no pairs, labels or --split"):
        evaluate("pretrain", model=base, data=cases / "reviews.csv", split="test")


def test_pretrain_reads_the_column_that_is_named(base, cases):
    with pytest.raises(UserError, match="no column 'body'"):
        evaluate("pretrain", model=base, data=cases / "reviews.csv", text_column="body")


def test_a_glue_submission_goes_by_id_or_by_position(tmp_path, mnli):
    for first in (0, 10):
        rows = [(first + 3, "entailment"), (first, "contradiction"), (first + 1, 2), (first + 2, "neutral")]
        path = write_csv(tmp_path / "found.tsv", [("index", "prediction"), *rows], delimiter="\t")
        assert evaluate("mnli", predictions=path, data=mnli)["accuracy"] == 0.75


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([{"label": "neutral"}] * 3, "holds 3 predictions, but the data has 4"),
        (
            [{"id": n, "label": "neutral"} for n in (10, 11, 12, 14)],
            "no prediction for 1 of the 4 examples, such as '13'",
        ),
        ([{"label": "maybe"}] * 4, "line 1: 'maybe' is not a label of mnli"),
        ([{"a": 1, "b": 2}] * 4, "no column `prediction`"),
    ],
)
def test_predictions_that_do_not_fit_are_refused(tmp_path, mnli, rows, message):
    with pytest.raises(UserError, match=message):
        evaluate("mnli", predictions=write_jsonl(tmp_path / "found.jsonl", rows), data=mnli)


def test_conll_predictions_are_scored_against_the_whole_gold(tmp_path, cases):
    (path := tmp_path / "found.conll").write_text((cases / "iob1.conll").read_text().replace("B-LOC", "I-LOC"))
    scores = evaluate("ner", predictions=path, data=cases / "iob1.conll")
    assert (scores["precision"], scores["recall"], scores["f1/PER"]) == (2 / 3, 2 / 4, 1)


def test_the_official_squad_file_is_written_and_read(tmp_path, trained):
    result = trained("squad")
    data = result.folder.parent / "validation.jsonl"
    scores = evaluate("squad", model=result.folder, data=data, output=tmp_path / "found.json")
    assert json.loads((tmp_path / "found.json").read_text())["q1"] == "oslo"
    assert evaluate("squad", predictions=tmp_path / "found.json", data=data) == scores
    with pytest.raises(UserError, match="is the input"):
        evaluate("squad", model=result.folder, data=data, output=data)


def test_pretrain_goes_to_the_corpus(tmp_path, base, cli):
    documents = ["\n".join(f"We went home {n}. The day was long." for n in range(6))] * 40
    (tmp_path / "a.txt").write_text("\n\n".join(f"Day {n} was good.\n{text}" for n, text in enumerate(documents)))
    assert json.loads(cli("inspect", "pretrain", tmp_path / "a.txt")[1])["documents"] == 40
    scores = json.loads(cli("evaluate", "pretrain", "--model", base, "--data", tmp_path / "a.txt")[1])
    assert scores["mlm_loss"] > scores["unigram_loss"] > 0


def test_reading_and_scoring_files_needs_no_torch(tmp_path, cases):
    (tmp_path / "found.json").write_text('{"exact": "Zürich", "shifted": "in 1987", "long": ""}', encoding="utf-8")
    script = f"""
import sys
from hf_bert_repro import evaluate, inspect
from hf_bert_repro.tasks.catalogue import KINDS, find_kind
data = {str(cases / "qa_offsets.json")!r}
list(inspect("squad", data))
for kind in KINDS:
    find_kind(kind)
scores = evaluate("squad", predictions={str(tmp_path / "found.json")!r}, data=data)
print(round(scores["f1"], 2), "torch" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "55.56 False\n"


@pytest.mark.parametrize("command", ["finetune", "evaluate", "predict", "embed", "inspect", "audit"])
def test_flags_are_the_arguments_of_the_function(cli, command):
    from inspect import signature

    import hf_bert_repro
    from hf_bert_repro.cli import tasks

    flags = set(signature(getattr(tasks, command)).parameters)
    assert flags | {"texts"} == {*signature(getattr(hf_bert_repro, command)).parameters, "texts"}
    assert f"  bert-repro {command} " in cli(command, "--help")[1]


@pytest.mark.parametrize("task", ["classify", "ner", "squad_v2"])
def test_a_stopped_evaluation_resumes(task, trained, tmp_path, monkeypatch, capsys):
    folder, output = trained(task).folder, tmp_path / "found.jsonl"
    arguments = {"model": folder, "data": folder.parent / "validation.jsonl"}
    expected = evaluate(task, **arguments)
    monkeypatch.setattr("hf_bert_repro.prediction.resuming._CHUNK_CHARACTERS", 200)
    sizes, real = [], Inference.run

    def run(self, examples, rows):
        sizes.append(len(examples))
        if len(sizes) == 3:
            raise KeyboardInterrupt
        return real(self, examples, rows)

    def stop_and_damage_the_last_chunk():
        sizes.clear()
        with pytest.raises(KeyboardInterrupt):
            evaluate(task, **arguments, output=output)
        [last] = tmp_path.glob(".*.resume/chunks/*/1-*")
        last.write_bytes(last.read_bytes()[:-9])

    monkeypatch.setattr(Inference, "run", run)
    stop_and_damage_the_last_chunk()
    assert evaluate(task, **arguments, output=output) == pytest.approx(expected, abs=1e-4)
    assert sum(sizes[3:]) == expected["examples"] - sizes[0]
    assert list(tmp_path.iterdir()) == [output]
    assert f"Resuming after {sizes[0]} of the {expected['examples']} examples" in capsys.readouterr().err

    stop_and_damage_the_last_chunk()
    evaluate(task, **arguments, output=output, max_length=20)
    assert sum(sizes[3:]) == expected["examples"]
    assert "was of something else" in capsys.readouterr().err


def test_no_split_means_validation(tmp_path):
    (folder := tmp_path / "rows").mkdir()
    for split, count in {"train": 5, "dev": 3, "test": 2}.items():
        write_jsonl(folder / f"{split}.jsonl", [{"text": f"{split} {n}", "label": "ab"[n % 2]} for n in range(count)])
    model = always_first(tmp_path / "m", ["a", "b"])
    found = [evaluate("classify", model=model, data=folder, **split)["examples"] for split in ({}, {"split": "test"})]
    assert found == [3, 2]
    with pytest.raises(UserError, match="--documents goes with the task search"):
        evaluate("classify", model=model, data=folder, documents=[folder])
