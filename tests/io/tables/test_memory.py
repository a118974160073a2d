"""Rows in memory read as the same rows do from a JSON Lines file."""

import numpy as np
import pandas
import pytest
from datasets import ClassLabel, Dataset

from hf_bert_repro import UserError, evaluate, inspect
from hf_bert_repro.io.tables import MemoryTable
from tests.support import tasks
from tests.support.tasks import rows_of, summary_of, write_jsonl

ROWS = {"classify": tasks.reviews(6), "ner": tasks.sentences(6), "squad": tasks.questions(6), "swag": tasks.choices(6)}
ROWS["pretrain"] = ROWS["classify"]
CONTAINERS = {
    "list": list,
    "frame": lambda rows: pandas.DataFrame(rows, index=range(len(rows), 0, -1)),
    "frame of arrays": lambda rows: Dataset.from_list(rows).to_pandas(),
    "data set": lambda rows: Dataset.from_list(rows[::-1]).select(range(len(rows))[::-1]).with_format("numpy"),
}


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("task", ROWS)
def test_every_container_reads_as_a_file_does(tmp_path, task, container):
    data = CONTAINERS[container](ROWS[task])
    assert rows_of(task, data) == rows_of(task, write_jsonl(tmp_path / "a.jsonl", ROWS[task]))
    assert MemoryTable(data).fingerprint == MemoryTable(ROWS[task]).fingerprint


@pytest.mark.parametrize("name", [None, 1, "headline"])
def test_a_series_is_one_column(name):
    series = pandas.Series(["NA", "It rains. We stay."], name=name)
    assert rows_of("classify", series) == [{"text": "NA"}, {"text": "It rains. We stay."}]
    assert rows_of("pretrain", series) == [{"sentences": ["NA"]}, {"sentences": ["It rains.", "We stay."]}]
    assert summary_of("classify", series)["source"] == "Series of 2 rows"


def test_class_labels_keep_their_names():
    data = Dataset.from_dict({"text": ["a", "b"], "label": [1, 0]}).cast_column(
        "label", ClassLabel(names=["no", "yes"])
    )
    assert [row["label"] for row in rows_of("classify", data)] == ["yes", "no"]


def test_a_fingerprint_follows_the_cells_but_not_where_objects_lie():
    rows = [[{"text": text, "other": object()}] for text in "aab"]
    first, same, other = (MemoryTable(each).fingerprint for each in rows)
    assert first == same != other


@pytest.mark.parametrize(
    ("task", "predictions", "metric"),
    [
        ("classify", pandas.Series(["up"] * 6), ("accuracy", 0.5)),
        ("ner", [{"tags": row["ner_tags"]} for row in ROWS["ner"]], ("f1", 1)),
        ("squad", pandas.DataFrame({"id": [f"q{n}" for n in range(6)], "answer": "oslo"}), ("f1", 50)),
    ],
)
def test_predictions_in_memory_are_scored(task, predictions, metric):
    assert evaluate(task, predictions=predictions, data=pandas.DataFrame(ROWS[task]))[metric[0]] == metric[1]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pandas.DataFrame({"text": ["a", np.nan], "label": "x"}), "DataFrame of 2 rows, row 2: the text is missing"),
        ([{"text": "a"}, "b"], "row 2 is not a mapping"),
        (pandas.DataFrame([["a", "b"]], columns=["text", "text"]), "two columns named 'text'"),
        (pandas.DataFrame({"text": []}), "DataFrame holds no rows"),
        (["a", "b"], "list of mappings"),
        ({"text": ["a"]}, "list of mappings"),
    ],
    ids=range(6),
)
def test_bad_rows_are_explained(data, message):
    with pytest.raises(UserError, match=message):
        list(inspect("classify", data))


@pytest.mark.parametrize(
    "data",
    [pandas.DataFrame({"text": "a", "label": pandas.array([1, None])}), [{"text": "a", "label": 1}, {"text": "b"}]],
)
def test_a_row_with_a_missing_label_is_left_out_and_named(data, capsys):
    assert list(inspect("classify", data, rows=True)) == [{"text": "a", "label": "1"}]
    assert "of 2 rows, row 2." in capsys.readouterr().err
