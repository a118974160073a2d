"""What is written is read back by other libraries."""

import random
import tracemalloc
import zipfile
from datetime import UTC, date, datetime

import numpy as np
import pytest

from hf_bert_repro import UserError
from hf_bert_repro.io.writing import WRITERS, write_table
from tests.support.files import read_back

AWKWARD = ["007", "=1+1", "{=A1}", "+4", "@a", "1e5", "NA", "http://a.example", "<r><t>a</t></r>", "_x0041_", "北京😀"]


@pytest.mark.parametrize("ending", WRITERS)
def test_text_stays_text(tmp_path, ending):
    chance = random.Random(0)
    mixed = ["".join(chance.choices([*AWKWARD, *" \t\n\",;'\\&<é"], k=chance.randint(1, 5))) for _ in range(200)]
    rows = [{"=z": text, "a": text[::-1]} for text in AWKWARD + mixed]
    path = tmp_path / f"a{ending}"
    assert write_table(path, iter(rows)) == len(rows)
    assert [list(row.items()) for row in read_back(path)] == [list(row.items()) for row in rows]
    assert list(tmp_path.iterdir()) == [path]
    if ending == ".xlsx":
        sheet = zipfile.ZipFile(path).read("xl/worksheets/sheet1.xml")
        assert b"<f>" not in sheet
        assert b"<hyperlink" not in sheet


def test_a_workbook_has_types_where_excel_keeps_the_value(tmp_path):
    kept = {"count": 7, "share": 0.25, "yes": True, "day": date(2020, 2, 29), "at": datetime(2020, 1, 2, 3, 4, 5)}
    spelt = {"id": 1234567890123456789, "old": date(1850, 1, 1), "zone": datetime(2020, 1, 1, tzinfo=UTC)}
    write_table(tmp_path / "a.xlsx", [kept | spelt | {"list": ["é", np.int64(1)], "none": float("nan")}])
    expected = kept | {name: str(value) for name, value in spelt.items()} | {"list": '["é", 1]', "none": ""}
    assert read_back(tmp_path / "a.xlsx") == [expected]


def test_late_rows_can_bring_columns_and_types(tmp_path, monkeypatch):
    monkeypatch.setattr("hf_bert_repro.io.writing.spool._BATCH_BYTES", 1)
    first = {"late": None, "wider": 1, "mixed": 1, "big": 2**60 + 1, "spans": [], "empty": {}}
    second = {"late": "a", "wider": 0.5, "mixed": "007", "big": 0.5, "spans": [{"at": 1}], "empty": {}, "new": True}
    for ending in (".parquet", ".csv"):
        write_table(tmp_path / f"a{ending}", [first, second])
    assert read_back(tmp_path / "a.parquet") == [
        first | {"mixed": "1", "big": str(2**60 + 1), "empty": "{}", "new": None},
        second | {"big": "0.5", "empty": "{}"},
    ]
    assert [row["new"] for row in read_back(tmp_path / "a.csv")] == ["", "True"]


@pytest.mark.parametrize("ending", WRITERS)
def test_no_rows_give_an_empty_table(tmp_path, ending):
    assert write_table(tmp_path / f"a{ending}", [], ["text"]) == 0
    assert read_back(tmp_path / f"a{ending}") == []


@pytest.mark.parametrize(
    ("name", "rows", "message"),
    [
        ("a.xlsx", [{"a": 1}] * 4, "more rows than the 3 that a sheet holds"),
        ("a.xlsx", [dict.fromkeys(map(str, range(16_385)))], "more columns"),
        ("a.xlsx", [{"a": ""}, {"a": "x" * 32_768}], "Row 2 has 32,768 characters in 'a'"),
        ("a.xls", [], "must end in one of"),
    ],
)
def test_what_does_not_fit_is_refused_and_the_old_file_stays(tmp_path, monkeypatch, name, rows, message):
    monkeypatch.setattr("hf_bert_repro.io.writing.workbook.MAX_ROWS", 3)
    (path := tmp_path / name).write_text("earlier")
    with pytest.raises(UserError, match=message):
        write_table(path, rows)
    assert (path.read_text(), list(tmp_path.iterdir())) == ("earlier", [path])


@pytest.mark.parametrize("ending", WRITERS)
def test_memory_stays_flat(tmp_path, monkeypatch, ending):
    monkeypatch.setattr("hf_bert_repro.io.writing.spool._BATCH_BYTES", 50_000)
    write_table(tmp_path / f"a{ending}", [{"text": "imports"}])
    tracemalloc.start()
    write_table(tmp_path / f"a{ending}", ({"text": str(number) * 5000} for number in range(100, 400)))  # 4.5 MB
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1_500_000
