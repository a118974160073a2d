"""Compute token vectors from counts of neighbours. Counting sees millions of pairs in a second; a step sees a few
hundred.

The method is canonical correlation between a token and its neighbours, on the square roots of their counts (Stratos,
Collins and Hsu, 2015).
"""

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor
from torch.nn import functional

_BLOCK, _MOST_BLOCKS = 1 << 20, 16  # a larger corpus is sampled
_ROUNDS = 5
_FEWEST_NEIGHBOURS = 6
_COUNTED_DIRECTIONS, _NOISE = 128, 0.2


def count_pairs(tokens: NDArray[Any], vocab_size: int) -> sparse.csr_array:
    """Return a matrix that counts how often the token of each column directly follows the token of each row."""
    counts = sparse.csr_array((vocab_size, vocab_size))
    for first in range(0, len(tokens), max(_BLOCK, -(-len(tokens) // _MOST_BLOCKS))):
        block = tokens[first : first + _BLOCK + 1].astype(np.int32)
        counts += sparse.csr_array((np.ones(len(block) - 1), (block[:-1], block[1:])), shape=counts.shape)
    return counts


def word_vectors(pairs: sparse.csr_array, size: int) -> Tensor:
    """Return unit vectors [vocabulary, size] that are close for tokens with similar neighbours.

    Very rare tokens get zeros.
    """
    table = sparse.hstack([pairs, pairs.T], format="coo")  # [tokens, right and left neighbours]
    totals = table.sum(1)
    table.data = np.sqrt(table.data) / ((totals[table.row] + 1) * (table.sum(0)[table.col] + 1)) ** 0.25
    table, transposed = table.tocsr(), table.T.tocsr()

    # Only the span of the leading singular vectors matters. An SVD would turn and flip them with the machine's
    # rounding, and this does not. The small shift keeps it so for a corpus with fewer than `size` different tokens.
    basis = torch.randn(len(totals), size + 1, dtype=torch.float64)
    for _ in range(_ROUNDS):
        basis = torch.linalg.qr(torch.from_numpy(table @ (transposed @ basis.numpy())) + 1e-3 * basis).Q
    vectors = functional.normalize(basis[:, 1:], dim=1)  # the first direction says only how common a token is
    known = torch.from_numpy(totals >= _FEWEST_NEIGHBOURS)[:, None]
    vectors = functional.normalize(vectors - (vectors * known).sum(0) / known.sum().clamp(min=1), dim=1) * known
    return functional.pad(vectors, (0, size - vectors.shape[1])).float()


def starting_vectors(pairs: sparse.csr_array, size: int) -> Tensor:
    """Return `word_vectors` rotated at random into [vocabulary, size], with noise that tells similar tokens apart.

    The noise also gives rare tokens vectors of their own.
    """
    counted = word_vectors(pairs, min(_COUNTED_DIRECTIONS, size))
    vectors = counted @ torch.linalg.qr(torch.randn(size, counted.shape[1])).Q.T
    return vectors + _NOISE / math.sqrt(size) * torch.randn_like(vectors)
