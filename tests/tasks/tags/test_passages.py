import numpy as np
import pytest

from hf_bert_repro.batch import IGNORED
from hf_bert_repro.io.tables import local_origin
from hf_bert_repro.recipe.finetune import DataSettings
from hf_bert_repro.tasks.catalogue import TASKS
from hf_bert_repro.tasks.data.splits import read_split
from hf_bert_repro.tasks.examples import Text
from hf_bert_repro.tasks.tags.distillation_targets import TagTargets
from hf_bert_repro.tasks.tags.head import TagHead
from hf_bert_repro.tasks.tags.sentence import Sentence

LABELS = ["O", "B-X", "I-X"]
TWO = "Who went? Ada Moss."
SPANS = {"text": TWO, "label": [[10, 18, "X"]]}
SENTENCE = {"tokens": ["Ada", "went", "."], "tags": ["B-X", "O", "O"]}
PARAGRAPH = {"tokens": ["Who", "went", "?", "Ada", "Moss", "."], "tags": ["O", "O", "O", "B-X", "I-X", "O"]}


def split_of(*rows):
    return read_split(TASKS["ner"], "train", [local_origin(list(rows))], DataSettings())


@pytest.fixture
def trained_on(make_head):
    def train(*rows):
        head = make_head(TagHead, LABELS, max_length=128, document_context=False)
        return head.fitted_to_labels(split := split_of(*rows)).fitted_to_texts(split)

    return train


def pieces(head, examples, **options):
    return [list(row["input_ids"]) for row in head.encode(examples, **options)]


@pytest.mark.parametrize(("row", "passages"), [(SPANS, 1), (PARAGRAPH, 1), (SENTENCE, 2)])
def test_a_text_is_cut_into_sentences_only_for_a_model_that_trained_on_sentences(trained_on, row, passages):
    assert len(pieces(trained_on(row), [Text(TWO)])) == passages


def test_training_scoring_and_predicting_give_the_model_the_same_pieces(trained_on):
    row = {"text": "Who \u200b went? O'Neil, 北京. Ada Moss.", "label": [[24, 32, "X"]]}
    head, examples = trained_on(row), split_of(row).examples
    assert pieces(head, examples, training=True) == pieces(head, examples) == pieces(head, [Text(row["text"])])


def test_a_text_far_longer_than_any_in_training_is_cut_alike_for_scores_and_predictions(trained_on):
    head, text = trained_on(SPANS), " ".join([TWO] * 4)
    scored = pieces(head, split_of(SPANS | {"text": text}).examples)
    assert scored == pieces(head, [Text(text)]) == pieces(head, [Text(TWO)]) * 4


def test_a_model_that_trained_on_texts_of_one_sentence_gets_a_paragraph_by_sentence(trained_on):
    head = trained_on({"text": "Ada Moss went to the day.", "label": [[0, 8, "X"]]})
    assert [len(pieces(head, [Text(text)])) for text in (TWO, f"{TWO} {TWO}")] == [1, 4]


def test_an_abbreviation_ends_no_sentence(trained_on):
    assert len(pieces(trained_on(SENTENCE), [Text("Ada went to Oak Pkwy. North today. Moss went too.")])) == 2


def test_a_score_gives_no_credit_for_a_cut_in_a_word_that_only_the_label_made(trained_on):
    head, examples = trained_on(SPANS), split_of({"text": "adaxy went", "label": [[0, 3, "X"]]}).examples
    rows = head.encode(examples)
    assert pieces(head, examples) == pieces(head, [Text("adaxy went")])
    logits = np.eye(3)[[0, 1] + [0] * (len(rows[0]["input_ids"]) - 2)]
    [found] = head.decode(examples, rows, {"logits": [logits]})
    assert [entity["text"] for entity in found["entities"]] == ["adaxy"]


def test_a_student_learns_whole_texts_and_each_word_of_a_long_one(trained_on):
    distiller = TagTargets(trained_on(SENTENCE)).fitted(split_of(SPANS))
    assert (distiller.by_sentence, TagTargets(trained_on(SENTENCE)).by_sentence) == (False, True)
    examples = [distiller.example_of(" ".join([TWO] * 3)), distiller.example_of(TWO)]
    soft_labels = [np.eye(3)[[0, 0, 0, 1, 2, 0] * times] for times in (3, 1)]
    targets = distiller.targets(distiller.head.encode(examples), soft_labels)
    assert [row[row.any(axis=1)].argmax(axis=1).tolist() for row in targets] == [[0, 0, 0, 1, 2, 0]] * 4


def test_an_unknown_tag_is_not_trained(make_head):
    [row] = make_head(TagHead, LABELS).encode([Sentence(["ada", "o'z", "oslo"], ["B-X", "-", "O"])], training=True)
    assert row["labels"].tolist() == [IGNORED, 1, IGNORED, IGNORED, IGNORED, 0, IGNORED]
