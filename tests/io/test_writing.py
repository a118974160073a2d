"""What is written is read back by other libraries."""

import codecs
import csv
import random
import sys
import tracemalloc
import zipfile
from datetime import UTC, date, datetime

import numpy as np
import pytest

from hf_bert_repro import UserError
from hf_bert_repro.io.tables import open_table
from hf_bert_repro.io.writing import WRITERS, choose_writer, write_table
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


def cells_of(path, separator=","):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file, delimiter=separator))


def values_of(path):
    return [row.values for row in open_table(path)]


@pytest.mark.parametrize(("ending", "separator"), [(".csv", ","), (".tsv", "\t")])
def test_no_cell_is_a_formula_and_our_reader_gets_the_text_back(tmp_path, ending, separator):
    chance = random.Random(0)
    pieces = [*"=+-@＝ \t\n'\"\u2060", "2+3", "SUM(A1)", "北京"]
    texts = ["=2+3", "-2+3", "+cmd|' /C calc'!A0", "@SUM(1)", " =1", "\t=1", "'=2+3", "\u2060=2+3", "\u2060a"]
    texts += ["".join(chance.choices(pieces, k=chance.randint(1, 4))) + "x" for _ in range(300)]
    rows = [{"id": str(number), "text": text, "=note": text} for number, text in enumerate(texts)]
    write_table(path := tmp_path / f"a{ending}", rows)
    cells = cells_of(path, separator)
    assert not [cell for row in cells for cell in row if cell.lstrip().startswith(tuple("=+-@＝"))]
    assert path.read_bytes().startswith(codecs.BOM_UTF8)
    assert values_of(path) == rows
    with (corrected := tmp_path / f"b{ending}").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=separator).writerows(cells[:10])
    assert values_of(corrected) == rows[:9]


def test_numbers_and_ascii_are_written_plainly(tmp_path):
    numbers = [-5, -0.3, -1e-07, "-5", "-0,3", "+4", "-.5", "-1,234.50", "-12.5%", "-$3", "-", "+"]
    write_table(tmp_path / "a.csv", [{"value": number} for number in numbers])
    assert cells_of(tmp_path / "a.csv")[1:] == [[str(number)] for number in numbers]
    assert (tmp_path / "a.csv").read_bytes().startswith(b"value\r\n")


def test_the_text_of_other_programs_files_is_not_altered(tmp_path):
    texts = ["'=2+3", "'tis so", "=2+3", "\u200b@ada", "\u2060word"]
    (tmp_path / "a.csv").write_text("".join(f"{text},a\n" for text in ["text", *texts]), encoding="utf-8-sig")
    assert [row["text"] for row in values_of(tmp_path / "a.csv")] == texts


@pytest.mark.parametrize(
    ("name", "text", "encoding", "output", "expected", "expected_encoding"),
    [
        ("a.csv", "text;n\n北京;4,50", "utf-8-sig", "b.csv", "text;n;score\n北京;4,50;-0,25", "utf-8-sig"),
        ("a.csv", "text;n\nok;4.50", "utf-8-sig", "b.csv", "text;n;score\nok;4.50;-0.25", "utf-8-sig"),
        ("a.csv", "text,n\n北京,1", "gb18030", "b.csv", "text,n,score\n北京,1,-0.25", "utf-8-sig"),
        ("a.csv", "sep=;\ntext;n\nok;1", "ascii", "b.csv", "sep=;\ntext;n;score\nok;1;-0.25", "ascii"),
        ("a.csv", "sep=;\ntext;n\nété;1", "cp1252", "b.csv", "sep=;\ntext;n;score\nété;1;-0.25", "utf-16"),
        ("a.csv", "text\tn\n北京\t1", "utf-16", "b.csv", "text\tn\tscore\n北京\t1\t-0.25", "utf-16"),
        ("a.tsv", "text\tn\nok\t1", "ascii", "b.csv", "text,n,score\nok,1,-0.25", "ascii"),
        ("a.csv", "text;n\nok;1", "ascii", "b.tsv", "text\tn\tscore\nok\t1\t-0.25", "ascii"),
    ],
)
def test_a_file_is_written_back_as_it_came(tmp_path, name, text, encoding, output, expected, expected_encoding):
    (tmp_path / name).write_text(text, encoding=encoding)
    table = open_table(tmp_path / name, encoding=encoding if encoding in ("gb18030", "cp1252") else None)
    rows = [row.values | {"score": -0.25} for row in table]
    write_table(target := tmp_path / output, rows, writer=choose_writer(target, table))
    assert target.read_bytes() == f"{expected}\n".replace("\n", "\r\n").encode(expected_encoding)


@pytest.mark.parametrize("ending", WRITERS)
def test_a_file_has_no_name_until_it_is_whole(tmp_path, monkeypatch, ending):
    (folder := tmp_path / "output").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(folder))
    seen = []

    def writer(path, rows):
        WRITERS[ending](path, rows)
        seen.extend(folder.iterdir())

    write_table(folder / f"a{ending}", [{"text": "private"}], writer=writer)
    assert read_back(folder / f"a{ending}") == [{"text": "private"}]
    assert len(seen) == (0 if sys.platform == "linux" else 1)
