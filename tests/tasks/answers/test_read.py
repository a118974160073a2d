import json

import pytest

from hf_bert_repro import UserError
from tests.support.tasks import rows_of, summary_of, write_csv, write_jsonl

ROW = {"id": "a", "question": "Where?", "context": " Oslo or Oslo"}


def test_a_shifted_offset_is_repaired_and_reported(cases, capsys):
    rows = rows_of("squad", cases / "qa_offsets.json")
    spans = [row["context"][a["answer_start"] :][: len(a["text"])] for row in rows for a in row["answers"]]
    assert spans == ["Zürich", "1987", "1921"]
    assert "repaired: 1. The first is at" in capsys.readouterr().err
    assert summary_of("squad", cases / "qa_offsets.json").items() >= {"examples": 3, "repaired_offsets": 1}.items()


@pytest.mark.parametrize(("stated", "start"), [(9, 9), (8, 9), (2, 1), (-4, 1), (999, 9), (None, 1)])
def test_a_repair_takes_the_nearest_place(tmp_path, stated, start):
    path = write_jsonl(tmp_path / "a.jsonl", [ROW | {"answer": "Oslo", "answer_start": stated}])
    assert rows_of("squad", path)[0]["answers"] == [{"text": "Oslo", "answer_start": start}]


@pytest.mark.parametrize(("context", "start"), [("In 2012, 12 left.", 9), ("In 2012.", 5), ("共有12人", 2)])
def test_an_answer_with_no_offset_prefers_whole_words(tmp_path, context, start):
    path = write_jsonl(tmp_path / "a.jsonl", [ROW | {"context": context, "answer": "12"}])
    assert rows_of("squad", path)[0]["answers"] == [{"text": "12", "answer_start": start}]


def test_flat_forms_read_alike(tmp_path):
    listed, columns = [{"text": "Oslo", "answer_start": 9}], {"text": ["Oslo"], "answer_start": [9]}
    paths = [
        write_jsonl(tmp_path / "a.jsonl", [ROW | {"answers": listed}]),
        write_jsonl(tmp_path / "b.jsonl", [ROW | {"answers": columns}]),
        write_csv(tmp_path / "c.csv", [[*ROW, "answers"], [*ROW.values(), columns]]),
        write_csv(tmp_path / "d.csv", [[*ROW, "Answer", "answer start"], [*ROW.values(), "Oslo", 9]]),
    ]
    assert [rows_of("squad", path) for path in paths] == [[ROW | {"answers": listed}]] * 4


def test_an_answer_that_is_not_in_its_context_is_counted(tmp_path):
    path = write_jsonl(tmp_path / "a.jsonl", [ROW | {"answer": "Lyon"}])
    assert summary_of("squad", path)["answers_not_in_context"] == 1


def test_unanswerable_questions_need_squad_v2(tmp_path):
    qas = [{"id": "a", "question": "?", "answers": [], "is_impossible": True}]
    (path := tmp_path / "a.json").write_text(json.dumps({"data": [{"paragraphs": [{"context": "c", "qas": qas}]}]}))
    assert rows_of("squad_v2", path)[0]["answers"] == []
    with pytest.raises(UserError, match=r"question 'a' is marked as unanswerable.*squad_v2"):
        rows_of("squad", path)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([ROW | {"answer": "Oslo"}] * 2, "line 2 repeats the id 'a'"),
        ([ROW | {"answer": "Oslo", "answer_start": "x"}], "answer_start should be a number"),
        ([{"question": "?"}], "no column 'context'"),
        ([{"paragraphs": "text"}], "`paragraphs` should be a list of objects"),
        ([{"paragraphs": [{"qas": [{"question": "?"}]}]}], "the context is missing"),
    ],
)
def test_bad_questions(tmp_path, rows, message):
    with pytest.raises(UserError, match=message):
        rows_of("squad", write_jsonl(tmp_path / "a.jsonl", rows))


def test_a_question_with_a_blank_answer_is_left_out_and_counted(tmp_path, capsys):
    path = write_jsonl(tmp_path / "a.jsonl", [ROW | {"answer": "Oslo"}, ROW | {"id": "b", "answer": ""}])
    assert [row["id"] for row in rows_of("squad", path)] == ["a"]
    assert "takes them as unanswerable): 1. The first is at" in capsys.readouterr().err


def test_cmrc_s_names(cases):
    rows = rows_of("squad", cases / "cmrc_keys.json")
    assert [(row["id"], row["question"], row["answers"]) for row in rows] == [
        ("A0", "小河镇建于哪一年？", [{"text": "1902年", "answer_start": 5}]),
        ("A1", "小河镇以什么出名？", [{"text": "竹编", "answer_start": 12}]),
    ]
