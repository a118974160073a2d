import json
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hf_bert_repro import UserError
from tests.support.files import write_xlsx
from tests.support.tasks import rows_of, summary_of, write_csv, write_jsonl

REVIEWS = [
    {"text": "The café's crème brûlée was superb", "label": "positive"},
    {"text": "Waited an hour, then left", "label": "negative"},
    {"text": "NA", "label": "negative"},
    {"text": 'She said "never again"', "label": "negative"},
    {"text": "Worth every cent", "label": "positive"},
    {"text": "null", "label": "positive"},
]


@pytest.mark.parametrize("name", ["reviews.csv", "reviews_excel.csv", "reviews_utf16.txt"])
def test_a_table_reads_alike_however_it_was_saved(cases, name):
    assert rows_of("classify", cases / name) == REVIEWS


def test_other_formats_read_alike(tmp_path):
    import pyarrow as pa
    from pyarrow import parquet

    parquet.write_table(pa.Table.from_pylist(REVIEWS), tmp_path / "a.parquet")
    (tmp_path / "a.json").write_text(json.dumps(REVIEWS))
    write_jsonl(tmp_path / "a.jsonl", REVIEWS)
    write_xlsx(tmp_path / "a.xlsx", {"Sheet": [["text", "label"], *(list(row.values()) for row in REVIEWS)]})
    assert [rows_of("classify", path) for path in tmp_path.iterdir()] == [REVIEWS] * 4


@pytest.mark.parametrize("encoding", [None, "big5"])
def test_big5(cases, encoding):
    rows = rows_of("classify", cases / "reviews_big5.csv", encoding=encoding)
    assert [row["label"] for row in rows] == ["好評", "負評", "好評", "負評"]
    assert rows[0]["text"].startswith("這家餐廳")


def test_labels_are_names(cases):
    assert [row["label"] for row in rows_of("classify", cases / "labels_as_names.csv")] == ["01", "1", "001", "None"]


def test_a_missing_label_is_named_by_its_line(cases, cli):
    code, out, err = cli("inspect", "classify", cases / "missing_label.csv", "--rows")
    assert (code, [json.loads(line)["label"] for line in out.splitlines()]) == (0, ["yes", "no"])
    assert f"Rows with no label, which are left out: 1. The first is at {cases / 'missing_label.csv'}, line 3." in err


def test_bare_quotes_are_kept(cases):
    rows = rows_of("classify", cases / "bare_quotes.tsv")
    assert [row["text"] for row in rows] == ["The road closed.", '"We will rebuild, she said.', "Prices rose."]
    assert rows[2]["text_pair"] == 'A 12" pipe burst.'


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(st.lists(st.tuples(st.text('ab ,;"\n\t好[]', min_size=1), st.sampled_from(["NA", "01", "1"])), min_size=1))
def test_any_text_survives_a_csv_file(rows):
    with tempfile.TemporaryDirectory() as folder:
        path = write_csv(Path(folder, "a.csv"), [("text", "label"), *rows])
        assert [(row["text"], row["label"]) for row in rows_of("classify", path)] == rows


def test_several_bad_rows_are_named_at_once(tmp_path):
    path = write_csv(tmp_path / "a.csv", [("text", "score"), ("a", 1), *[("b", "high")] * 7])
    with pytest.raises(UserError, match=r"(?s)line 3: 'high' is not a number.*line 7.*2 more"):
        rows_of("regress", path)


def test_a_malformed_glue_row_is_named(tmp_path):
    (tmp_path / "dev.tsv").write_text("sentence\tlabel\na\t1\nno label\nb\t0\n")
    with pytest.raises(UserError, match="line 3 has 1 cell"):
        rows_of("sst2", tmp_path)


def test_a_glue_label_must_be_one_of_the_task(tmp_path):
    with pytest.raises(UserError, match=r"line 2: '2' is not a label of sst2"):
        rows_of("sst2", write_csv(tmp_path / "a.csv", [("sentence", "label"), ("a", 2)]))


def test_a_file_of_another_glue_task_is_refused(tmp_path):
    with pytest.raises(UserError, match="rte reads the columns sentence1 and sentence2"):
        rows_of("rte", write_csv(tmp_path / "a.csv", [("sentence", "label"), ("a", 1)]))


def test_official_glue_layouts(tmp_path):
    (tmp_path / "cola.tsv").write_text("gj04\t1\t\tIt works.\ngj04\t0\t*\tWorks it.\n")
    assert rows_of("cola", tmp_path / "cola.tsv")[1] == {"text": "Works it.", "label": "unacceptable"}
    (tmp_path / "mnli.tsv").write_text(
        "index\tsentence1\tsentence2\tlabel1\tgold_label\n7\ta\tb\tneutral\tentailment\n"
    )
    assert rows_of("mnli", tmp_path / "mnli.tsv") == [{"id": "7", "text": "a", "text_pair": "b", "label": "entailment"}]


def test_decimal_commas(tmp_path):
    path = write_csv(tmp_path / "a.csv", [("text", "price"), ("a", "4,750"), ("b", "0,5")], delimiter=";")
    assert [row["label"] for row in rows_of("regress", path)] == [4.75, 0.5]
    path = write_csv(tmp_path / "b.csv", [("sentence1", "sentence2", "score"), ("a", "b", "4,750")], delimiter=";")
    assert rows_of("stsb", path)[0]["label"] == 4.75


PROSE = ["The soup was cold again", "We will come back soon", "Nobody took our order", "A lovely quiet evening"]


@pytest.mark.parametrize(
    ("header", "columns"),
    [
        (["id", "Review", "Sentiment", "shop"], ("Review", ["Sentiment"])),
        (["", "what they said", "mood"], ("what they said", ["mood"])),
        (["index", "評論", "標籤"], ("評論", ["標籤"])),
        (None, ("2", ["3"])),
    ],
)
def test_columns_are_inferred(tmp_path, header, columns):
    rows = [[i, text, "ab"[i % 2], "x"][: len(header or "123")] for i, text in enumerate(PROSE)]
    summary = summary_of("classify", write_csv(tmp_path / "a.csv", [header, *rows] if header else rows))
    assert (summary["text_column"], summary["label_columns"], summary["examples"]) == (*columns, 4)


def test_ambiguous_columns_need_flags(tmp_path):
    path = write_csv(tmp_path / "a.csv", [["ask", "reply", "mood", "shop"], *([t, t[::-1], "a", "b"] for t in PROSE)])
    with pytest.raises(UserError, match="--text-column"):
        rows_of("classify", path)
    with pytest.raises(UserError, match=r"label: mood, shop.*--label-column"):
        rows_of("classify", path, text_column="ask", pair_column="reply")
    with pytest.raises(UserError, match="no column 'moods'"):
        rows_of("classify", path, text_column="ask", label_column="moods")
    row = rows_of("classify", path, text_column="ASK", pair_column="reply", label_column="shop")[0]
    assert row == {"text": PROSE[0], "text_pair": PROSE[0][::-1], "label": "b"}


def test_a_column_named_1_is_a_row_index_only_in_first_place(tmp_path):
    path = write_csv(tmp_path / "a.csv", [["", "text", "0", "2"], [7, "a", 0, 1]])
    assert rows_of("classify", path)[0]["label"] == ["2"]
    path = write_csv(tmp_path / "b.csv", [["text", "0", "1", "2"], ["a", 0, 1, 1]])
    assert rows_of("classify", path)[0]["label"] == ["1", "2"]


@pytest.mark.parametrize(
    ("task", "flags", "message"),
    [
        ("regress", {"label_separator": "|"}, "takes no --label-separator"),
        ("squad", {"label_column": ["text", "label"]}, "takes one label column"),
        ("ner", {"pair_column": "text"}, "Leave out --pair-column"),
        ("swag", {"pair_column": "text"}, "Leave out --pair-column"),
        ("pretrain", {"label_column": "label"}, "no pairs or labels"),
    ],
)
def test_a_flag_that_the_task_would_ignore_is_refused(cases, task, flags, message):
    with pytest.raises(UserError, match=message):
        rows_of(task, cases / "reviews.csv", **flags)


def test_every_form_of_several_labels(tmp_path):
    expected = [{"text": "a", "label": ["x", "y"]}, {"text": "b", "label": ["y"]}, {"text": "c", "label": []}]
    flags = write_csv(tmp_path / "flags.csv", [["text", "x", "y"], ["a", 1, 1], ["b", 0, 1], ["c", 0, 0]])
    listed = write_csv(tmp_path / "listed.csv", [["text", "labels"], *(row.values() for row in expected)])
    joined = write_csv(tmp_path / "joined.csv", [["text", "labels"], ["a", "x | y"], ["b", "y"], ["c", ""]])
    for path in (flags, listed, write_jsonl(tmp_path / "a.jsonl", expected)):
        assert rows_of("classify", path) == expected
    assert rows_of("classify", joined, label_separator="|") == expected


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"text": None, "label": "a"}, "line 2: the text is missing"),
        ({"text": ["a"], "label": "a"}, "line 2: the text is a list"),
        ({"text": "a", "label": {"b": 1}}, "line 2: the label is a dict"),
    ],
)
def test_bad_json_rows(tmp_path, row, message):
    with pytest.raises(UserError, match=message):
        rows_of("classify", write_jsonl(tmp_path / "a.jsonl", [REVIEWS[0], row]))


def test_an_empty_text_is_kept_and_reported(tmp_path, capsys):
    path = write_csv(tmp_path / "a.csv", [("text", "label"), ("a", "x"), ("", "y")])
    assert summary_of("classify", path).items() >= {"examples": 2, "empty_texts": 1}.items()
    assert "line 3" in capsys.readouterr().err


def test_a_column_of_empty_texts_is_refused(tmp_path):
    with pytest.raises(UserError, match="Every row"):
        rows_of("classify", write_csv(tmp_path / "a.csv", [("text", "label"), ("", "x"), (" ", "y")]))
