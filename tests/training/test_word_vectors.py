from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
import torch

from hf_bert_repro.pretraining import word_vectors as module
from hf_bert_repro.pretraining.word_vectors import count_pairs, word_vectors


def grammar(classes=6, each=20, length=60_000):
    """Classes follow each other in a ring, and any token of a class may stand for it."""
    return (np.arange(length) % classes * each + np.random.default_rng(0).integers(each, size=length)).astype("<u2")


@pytest.mark.parametrize("length", [0, 1, 2, 50, 51, 333])
def test_pairs_are_counted_once_across_blocks(length, monkeypatch):
    monkeypatch.setattr(module, "_BLOCK", 50)
    tokens = np.random.default_rng(length).integers(7, size=length).astype("<u2")
    assert dict(count_pairs(tokens, 9).todok().items()) == Counter(pairwise(tokens.tolist()))


def test_a_large_corpus_is_sampled_from_end_to_end(monkeypatch):
    monkeypatch.setattr(module, "_BLOCK", 10)
    counts = count_pairs(np.repeat(np.arange(4), 1000), 4)
    assert counts.diagonal().tolist() == [40, 40, 40, 40]


def test_tokens_with_like_neighbours_get_like_vectors():
    torch.manual_seed(0)
    vectors = word_vectors(count_pairs(grammar(), 125), 5)
    alike, same_class = vectors[:120] @ vectors[:120].T, torch.block_diag(*torch.ones(6, 20, 20)).bool()
    assert alike[same_class].min() > 0.9
    assert alike[~same_class].max() < 0.5
    assert not vectors[120:].any()  # never seen


@pytest.mark.parametrize("vocab_size", [8, 500])
def test_rounding_does_not_turn_the_vectors_of_a_corpus_with_few_tokens(vocab_size):
    pairs, found = count_pairs(grammar(classes=3, each=2, length=300), vocab_size), []
    for factor in (1, 1 + 1e-13):
        torch.manual_seed(0)
        found.append(word_vectors(pairs * factor, 32))
    assert found[0].shape == (vocab_size, 32)
    torch.testing.assert_close(*found)
