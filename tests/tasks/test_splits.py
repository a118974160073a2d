from collections import Counter

import pytest

from hf_bert_repro import UserError
from hf_bert_repro.recipe.finetune import DataSettings
from hf_bert_repro.tasks.catalogue import TASKS
from hf_bert_repro.tasks.data.hold_out import hold_out
from hf_bert_repro.tasks.data.splits import read_split
from hf_bert_repro.tasks.kind import kind_of
from tests.support.tasks import write_jsonl


@pytest.fixture
def split(tmp_path):
    return lambda task, rows: read_split(
        TASKS[task], "train", [write_jsonl(tmp_path / "a.jsonl", rows)], DataSettings()
    )


def choose_labels(split, existing=()):
    return kind_of(split.task).choose_labels(split, existing=existing)


def match_labels(split, model_labels):
    return kind_of(split.task).match_labels(split, model_labels)


def labelled(*labels):
    return [{"text": f"text {number}", "label": label} for number, label in enumerate(labels)]


def pairs(*labels):
    return [{"sentence1": "a", "sentence2": "b", "label": label} for label in labels]


def test_a_hold_out_is_stratified_and_announced(split, capsys):
    whole = split("classify", labelled(*"a" * 140, *"b" * 40, *"c" * 19, "d"))
    train, held = hold_out(whole, 0.1)
    assert held.label_counts() == {"a": 14, "b": 4, "c": 2}
    assert Counter(e.text for e in train.examples + held.examples) == Counter(e.text for e in whole.examples)
    assert "20 of the 200 examples are held out, stratified" in capsys.readouterr().err
    assert hold_out(whole, 0.1)[1].examples == held.examples


def test_a_hold_out_of_numbers_spans_their_range(split):
    held = hold_out(split("regress", labelled(*range(100))), 0.1)[1]
    assert sorted(int(example.label) // 10 for example in held.examples) == list(range(10))


def test_a_context_stays_on_one_side(split):
    rows = [{"question": f"q{i}", "context": f"c{i % 20}", "answer": "c"} for i in range(100)]
    train, held = hold_out(split("squad", rows), 0.2)
    assert len(held.examples) == 20
    assert not {e.context for e in train.examples} & {e.context for e in held.examples}


@pytest.mark.parametrize(("documents", "held_out"), [(1, 4), (10, 8)])
def test_documents_are_held_out_whole_but_one_marker_makes_none(tmp_path, documents, held_out):
    lines = ["-DOCSTART- O\n\n" * (n % (40 // documents) == 0) + f"w{n} B-X\n\n" for n in range(40)]
    (path := tmp_path / "a.conll").write_text("".join(lines))
    train, held = hold_out(read_split(TASKS["ner"], "train", [path], DataSettings()), 0.1)
    assert (len(held.examples), train.documents & held.documents) == (held_out, set())


def test_the_only_example_of_a_class_is_never_held_out(split, capsys):
    train, held = hold_out(split("classify", labelled(*"abcd")), 0.1)
    assert (len(train.examples), held) == (4, None)
    assert "will not be scored" in capsys.readouterr().err


def test_a_checkpoint_with_the_same_labels_keeps_their_order(split):
    data = split("mnli", pairs("neutral"))
    assert choose_labels(data) == choose_labels(data, ["a", "b", "c"]) == ["entailment", "neutral", "contradiction"]
    assert choose_labels(data, ["CONTRADICTION", "NEUTRAL", "ENTAILMENT"]) == ["contradiction", "neutral", "entailment"]


def test_numbers_as_labels_are_in_numeric_order(split):
    assert choose_labels(split("classify", labelled(10, 9, 1.0, "x"))) == ["1", "9", "10", "x"]


def test_one_label_is_refused(split):
    with pytest.raises(UserError, match="only one label"):
        choose_labels(split("classify", labelled("a", "a")))


@pytest.mark.parametrize(
    ("labels", "warning"),
    [
        (["Good", "good"], "are two labels"),
        (["good", "ｇｏｏｄ."], "are two labels"),
        (["a|b", "a"], "--label-separator '|'"),
        ([f"{i}.5" for i in range(30)], "use the task regress"),
    ],
)
def test_likely_mistakes_in_labels_get_a_warning(split, capsys, labels, warning):
    assert len(choose_labels(split("classify", labelled(*labels)))) == len(labels)
    assert warning in capsys.readouterr().err


def test_unnamed_outputs_are_matched_only_where_that_is_safe(split):
    unnamed = ["LABEL_0", "LABEL_1", "LABEL_2"]
    assert match_labels(split("mrpc", pairs(0, 1)), unnamed[:2]) == ["not_equivalent", "equivalent"]
    assert match_labels(split("classify", labelled(0, 2)), unnamed) == ["0", "1", "2"]
    for data in (split("mnli", pairs("neutral")), split("classify", labelled("a", "b", "c"))):
        with pytest.raises(UserError, match="--labels"):
            match_labels(data, unnamed)


def test_labels_that_differ_in_more_than_case_stay_apart(split, capsys):
    assert match_labels(split("classify", labelled("c++", "go", "01")), ["C", "GO", "1"]) == ["C", "go", "1"]
    assert "count as wrong: 01, c++" in capsys.readouterr().err
