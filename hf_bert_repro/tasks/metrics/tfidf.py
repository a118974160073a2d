"""Compute TF-IDF features of words and of character n-grams, for the linear baselines of classes and numbers."""

from __future__ import annotations

import random
from collections.abc import Sequence
from itertools import accumulate
from typing import TYPE_CHECKING, Any

import numpy as np

from hf_bert_repro.console import notice
from hf_bert_repro.tasks.examples import Text

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"  # Thai, Lao, kana and Han, where a character counts as a word
_WORD = rf"[^\W{_UNSPACED}]+|\S"
# These keep the time to about a minute, and the solver's memory under 1 GB. A linear model passes over the text
# once for each of its outputs, so the limits fall as those grow.
_MOST_CHARACTERS, _MOST_CHARACTERS_BY_OUTPUTS, _MOST_WEIGHTS = 4_000_000, 100_000_000, 4_000_000
_LONGEST_TEXT = 20_000


def tfidf_features(
    train: Sequence[Text], examples: Sequence[Text], outputs: int = 1
) -> tuple[csr_matrix, list[Any], csr_matrix]:
    """Return a sparse matrix for `train` or for a sample of it, those rows' labels, and a matrix for `examples`."""
    from scipy import sparse
    from sklearn.feature_extraction.text import TfidfVectorizer

    train = _sample(train, min(_MOST_CHARACTERS, _MOST_CHARACTERS_BY_OUTPUTS // outputs))
    sides = 1 if train[0].text_pair is None else 2
    learnt, asked = ([text for each in rows for text in _texts(each)[:sides]] for rows in (train, examples))
    shared = {"sublinear_tf": True, "max_features": _MOST_WEIGHTS // (2 * sides**2 * outputs)}
    blocks = []
    for units in ({"token_pattern": _WORD, "ngram_range": (1, 2)}, {"analyzer": "char_wb", "ngram_range": (2, 5)}):
        vectorizer = TfidfVectorizer(**units, **shared)
        known = vectorizer.fit_transform([*learnt, "."])[:-1]  # it refuses texts that are all blank
        vectors = sparse.vstack([known, vectorizer.transform(asked)], format="csr")
        blocks += [vectors] if sides == 1 else _pair_features(vectors[0::2], vectors[1::2])
    features = sparse.hstack(blocks, format="csr")
    return features[: len(train)], [each.label for each in train], features[len(train) :]


def _texts(example: Text) -> tuple[str, str]:
    return example.text[:_LONGEST_TEXT], (example.text_pair or "")[:_LONGEST_TEXT]


def _sample(train: Sequence[Text], characters: int) -> list[Text]:
    shuffled = random.Random(0).sample(train, len(train))
    totals = accumulate(sum(map(len, _texts(each))) for each in shuffled)
    count = max(1, sum(total <= characters for total in totals))
    if count < len(train):
        notice(f"To save time, the TF-IDF baseline learns from {count:,} of the {len(train):,} training examples.")
    return shuffled[:count]


def _pair_features(first: csr_matrix, second: csr_matrix) -> list[csr_matrix | np.ndarray]:
    """Return the blocks of features for pairs of texts.

    A linear model cannot compare two texts, so it is also given what they share, and how much of each that is.
    """
    both = first.multiply(second)  # [pairs, features]
    covered = (side.power(2).multiply(both > 0).sum(axis=1) for side in (first, second))
    overlap = np.asarray(np.hstack([both.sum(axis=1), *covered]))  # [pairs, 3]
    # Smaller values are held back more by the penalty, so the few dense features lead.
    return [first / 4, second / 4, both, abs(first - second) / 4, overlap]
