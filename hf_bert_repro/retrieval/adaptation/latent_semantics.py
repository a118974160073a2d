"""Find a vector for each token from the documents that it occurs in, by latent semantic analysis.

See Deerwester et al., "Indexing by Latent Semantic Analysis", 1990.
"""

from collections.abc import Sequence
from itertools import groupby, islice

import numpy as np
from scipy import sparse
from scipy.linalg import helmert
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from hf_bert_repro.embedding.encoder import TextEncoder
from hf_bert_repro.retrieval.adaptation.features import Features
from hf_bert_repro.retrieval.adaptation.training_texts import Row
from hf_bert_repro.retrieval.ranking import Vectors

_MOST_SECTIONS, _SECTIONS_AT_ONCE = 30_000, 1000
_COUNT_POWER = 0.4  # a token's tenth use says less than its first
_IDF_POWER = 1.5  # a bag cannot damp repeated tokens, which are mostly common ones, so it favours rare ones the more


def token_vectors(encoder: TextEncoder, rows: Sequence[Row], seen: Features, size: int, seed: int) -> Vectors:
    """Return [vocabulary, size] vectors, each with a mean of 0. The features that were `seen` supply the tokens' gains.

    A token that no passage has gets zeros, and so do the special tokens.
    """
    counts = _counts(encoder, rows, seen.bags.shape[1])  # [sections, vocabulary]
    holders = np.bincount(counts.indices, minlength=counts.shape[1])
    holders[encoder.tokenizer.all_special_ids] = 0
    for prompt in encoder.head.vocabulary.splitter.texts(list(encoder.prompts.values())):
        holders[prompt.ids] = 0
    used = np.flatnonzero(holders)
    table = np.zeros((counts.shape[1], size), np.float32)
    if not len(used):
        return table
    idf = np.log((counts.shape[0] + 1) / (holders[used] + 1))
    weights = counts[:, used].multiply(_mean_gains(seen)[used]).power(_COUNT_POWER).multiply(idf)
    weights = normalize(sparse.csr_matrix(weights, dtype=np.float32))
    _, values, axes = randomized_svd(weights, min(size - 1, *weights.shape), n_iter=3, random_state=seed)
    axes = axes[values > 1e-4 * values[0]]  # copies of a text leave some axes arbitrary
    table[used] = (axes.T * idf[:, None] ** _IDF_POWER) @ helmert(size)[: len(axes)]
    return table


def _counts(encoder: TextEncoder, rows: Sequence[Row], vocabulary_size: int) -> sparse.csr_array:
    reading = encoder.head.vocabulary.splitter
    sections = (" ".join(row.text for row in own) for _, own in groupby(rows, lambda row: row.section))
    texts, parts = list(islice(sections, _MOST_SECTIONS)), []
    for first in range(0, len(texts), _SECTIONS_AT_ONCE):
        ids = [np.array(each.ids, np.int32) for each in reading.texts(texts[first : first + _SECTIONS_AT_ONCE])]
        places = np.repeat(np.arange(len(ids)), list(map(len, ids))), np.concatenate(ids)
        parts.append(sparse.csr_array((np.ones(len(places[0]), np.float32), places), (len(ids), vocabulary_size)))
    return sparse.vstack(parts, format="csr")


def _mean_gains(seen: Features) -> Vectors:
    """Return each token's mean gain. One that was not seen gets the median of the others."""
    gains, counts = seen.bags.sum(axis=0), seen.counts.sum(axis=0)
    means = np.maximum(gains, 0) / np.maximum(counts, 1e-12)
    return np.where(counts > 0, means, np.median(means[counts > 0]))
