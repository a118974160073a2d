import pytest

from hf_bert_repro import UserError
from tests.support.tasks import rows_of, write_csv, write_jsonl


@pytest.mark.parametrize(
    "row",
    [
        {"startphrase": "Why", "choices": ["x", "y", "z"], "answer": 2},
        {"question": "Why", "options": ["x", "y", "z"], "answer": "z"},
        {"question": "Why", "choices": {"text": ["x", "y", "z"], "label": ["1", "2", "3"]}, "answerKey": "3"},
        {"question": "Why", "A": "x", "B": "y", "C": "z", "D": None, "answer": "c"},
        {"text": "Why", "choice_10": "z", "choice_2": "y", "choice_1": "x", "label": "2"},
    ],
)
def test_forms_of_a_question(tmp_path, row):
    expected = [{"text": "Why", "choices": ["x", "y", "z"], "label": 2}]
    assert rows_of("swag", write_jsonl(tmp_path / "a.jsonl", [row])) == expected
    assert rows_of("swag", write_csv(tmp_path / "a.csv", [row, row.values()])) == expected


@pytest.mark.parametrize(
    ("choices", "answers", "positions"),
    [
        (["2", "-1", "12"], ["2", "-1", "12"], [0, 1, 2]),
        (["B", "O", "AB"], ["A", "B", "C"], [0, 1, 2]),
        (["1", "5", "7"], ["0", "1", "2.0"], [0, 1, 2]),
    ],
)
def test_labels_take_one_form_in_a_file(tmp_path, choices, answers, positions):
    path = write_jsonl(tmp_path / "a.jsonl", [{"question": "?", "choices": choices, "answer": a} for a in answers])
    assert [row["label"] for row in rows_of("swag", path)] == positions


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"question": "Why", "choices": ["x", "y"], "label": 2}, "line 1: the label '2' is none of its 2.*from 0"),
        ({"question": "Why", "choices": ["x"], "label": 0}, "fewer than two choices"),
        ({"question": "Why", "choices": "x or y", "label": 0}, "should be a list"),
        ({"question": "Why", "label": 0}, "choice0, choice1"),
    ],
)
def test_bad_choices(tmp_path, row, message):
    with pytest.raises(UserError, match=message):
        rows_of("swag", write_jsonl(tmp_path / "a.jsonl", [row]))


def test_answers_that_count_from_one(cases):
    assert [row["label"] for row in rows_of("swag", cases / "choices_from_one.csv")] == [0, 1, 2] * 2
    for row in ({"choices": ["x", "y"]}, {"choice1": "x", "choice2": "y"}):
        for labels in ((0, 1), (1, 2)):
            assert [each["label"] for each in rows_of("swag", [row | {"text": "?", "label": n} for n in labels])] == [
                0,
                1,
            ]
