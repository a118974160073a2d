import tracemalloc

import numpy as np
import pytest
import torch

from hf_bert_repro import BertConfig, BertForMultipleChoice
from hf_bert_repro.objectives.supervised import Supervised
from hf_bert_repro.tasks.choices import ChoiceHead
from hf_bert_repro.tasks.choices.read import Choices
from hf_bert_repro.tasks.classes import ClassHead
from hf_bert_repro.tasks.examples import Text


def batch_of(rows, fixed_shape=False):
    numbers = np.arange(len(rows))
    return rows.batch(numbers, numbers * 0, fixed_shape=fixed_shape)


@pytest.mark.parametrize("fixed_shape", [False, True])
def test_a_batch_is_that_of_the_tokenizer(make_head, fixed_shape):
    firsts, seconds = ["the day " * 20, "good", "we went"], ["we went home", "the day " * 20, "bad"]
    head = make_head(ClassHead, ["a", "b"], max_length=16)
    rows = head.encode(list(map(Text, firsts, seconds, "bab")), training=True)
    batch = batch_of(rows, fixed_shape)
    expected = head.tokenizer(firsts, seconds, truncation=True, max_length=16, padding=True, return_tensors="pt")
    torch.testing.assert_close({name: batch[name] for name in expected}, dict(expected))
    assert (batch["labels"].tolist(), batch["token_count"], rows.truncated) == ([1, 0, 1], 38, 2)


def test_fixed_shapes_do_not_depend_on_the_rows(make_head):
    rows = make_head(ChoiceHead).encode([Choices("a", ("b", "c"), 0), Choices("a", ("b", "c", "d"), 2)])
    assert rows.batch(np.array([0]), np.array([0]), fixed_shape=True)["input_ids"].shape == (1, 3, 32)


def test_control_tokens_in_text_stay_text(make_head):
    head = make_head(ClassHead)
    [row] = head.encode([Text("a [SEP] [MASK] [CLS] [PAD]")])
    assert not set(row["input_ids"][1:-1]) & set(head.tokenizer.all_special_ids)


def test_a_long_text_is_judged_on_all_its_windows(make_head):
    head, examples = make_head(ClassHead, ["no", "yes"], max_length=10), [Text("day " * 50 + "good"), Text("day")]
    rows, good = head.encode(examples), head.tokenizer.convert_tokens_to_ids("good")
    logits = [np.array([1.0, 99.0 * (good in row["input_ids"])]) for row in rows]
    assert [found["label"] for found in head.decode(examples, rows, {"logits": logits})] == ["yes", "no"]


def test_missing_choices_do_not_count_in_the_loss(make_head):
    head, examples = make_head(ChoiceHead), [Choices("who", ("ada", "we"), 1), Choices("day", ("a", "b", "c", ""), 2)]
    torch.manual_seed(0)
    config = BertConfig(
        vocab_size=200, hidden_size=16, num_hidden_layers=1, num_attention_heads=2, initializer_range=0.5
    )
    model = BertForMultipleChoice(config).eval()
    alone = sum(model(**batch_of(head.encode([example]))).loss for example in examples)
    torch.testing.assert_close(Supervised(head).losses(model, batch_of(head.encode(examples)))["task"], alone)


def test_rows_take_about_four_bytes_a_piece(make_head):
    head, examples = make_head(ClassHead, ["a"], max_length=128), [Text("the day " * 15, "we went " * 5, "a")] * 2000
    tracemalloc.start()
    rows = head.encode(examples, training=True)
    used, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert used / len(rows) < 4 * 43 + 80
