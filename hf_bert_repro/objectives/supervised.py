"""Learn from labels. The task's kind says what the targets and the loss are."""

import torch

from hf_bert_repro.batch import Batch
from hf_bert_repro.tasks.encoding.head import Head


class Supervised:
    splittable = True

    def __init__(self, head: Head) -> None:
        self._head = head

    def counts(self, batch: Batch) -> dict[str, int]:
        return {"task": int(self._head.target_count(batch))}

    def losses(self, model: torch.nn.Module, batch: Batch) -> dict[str, torch.Tensor]:
        return {"task": self._head.loss(model, batch)}
