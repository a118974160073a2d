import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from hf_bert_repro.batch import IGNORED
from hf_bert_repro.tasks.examples import Text
from hf_bert_repro.tasks.tags.head import TagHead
from hf_bert_repro.tasks.tags.schemes import to_iob2
from hf_bert_repro.tasks.tags.sentence import Sentence

LABELS = ["O", "B-PER", "I-PER", "B-LOC", "I-LOC"]
WORD = st.tuples(
    st.sampled_from(["the", "a" * 30, "\u200b", " ", "", "O'Neil", "北京", "[SEP]", "🍰"]),
    st.sampled_from([*LABELS, "S-PER", "E-LOC"]),
)


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.lists(st.lists(WORD, max_size=25), min_size=1, max_size=4), st.booleans())
def test_every_word_is_trained_once_and_gets_its_tag_back(make_head, sentences, in_document):
    examples = [Sentence([w for w, _ in s], [t for _, t in s], 1 if in_document else None) for s in sentences]
    head = make_head(TagHead, LABELS, max_length=12)
    rows = head.encode(examples)
    assert all(len(row["labels"]) == len(row["input_ids"]) <= 12 for row in rows)
    # A position with no target votes for the last label, so reading the wrong one shows.
    logits = [np.eye(5)[np.where(row["labels"] == IGNORED, 4, row["labels"])] for row in rows]
    found = head.decode(examples, rows, {"logits": logits})
    assert [prediction["tags"] for prediction in found] == [to_iob2(example.tags) for example in examples]
    beginnings = sum(np.isin(row["labels"], [1, 3]).sum() for row in rows)
    assert beginnings == sum(len(prediction["entities"]) for prediction in found)


def test_only_pieces_that_start_a_word_of_plain_text_have_targets(make_head):
    [row] = make_head(TagHead, LABELS).encode([Sentence(["xy", "o'z", "北京"], ["O", "B-PER", "B-LOC"])])
    assert row["labels"].tolist() == [IGNORED, 0, IGNORED, 1, 2, 2, 3, 4, IGNORED]


def test_sentences_of_a_document_share_a_row(make_head):
    examples = [Sentence(["ada"], document=1), Sentence(["oslo"], document=1), Sentence(["we"], document=2)]
    for context, texts in ((True, ["ada oslo", "we"]), (False, ["ada", "oslo", "we"])):
        head = make_head(TagHead, LABELS, document_context=context)
        assert [head.tokenizer.decode(row["input_ids"][1:-1]) for row in head.encode(examples)] == texts


def test_every_mention_in_a_long_text_is_found_at_its_place(make_head):
    text = "  " + ("the 🍰 day and " * 9 + "ADA\u0301  Moss went to 北京, then\nOslo. ") * 50
    head, examples = make_head(TagHead, LABELS, max_length=16), [Text(text), Text("")]
    known = dict(
        zip(head.tokenizer.convert_tokens_to_ids(["ada", "moss", "北", "京", "oslo"]), [1, 2, 3, 4, 3], strict=True)
    )
    rows = head.encode(examples)
    logits = [np.eye(5)[[known.get(piece, 0) for piece in row["input_ids"]]] for row in rows]
    found, empty = head.decode(examples, rows, {"logits": logits})
    assert [entity["text"] for entity in found["entities"]] == ["ADA\u0301  Moss", "北京", "Oslo"] * 50
    assert all(text[entity["start"] : entity["end"]] == entity["text"] for entity in found["entities"])
    assert empty == {"entities": []}


def test_tags_that_mark_no_spans_come_word_by_word(make_head):
    head, examples = make_head(TagHead, ["DET", "NOUN"]), [Text("the day day")]
    [found] = head.decode(examples, head.encode(examples), {"logits": [np.eye(2)[[0, 0, 1, 1, 0]]]})
    assert [(word["text"], word["type"]) for word in found["words"]] == [
        ("the", "DET"),
        ("day", "NOUN"),
        ("day", "NOUN"),
    ]
