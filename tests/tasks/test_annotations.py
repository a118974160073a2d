import json

import pytest

from hf_bert_repro import UserError
from hf_bert_repro.tasks.tags.score import score_tags
from tests.support.tasks import rows_of, summary_of, write_csv, write_jsonl

NINE = "Mira Holt,Brightwell Mills,Leeds,New Harbour,Tomas Vey,Oakline,Ines Park,Porto,Skylark Air".split(",")  # noqa: SIM905
TEXT = "Ada left Oslo."
ADA, OSLO = {"start": 0, "end": 3, "label": "PER"}, {"start": 9, "end": 13, "label": "LOC"}


def mentions(data):
    return [[entity["text"] for entity in row.get("entities", ())] for row in rows_of("ner", data)]


def labels(data, task="classify"):
    return [row["label"] for row in rows_of(task, data)]


@pytest.mark.parametrize(
    "name",
    [
        "argilla_spans.jsonl",
        "inclusive_ends.jsonl",
        "word_spans.jsonl",
        "points_spans.jsonl",
        "types_with_spaces.conll",
    ],
)
def test_the_same_nine_entities(cases, name):
    found = mentions(cases / name)
    assert (len(found), [mention for row in found for mention in row]) == (5, NINE)


def test_spans_under_their_type_and_text(cases):
    assert mentions(cases / "spans_by_type.jsonl")[3:] == [[], ["咳嗽", "低热", "支气管炎"]]


@pytest.mark.parametrize(("name", "message"), [("inception.tsv", "WebAnno.*CoNLL 2002"), ("html_spans.json", "XPaths")])
def test_formats_that_are_named(cases, name, message):
    with pytest.raises(UserError, match=message):
        mentions(cases / name)


def test_argilla_gives_the_commonest_submitted_response(cases):
    summary = summary_of("classify", cases / "argilla_classes.jsonl")
    assert (summary["examples"], summary["unlabelled"], summary["multi_label"]) == (11, 1, False)
    given = [("xxy", "sss"), ("xxy", "dds"), ("x", "d")]
    rows = [
        {"text": f"t{number}", "q.responses": [*answers], "q.responses.users": [], "q.suggestion": "z"}
        | {"q.responses.status": [{"s": "submitted", "d": "discarded"}[state] for state in states]}
        for number, (answers, states) in enumerate(given)
    ]
    assert labels(rows) == ["x", "y"]


def test_a_model_s_spans_are_not_labels():
    assert mentions([{"text": TEXT, "prediction": [ADA], "annotation": [OSLO]}]) == [["Oslo"]]
    suggested = {"text": TEXT, "q.suggestion": "x", "q.suggestion.agent": None}
    assert not summary_of("classify", [suggested])["labelled"]


def test_label_studio_s_rows_for_one_task_give_the_latest(cases, capsys):
    found = labels(cases / "several_annotators.csv")
    assert (len(found), found[:2]) == (12, ["billing", "delivery"])
    assert "Such tasks: 4" in capsys.readouterr().err


@pytest.mark.parametrize("form", ["csv", "json"])
@pytest.mark.parametrize(
    ("task", "cells", "expected"),
    [
        ("regress", [[{"rating": 4}], [{"rating": 1}]], [4, 1]),
        ("classify", [[{"rating": 4}], [{"rating": 1}]], ["4", "1"]),
        ("classify", [[{"taxonomy": [["a", "b"]]}], [{"taxonomy": [["c"]]}]], ["a / b", "c"]),
        ("ner", [[ADA], None], [["Ada"], []]),
    ],
)
def test_label_studio_s_flat_exports(tmp_path, form, task, cells, expected):
    rows = [{"id": n, "text": f"{TEXT} {n}", "annotator": 1, "annotation_id": n, "q": c} for n, c in enumerate(cells)]
    rows.append({"id": 9, "text": "Nobody saw this.", "annotator": None, "annotation_id": None, "q": None})
    if form == "csv":
        lines = [[*(row | {"q": row["q"] and json.dumps(row["q"])}).values()] for row in rows]
        rows = write_csv(tmp_path / "a.csv", [list(rows[0]), *lines])
    assert (mentions(rows) if task == "ner" else labels(rows, task)) == expected


def test_doccano_s_rows_that_nobody_reached():
    def export(*cells):
        return [{"id": n, "text": f"{TEXT} {n}", "label": cell, "Comments": []} for n, cell in enumerate(cells)]

    assert mentions(export([ADA], [], [OSLO], [], [])) == [["Ada"], [], ["Oslo"]]
    assert mentions(export([ADA], *[[]] * 20, [OSLO])) == [["Ada"], ["Oslo"]]
    assert labels(export(["x"], [], ["y"], [])) == ["x", "y"]
    assert labels(export(["x", "y"], [], ["y"], [])) == [["x", "y"], [], ["y"]]


def test_a_blank_cell_is_not_labelled_and_an_empty_list_has_no_entities(tmp_path):
    rows = [["text", "spans"], [TEXT, json.dumps([ADA])], ["None.", "[]"], ["Oslo, to do", ""]]
    assert mentions(write_csv(tmp_path / "a.csv", rows)) == [["Ada"], []]


def test_prodigy_s_rows_for_one_text_are_merged():
    wrong = {"start": 4, "end": 8, "label": "PER"}
    asked = [(ADA, "accept"), (wrong, "reject"), (OSLO, "accept")]
    assert mentions([{"text": TEXT, "spans": [span], "answer": answer} for span, answer in asked]) == [["Ada", "Oslo"]]
    asked = [("a", "x", "accept"), ("b", "x", "reject"), ("a", "y", "accept"), ("b", "y", "accept")]
    assert labels([{"text": t, "label": label, "answer": answer} for t, label, answer in asked]) == [["x", "y"], ["y"]]
    chosen = [("a", "x"), ("a", "x"), ("a", "y"), ("b", "y")]
    options = [{"id": "x"}, {"id": "y"}]
    assert labels([{"text": t, "accept": [c], "options": options, "answer": "accept"} for t, c in chosen]) == ["x", "y"]


def test_one_text_with_different_entities_is_merged_or_reported(tmp_path):
    rows = [{"text": TEXT, "label": spans} for spans in ([ADA], [ADA], [OSLO])]
    assert (mentions(rows), summary_of("ner", rows)["merged_rows"]) == ([["Ada", "Oslo"]], 1)
    (path := tmp_path / "a.conll").write_text("Ada B-PER\nleft O\n\nada O\nleft O\n\nAda B-PER\nleft O\n")
    assert summary_of("ner", path)["conflicting_copies"] == 1


def test_what_spacy_marks_as_wrong_or_unknown_is_no_entity(tmp_path):
    assert mentions([{"text": TEXT, "spans": {"sc": [ADA], "incorrect_spans": [OSLO]}}]) == [["Ada"]]
    pairs = [[TEXT, {"entities": [], "spans": {"incorrect_spans": [OSLO]}}], ["Ada.", {"entities": [ADA]}]]
    assert mentions(write_jsonl(tmp_path / "a.jsonl", pairs)) == [[], ["Ada"]]
    words = [{"orth": "Ada", "ner": "U-PER"}, {"orth": "left", "ner": "O"}, {"orth": "Oslo", "ner": "-"}]
    rows = [{"id": 0, "paragraphs": [{"sentences": [{"tokens": words}]}]}]
    assert (mentions(rows), summary_of("ner", rows)["labels"]) == ([["Ada"]], {"PER": 1})
    pair = [TEXT, {"words": ["Ada", "left", "Oslo", "."], "entities": ["U-PER", "O", "-", None]}]
    assert rows_of("ner", write_jsonl(tmp_path / "b.jsonl", [pair] * 2))[0]["tags"] == ["U-PER", "O", "-", "-"]
    scores = score_tags([["B-PER", "O", "B-LOC"]], [["U-PER", "O", "-"]])
    assert (scores["f1"], scores["accuracy"]) == (1, 1)
