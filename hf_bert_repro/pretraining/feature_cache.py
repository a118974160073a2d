"""Store a teacher's features for rows of a corpus, on disk: their principal components, at one byte each.

A row is read by opening its shard, so memory does not grow with the rows.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hf_bert_repro.io.files import digest
from hf_bert_repro.runs.cache import Chunk, ChunkCache, read_array

VERSION = 1
SHARD_ROWS = 128
_STEPS_A_DEVIATION = 20  # so a byte reaches past six deviations, and rounding adds 0.02% to the variance
_PROJECTION = ("centre", "axes", "deviations")


class FeatureCache:
    """A cache of features in shards. Shard s holds rows from s × `SHARD_ROWS`. The first also holds the projection from
    features to components.

    Each shard is a chunk, whose checksum is verified once, as the cache is opened.
    """

    def __init__(self, chunks: ChunkCache) -> None:
        self._chunks, self._files = chunks, list[Path]()
        self._projection: dict[str, NDArray[np.float32]] = {}
        self._key: str | None = None  # a digest of the projection, on which the later shards depend
        self.rows = self.bytes = 0
        self.seconds = 0.0  # that all attempts have spent on reading these rows
        # The first shard that is absent or damaged ends the cache, and so does one that is not full.
        while self.rows % SHARD_ROWS == 0 and (shard := chunks.load(len(self._files), self._key)) is not None:
            self._count(shard)

    def add(self, features: Sequence[NDArray[np.float32]], components: int, seconds: float) -> None:
        """Write the next shard, from each row's [length, width] features."""
        flat = torch.from_numpy(np.concatenate(features))  # [tokens, width]
        arrays: dict[str, NDArray[Any]] = {}
        if self.rows == 0:
            arrays = {name: tensor.numpy() for name, tensor in _fit(flat, components).items()}
        centre, axes = (torch.tensor((arrays or self._projection)[name]) for name in ("centre", "axes"))
        codes = ((flat - centre) @ axes * _STEPS_A_DEVIATION).round_().clamp_(-127, 127).to(torch.int8)
        for row, values in enumerate(codes.split([len(each) for each in features]), start=self.rows):
            arrays[str(row)] = values.numpy()  # [length, components]
        shard = Chunk({"rows": len(features), "seconds": seconds}, arrays)
        self._chunks.save(len(self._files), self._key, shard)
        self._count(shard)

    def read(self, rows: Sequence[int], length: int) -> Tensor:
        """Return the features as [rows, length, components], padded with zeros. Their mean square is about 1."""
        scales = torch.from_numpy(self._projection["deviations"]) / _STEPS_A_DEVIATION
        batch = torch.zeros(len(rows), length, len(scales))
        for padded, row in zip(batch, rows, strict=True):
            codes = torch.from_numpy(read_array(self._files[row // SHARD_ROWS], str(row)))
            torch.mul(codes, scales, out=padded[: len(codes)])
        return batch

    def _count(self, shard: Chunk) -> None:
        self._files.append(path := self._chunks.file(len(self._files), self._key))
        if self.rows == 0:
            self._projection = {name: shard.arrays[name] for name in _PROJECTION}
            self._key = digest([self._projection[name].tolist() for name in _PROJECTION])
        self.bytes += path.stat().st_size
        self.rows, self.seconds = self.rows + shard.values["rows"], shard.values["seconds"]


def _fit(features: Tensor, components: int) -> dict[str, Tensor]:
    """Return the projection onto the principal components of the standardised features.

    Without standardising, BERT's few huge features would be all that a student learns.
    """
    centre, spread = features.mean(0), features.std(0).clamp(min=1e-6)
    standard = ((features - centre) / spread).double()
    variances, axes = torch.linalg.eigh(standard.T @ standard / len(standard))
    deviations, axes = variances.flip(0)[:components].clamp(min=1e-4).sqrt(), axes.flip(1)[:, :components]
    axes = axes * axes.gather(0, axes.abs().argmax(0, keepdim=True)).sign()  # else the sign is the machine's choice
    return {
        "centre": centre,
        "axes": (axes / deviations / spread[:, None]).float().contiguous(),  # [width, components]
        "deviations": (deviations / deviations.square().mean().sqrt()).float(),
    }
