"""A teacher's features for rows of a corpus, on disk: their principal components, at one byte each.

Each shard is written whole or not at all, and a row is read by opening its shard, so memory does not grow with them.
"""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from hf_bert_repro.io.disk import replacing

VERSION = 1
SHARD_ROWS = 128
_STEPS_A_DEVIATION = 20  # so a byte reaches past six deviations, and rounding adds 0.02% to the variance


class FeatureCache:
    """Shard s holds rows from s × `SHARD_ROWS`. The first also holds the map from features to components."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.rows = self.bytes = 0
        self.seconds = 0.0  # that all attempts have spent on reading these rows
        with suppress(OSError, SafetensorError):  # the first shard that is absent or cut short ends the cache
            while self.rows % SHARD_ROWS == 0:
                with self._open(self.rows) as shard:
                    self._count(int(shard.metadata()["rows"]), float(shard.metadata()["seconds"]))

    def add(self, features: Sequence[NDArray[np.float32]], components: int, seconds: float) -> None:
        """Write the next shard, from each row's [length, width] features."""
        flat = torch.from_numpy(np.concatenate(features))  # [tokens, width]
        tensors = _fit(flat, components) if self.rows == 0 else {}
        centre, axes = (tensors[name] if tensors else self._read(0, name) for name in ("centre", "axes"))
        codes = ((flat - centre) @ axes * _STEPS_A_DEVIATION).round_().clamp_(-127, 127).to(torch.int8)
        for row, values in enumerate(codes.split([len(each) for each in features]), start=self.rows):
            tensors[str(row)] = values.clone()
        with replacing(self._path(self.rows)) as draft:
            self.folder.mkdir(parents=True, exist_ok=True)
            save_file(tensors, draft, metadata={"rows": str(len(features)), "seconds": str(seconds)})
        self._count(len(features), seconds)

    def read(self, rows: Sequence[int], length: int) -> Tensor:
        """[rows, length, components], padded with zeros. Their mean square is about 1."""
        scales = self._read(0, "deviations") / _STEPS_A_DEVIATION
        batch = torch.zeros(len(rows), length, len(scales))
        for padded, row in zip(batch, rows, strict=True):
            codes = self._read(row, str(row))
            torch.mul(codes, scales, out=padded[: len(codes)])
        return batch

    def _count(self, rows: int, seconds: float) -> None:
        self.bytes += self._path(self.rows).stat().st_size
        self.rows, self.seconds = self.rows + rows, seconds

    def _read(self, row: int, name: str) -> Tensor:
        with self._open(row) as shard:
            return shard.get_tensor(name)

    def _open(self, row: int) -> safe_open:
        return safe_open(self._path(row), framework="pt")

    def _path(self, row: int) -> Path:
        return self.folder / f"{row // SHARD_ROWS}.safetensors"


def _fit(features: Tensor, components: int) -> dict[str, Tensor]:
    """Standardise each feature first, or BERT's few huge ones would be all that a student learns."""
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
