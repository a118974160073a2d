import random
import tracemalloc

import numpy as np
import pytest
import torch

from hf_bert_repro import BertConfig, BertForMultipleChoice
from hf_bert_repro.objectives.supervised import Supervised
from hf_bert_repro.tasks.choices import ChoiceHead
from hf_bert_repro.tasks.choices.read import Choices
from hf_bert_repro.tasks.classes import ClassHead
from hf_bert_repro.tasks.encoding.vocabulary import Vocabulary
from hf_bert_repro.tasks.encoding.windows import pair_window, windows_needed
from hf_bert_repro.tasks.examples import Text
from tests.support.models import make_tokenizer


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


@pytest.mark.parametrize("added", [[], ["😀", "a-b"], ["a b"]])
def test_remembered_words_give_the_tokenizers_pieces(added):
    tokenizer, chance = make_tokenizer(["day", "中", "é"]), random.Random(0)
    tokenizer.add_tokens(added)
    parts = [
        "a",
        "b",
        "Day",
        " ",
        " ",
        " ",
        "-",
        "\t",
        "\n",
        "\x1c",
        "\x85",
        "\0",
        "\u0301",
        "\xa0",
        "中",
        "É",
        "😀",
        "Σ",
    ]
    texts = ["".join(chance.choices(parts, k=chance.randint(0, 12))) for _ in range(500)] + ["a" * 101]
    expected = tokenizer(texts, add_special_tokens=False)["input_ids"]
    ids, lengths = Vocabulary.of(tokenizer).words.ids(texts)
    assert [each.tolist() for each in np.split(ids, lengths.cumsum()[:-1])] == expected


def test_single_texts_get_evenly_spread_windows_and_a_graph_gets_their_batch(make_head):
    head, texts = (
        make_head(ClassHead, ["a", "b"], max_length=8),
        ["", *(" ".join("abcdefghijklmnopqrst"[:n]) for n in range(20))],
    )
    rows, expected = head.encode([Text(text) for text in texts]), []
    for ids in head.tokenizer(texts, add_special_tokens=False)["input_ids"]:
        count = windows_needed(len(ids), 0, 6)
        expected += [pair_window(ids, [], 6, index, count)[0] for index in range(count)]
    assert [row["input_ids"][1:-1] for row in rows] == expected
    for encoded in (rows, head.encode([Text("a b", "c"), Text("a", "b c d e")])):
        for name, values in encoded.arrays(np.arange(len(encoded)), 8).items():
            np.testing.assert_array_equal(values, batch_of(encoded, fixed_shape=True)[name], strict=True)
