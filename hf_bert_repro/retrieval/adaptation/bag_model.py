"""The part of the widened encoder that is trained: its table of token vectors, and a linear layer after pooling."""

from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional
from transformers import PreTrainedConfig

from hf_bert_repro.batch import Batch
from hf_bert_repro.retrieval.adaptation.features import Features
from hf_bert_repro.retrieval.ranking import Vectors, unit_length

_BAG_LENGTH = 0.6  # beside the encoder's own vector of a typical passage
# Some encoders, such as E5, put all texts in a narrow cone. Its axis is shortened until the mean cosine is this.
_MOST_MEAN_COSINE = 0.4
_TABLE_RATE = 200  # at one learning rate, an entry of the table moves by so many more of its own sizes
_ROWS_AT_ONCE = 4096


class BagModel(nn.Module):
    """It maps `Features` to the vectors that the widened encoder would give. Both its weights are changes from 0."""

    table: Tensor
    linear: Tensor

    def __init__(self, table: Vectors, linear: Vectors, tokens: NDArray[np.intp], config: PreTrainedConfig) -> None:
        """`table` is the start of the vectors of `tokens`, and `linear` that of the [inputs, outputs] layer."""
        super().__init__()
        self.tokens, self.config = tokens, config
        self.register_buffer("table", torch.from_numpy(table))
        self.register_buffer("linear", torch.from_numpy(linear))
        self.table_change = nn.Parameter(torch.zeros_like(self.table))
        self.linear_change = nn.Parameter(torch.zeros_like(self.linear))
        self._table_step = _TABLE_RATE * float(np.sqrt(np.square(table).mean()))

    @classmethod
    def started(cls, table: Vectors, passages: Features, queries: Features, config: PreTrainedConfig) -> Self:
        """Return the model that sets the encoder's vector beside the bag of the [vocabulary, size] table."""
        tokens = np.unique(np.concatenate([np.flatnonzero(table.any(1)), passages.bags.indices, queries.bags.indices]))
        width = passages.pooled.shape[1]
        linear = np.eye(width + table.shape[1], dtype=np.float32)
        linear[:width, :width] = _widened_cone(unit_length(passages.pooled).mean(axis=0))
        own = np.linalg.norm(passages.pooled @ linear[:width, :width], axis=1)
        bag = np.linalg.norm(passages.bags @ table, axis=1)
        scale = _BAG_LENGTH * passages.fullness() * float(np.median(own[bag > 0] / bag[bag > 0])) if bag.any() else 0.0
        return cls(scale * table[tokens], linear, tokens, config)

    def get_input_embeddings(self) -> nn.Parameter:
        return self.table_change

    def inputs(self, features: Features) -> Batch:
        bags = features.bags[:, self.tokens]
        ids, starts = bags.indices.astype(np.int64), bags.indptr[:-1].astype(np.int64)
        arrays = {"pooled": features.pooled, "ids": ids, "starts": starts, "gains": bags.data}
        return {name: torch.from_numpy(values) for name, values in arrays.items()}

    def forward(self, pooled: Tensor, ids: Tensor, starts: Tensor, gains: Tensor) -> Tensor:
        bags = functional.embedding_bag(ids, self._table(), starts, mode="sum", per_sample_weights=gains)
        joined = torch.cat([pooled, bags - bags.mean(1, keepdim=True)], dim=1)  # [texts, width + size]
        return functional.normalize((joined @ (self.linear + self.linear_change)).float(), dim=1)

    @torch.no_grad()
    def vectors(self, features: Features) -> Vectors:
        """Return the texts' vectors, of unit length. The model must be on the CPU."""
        count = len(features.pooled)
        parts = np.array_split(np.arange(count), count // _ROWS_AT_ONCE + 1)
        return np.concatenate([self(**self.inputs(features.take(rows))).numpy() for rows in parts])

    @torch.no_grad()
    def weights(self, vocabulary_size: int) -> tuple[Vectors, Vectors]:
        """Return the [vocabulary, size] table, whose rows have a mean of 0, and the [inputs, outputs] layer."""
        table = np.zeros((vocabulary_size, self.table.shape[1]), np.float32)
        table[self.tokens] = self._table().numpy()
        return table - table.mean(axis=1, keepdims=True), (self.linear + self.linear_change).numpy()

    def _table(self) -> Tensor:
        return torch.add(self.table, self.table_change, alpha=self._table_step)


def _widened_cone(mean: Vectors) -> Vectors:
    """Return the matrix that shortens vectors along the `mean` of some unit vectors, if they all lie close to it."""
    cosine = min(float(mean @ mean), 1 - 1e-6)
    kept = min(1.0, np.sqrt(_MOST_MEAN_COSINE / (1 - _MOST_MEAN_COSINE) * (1 - cosine) / max(cosine, 1e-6)))
    axis = unit_length(mean)
    return np.eye(len(mean), dtype=np.float32) - np.float32(1 - kept) * np.outer(axis, axis)
