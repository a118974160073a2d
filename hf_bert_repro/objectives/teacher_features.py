"""Predict a larger model's hidden states at every token, beside masked words and the next sentence.

A masked word teaches a few bits at one position in seven. A teacher's features teach hundreds of numbers at each.
"""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from hf_bert_repro.batch import IGNORED, Batch, Indices
from hf_bert_repro.corpus.pretraining import PretrainingExamples
from hf_bert_repro.objectives.masked import MaskedWords
from hf_bert_repro.recipe.corpus import ObjectiveSettings
from hf_bert_repro.training.order import permuted

HEAD = "teacher_head"  # the linear layer that a model has for as long as it is taught


class StoredFeatures(Protocol):
    """A store of a teacher's features for the first `rows` rows."""

    rows: int

    def read(self, rows: Sequence[int], length: int) -> Tensor:
        """Return the features as [rows, length, components], padded with zeros."""


class TaughtRows:
    """The first `size` rows of an epoch with the teacher's features, shuffled if there is a `seed`.

    Only their masks change between passes.
    """

    def __init__(self, pool: PretrainingExamples, seed: int | None, cache: StoredFeatures, size: int) -> None:
        self._pool, self._seed, self._cache, self._size = pool, seed, cache, size

    def __len__(self) -> int:
        return self._size

    def batch(self, rows: Indices, epochs: Indices, *, fixed_shape: bool) -> Batch:
        rows = rows % self._cache.rows  # a dry run times its steps before the teacher has read them all
        batch = self._masked(rows, epochs, fixed_shape)
        return batch | {"features": self._cache.read(rows.tolist(), batch["input_ids"].shape[1])}

    def unmasked(self, rows: Indices, *, fixed_shape: bool = False) -> Batch:
        """Return the rows as the teacher reads them, with no word masked."""
        batch = self._masked(rows, np.zeros_like(rows), fixed_shape)
        ids = torch.where(batch["labels"] == IGNORED, batch["input_ids"], batch["labels"])
        return {"input_ids": ids} | {name: batch[name] for name in ("token_type_ids", "attention_mask", "token_count")}

    def _masked(self, rows: Indices, epochs: Indices, fixed_shape: bool) -> Batch:
        if self._seed is not None:
            rows = permuted(rows, np.zeros_like(rows), size=len(self._pool), seed=self._seed)
        return self._pool.batch(rows, epochs, fixed_shape=fixed_shape, same_text=True)


class TeacherFeatures(MaskedWords):
    """BERT's objective plus the term `features`, which is `weight` × a mean squared error that starts below 1."""

    def __init__(self, settings: ObjectiveSettings, weight: float) -> None:
        super().__init__(settings)
        self._weight = weight

    def counts(self, batch: Batch) -> dict[str, int]:
        return super().counts(batch) | {"features": batch["token_count"]}

    def losses(self, model: torch.nn.Module, batch: Batch) -> dict[str, Tensor]:
        batch = dict(batch)
        wanted = batch.pop("features")  # [batch, length, components]
        output = self.run(model, batch, output_hidden_states=True)
        errors = (getattr(model, HEAD)(output.hidden_states[-1]).float() - wanted).square().mean(-1)
        return self.losses_of(output, batch) | {"features": self._weight * (errors * batch["attention_mask"]).sum()}
