"""What a model remembers of its training columns, and how a table of inputs is taken."""

import pytest

from hf_bert_repro import inspect
from hf_bert_repro.recipe.finetune import DataSettings
from hf_bert_repro.tasks.catalogue import TASKS
from hf_bert_repro.tasks.data.inputs import read_inputs
from hf_bert_repro.tasks.data.reading import Reading, ReadOptions
from hf_bert_repro.tasks.data.splits import read_split


@pytest.fixture
def read(tmp_path):
    def split(task, name, text, known=None, **given):
        (tmp_path / name).write_text(text)
        return read_split(TASKS[task], "train", [tmp_path / name], DataSettings(**given), known)

    return split


@pytest.mark.parametrize(
    ("task", "name", "text", "flags"),
    [
        ("classify", "a.csv", "text,title,label,mood\na,b,c,d\n", {"text_column": "title", "label_columns": "mood"}),
        (
            "rte",
            "a.csv",
            "sentence1,sentence2,label\na,b,0\n",
            {"text_column": "sentence2", "pair_column": "sentence1"},
        ),
        ("ner", "a.csv", "tokens,ner_tags,pos\nAda left,B-PER O,N V\n", {"label_columns": "pos"}),
        ("ner", "a.tsv", "form\tkind\nAda\tB-PER\n", {"text_column": "form", "label_columns": "kind"}),
        ("ner", "a.conll", "x Ada N B-PER\nx left V O\n", {"text_column": "2", "label_columns": "3"}),
        (
            "squad",
            "a.csv",
            "id,q,c,a\n1,who,Ada left,Ada\n",
            {"text_column": "q", "pair_column": "c", "label_columns": "a"},
        ),
        (
            "swag",
            "a.csv",
            "question,stem,A,B,label,key\na,b,c,d,0,1\n",
            {"text_column": "stem", "label_columns": "key"},
        ),
        ("swag", "a.csv", "context,question,A,B,label\na,b,c,d,0\n", {}),
    ],
)
def test_a_model_reads_the_columns_that_it_was_trained_on(read, task, name, text, flags):
    trained = read(task, name, text, **flags)
    assert read(task, name, text, known=trained.columns).examples == trained.examples


def test_remembered_numbers_do_not_mislead_in_another_layout(read):
    known = read("classify", "a.csv", "It was good.,up\nIt was bad.,down\n", text_column="1").columns
    assert read("classify", "b.csv", ",text,label\n0,Fine.,up\n", known=known).examples[0].text == "Fine."
    known = read("ner", "a.conll", "Ada B-PER\n").columns
    assert read("ner", "b.conll", "Ada NNP I-NP B-PER\n", known=known).examples[0].tags == ["B-PER"]


@pytest.mark.parametrize(
    ("above", "separator"),
    [("review\tlabel", "\t"), ("Tweet\tmood", "\t"), ("Shop data\n\nreview;label", ";"), ("comment,class", ",")],
)
def test_a_corpus_a_task_and_inputs_agree_that_a_text_file_is_a_table(tmp_path, above, separator):
    texts = ["The kettle boils very fast.", "It leaks.", "The lid cracked on day two."]
    (path := tmp_path / "a.txt").write_text("\n".join([above, *(f"{text}{separator}up" for text in texts)]))
    assert [row["sentences"] for row in inspect("pretrain", path, rows=True)] == [[text] for text in texts]
    assert [row["text"] for row in inspect("classify", path, rows=True)] == texts
    assert [
        example.text for example in read_inputs(path, Reading(ReadOptions(TASKS["classify"], labelled=False)))
    ] == texts


def test_prose_that_lists_column_names_is_not_a_table(tmp_path):
    lines = ["Each row of the file has a title, text, label, and so on.", "| text | label |", "The end."]
    (path := tmp_path / "a.txt").write_text("\n".join(lines))
    assert [
        example.text for example in read_inputs(path, Reading(ReadOptions(TASKS["classify"], labelled=False)))
    ] == lines


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("word,label\nOslo,x\nNew York,y\nLyon,z\n", ["Oslo", "New York", "Lyon"]),
        ("id,word\n1,Ada\n2,left\n\n3,Hi\n", [["Ada", "left"], ["Hi"]]),
        ("sentence_id,word\n1,Ada\n1,left\n", [["Ada", "left"]]),
        ("id,tokens\n1,Ada left\n", [["Ada", "left"]]),
    ],
)
def test_words_make_sentences_only_where_something_ends_them(tmp_path, text, expected):
    (tmp_path / "a.csv").write_text(text)
    examples = read_inputs(tmp_path / "a.csv", Reading(ReadOptions(TASKS["ner"], labelled=False)))
    assert [getattr(example, "tokens", None) or example.text for example in examples] == expected


@pytest.mark.parametrize(
    "line", ["{text}\t{label}", "{label}\t{text}", "{label};{text}", "{text}@{label}", "__label__{label} {text}"]
)
def test_the_training_file_as_input_gives_its_texts_without_their_labels(read, tmp_path, line):
    texts = ["It boils very fast.", "Well, it leaks badly.", "Sadly, it has cracked.", "Oh, what a fine lid."]
    lines = [line.format(text=text, label="ab"[number % 2]) for number, text in enumerate(texts)]
    reading = Reading(
        ReadOptions(TASKS["classify"], known=read("classify", "a.txt", "\n".join(lines)).columns, labelled=False)
    )
    assert [example.text for example in read_inputs(tmp_path / "a.txt", reading)] == texts
    (tmp_path / "new.txt").write_text("\n".join(texts[1:]))
    assert [example.text for example in read_inputs(tmp_path / "new.txt", reading)] == texts[1:]


def test_a_pair_is_remembered_by_its_places(read, tmp_path):
    known = read("classify", "a.txt", "up\tA b.\tC d.\nup\tE.\tF.\n", text_column="2", pair_column="3").columns
    (tmp_path / "b.txt").write_text("A b.\tC d.\n")
    for name in ("a.txt", "b.txt"):
        first = next(read_inputs(tmp_path / name, Reading(ReadOptions(TASKS["classify"], known=known, labelled=False))))
        assert (first.text, first.text_pair) == ("A b.", "C d.")
