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
_MOST_GROUPED, _GROUPS_AN_EPOCH = 8, 4  # so that a row still meets other rows in each epoch


def shuffled(start: int, stop: int, *, size: int, seed: int, first_epoch: int = 0) -> tuple[Indices, Indices]:
    """Return the rows and epochs at positions `start` to `stop` of an endless run of shuffled epochs of `size` rows."""
    epochs, places = np.divmod(np.arange(start, stop, dtype=np.int64), size)
    epochs += first_epoch
    return permuted(places, epochs, size=size, seed=seed), epochs


def grouped_by_length(
    number: int, lengths: Indices, *, batch_size: int, seed: int, first_epoch: int = 0
) -> tuple[Indices, Indices]:
    """Return the rows and epochs of batch `number`, where a few successive batches share their rows out by length."""
    count = int(np.clip(len(lengths) // (_GROUPS_AN_EPOCH * batch_size), 1, _MOST_GROUPED))
    group, place = divmod(number, count)
    start = group * count * batch_size
    rows, epochs = shuffled(start, start + count * batch_size, size=len(lengths), seed=seed, first_epoch=first_epoch)
    [rank] = permuted(np.array([place]), np.array([group]), size=count, seed=seed)
    chosen = np.sort(lengths[rows].argsort(kind="stable").reshape(count, batch_size)[rank])
    return rows[chosen], epochs[chosen]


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
