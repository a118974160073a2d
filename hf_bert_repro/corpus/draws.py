"""Draw counter-based random numbers. Each is a hash of its purpose, so no row depends on the rest of its batch."""

import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

_GAMMA = 0x9E3779B97F4A7C15


class KeyedRandom:
    """A source of random numbers for a batch.

    Row i's depend only on the seed, `keys[...][i]` and the purpose's name.
    """

    def __init__(self, seed: int, *keys: NDArray[np.int64]) -> None:
        state = _mix(np.array([seed % 2**64], np.uint64))
        for key in keys:
            state = _mix(state ^ key.astype(np.uint64))
        self._state = state

    def uniform(self, purpose: str, columns: int | None = None) -> NDArray[np.float64]:
        """Return numbers in [0, 1), of shape [rows] or [rows, columns].

        Adding columns does not change the first ones.
        """
        bits = _mix(self._state ^ np.uint64(zlib.crc32(purpose.encode())))
        if columns is not None:
            bits = _mix(bits[:, None] + np.arange(columns, dtype=np.uint64))
        return (bits >> 11).view(np.int64).astype(np.float64) * 2.0**-53

    def below(self, purpose: str, limit: int | NDArray[np.int64], columns: int | None = None) -> NDArray[np.int64]:
        """Return random integers in [0, limit)."""
        return (self.uniform(purpose, columns) * limit).astype(np.int64)


def split_mix(bits: NDArray[Any]) -> NDArray[Any]:
    """Apply one step of SplitMix64 (Steele, Lea and Flood, 2014). NumPy's own generators cannot be keyed row by row."""
    bits = bits + _GAMMA
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB
    return bits ^ (bits >> 31)


def _mix(counts: NDArray[Any]) -> NDArray[Any]:
    """Return SplitMix64's output after `counts` steps from zero."""
    return split_mix(counts * _GAMMA)
