"""Heads and distillation targets are values: nothing changes one, and fitting returns another."""

import pickle
from dataclasses import FrozenInstanceError, fields

import pytest

from hf_bert_repro.io.tables import MemoryTable
from hf_bert_repro.prediction.pretrained_heads import MaskHead, NextSentenceHead
from hf_bert_repro.recipe.finetune import DataSettings
from hf_bert_repro.tasks.catalogue import KINDS, TASKS, find_kind
from hf_bert_repro.tasks.classes import ClassHead
from hf_bert_repro.tasks.data.reading import Reading
from hf_bert_repro.tasks.data.splits import read_split
from hf_bert_repro.tasks.examples import Text
from hf_bert_repro.tasks.numbers import NumberHead

KIND_LIST = list(map(find_kind, KINDS))


def assert_frozen(value):
    for name in [*(field.name for field in fields(value)), "anything_else"]:
        with pytest.raises(FrozenInstanceError):
            setattr(value, name, None)


def split_of(task, rows):
    return read_split(TASKS[task], "train", [MemoryTable(rows)], DataSettings())


@pytest.mark.parametrize("cls", [*(kind.head for kind in KIND_LIST), MaskHead, NextSentenceHead])
def test_a_head_cannot_be_changed(make_head, cls):
    head = make_head(cls, "ab")
    assert_frozen(head)
    assert_frozen(head.vocabulary)


@pytest.mark.parametrize("kind", [kind for kind in KIND_LIST if kind.distillation_targets])
def test_distillation_targets_cannot_be_changed(make_head, kind):
    assert_frozen(kind.distillation_targets(make_head(kind.head, "ab")))


def test_fitting_leaves_the_old_head_as_it_was(make_head):
    head = make_head(NumberHead, long_text="auto")
    train = split_of("regress", [{"text": "good day", "label": 10}, {"text": "bad day", "label": 30}])
    fitted = head.fitted_to_labels(train).fitted_to_texts(train)
    assert (fitted.target(30), fitted.settings.task.long_text) == (1, "mean")
    head.encode_split(train, training=True)
    assert head == make_head(NumberHead, long_text="auto")
    assert pickle.loads(pickle.dumps(fitted)).target(30) == 1


def test_emoji_are_added_to_a_copy_of_the_tokenizer(make_head):
    head = make_head(ClassHead, "ab")
    size = len(head.tokenizer)
    fitted = head.with_emoji_of(split_of("classify", [{"text": "good👍", "label": label} for label in "ab"]))
    assert (len(head.tokenizer), len(fitted.tokenizer)) == (size, size + 1)
    last_pieces = [each.encode([Text("good👍")])[0]["input_ids"][-2] for each in (head, fitted)]
    assert last_pieces == [head.tokenizer.unk_token_id, size]


def test_passes_share_their_options_but_not_what_they_find():
    split = split_of("classify", [{"text": "", "label": "a"}, {"text": "good day", "label": "b"}])
    assert_frozen(split.options)
    again = Reading(split.options)
    assert len(list(split.kind.read(MemoryTable([{"body": "bad day", "label": "a"}]), again))) == 1
    assert (split.found.used["text_column"], split.found.oddities["empty_texts"]) == ("text", 1)
    assert (again.found.used["text_column"], again.found.oddities["empty_texts"]) == ("body", 0)
