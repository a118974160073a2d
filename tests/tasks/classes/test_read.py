import json
import random

import pytest

from hf_bert_repro import UserError, evaluate, inspect
from hf_bert_repro.recipe.finetune import DataSettings
from hf_bert_repro.tasks.catalogue import TASKS
from hf_bert_repro.tasks.data.splits import read_split
from hf_bert_repro.tasks.training_data import TrainingFiles, read_training_data
from tests.support.tasks import rows_of, summary_of, write_csv, write_jsonl

HALVES = {"good": 4, "bad": 4}


def table(*labels):
    return [{"text": f"text {number}", "label": label} for number, label in enumerate(labels)]


def labels_of(data, **flags):
    return [row["label"] for row in rows_of("classify", data, **flags)]


@pytest.mark.parametrize(
    ("name", "labels", "several", "first"),
    [
        ("multi_hot_list.csv", {"0": 3, "1": 4, "2": 4}, True, "Rain delays the cup final"),
        ("missing_label_key.json", {"sport": 3, "money": 4}, True, "Rain delays the cup final"),
        ("float_labels.csv", {"0": 4, "1": 4}, False, "The kettle boils fast and looks smart"),
        ("label_studio_classes.json", HALVES, False, "The kettle boils fast and looks smart"),
        ("label_studio_min_multi.json", HALVES | {"other": 2}, True, "The kettle boils fast and looks smart"),
        ("pairs_array.json", HALVES, False, "The kettle boils fast and looks smart"),
        ("fasttext_commas.txt", HALVES, False, "Well, the kettle boils fast and looks smart"),
        ("at_separator.txt", HALVES, False, "The café kettle boils fast and looks smart ."),
        ("backslash_quotes.csv", HALVES, False, 'The kettle boils fast and looks smart, it says "new" on it'),
        ("single_quoted.csv", {"good": 6, "bad": 5}, False, 'The lid says "hot"; it is'),
    ],
)
def test_files_as_users_bring_them(cases, name, labels, several, first):
    summary = summary_of("classify", cases / name)
    assert (summary["labels"], summary["multi_label"]) == (labels, several)
    assert rows_of("classify", cases / name)[0]["text"] == first


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([[1, 0, 1], [0, 0, 0]], [["0", "2"], []]),
        (["[1. 0. 1.]", "[0. 1. 0.]"], [["0", "2"], ["1"]]),
        ([[True, False], [False, True]], ["0", "1"]),
        ([[0, 1], [1]], [["0", "1"], ["1"]]),
        ([[0, 2], [1, 2]], [["0", "2"], ["1", "2"]]),
        ([["x"], ["y"]], ["x", "y"]),
        (["['x']", "['y']"], ["x", "y"]),
        ([{"x": 1.0, "y": 0.0}, {"x": 0.0, "y": 1.0}], ["x", "y"]),
        ([{"x": True}, {"x": False}], ["x", "not x"]),
        ([[{"label": 3, "user": 1}], [{"label": 4, "user": 1}]], ["3", "4"]),
        (["1.0", "1.10", "2.0"], ["1.0", "1.10", "2.0"]),
        (["[1]", "x"], ["[1]", "x"]),
    ],
)
def test_forms_of_a_label_cell(cells, expected):
    assert labels_of(table(*cells)) == expected


def test_lists_of_one_label_take_several_if_the_user_or_the_validation_data_says_so():
    train = table(["x"], ["y"])
    assert labels_of(train, label_separator="|") == [["x"], ["y"]]
    read = read_training_data(TASKS["classify"], TrainingFiles(None, train, table(["x", "y"])), DataSettings())
    assert read.train.golds == [("x",), ("y",)]
    assert evaluate("classify", predictions=[{"labels": ["x"]}, {"labels": []}], data=train)["accuracy"] == 0.5
    assert evaluate("classify", predictions=[{"label": "x"}, {"label": "y"}], data=train)["accuracy"] == 1


@pytest.mark.parametrize(
    ("data", "warning"),
    [
        ("hash_labels.csv", "--label-separator '#'"),
        ("minus_one_labels.jsonl", "The label -1 is read as a class, in 1 of"),
        ("missing_label_key.json", "read as having none: 2"),
        (table(["x"], ["y"], []), "but 1 have none"),
        (table(*(f"remark {letter}" for letter in "abcdefgh")), "'label' seems to hold texts or ids"),
        (table(-1, 0, 1, -1, 0, 1), ""),
        (table("C", "C#", "C++"), ""),
    ],
)
def test_labels_that_may_mean_something_else(cases, capsys, data, warning):
    summary_of("classify", cases / data if isinstance(data, str) else data)
    said = capsys.readouterr().err
    assert warning in said if warning else not said
    assert "regress" not in said


def test_rows_that_a_class_label_marks_as_unlabelled_are_counted(tmp_path):
    from datasets import ClassLabel, Dataset

    data = Dataset.from_list(table(0, -1, 1)).cast_column("label", ClassLabel(names=["no", "yes"]))
    data.to_parquet(tmp_path / "a.parquet")
    summary = summary_of("classify", tmp_path / "a.parquet")
    assert (summary["examples"], summary["unlabelled"], summary["labels"]) == (2, 1, {"no": 1, "yes": 1})


@pytest.mark.parametrize(
    "text",
    [
        "__label__a __label__b Hot, and wet\n__label__b Cold\n",
        "Hot, and wet __label__a __label__b\n\nCold __label__b\n",
        "__label__a __label__b , Hot, and wet\n__label__b\tCold\n",
        '["Hot, and wet", ["a", "b"]]\n["Cold", ["b"]]\n',
        '[["text", "label"], ["Hot, and wet", ["a", "b"]], ["Cold", ["b"]]]',
        'id,text,label,Comments\n1,"Hot, and wet",a#b,\n2,Cold,b,\n',
    ],
)
def test_other_files_of_several_labels(tmp_path, text):
    (path := tmp_path / ("a.json" if text[0] == "[" else "a.txt")).write_text(text)
    rows = [(row["text"], row["label"]) for row in rows_of("classify", path)]
    assert rows == [("Hot, and wet", ["a", "b"]), ("Cold", ["b"])]


def test_a_folder_for_each_class(tmp_path, capsys):
    for split in ("train", "test"):
        for name, text in {
            "pos/1.txt": "Fine.\nTruly.",
            "neg/2.txt": "Poor.",
            "unsup/3.txt": "Eh.",
            "urls": "x",
        }.items():
            (tmp_path / split / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / split / name).write_text(text)
    assert rows_of("classify", tmp_path / "train") == [
        {"id": "neg/2.txt", "text": "Poor.", "label": "neg"},
        {"id": "pos/1.txt", "text": "Fine.\nTruly.", "label": "pos"},
    ]
    assert "Not read: unsup, urls" in capsys.readouterr().err
    assert [(each["split"], each["examples"]) for each in inspect("classify", tmp_path)] == [("train", 2), ("test", 2)]


def test_folders_of_splits_are_not_classes(tmp_path):
    for split in ("train", "test"):
        (tmp_path / split).mkdir()
        (tmp_path / split / "1.txt").write_text("Fine.")
    with pytest.raises(UserError, match="name the files themselves"):
        rows_of("classify", tmp_path)


def test_a_data_set_that_was_saved_to_disk(tmp_path):
    from datasets import ClassLabel, Dataset, DatasetDict, load_from_disk
    from pyarrow import feather

    data = Dataset.from_list(table(0, 1, 1)).cast_column("label", ClassLabel(names=["no", "yes"]))
    DatasetDict(train=data, validation=data.select([2, 0])).save_to_disk(
        tmp_path / "d", num_shards={"train": 2, "validation": 1}
    )
    load_from_disk(tmp_path / "d").map(lambda row: row)  # which leaves its cache in the folder
    assert labels_of(tmp_path / "d") == ["no", "yes", "yes", "yes", "no"]
    assert labels_of(tmp_path / "d" / "validation") == ["yes", "no"]
    assert summary_of("pretrain", tmp_path / "d")["documents"] == 5
    feather.write_feather(data.data.table, tmp_path / "a.feather")
    assert labels_of(tmp_path / "a.feather") == ["no", "yes", "yes"]


@pytest.mark.parametrize("label", ["label", "mood"])
@pytest.mark.parametrize(
    "stamp", ["2025-01-0{} 10:00:00", "Wednesday, September {}, 2025", "https://example.org/notes/{}", "2025年1月{}日"]
)
def test_dates_and_addresses_are_not_the_text(tmp_path, stamp, label):
    remarks = ["too slow", "very good", "too slow", "fine work", "not bad", "very good"]
    rows = [[stamp.format(number), remark, "ab"[number % 2]] for number, remark in enumerate(remarks, 1)]
    summary = summary_of("classify", write_csv(tmp_path / "a.csv", [["created", "remark", label], *rows]))
    assert (summary["text_column"], summary["label_columns"]) == ("remark", [label])


def test_predictions_with_repeated_ids_must_be_in_order(tmp_path):
    rows = [row | {"id": name} for row, name in zip(table("x", "y", "z"), "aab", strict=True)]
    assert evaluate("classify", predictions=rows, data=rows)["accuracy"] == 1
    with pytest.raises(UserError, match="ids such as 'a' repeat"):
        evaluate("classify", predictions=write_jsonl(tmp_path / "p.jsonl", rows[::-1]), data=rows)


def task(text, *annotations):
    def result(choices):
        return [{"from_name": name, "value": {"choices": [choice]}} for name, choice in choices.items()]

    made = [{"result": result(choices), **marks} for choices, marks in annotations]
    return {"data": {"review": text, "label": "imported"}, "annotations": made}


def test_label_studio_gives_what_was_annotated(tmp_path, capsys):
    tasks = [
        task("a", ({"mood": "up"}, {"ground_truth": True}), ({"mood": "down"}, {})),
        task("b", ({"mood": "up"}, {"updated_at": "2025-01"}), ({"mood": "down"}, {"updated_at": "2025-02"})),
        task("c"),
        task("d", ({}, {"was_cancelled": True})),
    ]
    (path := tmp_path / "a.json").write_text(json.dumps(tasks))
    assert rows_of("classify", path) == [{"text": "a", "label": "up"}, {"text": "b", "label": "down"}]
    said = capsys.readouterr().err
    assert "left out: 2" in said
    assert "Annotations of one task differ" in said
    tasks = [task("a", ({"mood": "up", "topic": "x"}, {})), task("b", ({"mood": "up", "topic": "y"}, {}))]
    with pytest.raises(UserError, match=r"label: mood, topic\. Name it"):
        labels_of(tasks)
    assert labels_of(tasks, label_column="topic") == ["x", "y"]
    with pytest.raises(UserError, match="row 2 is not as Label Studio writes it"):
        labels_of([tasks[0], {"data": {}, "annotations": [{"result": 7}]}])


@pytest.mark.parametrize(
    ("tasks", "expected"),
    [
        ([{"accept": ["x"]}, {"accept": ["y"]}, {"accept": []}], ["x"]),
        ([{"label": "x"}] * 3, ["x", "not x"]),
        ([{"label": "x"}, {"label": "y"}, {"label": "y"}], ["x"]),
    ],
)
def test_prodigy_gives_only_what_was_answered(tasks, expected):
    answered = list(zip(tasks, ("accept", "reject", "ignore"), strict=True)) * 2
    rows = [each | {"text": f"text {number}", "answer": answer} for number, (each, answer) in enumerate(answered)]
    assert labels_of(rows) == expected * 2
    assert summary_of("classify", rows)["unlabelled"] == 6 - 2 * len(expected)


def test_spacy_s_classes_and_a_column_of_answers_that_is_not_prodigy_s(tmp_path):
    pairs = [["a", {"cats": {"x": 1, "y": 0}, "entities": [[0, 1, "X"]]}], ["b", {"cats": {"x": 0, "y": 1}}]]
    assert labels_of(write_jsonl(tmp_path / "a.jsonl", pairs)) == ["x", "y"]
    assert labels_of([{"text": "a", "answer": "accept"}, {"text": "b", "answer": "reject"}]) == ["accept", "reject"]


def test_spans_are_not_classes(cases):
    with pytest.raises(UserError, match="Use the task ner"):
        rows_of("classify", cases / "doccano_spans.jsonl")


@pytest.mark.parametrize("share_with_none", [0, 0.3, 0.9])
@pytest.mark.parametrize("cell", ["sport|news", '["sport", "news"]'])
def test_rows_that_nobody_has_reached_are_not_rows_without_labels(tmp_path, share_with_none, cell):
    def read(cells):
        path = write_csv(
            tmp_path / "rows.csv", [("text", "label"), *((f"row {n}", own) for n, own in enumerate(cells))]
        )
        settings = DataSettings(label_separator="|" if "|" in cell else None, combine=True)
        return read_split(TASKS["classify"], "train", [path], settings)

    draw = random.Random(0)
    done = [cell, *("" if draw.random() < share_with_none else cell for _ in range(300)), cell]
    expected = [("sport", "news") if own else () for own in done]
    assert read(done).golds == expected
    for cells in (done + [""] * 500, [""] * 500 + done):
        assert (read(cells).golds, len(read(cells).unlabelled)) == (expected, 500)
    if cell == "sport|news":
        assert read([cell, *["[]"] * 500]).golds == [("sport", "news"), *[()] * 500]
