"""Read and check a split in full, and score predictions for it."""

import hashlib
import json
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, Self, TypeVar

from hf_bert_repro.console import notice, some, warn
from hf_bert_repro.errors import UserError
from hf_bert_repro.io.files import printable
from hf_bert_repro.io.tables import Origin
from hf_bert_repro.recipe.finetune import DataSettings
from hf_bert_repro.tasks.catalogue import Task, find_kind
from hf_bert_repro.tasks.data.joining import Record, own_table
from hf_bert_repro.tasks.data.predictions import in_sheet
from hf_bert_repro.tasks.data.reading import Findings, Reading, ReadOptions
from hf_bert_repro.tasks.examples import Example, Prediction

T = TypeVar("T")


class NoLabels(UserError):
    """A file that should have labels has none."""


class SplitKind(Protocol):
    """The part of `Kind` that is needed to read and score a split. `Kind` documents each member."""

    stratified: bool
    to_percent: int

    def read(self, source: Origin, reading: Reading) -> Iterator[Example]: ...
    def settle(self, split: "Split") -> None: ...
    def describe(self, split: "Split") -> dict[str, Any]: ...
    def labels_in(self, gold: Any) -> Sequence[str]: ...
    def rare_labels(self, split: "Split") -> Collection[str]: ...
    def read_predictions(self, source: Origin, split: "Split") -> list[Prediction]: ...
    def predicted(self, predictions: Sequence[Prediction]) -> list[Any]: ...
    def outcomes(self, predictions: Sequence[Prediction]) -> set[str]: ...
    def main_metric(self, split: "Split") -> str: ...
    def score(self, split: "Split", predictions: Sequence[Prediction]) -> dict[str, float]: ...
    def interval(self, split: "Split", predictions: Sequence[Prediction]) -> tuple[float, float]: ...
    def baselines(self) -> dict[str, Callable[["Split", Sequence[Any]], list[Prediction]]]: ...


@dataclass
class Split:
    name: str
    sources: Sequence[Origin]
    examples: list[Any]
    options: ReadOptions
    found: Findings = field(default_factory=Findings)
    unlabelled: Sequence[Any] = ()  # rows that were left out for having no label
    rows: Sequence[Any] = ()  # an example for every row that was read, also those left out or merged
    # the counts of the labels that the scored model learnt from
    training_counts: Counter[str] = field(default_factory=Counter)

    @property
    def task(self) -> Task:
        return self.options.task

    @property
    def kind(self) -> SplitKind:
        return find_kind(self.task.kind_name)

    @property
    def golds(self) -> list[Any]:
        """Return the right answers, or nothing for a test file."""
        return [gold for example in self.examples if (gold := example.gold) is not None]

    @property
    def location(self) -> str:
        return printable(", ".join(map(str, self.sources)))

    @property
    def columns(self) -> DataSettings:
        """Return the columns that were read, for the other splits and the model to remember."""
        return DataSettings(**self.found.used)

    @property
    def multi_label(self) -> bool:
        golds = (example.gold for example in self.examples)
        return isinstance(next((gold for gold in golds if gold is not None), None), tuple)

    @property
    def documents(self) -> set[int]:
        return {example.document for example in self.examples} - {None}

    def make_multi_label(self) -> None:
        for example in self.examples:
            example.label = (example.label,) if isinstance(example.label, str) else example.label

    def require_labels(self) -> Self:
        if self.examples[0].gold is None and self.found.predicted:
            raise NoLabels(f"{self.location} has no labels of its own. {_about_predictions(self.found)}")
        if self.examples[0].gold is None:
            raise NoLabels(
                f"{self.location} has no labels. If it has them, name their column with --label-column. "
                "For text without labels, use `predict`."
            )
        return self

    def own_rows(self) -> list[Record]:
        """Return each example's row with all the user's columns or, if rows are not one example each, its fields."""
        if (table := own_table(self.found.table, len(self.rows))) is None:
            return [example.as_row() for example in self.examples]
        return self._of_examples([row.values for row in table])

    def read_predictions(self, source: Origin) -> list[Prediction]:
        """Return each example's saved prediction. The file may have one for every row, or only for the examples."""
        kind, source = self.kind, in_sheet(source, self.options.given.sheet)
        if len(self.rows) <= len(self.examples):
            return kind.read_predictions(source, self)
        try:
            return self._of_examples(kind.read_predictions(source, replace(self, examples=list(self.rows))))
        except UserError:
            return kind.read_predictions(source, self)

    def _of_examples(self, by_row: Sequence[T]) -> list[T]:
        found = dict(zip(map(id, self.rows), by_row, strict=True))
        return [found[id(example)] for example in self.examples]

    def label_counts(self) -> Counter[str]:
        """Return how often each class or tag occurs."""
        return Counter(name for gold in self.golds for name in self.kind.labels_in(gold))

    def fingerprint(self) -> str:
        """Return a digest of the examples, so that a run resumes after its file was saved in another form."""
        digest = hashlib.sha256()
        for example in self.examples:
            digest.update(json.dumps([example.as_row(), example.document]).encode())
        return digest.hexdigest()

    def summary(self) -> dict[str, Any]:
        summary = {"split": self.name, "source": self.location, "examples": len(self.examples)}
        summary |= {"labelled": bool(self.golds)} | self.found.details | self.found.used
        return summary | self.kind.describe(self) | self.found.oddities

    @property
    def main_metric(self) -> str:
        """Return the metric that picks the best checkpoint. More is better."""
        return self.task.metrics[0] if self.task.metrics else self.kind.main_metric(self)

    def score(self, predictions: Sequence[Prediction]) -> dict[str, float]:
        scores = self.kind.score(self, predictions)
        return {name: scores[name] for name in self.task.metrics or scores} | {"examples": len(self.examples)}

    def interval(self, predictions: Sequence[Prediction]) -> tuple[float, float]:
        """Return the main metric's 95% interval over rows."""
        return self.kind.interval(self, predictions)

    def is_constant(self, predictions: Sequence[Prediction]) -> bool:
        """Return whether every prediction is the same, though the right answers are not."""
        return len(self.kind.outcomes(predictions)) == 1 and len(set(map(repr, self.golds))) > 1


def score_splits(splits: Sequence[Split], predictions: Sequence[Sequence[Prediction]]) -> dict[str, float]:
    """Return the metrics of all the splits. Those of MNLI's second set end in `_mismatched`."""
    return {
        f"{name}_mismatched" if split.name.endswith("_mismatched") else name: value
        for split, found in zip(splits, predictions, strict=True)
        for name, value in split.score(found).items()
    }


def _about_predictions(found: Findings) -> str:
    columns = some(list(map(repr, found.predicted)))
    return (
        f"Its columns of a model's predictions ({columns}) are never taken for labels. Name the column of your own "
        f"labels with --label-column or, if you have checked and corrected the predictions, name theirs."
    )


def read_split(
    task: Task,
    name: str,
    sources: Sequence[Origin],
    given: DataSettings,
    known: DataSettings | None = None,
    *,
    keep_places: bool = False,
) -> Split:
    """Read and check every row, and report what was odd."""
    kind: SplitKind = find_kind(task.kind_name)
    found = Findings(places={} if keep_places or not task.is_benchmark else None)
    reading = Reading(ReadOptions(task, given, known or DataSettings()), found)
    try:
        rows: list[Any] = [example for source in sources for example in kind.read(source, reading)]
    except UserError as error:
        if not found.predicted or found.used.get("label_columns"):
            raise
        raise UserError(f"{error} {_about_predictions(found)}") from None
    examples = rows
    unlabelled = [example for example in examples if example.gold is None] if found.oddities["unlabelled"] else []
    if found.oddities["unlabelled"] == sum(example.gold is None for example in examples):
        examples = [example for example in examples if example.gold is not None]
    split = Split(name, sources, examples, reading.options, found, unlabelled, rows)
    if not examples:
        raise UserError(f"{split.location} holds no examples. Check that it was saved in full.")
    if len({example.gold is None for example in examples}) > 1:
        raise UserError(f"Only some of these files have labels: {split.location}.")
    kind.settle(split)
    if found.oddities["empty_texts"] == len(examples):
        raise UserError(f"Every row of {split.location} has an empty text. Name the right column with --text-column.")
    if len(split.documents) == 1:  # labelling tools put one -DOCSTART- above sentences that are unrelated
        for example in examples:
            example.document = None
    for oddity, (what, where) in found.first_oddity.items():
        tell = notice if oddity == "unlabelled" and given.skip_unlabelled else warn
        tell(f"{what}: {found.oddities[oddity]:,}. The first is at {where}.")
    return split
