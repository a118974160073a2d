"""Distilling numbers: the student learns the teacher's values."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hf_bert_repro.tasks.encoded import Encoded
from hf_bert_repro.tasks.examples import Text
from hf_bert_repro.tasks.head import Tensor
from hf_bert_repro.tasks.lesson import Belief, Lesson
from hf_bert_repro.tasks.splits import Split


class NumberLesson(Lesson):
    def from_logits(self, logits: NDArray[Any]) -> Belief:
        return logits

    def certain(self, example: Text) -> Belief:
        return np.array([[example.label]])

    def gold_of(self, example: Text, belief: Belief) -> float:
        return float(belief.item())

    def start(self, train: Split) -> None:
        self.head.start_training(train)

    def targets(self, encoded: Encoded, beliefs: Sequence[Belief]) -> list[Belief]:
        return list(map(self.head.target, super().targets(encoded, beliefs)))

    def loss(self, outputs: dict[str, Tensor], targets: Tensor) -> Tensor:
        return (outputs["logits"].view_as(targets) - targets).square().sum()
