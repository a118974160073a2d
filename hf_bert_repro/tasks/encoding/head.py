"""A head joins a kind's encoder and decoder to the network between them. It is immutable, so threads can share it."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self, TypeAlias, TypeVar

import numpy as np

from hf_bert_repro.batch import Arrays, Batch, Readout
from hf_bert_repro.checkpoint.scope import Scope
from hf_bert_repro.recipe.finetune import HeadSettings
from hf_bert_repro.tasks.encoding.decoder import OutputDecoder, Outputs
from hf_bert_repro.tasks.encoding.encoded import Encoded
from hf_bert_repro.tasks.encoding.encoder import ExampleEncoder
from hf_bert_repro.tasks.encoding.vocabulary import Vocabulary
from hf_bert_repro.tasks.examples import Example, Prediction

if TYPE_CHECKING:
    import torch

Network: TypeAlias = "torch.nn.Module"
Tensor: TypeAlias = "torch.Tensor"

_INPUTS = ("input_ids", "token_type_ids", "attention_mask", "token_count")

T = TypeVar("T")


class SavedConfig(Protocol):
    """The fields that a head reads from the config.json of a checkpoint or an export."""

    @property
    def id2label(self) -> Mapping[Any, object] | None: ...

    @property
    def num_labels(self) -> int: ...

    @property
    def problem_type(self) -> str | None: ...


class Sample(Protocol):
    """A sample of training rows with a model to read them, on every process of a run."""

    def read(self, readout: Readout) -> Outputs:
        """Return what `readout.outputs(model, batch)` gives for each row."""

    def once(self, work: Callable[[], T]) -> T:
        """Do the work on one process, and return its result on all."""


@dataclass(frozen=True)
class Head(ExampleEncoder, OutputDecoder):
    """The base class of the heads, whose own methods concern the network. Every subclass is a frozen dataclass too."""

    model_class: ClassVar[str]
    last_layer: ClassVar[str] = "classifier"
    output_names: ClassVar[tuple[str, ...]] = ("logits",)  # in the order in which the model returns them
    default_length: ClassVar[int | None] = None  # for a model that saved none; None for as long as the model allows

    @classmethod
    def suits(cls, config: SavedConfig) -> bool:
        """Return whether a saved model of `model_class` is of this kind, where kinds share the class."""
        return True

    @classmethod
    def of_saved(cls, name: str, config: SavedConfig, vocabulary: Vocabulary, settings: HeadSettings) -> Self:
        return cls(vocabulary, settings, label_names(config))

    @property
    def rescaled(self) -> bool:
        """Return whether the network's outputs are in other units than the data's, until `fold_into` changes it."""
        return False

    def with_scope(self, scope: Scope | None) -> Self:
        """Return a copy whose predictions say whether a text is in this scope. Only a classifier has one."""
        return self

    def model_config(self) -> dict[str, Any]:
        """Return the arguments of `from_pretrained` that size the last layer and name its outputs."""
        return named_outputs(self.labels)

    def initialise(self, model: Network, sample: Sample, kept: Sequence[int]) -> None:
        """Fit the network's new outputs to its encoder before training. The `kept` outputs are already trained.

        By default they stay random.
        """

    def fold_into(self, model: Network) -> None:
        """Change the trained network so that any tool that loads it predicts as this head did.

        Afterwards the network goes with the head that `of_saved` gives, and no longer with this one.
        """

    def target_count(self, batch: Batch) -> "int | Tensor":
        return len(batch["input_ids"])

    def loss(self, model: Network, batch: Batch) -> Tensor:
        """Return the loss, summed over the batch's targets."""
        return model(**batch).loss * self.target_count(batch)

    def outputs(self, model: Network, batch: Batch) -> dict[str, Tensor]:
        result = model(**inputs(batch))
        return {name: getattr(result, name).float() for name in self.output_names}

    def graph_outputs(self, batch: Arrays, outputs: Arrays) -> Arrays:
        """Return what `outputs` would, given all the outputs of an exported graph."""
        return {name: outputs[name] for name in self.output_names}

    def predictions(self, examples: Sequence[Example], encoded: Encoded, outputs: Outputs) -> list[Prediction]:
        """Return what the user gets: the decoded outputs, but nothing for a blank or unreadable example."""
        return self._withheld(examples, self.decode(examples, encoded, outputs))

    def _withheld(self, examples: Sequence[Example], predictions: list[Prediction]) -> list[Prediction]:
        if not self.withholds:
            return predictions
        places, predictions = self.doubtful(examples), list(predictions)
        for place, is_lost in zip(places, self.unreadable([examples[place] for place in places]), strict=True):
            if is_lost or examples[place].is_blank:
                predictions[place] = self.emptied(predictions[place])
        return predictions


@dataclass(frozen=True)
class LogitHead(Head):
    """A head that gathers each example's logits from its rows, and makes the prediction from those alone."""

    @abstractmethod
    def logits(self, examples: Sequence[Any], encoded: Encoded, outputs: Outputs) -> Iterable[np.ndarray]:
        """Return the logits of each example, lazily where holding them all would take much memory."""

    @abstractmethod
    def prediction(self, example: Any, logits: np.ndarray) -> Prediction: ...

    def decode(self, examples: Sequence[Any], encoded: Encoded, outputs: Outputs) -> list[Prediction]:
        pairs = zip(examples, self.logits(examples, encoded, outputs), strict=True)
        return [self.prediction(example, logits) for example, logits in pairs]


def label_names(config: SavedConfig) -> tuple[str, ...]:
    return tuple(str(name) for _, name in sorted((config.id2label or {}).items()))


def named_outputs(names: Sequence[str], problem_type: str | None = None) -> dict[str, Any]:
    """Return a config's three fields about labels. All are set, so that none is left from a base model's task."""
    label2id = {name: number for number, name in enumerate(names)}
    return {"id2label": dict(enumerate(names)), "label2id": label2id, "problem_type": problem_type}


def inputs(batch: Batch) -> Batch:
    """Return a batch without its targets."""
    return {name: batch[name] for name in _INPUTS if name in batch}
