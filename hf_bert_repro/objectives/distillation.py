"""Learn a fine-tuned teacher's outputs (Hinton et al., 2015). The task's kind says what those outputs are."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from hf_bert_repro.batch import Batch, Indices
from hf_bert_repro.corpus.draws import KeyedRandom
from hf_bert_repro.tasks.encoding.distillation_targets import DistillationTargets, SoftLabel
from hf_bert_repro.tasks.encoding.head import inputs

_VECTOR_WEIGHT, _WORD_DROPOUT = 1.5, 0.18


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

    def lengths(self) -> Indices:
        return self._rows.lengths()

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


class VectorDistillation(Distillation):
    """Distillation of whole texts, in which the pooled output also learns the direction of the teacher's vector.

    A vector tells the student what a text is about, where a label only says which class that comes to. From the
    second epoch on, some of a text's tokens are hidden (word dropout; Iyyer et al., 2015), so it is not learnt by rote.
    """

    def __init__(
        self,
        distiller: DistillationTargets,
        examples: Sequence[Any],
        soft_labels: Sequence[SoftLabel],
        vectors: torch.Tensor,
    ) -> None:
        """`vectors` is [examples, the student's width]. A row of zeros teaches nothing."""
        super().__init__(distiller, examples, soft_labels)
        self._vectors, self._owners = functional.normalize(vectors, dim=1), np.asarray(self._rows.owners)

    def batch(self, rows: Indices, epochs: Indices, *, fixed_shape: bool) -> Batch:
        batch = super().batch(rows, epochs, fixed_shape=fixed_shape)
        draws = KeyedRandom(0, rows, epochs).uniform("word dropout", batch["attention_mask"].shape[1])
        shown = (draws >= _WORD_DROPOUT) | (epochs == 0)[:, None]  # [batch, length]
        shown[:, 0] = True  # [CLS]
        mask = batch["attention_mask"] * torch.from_numpy(shown)
        vectors = self._vectors[self._owners[rows]]
        return batch | {"attention_mask": mask, "token_count": int(mask.sum()), "vectors": vectors}

    def losses(self, model: torch.nn.Module, batch: Batch) -> dict[str, torch.Tensor]:
        first = torch.zeros_like(batch["input_ids"][:, :1])
        pooled = model.get_submodule("bert")(**inputs(batch), _reads=first).pooler_output  # [batch, width]
        task = self._distiller.loss({"logits": model.get_submodule("classifier")(pooled).float()}, batch["targets"])
        cosines = (functional.normalize(pooled.float(), dim=1) * batch["vectors"]).sum(1)
        return {"task": task + _VECTOR_WEIGHT * (1 - cosines).sum()}
