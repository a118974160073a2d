"""To distil classes, the student learns the teacher's probabilities."""

from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from hf_bert_repro.tasks.classes.head import ClassHead
from hf_bert_repro.tasks.encoding.distillation_targets import SequenceTargets, SoftLabel
from hf_bert_repro.tasks.encoding.head import Tensor
from hf_bert_repro.tasks.examples import Prediction, Text


@dataclass(frozen=True)
class ClassTargets(SequenceTargets):
    head: ClassHead

    def from_logits(self, logits: NDArray[Any]) -> SoftLabel:
        return expit(logits) if self.head.multi_label else super().from_logits(logits)

    def certain(self, example: Text) -> SoftLabel:
        labels = example.label if self.head.multi_label else (example.label,)
        return np.array([[name in labels for name in self.head.labels]], dtype=np.float32)

    def gold_of(self, example: Text, soft_label: SoftLabel) -> Any:
        prediction = self.prediction_of(example, soft_label)
        return tuple(prediction["labels"]) if self.head.multi_label else prediction["label"]

    def prediction_of(self, example: Text, soft_label: SoftLabel) -> Prediction:
        prediction = self.head.from_logits(example, logit(soft_label[0]) if self.head.multi_label else soft_label[0])
        return {key: value for key, value in prediction.items() if key in ("label", "labels")}

    def drawn_gold(self, example: Text, soft_label: SoftLabel, generator: np.random.Generator) -> Any:
        labels, shares = self.head.labels, soft_label[0].astype(float)
        if self.head.multi_label:
            return tuple(compress(labels, generator.random(len(labels)) < shares))
        return labels[generator.choice(len(labels), p=shares / shares.sum())]

    @property
    def propagates(self) -> bool:
        return not self.head.multi_label

    def loss(self, outputs: dict[str, Tensor], targets: Tensor) -> Tensor:
        if not self.head.multi_label:
            return super().loss(outputs, targets)
        from torch.nn.functional import binary_cross_entropy_with_logits

        return binary_cross_entropy_with_logits(outputs["logits"], targets[:, 0], reduction="sum")
