"""Predictions beside the user's rows."""

import hashlib
import itertools
import json
import shutil
import tracemalloc
from datetime import date
from unittest.mock import patch

import numpy as np
import pandas
import pytest
import xlsxwriter

from hf_bert_repro import BertForSequenceClassification, Predictor, UserError, embed, evaluate, predict
from hf_bert_repro.inference.opening import open_model
from hf_bert_repro.inference.running import Inference
from hf_bert_repro.io.tables import open_table
from hf_bert_repro.io.writing import WRITERS
from hf_bert_repro.tasks.encoding.decoder import all_rounded, rounded
from tests.support.files import read_back, write_xlsx
from tests.support.models import make_model_folder
from tests.support.tasks import fit, reviews, write_csv

TABLE = [("note", "id", "text"), ("=1+1", "007", "we ate good"), ("北京", "008", " \u200b"), ("", "009", "we ate bad")]

SCOPE = ("scope_score", "in_scope")


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def predictor(trained):
    return Predictor(trained("classify").folder)


@pytest.mark.parametrize("ending", WRITERS)
def test_the_rows_come_back_with_their_predictions(trained, predictor, tmp_path, cli, ending):
    source, output = write_csv(tmp_path / "a.csv", TABLE), tmp_path / f"b{ending}"
    _, out, err = cli("predict", "--model", trained("classify").folder, "--input", source, "--output", output)
    assert json.loads(out) == {"output": str(output), "rows": 3, "blank": 1}
    assert "blank text" in err
    rows, printed = read_back(output), list(predictor(input=source))
    assert list(rows[0])[:5] == [*TABLE[0], "label", "score"]
    assert [tuple(row.values())[:3] for row in rows] == TABLE[1:]
    assert [row["label"] or None for row in rows] == [each["label"] for each in printed] == ["up", None, "down"]
    assert [float(row["score"] or 0) for row in rows] == [each["score"] or 0 for each in printed]
    if ending == ".jsonl":
        assert all(row.items() >= each.items() for row, each in zip(rows, printed, strict=True))
    assert {*tmp_path.iterdir()} == {source, output}


def test_the_users_columns_are_never_replaced_and_the_file_can_be_scored(trained, predictor, tmp_path):
    rows = [("text", "Label"), ("we ate good", "down"), ("we ate bad", "down"), ("the good day", "up"), (" ", "up")]
    data = write_csv(tmp_path / "a.csv", rows)
    predictor.write("b.csv", input=data)
    assert evaluate("classify", predictions="b.csv", data=data)["accuracy"] == 0.5
    predictor.write("c.csv", input="b.csv")
    added = [f"predicted{again}_{name}" for again in ("", "2") for name in ("label", "score", *SCOPE)]
    assert list(read_back(tmp_path / "c.csv")[0]) == ["text", "Label", *added]


@pytest.mark.parametrize("task", ["classify", "regress", "ner", "squad_v2", "swag"])
def test_evaluate_writes_a_table_that_scores_as_the_model_did(trained, tmp_path, task):
    folder = trained(task).folder
    data = folder.parent / "validation.jsonl"
    scores = evaluate(task, model=folder, data=data, output="a.csv")
    own = list(read_back(data)[0])
    assert list(read_back(tmp_path / "a.csv")[0])[: len(own)] == own
    assert evaluate(task, predictions="a.csv", data=data) == pytest.approx(scores)
    assert predict(folder, input=data, output="b.parquet")["rows"] == 30
    assert [{name: row[name] for name in own} for row in read_back(tmp_path / "b.parquet")] == read_back(data)


def test_a_workbook_keeps_its_types_and_its_empty_rows(predictor, tmp_path):
    with xlsxwriter.Workbook("a.xlsx", {"default_date_format": "yyyy-mm-dd"}) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["text", "code", "price", "day"])
        for number in (1, 4):
            sheet.write_row(number, 0, ["we ate good", "007", 2.5, date(2020, 1, number)])
    predictor.write("b.xlsx", input="a.xlsx")
    rows = read_back(tmp_path / "b.xlsx")
    assert [list(row.values())[:4] for row in rows] == [list(row.values()) for row in read_back(tmp_path / "a.xlsx")]
    assert [row["label"] for row in rows] == ["up", "", "", "up"]


def test_a_frame_keeps_its_index_and_types(predictor):
    frame = pandas.DataFrame({"text": ["we ate bad", None, "we ate good"], 7: np.int8([1, 2, 3])}, index=[5, 5, 2])
    found = predictor.frame(frame)
    pandas.testing.assert_frame_equal(found.iloc[:, :2], frame)
    assert list(found.columns[2:]) == ["label", "score", *SCOPE]
    assert found["label"].fillna("").tolist() == ["down", "", "up"]
    assert [each["label"] for each in predictor(frame["text"])] == ["down", None, "up"]


def test_mappings_go_by_the_columns_of_training(base, trained, tmp_path):
    rows = [{"remark": row["text"], "label": row["label"]} for row in reviews(40)]
    predictor = Predictor(fit(tmp_path, "classify", base, rows, rows[:4], steps=1).folder)
    mine = [{"text": "red", "remark": "we ate good"}, {"text": "blue", "remark": None}]
    assert list(predictor(mine)) == list(predictor(["we ate good", ""]))
    predictor.write("a.jsonl", iter(mine))
    assert [list(row.items())[:2] for row in read_back(tmp_path / "a.jsonl")] == [list(row.items()) for row in mine]
    assert predict(trained("swag").folder, {"question": "who", "choices": ["bad day", "good day"]})[0]["label"] == 1


def test_a_blank_question_gets_no_answer(trained):
    [found] = predict(trained("squad").folder, question=" ", context="we went ada moss")
    assert (found["answer"], found["score"], found["candidates"]) == (None, None, [])


def test_a_stopped_prediction_resumes_while_the_rows_are_the_same(trained, tmp_path, monkeypatch):
    monkeypatch.setattr("hf_bert_repro.commands.predict._CHUNK_CHARACTERS", 300)
    folder, texts, sizes, real = trained("classify").folder, [row["text"] for row in reviews(40)], [], Inference.run
    predict(folder, texts, output="whole.csv")

    def run(self, examples):
        sizes.append(len(examples))
        if len(sizes) == 4:
            raise KeyboardInterrupt
        return real(self, examples)

    def work_after_a_stop(texts_then, **changes):
        sizes.clear()
        with pytest.raises(KeyboardInterrupt):
            predict(folder, texts, output="a.csv")
        [last] = tmp_path.glob(".a.csv.resume/chunks/*/2-*")
        last.write_bytes(last.read_bytes()[:-9])
        predict(folder, texts_then, output="a.csv", **changes)
        assert not list(tmp_path.glob(".*"))
        return sum(sizes[4:])

    monkeypatch.setattr(Inference, "run", run)
    assert work_after_a_stop(texts) == 40 - sum(sizes[:2])
    assert (tmp_path / "a.csv").read_bytes() == (tmp_path / "whole.csv").read_bytes()
    assert work_after_a_stop([*texts[: sizes[0]], "red", *texts[sizes[0] + 1 :]]) == 40 - sizes[0]
    assert work_after_a_stop(texts, max_length=9) == 40


def predict_in_small_chunks(folder, texts, output):
    with patch("hf_bert_repro.commands.predict._CHUNK_CHARACTERS", 300):
        predict(folder, texts, output=output)


@pytest.mark.slow
def test_two_processes_resume_a_prediction(trained, forks, tmp_path, monkeypatch):
    folder, texts, real = trained("classify").folder, [row["text"] for row in reviews(40)], Inference.run
    first = []

    def run(self, examples):
        if first:
            raise KeyboardInterrupt
        first.extend(found | {"label": "saved"} for found in real(self, examples))
        return first

    with monkeypatch.context() as patched:
        patched.setattr(Inference, "run", run)
        with pytest.raises(KeyboardInterrupt):
            predict_in_small_chunks(folder, texts, "a.csv")
    main, other = forks.group(2, predict_in_small_chunks, folder, texts, tmp_path / "a.csv")
    main.result(), other.result()
    expected = [found["label"] for found in (*first, *predict(folder, texts[len(first) :]))]
    assert [row["label"] for row in read_back(tmp_path / "a.csv")] == expected
    assert (f"Resuming after {len(first)} rows" in main.stderr, other.stderr) == (True, "")
    assert [path.name for path in tmp_path.iterdir()] == ["a.csv"]


def test_too_many_rows_for_a_sheet_are_refused_before_any_work(predictor, tmp_path, monkeypatch):
    monkeypatch.setattr("hf_bert_repro.io.writing.workbook.MAX_ROWS", 2)
    monkeypatch.delattr(Inference, "run")
    with pytest.raises(UserError, match="more rows than the 2"):
        predictor.write("a.xlsx", ["a", "b", "c"])
    assert not list(tmp_path.iterdir())


def test_many_labels_take_flat_memory_and_top_k_holds(tmp_path):
    labels = {number: f"label {number}" for number in range(5000)}
    folder = make_model_folder(tmp_path / "m", BertForSequenceClassification, id2label=labels, initializer_range=0.3)
    [everything], predictor = predict(folder, "a"), Predictor(folder, top_k=3)
    best = dict(itertools.islice(everything["probabilities"].items(), 3))
    assert len(everything["probabilities"]) == 5000
    assert next(predictor("a"))["probabilities"] == best
    tracemalloc.start()
    predictor.write("a.csv", ["a"] * 700)  # whose logits are 14 MB
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 3_000_000
    row = read_back(tmp_path / "a.csv")[-1]
    assert list(row) == ["text", "label", "score", "label_2", "score_2", "label_3", "score_3", *SCOPE]
    assert [row["label"], row["label_2"], row["label_3"]] == list(best)


def test_many_shares_are_rounded_as_one_is():
    shares = np.append(10 ** np.random.default_rng(0).uniform(-15, 0, 2000), [0, 1, 0.1, 0.99999999])
    assert all_rounded(shares) == list(map(rounded, shares))
    assert all_rounded(np.array([0, 1e-35, 0.25], np.float32)) == pytest.approx([0, 1e-35, 0.25], rel=1e-6, abs=0)


@pytest.mark.parametrize(
    "name",
    [
        *(f"m/{name}" for name in ("model.safetensors", "config.json", "tokenizer.json", "log.jsonl", "../a.jsonl")),
        "m/1_Pooling/config.json",
        "link.jsonl",
    ],
)
def test_no_command_writes_over_a_model_or_an_input(trained, tmp_path, name):
    run = trained("classify").folder
    shutil.copytree(run, "m", ignore=shutil.ignore_patterns("checkpoints"))
    shutil.copy(run.parent / "validation.jsonl", "a.jsonl")
    (tmp_path / "link.jsonl").symlink_to("m/model.safetensors")
    (tmp_path / "m/1_Pooling").mkdir()
    (tmp_path / "m/1_Pooling/config.json").write_text('{"pooling_mode_mean_tokens": true}')
    before = (tmp_path / name).read_bytes()
    for command in (
        lambda: evaluate("classify", model="m", data="a.jsonl", output=name),
        lambda: predict("m", input="a.jsonl", output=name),
        lambda: embed("m", input="a.jsonl", output=name),
    ):
        with pytest.raises(UserError, match=r"model's own files|is the input|must end in"):
            command()
    assert (tmp_path / name).read_bytes() == before


def test_redirected_input_is_not_written_over(predictor, tmp_path, monkeypatch):
    with write_csv(tmp_path / "a.csv", [["we ate good"]]).open() as file:
        monkeypatch.setattr("sys.stdin", file)
        with pytest.raises(UserError, match="is the input"):
            predictor.write("a.csv", input="-")
        predictor.write("b.csv", input="-")
    assert read_back(tmp_path / "b.csv")[0]["label"] == "up"


def test_only_an_unchanged_output_is_replaced(predictor, tmp_path, monkeypatch):
    (tmp_path / ".a.csv.123.partial").write_text("rows that a killed attempt left")
    (other := tmp_path / ".a.csv.gz.123.partial").write_text("of another output")
    for text in ("we ate bad", "we ate good"):
        predictor.write("a.csv", [text])
    path = tmp_path / "a.csv"
    assert {*tmp_path.iterdir()} == {path, other}
    path.write_text(corrected := path.read_text().replace("up", "down"))
    monkeypatch.delattr(Inference, "run")
    with pytest.raises(UserError, match="has been changed since"):
        predictor.write("a.csv", ["we ate good"])
    assert path.read_text() == corrected


def test_excels_chinese_file_opens_as_it_did(predictor, cases, tmp_path):
    predictor.write("a.csv", input=cases / "excel_chinese.csv")
    old, new = (path.read_bytes().splitlines() for path in (cases / "excel_chinese.csv", tmp_path / "a.csv"))
    assert [line.rsplit(b";", 4)[0] for line in new] == old
    scores = [str(each["score"] or "").replace(".", ",") for each in predictor(input=cases / "excel_chinese.csv")]
    assert [line.decode().split(";")[-3] for line in new[1:]] == scores
    assert scores[0].startswith("0,")


def test_a_named_sheet_and_several_text_columns_are_read(predictor, tmp_path):
    sheets = {"old": [["text"], ["we ate bad"]], "new": [["one", "two"], ["we ate", "good"]]}
    arguments = {"input": write_xlsx(tmp_path / "a.xlsx", sheets), "sheet": "new", "text_column": ["one", "two"]}
    assert list(predictor(**arguments)) == list(predictor("we ate good"))
    predictor.write("b.xlsx", **arguments)
    assert read_back(tmp_path / "b.xlsx") == [{"text": "we ate bad"}]
    assert next(iter(open_table(tmp_path / "b.xlsx", sheet="new"))).values["label"] == "up"


def test_the_first_journals_resume_although_settings_have_been_added(trained, tmp_path):
    def digest(value):
        return hashlib.sha256(json.dumps(value).encode()).hexdigest()

    model = open_model(folder := trained("classify").folder, False)
    task = {"window_step": 128, "max_question_length": 64, "max_answer_length": 30, "top_k": 5, "null_threshold": None}
    task |= {"document_context": True, "calibrate": False, "long_text": None}
    data = {"text_column": "text", "pair_column": None, "label_columns": ["label"], "label_separator": None}
    data |= {"encoding": None, "skip_unlabelled": False, "validation_share": 0.1}
    settings = {"version": 1, "name": "classify", "max_length": 24, "task": task, "data": data, "thresholds": []}
    shutil.copytree(folder, "m", ignore=shutil.ignore_patterns("checkpoints"))
    config = json.loads((folder / "config.json").read_text()) | {"finetuning": settings}
    (tmp_path / "m/config.json").write_text(json.dumps(config))
    identity = digest([model.fingerprint(), None, {"settings": settings, "labels": ["down", "up"]}])
    saved = {"label": "saved", "score": 0.5}
    line = {"version": 1, "key": digest([identity, [[{"text": "we ate good"}, None]]]), "predictions": [saved]}
    for changes, label in (({"batch_size": 3}, "saved"), ({"max_length": 9}, "up")):
        (tmp_path / ".a.csv.resume").write_text(json.dumps(line) + "\n")
        predict("m", ["we ate good"], output="a.csv", **changes)
        assert read_back(tmp_path / "a.csv")[0]["label"] == label


def test_a_frames_labels_have_the_type_of_the_training_labels(base, tmp_path):
    rows = [{"text": row["text"], "label": 10 * (row["label"] == "up")} for row in reviews(40)]
    predictor = Predictor(fit(tmp_path, "classify", base, rows, rows[:4], steps=1).folder)
    found = predictor.frame(pandas.DataFrame(rows))
    assert found["predicted_label"].dtype == found["label"].dtype
    assert set(found["predicted_label"]) <= {0, 10}
    labels = predictor.frame(pandas.DataFrame({"text": ["😡😡😡", rows[0]["text"]]}, index=[3, 3]))["label"]
    assert (labels.dtype, labels.isna().tolist()) == ("Int64", [True, False])


def test_unreadable_text_gets_no_label_and_one_warning_a_call(predictor, tmp_path, capsys):
    texts = ["😡😡😡", "we ate good"]
    for labels in (
        lambda: [each["label"] for each in predictor(texts)],
        lambda: predictor.frame(pandas.Series(texts, name="text"))["label"].fillna(""),
        lambda: predictor.write("a.csv", texts) and [row["label"] for row in read_back(tmp_path / "a.csv")],
    ):
        assert [label or None for label in labels()] == [None, "up"]
        assert capsys.readouterr().err.count("cannot read 1 of the texts") == 1
