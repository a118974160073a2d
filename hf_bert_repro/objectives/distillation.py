"""Learn a fine-tuned teacher's outputs (Hinton et al., 2015). The task's kind says what those outputs are."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from hf_bert_repro.batch import Batch, Indices
from hf_bert_repro.tasks.encoding.distillation_targets import DistillationTargets, SoftLabel


class Distillation:
    """The distillation objective, which also supplies the student's rows of unlabelled `examples` and their targets."""

    splittable = True

    def __init__(
        self, distiller: DistillationTargets, examples: Sequence[Any], soft_labels: Sequence[SoftLabel]
    ) -> None:
        self._distiller, self._rows = distiller, distiller.head.encode(examples)
        self._targets = distiller.targets(self._rows, soft_labels)

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def longest(self) -> int:
        """Return the most tokens in a row."""
        return int(self._rows.lengths().max(initial=0))

    def batch(self, rows: Indices, epochs: Indices, *, fixed_shape: bool) -> Batch:
        batch = self._rows.batch(rows, epochs, fixed_shape=fixed_shape)
        targets = np.zeros((len(rows), *self._distiller.target_shape(batch["input_ids"].shape[1])), np.float32)
        for padded, row in zip(targets, rows, strict=True):
            units, options = self._targets[row].shape
            padded[:units, :options] = self._targets[row]
        return batch | {"targets": torch.from_numpy(targets)}

    def counts(self, batch: Batch) -> dict[str, int]:
        return {"task": self._distiller.count(batch["targets"])}

    def losses(self, model: torch.nn.Module, batch: Batch) -> dict[str, torch.Tensor]:
        return {"task": self._distiller.loss(self._distiller.head.outputs(model, batch), batch["targets"])}
