import pickle
import random

import numpy as np
import pytest
import torch

from hf_bert_repro.corpus.pretraining import PretrainingExamples
from hf_bert_repro.recipe.corpus import ObjectiveSettings
from tests.support.corpora import make_store, original_ids, prose, text_of_rows, whole_epoch


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    rng = random.Random(0)
    words = ["我们", "在", "北京", "学习", "语言", "模型"]
    chinese = [["".join(rng.choices(words, k=6)) + "。" for _ in range(5)] for _ in range(20)]
    literal = [["Type [SEP] or [MASK] here.", "Then [CLS] and [PAD] and [UNK]."]]
    return make_store(tmp_path_factory.mktemp("corpus"), prose() + chinese + literal, vocab_size=300)


def examples(store, seed=0, held_out=False, **objective):
    return PretrainingExamples(store, ObjectiveSettings(**objective), max_length=40, seed=seed, held_out=held_out)


@pytest.mark.parametrize("objective", [{}, {"whole_word": True}, {"next_sentence": False}])
def test_an_example_does_not_depend_on_its_batch(store, objective):
    data = examples(store, **objective)
    rng = np.random.default_rng(0)
    rows, epochs = rng.integers(len(data), size=60), rng.integers(5, size=60)
    together = data.batch(rows, epochs, fixed_shape=True)
    again = pickle.loads(pickle.dumps(data))
    for index in range(len(rows)):
        alone = again.batch(rows[index : index + 1], epochs[index : index + 1], fixed_shape=False)
        assert alone.pop("token_count") == alone["input_ids"].numel()
        for name, value in alone.items():
            assert torch.equal(value.flatten(), together[name][index].flatten()[: value.numel()]), name


def test_rows_are_laid_out_as_the_stock_tokenizer_does(store):
    batch = whole_epoch(examples(store))
    tokenizer = store.tokenizer
    for row, (a, b) in enumerate(text_of_rows(batch)):
        assert not {*a, *b} & set(tokenizer.all_special_ids)  # a literal [SEP] in the corpus stayed text
        stock = tokenizer("a " * len(a), "a " * len(b), padding="max_length", max_length=40)
        assert batch["token_type_ids"][row].tolist() == stock["token_type_ids"]
        assert batch["attention_mask"][row].tolist() == stock["attention_mask"]
        expected = np.array(stock["input_ids"])
        expected[expected == tokenizer.convert_tokens_to_ids("a")] = [*a, *b]
        assert (original_ids(batch)[row] == expected).all()
        targets = np.flatnonzero(batch["labels"][row] != -100).tolist()
        assert batch["masked_positions"][row].tolist() == targets + [0] * (6 - len(targets))
    assert batch["token_count"] == batch["attention_mask"].sum()


def test_masks_are_new_each_epoch_and_seed_but_fixed_when_held_out(store):
    def targets(epoch=0, **arguments):
        return whole_epoch(examples(store, **arguments), epoch)["labels"] != -100

    first = targets()
    assert (first == targets()).all()
    for other in (targets(epoch=1), targets(seed=1)):
        assert (first & other).sum() < 0.2 * first.sum()
    assert (targets(held_out=True) == targets(epoch=3, held_out=True)).all()


@pytest.mark.parametrize("rows", [0, 1, 5])
def test_fixed_shapes_depend_only_on_the_number_of_rows(store, rows):
    batch = examples(store, whole_word=True).batch(np.arange(rows), np.zeros(rows, int), fixed_shape=True)
    assert batch["input_ids"].shape == batch["labels"].shape == (rows, 40)
    assert batch["masked_positions"].shape == (rows, 6)
    assert batch["next_sentence_label"].shape == (rows,)


def test_rows_of_unknown_tokens_have_no_target_and_a_loss_of_zero(tmp_path):
    from hf_bert_repro import BertConfig, BertForMaskedLM

    store = make_store(tmp_path, prose(), pieces=["nothing"])
    batch = examples(store, next_sentence=False).batch(np.arange(4), np.zeros(4, int), fixed_shape=False)
    config = BertConfig(vocab_size=6, hidden_size=8, num_hidden_layers=1, num_attention_heads=1, intermediate_size=8)
    assert (batch["labels"] == -100).all()
    assert BertForMaskedLM(config)(**batch).loss == 0
