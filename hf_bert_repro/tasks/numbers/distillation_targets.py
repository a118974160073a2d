"""To distil numbers, the student learns the teacher's values."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from hf_bert_repro.tasks.data.splits import Split
from hf_bert_repro.tasks.encoding.distillation_targets import SequenceTargets, SoftLabel
from hf_bert_repro.tasks.encoding.encoded import Encoded
from hf_bert_repro.tasks.encoding.head import Tensor
from hf_bert_repro.tasks.examples import Text


@dataclass(frozen=True)
class NumberTargets(SequenceTargets):
    def from_logits(self, logits: NDArray[Any]) -> SoftLabel:
        return logits

    def certain(self, example: Text) -> SoftLabel:
        return np.array([[example.label]])

    def gold_of(self, example: Text, soft_label: SoftLabel) -> float:
        return float(soft_label.item())

    def fitted(self, train: Split) -> Self:
        return replace(self, head=self.head.fitted_to_labels(train))

    def targets(self, encoded: Encoded, soft_labels: Sequence[SoftLabel]) -> list[SoftLabel]:
        return list(map(self.head.target, super().targets(encoded, soft_labels)))

    def loss(self, outputs: dict[str, Tensor], targets: Tensor) -> Tensor:
        return (outputs["logits"].view_as(targets) - targets).square().sum()
