import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hf_bert_repro import UserError, predict
from hf_bert_repro.batch import IGNORED
from hf_bert_repro.io.tables import local_origin
from hf_bert_repro.recipe.finetune import DataSettings
from hf_bert_repro.tasks.catalogue import TASKS
from hf_bert_repro.tasks.data.splits import read_split
from hf_bert_repro.tasks.examples import Text
from hf_bert_repro.tasks.tags.head import TagHead
from tests.support.models import make_model_folder
from tests.support.tasks import WORDS, fit, phrases, rows_of, summary_of, write_csv, write_jsonl

TEXT = "Ada Moss left O'Hare."
SPANS = [[0, 8, "PER"], [14, 20, "LOC"]]
FOUND = [("PER", "Ada Moss"), ("LOC", "O'Hare")]


def entities(data):
    return [(entity["type"], entity["text"]) for row in rows_of("ner", data) for entity in row["entities"]]


def objects(*keys):
    return [dict(zip(keys, span, strict=True)) for span in SPANS]


@pytest.mark.parametrize(
    "records",
    [
        [{"data": "None.", "label": []}, {"data": TEXT, "label": SPANS}],
        [{"text": TEXT, "entities": objects("start_offset", "end_offset", "label"), "relations": [{"type": "x"}]}],
        [{"text": "None."}, {"text": TEXT, "label": [{"start": a, "end": b, "labels": [c]} for a, b, c in SPANS]}],
        [[TEXT, {"entities": SPANS}], ["None.", {"entities": []}]],
        [{"text": TEXT, "ents": objects("start", "end", "label"), "tokens": [{"id": 0, "start": 0, "end": 3}]}],
        [{"text": TEXT, "spans": {"sc": objects("start", "end", "label")}, "sents": [{"start": 0, "end": 21}]}],
        [{"text": TEXT, "spans": objects("start", "end", "label"), "answer": a} for a in ("accept", "reject")],
    ],
    ids=["doccano", "relations", "json-min", "spacy-pairs", "spacy-doc", "spacy-groups", "prodigy"],
)
def test_each_tool_s_spans(tmp_path, records):
    (tmp_path / "a.json").write_text(json.dumps(records))
    assert entities(tmp_path / "a.json") == entities(write_jsonl(tmp_path / "a.jsonl", records * 2))[:2] == FOUND


def test_spans_in_other_containers(tmp_path):
    cell = json.dumps([{"start": a, "end": b, "text": TEXT[a:b], "labels": [c]} for a, b, c in SPANS])
    assert entities(write_csv(tmp_path / "a.csv", [["text", "ner"], ["None.", ""], [TEXT, cell]])) == FOUND
    (tmp_path / "a.json").write_text(json.dumps({"classes": ["PER"], "annotations": [[TEXT, {"entities": SPANS}]]}))
    assert entities(tmp_path / "a.json") == FOUND
    words = [{"orth": "Ada", "ner": "B-PER"}, {"orth": "Moss", "ner": "L-PER"}, {"orth": "O'Hare", "ner": "U-LOC"}]
    assert entities([{"id": 0, "paragraphs": [{"raw": None, "sentences": [{"tokens": words}]}]}]) == FOUND
    assert summary_of("ner", [{"text": "None.", "label": []}])["entities"] == 0


def test_spacy_s_binary_file(tmp_path):
    spacy = pytest.importorskip("spacy")
    doc = spacy.blank("en")(TEXT)
    doc.ents, doc.cats = [doc.char_span(*span) for span in SPANS], {"x": 0.0, "y": 1.0}
    spacy.tokens.DocBin(docs=[doc, doc]).to_disk(tmp_path / "train.spacy")
    assert entities(tmp_path) == FOUND * 2
    assert rows_of("classify", tmp_path) == [{"text": TEXT, "label": "y"}] * 2
    partial, untouched = spacy.blank("en")("Ada saw Oslo"), spacy.blank("en")("Moss saw Lima")
    partial.set_ents([partial.char_span(0, 3, "PER")], missing=[partial[2:]])
    untouched.spans["incorrect_spans"] = [untouched.char_span(0, 4, "LOC")]
    spacy.tokens.DocBin(docs=[partial, untouched]).to_disk(tmp_path / "train.spacy")
    assert [row["tags"] for row in rows_of("ner", tmp_path)] == [["B-PER", "O", "-"]]


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    st.lists(st.tuples(st.text("ab .'北京の\n", max_size=4), st.text("ab-北京の", min_size=1, max_size=4)), min_size=1)
)
def test_a_span_is_kept_exactly_wherever_it_lies(parts):
    text, spans = "", []
    for before, mention in parts:
        spans.append([len(text + before), len(text := text + before + mention), "X"])
    assert entities([{"text": text, "label": spans}]) == [("X", mention) for _, mention in parts]


@pytest.mark.parametrize(
    ("text", "spans", "found", "oddity"),
    [
        ("An Osloer", [[3, 7, "X"]], ["Oslo"], "spans_inside_words"),
        ("Bank of Oslo", [[8, 12, "X"], [0, 12, "X"]], ["Bank of Oslo"], "overlapping_spans"),
        ("to  Oslo ", [[2, 3, "X"], [3, 9, "X"]], ["Oslo"], "empty_spans"),
        ("🍰🍰 in Oslo now", [[8, 12, "X"]], ["Oslo"], "utf16_offsets"),
        ("🍰 北京很好", [[2, 4, "X"]], ["北京"], "unsure_offsets"),
        ("in Oslo", [{"start": 3, "end": 6, "text": "Oslo", "label": "X"}], ["Oslo"], "repaired_offsets"),
    ],
)
def test_odd_spans_are_counted(text, spans, found, oddity):
    rows = [{"text": text, "label": spans}]
    assert ([mention for _, mention in entities(rows)], summary_of("ner", rows)[oddity]) == (found, 1)


@pytest.mark.parametrize(
    ("span", "message"),
    [
        ([3, 9, "X"], "does not lie in its text of 7"),
        ([3, "X"], "is not a span"),
        ({"start": 0, "end": 2, "text": "Lima", "label": "X"}, "'Lima' is not in its text"),
    ],
)
def test_bad_spans(span, message):
    with pytest.raises(UserError, match=f"row 2: .*{message}"):
        entities([{"text": TEXT, "label": SPANS}, {"text": "in Oslo", "label": [span]}])


def test_where_entities_are_parts_of_words_each_piece_is_trained_and_read(make_head):
    text, spans = "we xyzab 北京, ab", [[3, 6, "X"], [9, 10, "X"]]
    train = read_split(TASKS["ner"], "train", [local_origin([{"text": text, "label": spans}])], DataSettings())
    head = make_head(TagHead, ["O", "B-X", "I-X"]).fitted_to_labels(train).fitted_to_texts(train)
    [trained], asked = head.encode(train.examples), head.encode([Text(text)])
    assert trained["input_ids"] == asked[0]["input_ids"]
    assert IGNORED not in trained["labels"][1:-1]
    [found] = head.decode([Text(text)], asked, {"logits": [np.eye(3)[trained["labels"].clip(0)]]})
    assert [[each["start"], each["end"], each["type"]] for each in found["entities"]] == spans


@pytest.mark.parametrize("ending", ["", "xy"])
def test_a_model_that_was_trained_on_spans_finds_them_in_raw_text(tmp_path, ending):
    def rows(seed):
        for text, cue in phrases(80, "ada moss", "oslo", seed=seed):
            span = [text.index(cue), text.index(cue) + len(cue), cue[0].upper()]
            yield {"text": text.replace(cue, cue + ending) + ".", "label": [span]}

    run = fit(tmp_path, "ner", make_model_folder(tmp_path / "base", words=WORDS), list(rows(0)))
    new = list(rows(1))[:10]
    found = predict(run.folder, input=write_jsonl(tmp_path / "new.jsonl", new))
    assert [[[e["start"], e["end"], e["type"]] for e in each["entities"]] for each in found] == [
        r["label"] for r in new
    ]
