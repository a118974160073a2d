"""Define everything in which one kind of task differs from another. `KINDS` in the catalogue names the subclasses."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from hf_bert_repro.io.tables import Origin
from hf_bert_repro.tasks.catalogue import Task, find_kind
from hf_bert_repro.tasks.data.inputs import Fields, by_row
from hf_bert_repro.tasks.data.predictions import Writer
from hf_bert_repro.tasks.data.reading import Reading
from hf_bert_repro.tasks.data.splits import Split
from hf_bert_repro.tasks.data.texts import read_texts
from hf_bert_repro.tasks.encoding.distillation_targets import DistillationTargets
from hf_bert_repro.tasks.encoding.head import Head
from hf_bert_repro.tasks.examples import Example, Prediction, Text
from hf_bert_repro.tasks.metrics.baselines import Baseline
from hf_bert_repro.tasks.metrics.intervals import Interval, share_interval
from hf_bert_repro.tasks.metrics.review import Reviewer


class Kind(ABC):
    """The base class of the kinds of task. The defaults suit plain text.

    A kind has no state: what depends on a model or a tokenizer is in its `head`.
    """

    head: type[Head]
    reviewer: type[Reviewer] = Reviewer
    distillation_targets: type[DistillationTargets] | None = None  # without one, its models cannot be distilled
    field = "label"  # the field of a prediction that is scored
    pair_fields = ("text", "text_pair")  # what a pair of texts stands for in `predict`
    reads_pairs = True  # whether --pair-column applies
    stratified = False  # whether a hold-out is spread evenly over the sorted labels
    to_percent = 100  # what a table multiplies its scores by
    final_metrics: tuple[str, ...] = ()  # left out of the progress lines and curves, for their scales of their own

    @abstractmethod
    def read(self, source: Origin, reading: Reading) -> Iterator[Example]:
        """Stream a file's examples."""

    @abstractmethod
    def score(self, split: Split, predictions: Sequence[Prediction]) -> dict[str, float]:
        """Return every metric that suits the kind."""

    @abstractmethod
    def read_predictions(self, source: Origin, split: Split) -> list[Prediction]:
        """Return the saved prediction for each example, with whatever `score` needs."""

    def read_inputs(self, source: Origin, reading: Reading) -> Iterator[Example]:
        """Stream what is given to `predict`: a text a line, or a table."""
        file = None if reading.options.given.text_column else reading.options.plain_text(source)
        return map(Text, file.lines()) if file else by_row(read_texts(source, reading), source, reading)

    def example_of(self, fields: Fields) -> Example:
        """Make an example from a Python value that is given to `predict`."""
        fields.require_plain()
        return Text(
            fields.text("text"), fields.text("text_pair") if "text_pair" in fields.names else None, id=fields.id
        )

    def settle(self, split: Split) -> None:
        """Finish the examples with what only the whole split shows."""

    def describe(self, split: Split) -> dict[str, Any]:
        """Return the kind's part of `inspect`'s summary."""
        return {"labels": dict(counts.most_common())} if (counts := split.label_counts()) else {}

    def labels_in(self, gold: Any) -> Sequence[str]:
        """Return the named labels of one example. `Labelled` is the base of the kinds that have any."""
        return ()

    def choose_labels(self, train: Split, validation: Sequence[Split] = (), existing: Sequence[str] = ()) -> list[str]:
        """Return the labels to train. If they are a checkpoint's `existing` ones, they keep its order."""
        return []

    def shared_outputs(self, task: Task, name: str, old: Sequence[str], new: Sequence[str]) -> dict[int, int]:
        """Return the place in `old`, the labels of the model `name`, of each of the `new` outputs that it has too."""
        return {}

    def match_labels(self, split: Split, model_labels: Sequence[str]) -> list[str]:
        """Return the data's names for a model's outputs."""
        return list(model_labels)

    def check_labels(self, split: Split) -> None:
        """Warn of labels that look like mistakes. They are never merged or split on a guess."""

    def warn_of_gaps(self, train: Split) -> None:
        """Say what a model cannot learn from this training data."""

    def is_few_shot(self, train: Split) -> bool:
        """Return whether the rows are too few to teach a model what its labels mean."""
        return False

    def rare_labels(self, split: Split) -> list[str]:
        """Return the labels that matter to the main score, though a fair sample of the rows may lack them."""
        return []

    def main_metric(self, split: Split) -> str:
        return "accuracy"

    def interval(self, split: Split, predictions: Sequence[Prediction]) -> Interval:
        """Return the 95% interval of the split's main metric."""
        pairs = zip(self.predicted(predictions), split.golds, strict=True)
        return share_interval([found == gold for found, gold in pairs])

    def intervals(self, split: Split, predictions: Sequence[Prediction]) -> dict[str, Interval]:
        """Return the intervals that are reported, by metric. The main metric is among them."""
        return {split.main_metric: self.interval(split, predictions)}

    def explain(self, split: Split, metrics: Mapping[str, float]) -> None:
        """Say whatever a reader must know beside the main score and its interval."""

    def baselines(self) -> dict[str, Baseline]:
        """Return the simple methods that a model should beat, by name."""
        return {}

    def predicted(self, predictions: Sequence[Prediction]) -> list[Any]:
        return [prediction[self.field] for prediction in predictions]

    def outcomes(self, predictions: Sequence[Prediction]) -> set[str]:
        """Return the different things that were predicted. A model that has collapsed predicts one."""
        return set(map(repr, self.predicted(predictions)))

    def writers(self) -> dict[str, Writer]:
        """Return the kind's own forms of a predictions file, by their ending. Every kind has JSON Lines."""
        return {}

    def write_reports(
        self, folder: Path, suffix: str, split: Split, predictions: Sequence[Prediction], labels: Sequence[str]
    ) -> None:
        """Add files to a run's folder. Their names take `suffix`, which tells validation splits apart."""


def kind_of(task: Task) -> Kind:
    return find_kind(task.kind_name)
