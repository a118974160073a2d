"""Training never takes the columns that `predict` wrote for labels."""

import json

import pytest

from hf_bert_repro import UserError, evaluate
from hf_bert_repro.io.writing import write_table
from hf_bert_repro.recipe.finetune import DataFlags
from hf_bert_repro.tasks.catalogue import TASKS
from hf_bert_repro.tasks.data.splits import read_split
from tests.support.files import write_xlsx
from tests.support.tasks import write_csv, write_jsonl

SCORES = [0.9312457, 0.5210934, 1.0, 0.771234]
TEXTS = ["Ada left Oslo", "Bob came home", "Eve sang well", "Ivo ran away"]
NAMES = [text[:3] for text in TEXTS]
NO_FLAGS = DataFlags().settings()
ONLY_PREDICTIONS = "never taken for labels. Name the column of your own labels with --label-column"

# For each kind: the task, the user's columns, what their labels read as, and the columns that `predict` adds.
KINDS = {
    "classes": ("classify", {"Intent": ["a", "b", None, "a"]}, ["a", "b", "a"], {"label": "baab", "score": SCORES}),
    "labels": (
        "classify",
        {"Themes": [["a", "b"], ["b"], ["a"], ["a"]]},
        [("a", "b"), ("b",), ("a",), ("a",)],
        {"labels": [["a"], [], ["b"], ["b"]], "label_1": "abbb", "score_1": SCORES},
    ),
    "marks": (
        "classify",
        {"A": ["x", "x", None, None], "B": ["x", None, None, "x"]},
        [("A", "B"), ("A",), ("B",)],
        {"labels": [["A"], [], ["B"], ["B"]], "label_1": "ABBB", "score_1": SCORES},
    ),
    "numbers": ("regress", {"Stars": [1, None, 5, 4]}, [1, 5, 4], {"value": [2.513467, 3.120001, 4.25173, 1.000002]}),
    "spans": (
        "ner",
        {"marked": [[[0, 3, "PER"]]] * 4},
        [["B-PER", "O", "O"]] * 4,
        {"entities": [[{"type": "LOC", "text": name, "start": 0, "end": 3, "score": 0.5}] for name in NAMES]},
    ),
    "tags": (
        "ner",
        {"labels": [["B-PER", "O", "O"]] * 4},
        [["B-PER", "O", "O"]] * 4,
        {"entities": [[]] * 4, "tags": [["O"] * 3] * 4},
    ),
    "answers": (
        "squad",
        {"answer_text": NAMES},
        [[name] for name in NAMES],
        {"answer": ["left", "came", "sang", "ran"], "start": [4] * 4, "end": [8] * 4, "score": SCORES},
    ),
    "choices": ("swag", {"gold": [0] * 4}, [0] * 4, {"label": [1] * 4, "choice": ["no"] * 4, "score": SCORES}),
}
SHOWN = {"squad": {"question": ["Who?"] * 4}, "swag": {"choices": [["yes", "no"]] * 4}}


def read(task, path, columns, given=NO_FLAGS, known=None):
    columns = {"text": TEXTS, **SHOWN.get(task, {}), **columns}
    rows = [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]
    path.unlink(missing_ok=True)
    write_table(path, rows)
    return read_split(TASKS[task], "train", [path], given, known).require_labels().golds


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx", ".parquet", ".jsonl"])
@pytest.mark.parametrize("kind", KINDS)
def test_the_user_s_labels_are_read_and_predictions_alone_are_refused(tmp_path, capsys, kind, suffix):
    task, own, expected, predicted = KINDS[kind]
    again = {f"predicted_{name}": cells for name, cells in predicted.items()}
    for added in (predicted, predicted | again):
        assert read(task, tmp_path / f"a{suffix}", own | added) == expected
    assert "Warning: " + str(tmp_path) not in capsys.readouterr().err
    remembered = DataFlags(label_columns=next(iter(predicted))).settings()
    for added in (predicted, again):
        with pytest.raises(UserError, match=ONLY_PREDICTIONS):
            read(task, tmp_path / f"b{suffix}", added, known=remembered)


def test_predictions_are_read_when_they_are_named(tmp_path):
    _, own, _, predicted = KINDS["classes"]
    assert read("classify", tmp_path / "a.csv", own | predicted, DataFlags(label_columns="label").settings()) == [
        *"baab"
    ]


def test_the_latest_predictions_in_the_data_s_sheet_are_scored(tmp_path):
    header = ["text", "Intent", "label", "score", "predicted_label", "predicted2_label"]
    rows = [header, *zip(TEXTS, "abab", "baba", SCORES, "baba", "abab", strict=True)]
    path = write_xlsx(tmp_path / "a.xlsx", {"Old": [["text", "label"], ["x", "a"]], "New": rows})
    assert evaluate("classify", predictions=path, data=path, sheet="New")["accuracy"] == 1


def test_predictions_are_known_after_small_edits(tmp_path):
    edited = {"Intent": "abab", "Label": "baab", "Score": [*SCORES[:2], "#N/A", 0.5]}
    assert read("classify", tmp_path / "a.csv", edited) == [*"abab"]


def test_no_other_column_stands_in_for_predictions(tmp_path):
    _, own, expected, predicted = KINDS["classes"]
    channel = {"channel": ["web", "phone"] * 2}
    assert read("classify", tmp_path / "a.csv", channel | own | predicted) == expected
    with pytest.raises(UserError, match=ONLY_PREDICTIONS):
        read("classify", tmp_path / "a.csv", channel | predicted)


@pytest.mark.parametrize(
    "scores", [[5, 3, 1, 4], [0.9, 0.85, 1, 0.667], [1 / 3, 2 / 3, 1 / 7, 1], [0.123456] * 4, "wxyz"]
)
def test_a_user_s_own_label_and_score_are_read(tmp_path, scores):
    assert read("classify", tmp_path / "a.csv", {"channel": "wwpp", "label": "abab", "score": scores}) == [*"abab"]
    assert read("regress", tmp_path / "a.csv", {"value": [1.5, 250000, 3.25, 1 / 3]}) == [1.5, 250000, 3.25, 1 / 3]


def test_a_file_that_excel_saved_again(tmp_path):
    def golds(*scores):
        header = ["text", "Intent", "label", "score"][: 3 + bool(scores)]
        rows = zip(TEXTS, ["a", "b", "", "a"], "baab", *[scores] * bool(scores), strict=True)
        path = write_csv(tmp_path / "a.csv", [header, *rows], delimiter=";")
        return read_split(TASKS["classify"], "train", [path], NO_FLAGS).golds

    assert golds(*(json.dumps(score).replace(".", ",") for score in SCORES)) == [*"aba"]
    for scores in (["0,93", "0,52", "1", "0,77"], ["93%", "52%", "100%", "77%"], []):
        with pytest.raises(UserError, match="same classes in 'Intent' and in 'label'"):
            golds(*scores)


def typed(task, path, columns, given=NO_FLAGS):
    """Read the labels of a file that the ledger of outputs does not know."""
    rows = [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]
    write_jsonl(path, [{"text": text} | row for text, row in zip(TEXTS, rows, strict=True)])
    return read_split(TASKS[task], "train", [path], given).require_labels().golds


@pytest.mark.parametrize(
    "columns",
    [
        {"label": "baab", "score": [0.931, 0.521, 0.993, 0.471]},
        {"Score": [0.93, 0.52, 0.99, 0.47], "Label": "baab"},
        {"Intent": "ABAB", "label": "yxxy", "score": ["93%", "52%", "99%", "47%"]},
        {"label": "baab", "Intent": "abab"},
        {"Intent": "abab", "label": ["b", "a", "a", None]},
    ],
)
def test_predictions_that_were_rounded_or_moved_are_refused_until_a_column_is_named(tmp_path, columns):
    with pytest.raises(UserError, match=r"may hold what `predict` wrote.*--label-column"):
        typed("classify", tmp_path / "a.jsonl", columns)
    assert typed("classify", tmp_path / "a.jsonl", columns, DataFlags(label_columns="label").settings())


def test_a_label_and_its_copy_are_no_rivals(tmp_path):
    assert typed("classify", tmp_path / "a.jsonl", {"Intent": "ABAB", "label": "abab"}) == [*"abab"]


def test_large_predicted_values_are_told_from_money(tmp_path, capsys):
    path, money = tmp_path / "a.jsonl", [85997.12, 78215.14, 47851.02, 11263.74]
    assert typed("regress", path, {"value": [*money[:2], 4785.12, 112.63]}) == [*money[:2], 4785.12, 112.63]
    assert "Warning" not in capsys.readouterr().err
    assert typed("regress", path, {"value": money}) == money
    assert "'value' may hold what `predict` wrote" in capsys.readouterr().err
    assert typed("regress", path, {"Price": [9e4, None, 1e4, 2e4], "value": money}) == [9e4, 1e4, 2e4]
    with pytest.raises(UserError, match=ONLY_PREDICTIONS):
        typed("regress", path, {"value": [7602185.0, 5731969.0, 7412392.0, 4155120.0]})
    with pytest.raises(UserError, match=ONLY_PREDICTIONS):
        read("regress", tmp_path / "ours.csv", {"value": money})


def test_spans_that_all_have_a_score_of_one_are_the_user_s(tmp_path):
    spans = [[{"type": "PER", "text": name, "start": 0, "end": 3, "score": 1.0}] for name in NAMES]
    assert typed("ner", tmp_path / "a.jsonl", {"entities": spans}) == [["B-PER", "O", "O"]] * 4


@pytest.mark.parametrize("suffix", [".jsonl", ".csv"])
@pytest.mark.parametrize(("own", "ours"), [("label", "entities"), ("entities", "predicted_entities")])
def test_predicted_entities_are_scored_beside_the_gold_spans(tmp_path, suffix, own, ours):
    gold = [{"text": text, own: [[0, 3, "PER"]]} for text in TEXTS]
    gold.insert(1, {"text": "Uma is new", own: ""})
    found = [[{"type": "PER", "text": row["text"][:3], "start": 0, "end": 3, "score": 0.9}] for row in gold]
    found[3:] = [], [{"type": "PER", "text": "Ivo ran", "start": 0, "end": 7, "score": 0.6}]
    write_table(path := tmp_path / f"p{suffix}", [row | {ours: each} for row, each in zip(gold, found, strict=True)])
    scores = evaluate("ner", predictions=path, data=write_jsonl(tmp_path / "a.jsonl", gold))
    assert (scores["precision"], scores["recall"]) == pytest.approx((2 / 3, 2 / 4))
    with pytest.raises(UserError, match="does not have 'Ada' at 0"):
        evaluate("ner", predictions=path, data=[{"text": "So " + row["text"], own: [[3, 6, "PER"]]} for row in gold])
