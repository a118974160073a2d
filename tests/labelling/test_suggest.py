"""`suggest` from end to end with a toy encoder, whose vectors are like bags of words."""

import csv
import json
import random
import shutil
from collections import Counter
from xml.etree import ElementTree
from zipfile import ZipFile

import openpyxl
import pandas
import pytest
import xlsxwriter

import hf_bert_repro
from hf_bert_repro.embedding.encoder import TextEncoder
from hf_bert_repro.errors import UserError
from hf_bert_repro.labelling.output import TableOutput
from hf_bert_repro.model import BertForSequenceClassification, BertForTokenClassification, BertModel
from tests.support.models import make_model_folder
from tests.support.tasks import read_jsonl, rows_of, write_csv, write_jsonl

CLASSES = ["billing", "login", "shipping"]
FILLER = ["we", "you", "it", "the", "a", "my", "is", "was", "not", "very", "today", "again", "please", "help", "now"]
TYPES = {"ada": "PER", "bob": "PER", "oslo": "LOC", "rome": "LOC"}
WORDS = [*CLASSES, *FILLER, *TYPES]


def sentences(cues, count=90):
    chance = random.Random(0)
    return [" ".join([*chance.sample(FILLER, 4), *[cues[number % len(cues)]] * 3]) for number in range(count)]


TEXTS = sentences(CLASSES)


def truth(text):
    return text.split()[-1]


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return make_model_folder(tmp_path_factory.mktemp("encoder"), BertModel, WORDS)


@pytest.fixture
def suggest(encoder):
    return lambda task="classify", count=8, **flags: hf_bert_repro.suggest(task, encoder=encoder, count=count, **flags)


def read_csv(path, **options):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file, **options))


def test_one_file_goes_round_and_keeps_every_row_and_label(tmp_path, cli, encoder, monkeypatch):
    rows = [[f"{number:03}", text, ("web", "mail")[number % 2]] for number, text in enumerate(TEXTS)]
    path = write_csv(tmp_path / "mine.csv", [["id", "message", "channel"], *rows])
    path.chmod(0o600)
    (classes := tmp_path / "classes.txt").write_text("\n".join(CLASSES))
    flags = ["--data", path, "--output", path, "--classes", classes, "--encoder", encoder, "--count", 16]
    typed = {}
    for number in (1, 2, 3):
        before = path.read_bytes()
        code, out, err = cli("suggest", "classify", *flags)
        summary, found = json.loads(out), read_csv(path)
        assert (code, summary["chosen"], summary["labelled"]) == (0, 16, len(typed))
        assert (tmp_path / f"mine.backup-{number}.csv").read_bytes() == before
        assert sorted([row["id"], row["message"], row["channel"]] for row in found) == rows
        assert {row["id"]: row["label"] for row in found if row["label"]} == typed
        assert [row["suggested_label"] for row in found[:16]] == [truth(row["message"]) for row in found[:16]]
        assert not any(row["label"] for row in found[:16])
        assert not any(row["suggested_label"] for row in found[16:] if not row["label"])
        assert ("estimated accuracy" in err) == ("estimated_accuracy" in summary) == (number > 1)
        for row in found[:16]:
            row["label"] = typed[row["id"]] = truth(row["message"])
        write_csv(path, [list(found[0]), *(row.values() for row in found)])
        monkeypatch.setattr(TextEncoder, "encode", None)  # later rounds have every vector
    assert summary["estimated_accuracy"] > 0.9
    assert path.stat().st_mode & 0o777 == 0o600
    assert {row["id"]: row["label"] for row in rows_of("classify", path)} == typed


def test_no_later_output_replaces_a_file_with_labels(tmp_path, suggest, monkeypatch):
    pool, path = write_csv(tmp_path / "pool.csv", [["text"], *zip(TEXTS)]), tmp_path / "labels.csv"
    suggest(data=pool, output=path)
    path.write_text(path.read_text().replace(",,", ",login,", 1))
    suggest(data=path, output=path)
    with pytest.raises(UserError, match="left as it is"):
        suggest(data=pool, output=path)

    write, later = TableOutput.write, path.read_text().replace(",,", ",billing,", 1)
    monkeypatch.setattr(TableOutput, "write", lambda *arguments: (path.write_text(later), write(*arguments)))
    with pytest.raises(UserError, match="saved again meanwhile"):
        suggest(data=path, output=path)
    assert path.read_text() == later


def test_a_csv_file_keeps_its_title_separator_and_own_label_column(tmp_path, suggest):
    lines = [f"{text};{truth(text) if number < 6 else ''};网页" for number, text in enumerate(TEXTS)]
    (path := tmp_path / "a.csv").write_bytes("\n".join(["Inbox;;", "text;Intent;source", *lines]).encode("utf-16"))
    assert suggest(data=path, output=path)["labelled"] == 6
    found = path.read_bytes().decode("utf-16").splitlines()
    assert found[:2] == ["Inbox;;", "text;Intent;source;suggested_label"]
    assert sorted(line.rpartition(";")[0] for line in found[2:]) == sorted(lines)
    assert len(rows_of("classify", path)) == 6


def test_predictions_are_not_taken_for_labels_and_comments_stay(tmp_path, suggest):
    rows = [[number, text, "seen", "login", f"0.{7654321 + 2 * number}"] for number, text in enumerate(TEXTS)]
    path = write_csv(tmp_path / "a.csv", [["id", "text", "Comments", "label", "score"], *rows])
    assert suggest(data=path, output=path, classes=CLASSES)["labelled"] == 0
    path.write_text(path.read_text().replace(",,", ",billing,", 1))
    assert suggest(data=path, output=path, classes=CLASSES)["labelled"] == 1
    assert list(read_csv(path)[0]) == ["id", "text", "Comments", "label", "score", "true_label", "suggested_label"]
    assert [row["label"] for row in rows_of("classify", path)] == ["billing"]


def test_a_table_with_no_header_gets_one(tmp_path, suggest):
    rows = [[text, truth(text) if number < 6 else ""] for number, text in enumerate(TEXTS)]
    suggest(data=write_csv(tmp_path / "a.csv", rows), output=tmp_path / "b.csv")
    assert sorted([row["text"], row["label"]] for row in read_csv(tmp_path / "b.csv")) == sorted(rows)


def test_a_frame_gives_rows_with_its_index_and_types(suggest):
    labels = [CLASSES.index(truth(text)) if number < 9 else None for number, text in enumerate(TEXTS)]
    frame = pandas.DataFrame({"text": TEXTS, "label": labels}, index=[f"row {number}" for number in range(90)])
    frame = pandas.concat([frame, frame.assign(label=None).rename(index=str.upper)])
    chosen = suggest(data=frame, count=100)
    assert sorted(chosen["text"]) == sorted(TEXTS[9:])
    assert chosen["text"].equals(frame.loc[chosen.index, "text"])
    assert chosen["suggested_label"].tolist() == [CLASSES.index(truth(text)) for text in chosen["text"]]
    assert (chosen.attrs["labelled"], list(frame)) == (9, ["text", "label"])


def test_with_no_names_and_no_labels_it_spreads_the_round_and_suggests_nothing(suggest):
    chosen = suggest(data=[{"text": text} for text in TEXTS], count=3)
    assert {(truth(row["text"]), row["suggested_label"]) for row in chosen} == {(name, None) for name in CLASSES}


def test_a_new_label_becomes_a_class_with_a_warning(suggest, capsys):
    rows = [{"text": text, "label": truth(text) if number < 9 else None} for number, text in enumerate(TEXTS)]
    chosen = suggest(data=rows, classes=CLASSES[:2], count=30)
    assert all(row["suggested_label"] == truth(row["text"]) for row in chosen)
    assert "'shipping' (3 rows)" in capsys.readouterr().err


def test_several_labels_in_a_cell(suggest):
    rows = [{"text": text, "label": f"{truth(text)}|all" if number < 9 else ""} for number, text in enumerate(TEXTS)]
    chosen = suggest(data=rows, label_separator="|", count=200)
    assert len(chosen) == 81
    assert all(row["suggested_labels"] in (truth(row["text"]), "all") for row in chosen)


def test_a_model_gives_the_suggestions_and_labels_elsewhere_are_not_chosen(tmp_path, suggest):
    model = make_model_folder(tmp_path / "m", BertForSequenceClassification, WORDS, id2label=dict(enumerate(CLASSES)))
    train = write_csv(tmp_path / "train.csv", [["text", "label"], *([text, truth(text)] for text in TEXTS[:30])])
    chosen = suggest(data=[{"text": text} for text in TEXTS], model=model, train=train, count=70)
    texts = [row["text"] for row in chosen]
    assert sorted(texts) == sorted(TEXTS[30:])
    assert [row["suggested_label"] for row in chosen] == [each["label"] for each in hf_bert_repro.predict(model, texts)]


def test_a_workbook_keeps_its_formulas_notes_and_sheets_and_gets_a_drop_down(tmp_path, suggest, capsys):
    with xlsxwriter.Workbook(path := tmp_path / "a.xlsx") as book:
        sheet, notes = book.add_worksheet("In box"), book.add_worksheet("Notes")
        sheet.write_row(2, 1, ["id", "raw", "text", "label", "running", "batch"])
        for number, text in enumerate(TEXTS):
            row = number + 4
            sheet.write_row(row - 1, 1, [number, text.upper()])
            sheet.write_formula(f"D{row}", f"=LOWER(C{row})", None, text)
            sheet.write_formula(f"F{row}", f"=SUM(B$4:B{row})", None, number * (number + 1) // 2)
        sheet.write("E9", "shipping", book.add_format({"bold": True}))
        sheet.merge_range("G4:G93", "May", book.add_format())
        sheet.write_comment("C9", "about five")
        sheet.write_url("C10", "https://example.com/6", string=TEXTS[6].upper())
        notes.write_formula("A1", "='In box'!B9&COUNTA('In box'!E:E)", None, "52")
    for _ in range(2):
        suggest(data=path, output=path, classes=CLASSES, sheet="In box")
        formulas, values = openpyxl.load_workbook(path), openpyxl.load_workbook(path, data_only=True)
        sheet, rows = formulas["In box"], list(values["In box"].iter_rows(4, min_col=2, values_only=True))
        assert sorted(row[:6] for row in rows) == [
            (n, text.upper(), text, "shipping" if n == 5 else None, n * (n + 1) // 2, "May")
            for n, text in enumerate(TEXTS)
        ]
        assert [row[6] for row in rows] == [truth(row[2]) for row in rows[:8]] + [None] * 82
        assert all(sheet[f"D{row}"].value == f"=LOWER(C{row})" for row in range(4, 94))
        place = {row[0]: number for number, row in enumerate(rows, 4)}
        assert (sheet[f"C{place[5]}"].comment.text, sheet[f"E{place[5]}"].font.b) == ("about five", True)
        assert sheet[f"C{place[6]}"].hyperlink.target == "https://example.com/6"
        assert formulas["Notes"]["A1"].value == f"='In box'!B{place[5]}&COUNTA('In box'!E:E)"
        [rule] = sheet.data_validations.dataValidation
        assert (str(rule.sqref), rule.formula1) == ("E4:E93", "'bert-repro classes'!$A$1:$A$3")
        assert [(each.title, each.sheet_state) for each in formulas][2:] == [("bert-repro classes", "hidden")]
        assert [cell.value for cell in formulas["bert-repro classes"]["A"]] == CLASSES
    assert capsys.readouterr().err.count("replaced by their results") == 1


def test_shared_formulas_follow_their_rows(tmp_path, suggest):
    book = openpyxl.Workbook()
    for row in [("text", "size"), *((text, "=1") for text in TEXTS)]:
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    with ZipFile(tmp_path / "a.xlsx") as old, ZipFile(path := tmp_path / "b.xlsx", "w") as new:
        for name in old.namelist():
            xml = old.read(name).replace(b"<f>1</f>", b'<f t="shared" ref="B2:B91" si="0">LEN(A2)&amp;"A2"</f>', 1)
            new.writestr(name, xml.replace(b"<f>1</f>", b'<f t="shared" si="0"/>'))
    suggest(data=path, output=path)
    sheet = openpyxl.load_workbook(path).active
    assert [cell.value for cell in sheet["B"][1:]] == [f'=LEN(A{row})&"A2"' for row in range(2, 92)]


def test_lines_of_text_become_a_workbook_that_adapt_can_read(tmp_path, suggest):
    (pool := tmp_path / "pool.txt").write_text("\n".join(TEXTS))
    suggest(data=pool, output=(path := tmp_path / "a.xlsx"), classes=CLASSES)
    book = openpyxl.load_workbook(path)
    assert next(book.active.values) == ("text", "label", "suggested_label")
    assert str(book.active.data_validations.dataValidation[0].sqref) == "B2:B91"
    book.active["B2"], book.active["B3"] = "login", "billing"
    book.save(path)
    assert suggest(data=path, output=path, classes=CLASSES)["labelled"] == 2
    assert Counter(row["label"] for row in rows_of("classify", path)) == {"login": 1, "billing": 1}


def test_label_studio_tasks_go_round(tmp_path, suggest):
    rows = [{"body": text, "label": truth(text) if number < 3 else None} for number, text in enumerate(TEXTS)]
    suggest(data=rows, output=(path := tmp_path / "tasks.json"), classes=CLASSES)
    form = ElementTree.parse(tmp_path / "tasks.xml")
    assert [choice.get("value") for choice in form.iterfind("Choices[@name='label'][@toName='text']/Choice")] == CLASSES
    for labelled in (11, 19):
        tasks = json.loads(path.read_text())
        assert [bool(task["predictions"]) for task in tasks] == [True] * 8 + [False] * 82
        for task in tasks[:8]:
            [result] = task["predictions"][0]["result"]
            value = {"choices": [truth(task["data"]["text"])]}
            assert result == {"from_name": "label", "to_name": "text", "type": "choices", "value": value}
            task["annotations"] = [{"result": [result], "completed_by": 7}]
        path.write_text(json.dumps(tasks))
        assert suggest(data=path, output=path)["labelled"] == labelled
    assert path.read_text().count('"completed_by": 7') == 16
    assert [row["label"] == truth(row["text"]) for row in rows_of("classify", path)] == [True] * 19


def entities(text):
    word = truth(text)
    return [{"start": text.index(word), "end": len(text), "label": TYPES[word], "text": f"{word} {word} {word}"}]


@pytest.mark.parametrize("suffix", [".jsonl", ".csv"])
def test_spans_go_round(tmp_path, suggest, suffix):
    texts = sentences(list(TYPES))
    (pool := tmp_path / "pool.txt").write_text("\n".join([*texts, *texts]))
    suggest("ner", data=pool, output=(path := tmp_path / f"a{suffix}"), count=24)
    load = (lambda: read_csv(path)) if suffix == ".csv" else (lambda: read_jsonl(path.read_text()))
    rows = load()
    for row in rows[:24]:
        row["entities"] = json.dumps(entities(row["text"])) if suffix == ".csv" else entities(row["text"])
    write_csv(path, [list(rows[0]), *(row.values() for row in rows)]) if suffix == ".csv" else write_jsonl(path, rows)
    summary = suggest("ner", data=path, output=path)
    assert (summary["labelled"], summary["unlabelled"], len(load())) == (24, 66, 180)
    assert summary["estimated_word_f1"] > 0.8
    for row in load()[:8]:
        found = row["suggested_entities"]
        assert (json.loads(found) if suffix == ".csv" else found) == entities(row["text"])
    assert len(rows_of("ner", path)) == 24


def test_split_words_get_tags_and_a_tagger_gives_its_own(tmp_path, suggest):
    def tags(text):
        return ["O"] * 4 + [f"{prefix}-{TYPES[truth(text)]}" for prefix in "BII"]

    texts = sentences(list(TYPES))
    rows = [{"tokens": text.split(), "ner_tags": tags(text) if n >= 66 else None} for n, text in enumerate(texts)]
    assert all(row["suggested_tags"] == tags(" ".join(row["tokens"])) for row in suggest("ner", data=rows))
    suggest("ner", data=rows, output=tmp_path / "tasks.json")
    assert [row["tags"] for row in rows_of("ner", tmp_path / "tasks.json")] == [row["ner_tags"] for row in rows[66:]]

    names = dict(enumerate(["O", "B-PER", "I-PER"]))
    model = make_model_folder(tmp_path / "m", BertForTokenClassification, WORDS, id2label=names)
    for row in suggest("ner", data=[{"text": text} for text in texts], model=model, count=3):
        [own] = hf_bert_repro.predict(model, row["text"])
        assert [span["text"] for span in row["suggested_entities"]] == [each["text"] for each in own["entities"]]


def test_a_damaged_cache_changes_nothing(tmp_path, suggest, monkeypatch):
    monkeypatch.setenv("BERT_REPRO_CACHE", str(tmp_path))
    first = suggest(data=(rows := [{"text": text} for text in TEXTS]), classes=CLASSES)
    [saved] = tmp_path.glob("vectors/*/*")
    saved.write_bytes(saved.read_bytes()[:-50] + b"x" * 50)
    assert suggest(data=rows, classes=CLASSES) == first


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"task": "squad"}, "classify or ner"),
        ({"count": 0}, "--count must be from 1"),
        ({"output": "a.txt"}, "must end in"),
        ({"data": "a.json", "output": "a.json"}, "cannot be its own --output"),
        ({"classes": "b.csv", "output": "b.csv"}, "is the input"),
        ({"data": "done.csv"}, "already has a label, in 'category'"),
        ({"data": "done.csv", "label_column": "category", "classes": ["red", "green"]}, "not among the classes"),
    ],
)
def test_refusals_name_the_cause_and_change_nothing(tmp_path, suggest, monkeypatch, flags, cause):
    monkeypatch.chdir(tmp_path)
    shutil.copy(write_csv(tmp_path / "a.csv", [["text"], *zip(TEXTS)]), "b.csv")
    write_csv(tmp_path / "done.csv", [["text", "category"], *([text, truth(text)] for text in TEXTS)])
    (tmp_path / "a.json").write_text(json.dumps([{"text": text} for text in TEXTS]))
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(UserError, match=cause):
        suggest(**{"data": "a.csv", "output": "out.csv"} | flags)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
