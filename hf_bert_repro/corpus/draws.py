"""Counter-based random numbers: each is a hash of what it is for, so no row depends on the rest of its batch."""

import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

_GAMMA = 0x9E3779B97F4A7C15


class Draws:
    """Random numbers for a batch. Row i's are a function of the seed, `keys[...][i]` and the purpose's name."""

    def __init__(self, seed: int, *keys: NDArray[np.int64]) -> None:
        state = _mix(np.array([seed % 2**64], np.uint64))
        for key in keys:
            state = _mix(state ^ key.astype(np.uint64))
        self._state = state

    def uniform(self, purpose: str, columns: int | None = None) -> NDArray[np.float64]:
        """Numbers in [0, 1), of shape [rows] or [rows, columns]. More columns leave the first ones as they were."""
        bits = _mix(self._state ^ np.uint64(zlib.crc32(purpose.encode())))
        if columns is not None:
            bits = _mix(bits[:, None] + np.arange(columns, dtype=np.uint64))
        return (bits >> 11).view(np.int64).astype(np.float64) * 2.0**-53

    def below(self, purpose: str, limit: int | NDArray[Any], columns: int | None = None) -> NDArray[np.int64]:
        """Integers in [0, limit)."""
        return (self.uniform(purpose, columns) * limit).astype(np.int64)


def split_mix(bits: NDArray[Any]) -> NDArray[Any]:
    """One step of SplitMix64 (Steele, Lea and Flood, 2014). NumPy's own generators cannot be keyed row by row."""
    bits = bits + _GAMMA
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB
    return bits ^ (bits >> 31)


def _mix(counts: NDArray[Any]) -> NDArray[Any]:
    """The generator's output after this many steps from zero."""
    return split_mix(counts * _GAMMA)
