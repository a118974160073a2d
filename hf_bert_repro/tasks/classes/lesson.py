"""Distilling classes: the student learns the teacher's probabilities."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from hf_bert_repro.tasks.examples import Text
from hf_bert_repro.tasks.head import Tensor
from hf_bert_repro.tasks.lesson import Belief, Lesson

_NEIGHBOURS, _ROUNDS, _OWN_SHARE = 10, 5, 0.3
_MOST_COMPARED, _AT_ONCE = 20_000, 1000  # examples; more are smoothed in parts, so that time grows only with them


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

    def smoothed(self, beliefs: list[Belief], vectors: NDArray[Any]) -> list[Belief]:
        """Label propagation (Zhou et al., 2004), then squared, since mixing flattens what it corrects."""
        if len(beliefs) <= 2 * _NEIGHBOURS:
            return beliefs
        own = np.concatenate(beliefs, dtype=np.float32)  # [examples, classes]
        mixed, neighbours = own, _nearest(vectors)
        for _ in range(_ROUNDS):
            mixed = _OWN_SHARE * own + (1 - _OWN_SHARE) * sum(mixed[column] for column in neighbours.T) / _NEIGHBOURS
        return list((mixed**2 / (mixed**2).sum(axis=1, keepdims=True))[:, None])

    def loss(self, outputs: dict[str, Tensor], targets: Tensor) -> Tensor:
        if not self.head.multi_label:
            return super().loss(outputs, targets)
        from torch.nn.functional import binary_cross_entropy_with_logits

        return binary_cross_entropy_with_logits(outputs["logits"], targets[:, 0], reduction="sum")


def _nearest(vectors: NDArray[Any]) -> NDArray[np.int64]:
    """[examples, neighbours], by cosine."""
    found = np.empty((len(vectors), _NEIGHBOURS), np.int64)
    parts = -(-len(vectors) // _MOST_COMPARED)
    for part in range(parts):
        members = np.arange(part, len(vectors), parts)
        unit = vectors[members].astype(np.float32)
        unit -= unit.mean(axis=0)
        unit /= np.linalg.norm(unit, axis=1, keepdims=True).clip(min=1e-9)
        for first in range(0, len(members), _AT_ONCE):
            distances = -unit[first : first + _AT_ONCE] @ unit.T
            np.fill_diagonal(distances[:, first:], np.inf)
            found[members[first : first + _AT_ONCE]] = members[distances.argpartition(_NEIGHBOURS)[:, :_NEIGHBOURS]]
    return found
