"""Compute the order of training examples, as a pure function of the seed.

Each epoch is a Feistel permutation (Black and Rogaway, "Ciphers with Arbitrary Finite Domains", 2002). It costs a few
more operations a step than a stored shuffle, but no memory and no start-up time, so resuming anywhere is a seek.
"""

import math

import numpy as np
from numpy.typing import NDArray

from hf_bert_repro.batch import Indices
from hf_bert_repro.corpus.draws import split_mix

_ROUNDS = 8


def shuffled(start: int, stop: int, *, size: int, seed: int, first_epoch: int = 0) -> tuple[Indices, Indices]:
    """Return the rows and epochs at positions `start` to `stop` of an endless run of shuffled epochs of `size` rows."""
    epochs, places = np.divmod(np.arange(start, stop, dtype=np.int64), size)
    epochs += first_epoch
    return permuted(places, epochs, size=size, seed=seed), epochs


def permuted(places: Indices, epochs: Indices, *, size: int, seed: int) -> Indices:
    """Return the row at each of these places in its epoch."""
    keys = split_mix(epochs.astype(np.uint64) + split_mix(np.array([seed], dtype=np.uint64)))
    side = math.isqrt(size - 1) + 1
    rows = _permute_square(places.astype(np.uint64), keys, side)
    # The square is a little larger than the data. Following a value's cycle until it is back inside stays one-to-one.
    while (outside := rows >= size).any():
        rows[outside] = _permute_square(rows[outside], keys[outside], side)
    return rows.astype(np.int64)


def _permute_square(values: NDArray[np.uint64], keys: NDArray[np.uint64], side: int) -> NDArray[np.uint64]:
    left, right = np.divmod(values, side)
    for turn in range(_ROUNDS):
        left, right = right, (left + (split_mix(keys + right * _ROUNDS + turn) >> 1)) % side
    return left * side + right
