"""Distilling classes: the student learns the teacher's probabilities."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from hf_bert_repro.tasks.classes.smoothing import propagated, with_probe
from hf_bert_repro.tasks.examples import Text
from hf_bert_repro.tasks.head import Tensor
from hf_bert_repro.tasks.lesson import Belief, Lesson


class ClassLesson(Lesson):
    def from_logits(self, logits: NDArray[Any]) -> Belief:
        return expit(logits) if self.head.multi_label else super().from_logits(logits)

    def certain(self, example: Text) -> Belief:
        labels = example.label if self.head.multi_label else (example.label,)
        return np.array([[name in labels for name in self.head.labels]], dtype=np.float32)

    def gold_of(self, example: Text, belief: Belief) -> Any:
        prediction = self.head.from_logits(example, logit(belief[0]) if self.head.multi_label else belief[0])
        return tuple(prediction["labels"]) if self.head.multi_label else prediction["label"]

    @property
    def smooths(self) -> bool:
        return not self.head.multi_label

    def smoothed(self, beliefs: list[Belief], vectors: NDArray[Any], known: int) -> list[Belief]:
        shares = with_probe(np.concatenate(beliefs, dtype=np.float32), vectors, known)
        return list(propagated(shares, vectors)[:, None])

    def loss(self, outputs: dict[str, Tensor], targets: Tensor) -> Tensor:
        if not self.head.multi_label:
            return super().loss(outputs, targets)
        from torch.nn.functional import binary_cross_entropy_with_logits

        return binary_cross_entropy_with_logits(outputs["logits"], targets[:, 0], reduction="sum")
