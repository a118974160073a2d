"""Turn one model's outputs on unlabelled examples into another's targets, though their tokenizers may differ."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import softmax

from hf_bert_repro.tasks.data.splits import Split
from hf_bert_repro.tasks.encoding.decoder import Outputs
from hf_bert_repro.tasks.encoding.encoded import Encoded
from hf_bert_repro.tasks.encoding.head import Head, Tensor
from hf_bert_repro.tasks.encoding.sequences import SequenceHead
from hf_bert_repro.tasks.examples import Example, Prediction, Text

SoftLabel = NDArray[Any]
"""A soft label is a model's output for one example, as [units, options]. Its units, such as words, need no tokenizer.
"""


@dataclass(frozen=True)
class DistillationTargets(ABC):
    """A kind's part in distillation, for the teacher's head or the student's. It is immutable, as its head is."""

    head: Head  # of the same kind

    @abstractmethod
    def certain(self, example: Any) -> SoftLabel:
        """Return the soft label that the example's label stands for."""

    @abstractmethod
    def gold_of(self, example: Any, soft_label: SoftLabel) -> Any:
        """Return the label that a soft label comes down to."""

    def drawn_gold(self, example: Any, soft_label: SoftLabel, generator: Generator) -> Any:
        """Return a label at random, as likely as the soft label says. A kind without such chances gives its best."""
        return self.gold_of(example, soft_label)

    def prediction_of(self, example: Any, soft_label: SoftLabel) -> Prediction | None:
        """Return the prediction that a soft label stands for, if `drawn_gold` can ever differ from it."""
        return None

    @property
    def reads_prose(self) -> bool:
        """Return whether running text makes examples. If not, they come from a table."""
        return self.head.settings.data.pair_column is None

    @property
    def by_sentence(self) -> bool:
        """Return whether running text is cut into sentences, however long the labelled rows are."""
        return False

    @property
    def obstacle(self) -> str | None:
        """Return why no student could do what this head does, or None if one could."""
        return None

    def is_teachable(self, example: Any) -> bool:
        """Return whether a labelled example's label is one that the model could give."""
        return True

    def example_of(self, text: str) -> Example:
        return Text(text)

    def with_gold(self, example: Any, gold: Any) -> Any:
        return replace(example, label=gold)

    def from_logits(self, logits: NDArray[Any]) -> SoftLabel:
        return softmax(logits, axis=1)

    @abstractmethod
    def soft_labels(self, examples: Sequence[Any], encoded: Encoded, outputs: Outputs) -> list[SoftLabel]:
        """Return the soft label of each example, from the model's outputs for its rows."""

    @property
    def propagates(self) -> bool:
        """Return whether a soft label is one distribution over classes, which neighbours can correct."""
        return False

    def fitted(self, train: Split) -> Self:
        """Return a copy whose head is fitted to whatever a student's targets depend on."""
        return self

    def targets(self, encoded: Encoded, soft_labels: Sequence[SoftLabel]) -> list[SoftLabel]:
        """Return the targets for each row of `encoded`, in the model's own positions."""
        return [soft_labels[owner] for owner in encoded.owners]

    def target_shape(self, length: int) -> tuple[int, int]:
        """Return the shape of a row's targets in a batch of this length."""
        return 1, len(self.head.labels) or 1

    def count(self, targets: Tensor) -> int:
        return len(targets)

    def loss(self, outputs: dict[str, Tensor], targets: Tensor) -> Tensor:
        """Return the loss, summed over `targets` [batch, units, options]. A unit of zeros is no target."""
        return -(outputs["logits"].view_as(targets).log_softmax(-1) * targets).sum()


@dataclass(frozen=True)
class SequenceTargets(DistillationTargets):
    """The base of the kinds that have one output for a whole text."""

    head: SequenceHead

    def soft_labels(self, examples: Sequence[Any], encoded: Encoded, outputs: Outputs) -> list[SoftLabel]:
        return [self.from_logits(logits[None]) for logits in self.head.logits(examples, encoded, outputs)]
