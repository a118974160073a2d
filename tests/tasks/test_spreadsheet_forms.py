"""The forms in which people keep labels in a spreadsheet, and what is said about the columns."""

import random
import zipfile

import pytest

from hf_bert_repro import UserError, evaluate
from hf_bert_repro.io.tables import open_table
from hf_bert_repro.io.writing import choose_writer, write_table
from hf_bert_repro.recipe.finetune import DataFlags, DataSettings
from hf_bert_repro.tasks.catalogue import TASKS
from hf_bert_repro.tasks.data.inputs import from_rows, read_inputs
from hf_bert_repro.tasks.data.joining import with_gaps
from hf_bert_repro.tasks.data.label_types import with_typed_labels
from hf_bert_repro.tasks.data.reading import Reading, ReadOptions
from hf_bert_repro.tasks.data.splits import read_split
from tests.support.files import write_xlsx
from tests.support.tasks import rows_of, summary_of, write_csv, write_jsonl

CLASSES = ["account", "billing", "delivery"]
TICKETS = [[f"Ticket {number} is still not solved", CLASSES[number % 3]] for number in range(12)]
CLASSIFY, NO_FLAGS = TASKS["classify"], DataFlags().settings()


def labels_of(path, **flags):
    return [row["label"] for row in rows_of("classify", path, **flags)]


@pytest.mark.parametrize(
    ("name", "each"),
    [
        ("subject_and_body.csv", 4),
        ("survey_headers.csv", 4),
        ("merged_labels.xlsx", 4),
        ("legend_sheet.xlsx", 4),
        ("second_label_column.csv", 6),
        ("row_per_label.csv", 6),
        ("bare_lists.csv", 6),
        ("x_marks.xlsx", 6),
    ],
)
def test_files_as_users_bring_them(cases, capsys, name, each):
    summary = summary_of("classify", cases / name)
    assert (summary["examples"], summary["multi_label"]) == (12, each == 6)
    assert {label.lower(): count for label, count in summary["labels"].items()} == dict.fromkeys(CLASSES, each)
    assert "Warning" not in capsys.readouterr().err


@pytest.mark.parametrize("seed", range(5))
def test_every_form_gives_the_same_sets_of_labels(tmp_path, seed):
    chance = random.Random(seed)
    sets = [CLASSES[:2], CLASSES[1:], CLASSES[::2]]
    sets += [sorted(chance.sample(CLASSES, chance.randint(1, 3))) for _ in range(12)]
    rows = [(f"Ticket {number} is open", labels) for number, labels in enumerate(sets)]
    forms = [
        [["text", *CLASSES], *([text, *(yes if name in labels else no for name in CLASSES)] for text, labels in rows)]
        for yes, no in [("X", ""), (1, ""), ("Yes", "No"), ("✓", "x"), ("TRUE", "FALSE"), ("是", "否")]
    ]
    for header in (["label", "label2", "label3"], ["Topic 1", "Topic 2", "Topic 3"]):
        forms.append([["text", *header], *([text, *labels, "", ""][:4] for text, labels in rows)])
    forms.append([["text", "label"], *([text, name] for text, labels in rows for name in labels)])
    for pattern, mark in [("[{}]", ", "), ("{{{}}}", ","), ("[{}]", "; ")]:
        forms.append([["text", "label"], *([text, pattern.format(mark.join(labels))] for text, labels in rows)])
    for form in forms:
        assert labels_of(write_csv(tmp_path / "a.csv", form)) == sets, form


def test_a_column_that_marks_every_row_is_no_label(tmp_path):
    rows = [["text", "a", "b", "done"], *([text, "x", "x" * (label == "billing"), "Yes"] for text, label in TICKETS)]
    assert summary_of("classify", write_csv(tmp_path / "a.csv", rows))["labels"] == {"a": 12, "b": 4}


def test_a_row_with_no_mark_at_all_is_unlabelled_and_a_stray_mark_is_refused(tmp_path):
    rows = [["text", "a", "b"], ["one", "x", "x"], ["two", "", ""], ["three", 0, ""]]
    path = write_csv(tmp_path / "a.csv", rows)
    assert labels_of(path) == [["a", "b"], []]
    assert summary_of("classify", path)["unlabelled"] == 1
    with pytest.raises(UserError, match="line 5: b should be 0 or 1"):
        labels_of(write_csv(path, [*rows, ["four", "x", "maybe"]]), label_column=["a", "b"])


@pytest.mark.parametrize(
    ("column", "cells", "warning"),
    [
        ("label2", [*CLASSES * 3, *CLASSES[::-1]], "also labels in 'label2'"),  # a second opinion
        ("label2", "abcdabcdabcd", "also labels in 'label2'"),  # a subclass
        ("reply", [f"We are looking into case {n}" for n in range(12)], "--text-column text --text-column reply"),
        ("subject", ["news", "sport"] * 6, "also text in 'subject'"),
        ("label_id", "012" * 4, None),
        ("channel", ["web", "phone"] * 6, None),
    ],
)
def test_columns_that_are_not_read_are_named(tmp_path, capsys, column, cells, warning):
    rows = [["text", "label", column], *([*row, cell] for row, cell in zip(TICKETS, cells, strict=True))]
    path = write_csv(tmp_path / "a.csv", rows)
    assert [list(row.values()) for row in rows_of("classify", path)] == TICKETS
    said = capsys.readouterr().err
    assert said.count(f"reading text from column 'text', and labels from column 'label'. Not read: {column!r}.") == 1
    assert warning in said if warning else "Warning" not in said
    rows_of("classify", path, text_column="text", label_column="label")
    assert "Warning" not in capsys.readouterr().err


def test_benchmarks_and_single_rows_are_read_in_silence(tmp_path, capsys):
    rows_of("sst2", write_csv(tmp_path / "a.csv", [["sentence", "label"], ["Fine.", 1], ["Fine.", 0]]))
    reading = Reading(ReadOptions(CLASSIFY, known=DataSettings(text_column="body"), labelled=False))
    assert [example.text for _, example in from_rows([{"body": "a", "x": 1}] * 2, reading)] == ["a", "a"]
    assert not capsys.readouterr().err


def test_a_model_joins_the_columns_that_it_was_trained_on(cases, tmp_path, capsys):
    def texts(rows, known):
        reading = Reading(ReadOptions(CLASSIFY, NO_FLAGS, known, labelled=False))
        return [example.text for example in read_inputs(write_csv(tmp_path / "a.csv", rows), reading)]

    split = read_split(CLASSIFY, "train", [cases / "subject_and_body.csv"], NO_FLAGS)
    assert split.examples[2].text == "Can you ship it to my office\nSent from my phone"
    both = [["body", "subject"], ["It is late.", "My parcel"], ["Thanks.", ""]]
    assert texts(both, split.columns) == ["My parcel\nIt is late.", "Thanks."]
    assert texts(both, DataSettings(text_column="body")) == ["It is late.", "Thanks."]
    items = ["one text", {"subject": "a", "body": "b"}, {"body": "b"}]
    reading = Reading(ReadOptions(CLASSIFY, known=split.columns, labelled=False))
    assert [example.text for _, example in from_rows(items, reading)] == ["one text", "a\nb", "b"]
    assert "Warning" not in capsys.readouterr().err
    assert texts([["id", "body"], [1, "It is late."]], split.columns) == ["It is late."]
    assert "trained on 'subject' and 'body' as one text, but only 'body' is read" in capsys.readouterr().err


def test_text_columns_by_flag_and_a_subject_that_is_the_label(tmp_path):
    path = write_csv(tmp_path / "a.csv", [["a", "b", "c", "label"], ["one", "two", "three", "x"]])
    assert rows_of("classify", path, text_column=["c", "a"]) == [{"text": "three\none", "label": "x"}]
    with pytest.raises(UserError, match="ner cannot join columns"):
        rows_of("ner", path, text_column=["c", "a"])
    assert labels_of(write_csv(path, [["text", "subject"], *TICKETS[:3]])) == CLASSES
    unlabelled = write_csv(path, [["subject", "body"], *([text, "Please help me with this."] for text, _ in TICKETS)])
    assert not summary_of("classify", unlabelled)["labelled"]


@pytest.mark.parametrize(("name", "examples"), [("second_label_column.csv", 12), ("row_per_label.csv", 18)])
def test_a_stored_recipe_without_the_key_reads_the_examples_that_it_had(cases, name, examples):
    split = read_split(CLASSIFY, "train", [cases / name], DataSettings())
    assert (len(split.examples), split.multi_label) == (examples, False)


@pytest.mark.parametrize(
    ("extra", "conflicts"),
    [
        ([[TICKETS[0][0].upper() + ".", "billing"]], 1),
        ([*TICKETS, *([text, "billing"] for text, label in TICKETS if label == "account")], 4),  # they mostly agree
    ],
)
def test_mistakes_and_opinions_are_reported_and_not_merged(tmp_path, capsys, extra, conflicts):
    summary = summary_of("classify", write_csv(tmp_path / "a.csv", [["text", "label"], *TICKETS, *extra]))
    assert summary.items() >= {"examples": 12 + len(extra), "conflicting_labels": conflicts}.items()
    assert not summary["multi_label"]
    assert "a.csv, line 2." in capsys.readouterr().err


def test_sheets(tmp_path):
    data, other = [["Asked", "Team"], *TICKETS], [["text", "label"], *TICKETS[:3]]
    codes = [["Category", "Description"], *([name, f"All about {name}"] for name in CLASSES)]
    assert len(labels_of(write_xlsx(tmp_path / "a.xlsx", {"Sheet1": codes, "Sheet2": data}))) == 12
    path = write_xlsx(tmp_path / "b.xlsx", {"March": other, "April data": data})
    with pytest.raises(UserError, match=r"\('March', 'April data'\). Name the one to read with --sheet"):
        labels_of(path)
    assert [len(labels_of(path, sheet=sheet)) for sheet in ("March", "april data", "2")] == [3, 12, 12]
    with pytest.raises(UserError, match=r"no sheet 'May'\. Its sheets are: March, April data"):
        labels_of(path, sheet="May")


def merged(path, rows, *ranges):
    with zipfile.ZipFile(write_xlsx(path, {"Sheet": rows})) as book:
        parts = {name: book.read(name).decode() for name in book.namelist()}
    cells = "".join(f'<mergeCell ref="{each}"/>' for each in ranges)
    with zipfile.ZipFile(path, "w") as book:
        for name, text in parts.items():
            book.writestr(name, text.replace("</sheetData>", f"</sheetData><mergeCells>{cells}</mergeCells>"))
    return path


def test_merged_cells_away_from_the_corner_and_in_the_header(tmp_path):
    rows = [[], [None, "text", "label"], [None, "a", "x"], [None, "b"], [], [None, "c"], [None, "d", "y"]]
    summary = summary_of("classify", merged(tmp_path / "a.xlsx", rows, "C3:C5"))
    assert (summary["labels"], summary["unlabelled"]) == ({"x": 2, "y": 1}, 1)
    rows = [["Comment", "Topics"], [None, "Billing", "Delivery"], ["a", "x", "x"], ["b", None, "x"]]
    assert labels_of(merged(tmp_path / "b.xlsx", rows, "A1:A2", "B1:C1")) == [["Billing", "Delivery"], ["Delivery"]]


def test_a_survey_s_workbook_has_two_header_rows(tmp_path):
    header = [["Progress", "ResponseId", "Q1", "Q2"], ["Progress", "Response ID", "What is wrong?", "Which team?"]]
    path = write_xlsx(tmp_path / "a.xlsx", {"Sheet0": [*header, *([100, f"R_{row[0][7:9]}", *row] for row in TICKETS)]})
    assert labels_of(path, label_column="Q2") == CLASSES * 4


@pytest.mark.parametrize(("task", "field", "metric"), [("classify", "label", "accuracy"), ("regress", "value", "mae")])
@pytest.mark.parametrize("with_ids", [False, True])
def test_saved_predictions_line_up_past_blank_labels(tmp_path, task, field, metric, with_ids):
    ids = [{"id": f"r{number}"} if with_ids else {} for number in range(4)]
    data = [{"text": text, "label": label} | id for text, label, id in zip("abcd", [None, 1, "", 2], ids, strict=True)]
    found = [{field: label} | id for label, id in zip([2, 1, 1, 2], ids, strict=True)]
    path = write_jsonl(tmp_path / "a.jsonl", data)
    for predictions in (found, found[1::2]):
        scores = evaluate(task, predictions=predictions, data=path)
        assert (scores[metric], scores["examples"]) == (metric == "accuracy", 2)
    assert read_split(TASKS[task], "train", [path], NO_FLAGS).own_rows() == data[1::2]


@pytest.mark.parametrize(
    "cells", [[0, 1, -2], [True, False], [0.5, 1.0], [1, None, 2], ["1", "2"], ["01", "1"], ["1.0", "1.00"], ["a", "1"]]
)
def test_labels_come_back_as_pandas_has_them(tmp_path, cells):
    import pandas

    from hf_bert_repro.io.tables import local_origin

    frame = pandas.DataFrame({"text": list("abc")[: len(cells)], "label": cells})
    frame.to_csv(path := tmp_path / "a.csv", index=False)
    would_merge = cells in (["01", "1"], ["1.0", "1.00"])
    for source, expected in ((frame, frame), (path, frame if would_merge else pandas.read_csv(path))):
        split = read_split(CLASSIFY, "train", [local_origin(source)], NO_FLAGS)
        found = [with_typed_labels({"label": name}, split.columns)["label"] for name in split.golds]
        assert found == expected["label"].dropna().tolist()


def marked(yes, no, header=CLASSES):
    rows = ([text, *(yes if name == label else no for name in CLASSES)] for text, label in TICKETS)
    return [["text", *header], *rows]


@pytest.mark.parametrize("header", [CLASSES, ["Q1", "Q2", "Q3"]])
@pytest.mark.parametrize(("yes", "no"), [("v", ""), ("kyllä", ""), ("○", "×"), ("да", "нет")])
def test_any_value_beside_blanks_is_a_mark(tmp_path, header, yes, no):
    path = write_csv(tmp_path / "a.csv", marked(yes, no, header))
    expected = [header[list(CLASSES).index(label)] for _, label in TICKETS]
    assert labels_of(path) == labels_of(path, label_column=header) == expected


@pytest.mark.parametrize("header", [CLASSES, ["Q1", "Q2", "Q3"]])
def test_two_unknown_marks_are_refused(tmp_path, header):
    with pytest.raises(UserError, match="not clear which means yes"):
        labels_of(write_csv(tmp_path / "a.csv", marked("kyllä", "ei", header)), label_column=header)


def test_marks_are_read_beside_the_predictions_of_a_model_of_other_classes(tmp_path):
    header, *rows = marked("x", "")
    path = write_csv(tmp_path / "a.csv", [[*header, "label", "score"], *([*row, "news", 0.3715574] for row in rows)])
    assert labels_of(path) == [label for _, label in TICKETS]


def test_a_lone_carriage_return_is_text_in_a_quoted_cell_and_otherwise_ends_a_row(tmp_path):
    rows = [{"text": text, "label": "a"} for text in ("one\rtwo", "end\r", "\rstart", "x\r\ry\nz")]
    write_table(path := tmp_path / "a.csv", rows)
    assert [row.values for row in open_table(path)] == rows
    for content in (b"text,label\rone,a\rtwo,b\r", b"text,label\r\none,a\rtwo,b\r"):
        path.write_bytes(content)
        assert [row.values["text"] for row in open_table(path)] == ["one", "two"]


@pytest.mark.parametrize("given", [".csv", ".xlsx"])
@pytest.mark.parametrize("written", [".csv", ".xlsx"])
def test_a_survey_s_header_rows_are_written_back(tmp_path, given, written):
    rows = [["ResponseId", "Comment"], ["Response ID", "What went wrong?"], ["R_1", "It broke"], ["R_2", "It is late"]]
    source, target = tmp_path / f"a{given}", tmp_path / f"b{written}"
    table = open_table(write_csv(source, rows) if given == ".csv" else write_xlsx(source, {"Survey": rows}))
    joined = with_gaps(table, (row.values | {"label": name} for row, name in zip(table, "ab", strict=True)))
    write_table(target, joined, table.columns, choose_writer(target, table))
    back = open_table(target)
    assert [list(row.values())[:2] for row in back.subheadings] == [rows[1]]
    assert [list(row.values.values()) for row in back] == [[*rows[2], "a"], [*rows[3], "b"]]
