"""JSON, spreadsheets, Parquet and data sets. Local folders stand in for the Hub; `datasets` reads both alike."""

import gzip
import json
import os

import pytest

from hf_bert_repro import inspect
from hf_bert_repro.errors import UserError
from hf_bert_repro.io import files, json_text
from hf_bert_repro.io.tables import HubSplit, open_table, spreadsheet
from tests.support.files import write_xlsx
from tests.support.hub_datasets import local_data_hub
from tests.support.hub_server import Repository

ROWS = [{"text": "café", "label": 1}, {"text": "NA", "label": 0}]
GRID = [["text", "label"], ["café", 1], ["01", 0.1 + 0.2]]


def values(table):
    return [row.values for row in table]


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(ROWS),
        json.dumps(ROWS, indent=2),
        "\n\n".join(map(json.dumps, ROWS)),
        "".join(json.dumps(row, indent=2) for row in ROWS),
        json.dumps([ROWS[0], {"LABEL": 0, " Text": "NA"}]),
        json.dumps({"version": 1, "data": ROWS}),
        json.dumps({"a": ROWS[0], "b": ROWS[1]}),
        json.dumps({"text": ["café", "NA"], "label": [1, 0]}),
        json.dumps({"text": {"0": "café", "1": "NA"}, "label": {"0": 1, "1": 0}}),
        json.dumps({"columns": ["text", "label"], "index": [0, 1], "data": [["café", 1], ["NA", 0]]}),
    ],
    ids=range(10),
)
@pytest.mark.parametrize("name", ["a.JSON.gz", "a"])
def test_json_shapes(tmp_path, name, text):
    (tmp_path / name).write_bytes(gzip.compress(text.encode()))
    assert values(open_table(tmp_path / name)) == ROWS


@pytest.mark.parametrize("record", [{"tokens": ["a"], "tags": ["O"]}, {"text": "a", "spans": [{"start": 0}]}])
def test_a_lone_record_is_one_row(tmp_path, record):
    (tmp_path / "a.json").write_text(json.dumps(record))
    assert values(open_table(tmp_path / "a.json")) == [record]


def test_json_rows_have_every_column_and_know_their_line(tmp_path):
    path = tmp_path / "a.jsonl"
    path.write_text('{"text": "a"}\n\n{"label": "b"}\n')
    assert list(open_table(path)) == [
        (f"{path}, line 1", {"text": "a", "label": None}),
        (f"{path}, line 3", {"text": None, "label": "b"}),
    ]
    path.write_text('{"text": "a"}\n7\n')
    with pytest.raises(UserError, match="line 2 is not a JSON object"):
        open_table(path)


def test_a_sheet_reads_as_its_csv_would_wherever_the_table_stands(tmp_path):
    rows = [[], [None, "Shop data"], [], *([None, *row] for row in GRID)]
    table = open_table(write_xlsx(tmp_path / "a.xlsx", {"Empty": [], "Notes": [["By Ann"]], "Data": rows}))
    assert values(table) == [{"text": "café", "label": "1"}, {"text": "01", "label": "0.3"}]
    assert next(iter(table)).where.endswith("a.xlsx, row 5")
    assert table.describe()["sheet"] == "Data"


def test_workbooks_that_cannot_be_read(tmp_path, monkeypatch):
    path = tmp_path / "a.xlsx"
    with pytest.raises(UserError, match=r"several sheets with data \('train', 'test'\)"):
        open_table(write_xlsx(path, {"train": GRID, "test": GRID}))
    with pytest.raises(UserError, match="is empty"):
        open_table(write_xlsx(path, {"Sheet": []}))
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(UserError, match="not a readable workbook"):
        open_table(path)
    monkeypatch.setattr(spreadsheet, "MAX_CELLS", 100)
    with pytest.raises(UserError, match="4 rows by 26 columns"):
        open_table(write_xlsx(path, {"Sheet": [*GRID, [None] * 25 + ["stray"]]}))


def test_a_pipe_is_refused_without_waiting_on_it(tmp_path):
    os.mkfifo(tmp_path / "a.csv")
    with pytest.raises(UserError, match="is a pipe"):
        open_table(tmp_path / "a.csv")


def test_parquet_and_data_sets_keep_their_class_names(tmp_path):
    from datasets import ClassLabel, Dataset, Features, List, Value

    rows = [{**row, "tags": [0, 1]} for row in ROWS] * 300
    label, tag = ClassLabel(names=["bad", "good"]), ClassLabel(names=["O", "B-X"])
    path = tmp_path / "train.parquet"
    Dataset.from_list(rows, Features(text=Value("string"), label=label, tags=List(tag))).to_parquet(path)
    for table in [open_table(path), open_table(HubSplit(str(tmp_path), None, "train"))]:
        assert values(table) == values(table) == rows
        assert table.class_names == {"label": ["bad", "good"], "tags": ["O", "B-X"]}
        assert list(table.cells("label"))[-1] == (f"{table.name}, row 600", 0)
    with pytest.raises(UserError, match=r"no split 'test'\. It has: train"):
        open_table(HubSplit(str(tmp_path), None, "test"))

    path.write_bytes(path.read_bytes()[:-50])
    with pytest.raises(UserError, match="not a whole Parquet file"):
        open_table(path)
    with pytest.raises(UserError, match="could not be read"):
        list(open_table(HubSplit(str(tmp_path), None, "train")))


@pytest.mark.parametrize(
    ("name", "opening", "item", "message"),
    [
        ("a.jsonl.gz", "[", '{"text": "a"},', "line 2 is (longer than|past) the limit of 1,000"),
        ("a.jsonl.gz", '{"text": "', "a", "line 2 is longer than the limit of 1,000,000 characters"),
        ("a.json.gz", '{"text": "a", "more": [', "[],", "line 2 starts a JSON value past the limit of 1,000 commas"),
    ],
)
def test_a_huge_record_is_refused_before_its_end_is_read(tmp_path, monkeypatch, name, opening, item, message):
    monkeypatch.setattr(files, "MAX_LINE", 1_000_000)
    monkeypatch.setattr(json_text, "MAX_PARTS", 1000)
    text = '{"text": "a"}\n' + opening + item * (5_000_000 // len(item))
    (tmp_path / name).write_bytes(gzip.compress(text.encode())[:-10])
    with pytest.raises(UserError, match=message):
        list(open_table(tmp_path / name))


def test_a_line_that_is_an_array_of_countless_records_is_refused_before_any_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(json_text, "MAX_PARTS", 1000)
    (tmp_path / "a.jsonl").write_text(json.dumps([[0]] * 1000))
    with pytest.raises(UserError, match="line 1 is past the limit of 1,000 commas"):
        open_table(tmp_path / "a.jsonl")


def test_a_hub_data_set_with_only_a_script_is_read_from_its_parquet_copy(tmp_path, monkeypatch):
    from pyarrow import Table, parquet

    def file(rows):
        parquet.write_table(Table.from_pylist(rows), tmp_path / "a.parquet")
        return (tmp_path / "a.parquet").read_bytes()

    copy = "someone/old@refs/convert/parquet"
    with local_data_hub(monkeypatch, tmp_path) as hub:
        hub.repositories["someone/old"] = Repository(files={"old.py": b"raise SystemExit", "README.md": b"Old"})
        hub.repositories[copy] = Repository(
            files={"en/train/0000.parquet": file(ROWS), "fr/train/0000.parquet": file(ROWS[:1])}
        )
        with pytest.raises(UserError, match=f"loading script.*name it as {copy}"):
            list(inspect("classify", "someone/old"))
        with pytest.raises(UserError, match="has the configs en, fr"):
            list(inspect("classify", copy))
        assert [(each["split"], each["examples"]) for each in inspect("classify", f"{copy}:en")] == [("train", 2)]
