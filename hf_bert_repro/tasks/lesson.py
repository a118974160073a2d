"""How one model's outputs on unlabelled examples become another's targets, though their tokenizers may differ."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from numpy.typing import NDArray
from scipy.special import softmax

from hf_bert_repro.tasks.encoded import Encoded
from hf_bert_repro.tasks.examples import Example, Text
from hf_bert_repro.tasks.head import Outputs, Tensor
from hf_bert_repro.tasks.splits import Split

Belief = NDArray[Any]
"""What a model makes of one example, as [units, options], in terms that need no tokenizer: a unit may be a word."""


@dataclass
class Lesson(ABC):
    """A kind's part in distillation, for the teacher's head or the student's. The defaults suit one output a text."""

    head: Any  # of the same kind

    @abstractmethod
    def certain(self, example: Any) -> Belief:
        """The belief that its label stands for."""

    @abstractmethod
    def gold_of(self, example: Any, belief: Belief) -> Any:
        """The label that a belief comes down to."""

    @property
    def reads_prose(self) -> bool:
        """Whether running text makes examples. If not, they come from a table."""
        return self.head.settings.data.pair_column is None

    @property
    def by_sentence(self) -> bool:
        """Whether running text is cut into sentences, however long the labelled rows are."""
        return False

    @property
    def obstacle(self) -> str | None:
        """Why no student could do what this head does."""
        return None

    def is_teachable(self, example: Any) -> bool:
        """Whether a labelled example's label is one that the model could give."""
        return True

    def example_of(self, text: str) -> Example:
        return Text(text)

    def with_gold(self, example: Any, gold: Any) -> Any:
        return replace(example, label=gold)

    def from_logits(self, logits: NDArray[Any]) -> Belief:
        return softmax(logits, axis=1)

    def beliefs(self, examples: Sequence[Any], encoded: Encoded, outputs: Outputs) -> list[Belief]:
        pooled = self.head.pooled(encoded, outputs, self.head.settings.task.long_text)
        return [self.from_logits(logits[None]) for logits in pooled]

    @property
    def smooths(self) -> bool:
        return False

    def smoothed(self, beliefs: list[Belief], vectors: NDArray[Any], known: int) -> list[Belief]:
        """For a kind that `smooths`: after consulting examples with like vectors. The last `known` are real labels."""
        return beliefs

    def start(self, train: Split) -> None:
        """Fit whatever a student's targets depend on."""

    def targets(self, encoded: Encoded, beliefs: Sequence[Belief]) -> list[Belief]:
        """For each row of `encoded`, in the model's own positions."""
        return [beliefs[owner] for owner in encoded.owners]

    def target_shape(self, length: int) -> tuple[int, int]:
        """Of a row's targets, in a batch of this length."""
        return 1, len(self.head.labels) or 1

    def count(self, targets: Tensor) -> int:
        return len(targets)

    def loss(self, outputs: dict[str, Tensor], targets: Tensor) -> Tensor:
        """Summed over `targets` [batch, units, options]. A unit of zeros is no target."""
        return -(outputs["logits"].view_as(targets).log_softmax(-1) * targets).sum()
