"""What the commands that run a model over examples share. It needs no torch, since an export runs without."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol, TypeVar

import numpy as np

from hf_bert_repro.batch import Indices
from hf_bert_repro.checkpoint.trained_length import trained_length
from hf_bert_repro.errors import Diverged, UserError
from hf_bert_repro.locate import StrPath
from hf_bert_repro.recipe.base import validate, with_overrides
from hf_bert_repro.recipe.finetune import CONFIG_KEY, HeadSettings
from hf_bert_repro.recipe.training import Precision, check_length
from hf_bert_repro.tasks.catalogue import TASKS, Task
from hf_bert_repro.tasks.encoded import Encoded
from hf_bert_repro.tasks.examples import Example, Prediction
from hf_bert_repro.tasks.head import Head, Outputs
from hf_bert_repro.tasks.splits import Split

T = TypeVar("T")

BATCH_SIZE = 32


class Collector(Protocol):
    """What runs a network over rows: torch's `Runtime`, or an export's."""

    is_main: bool

    def on_main(self, work: Callable[[], T]) -> T: ...

    def collect(
        self, model: Any, head: Head, rows: Encoded, /, *, batch_size: int, order: Indices, description: str | None
    ) -> Outputs: ...


@dataclass
class Inference:
    model: Any
    head: Head
    runtime: Collector
    batch_size: int = BATCH_SIZE
    unreadable: int = field(init=False, default=0)  # examples so far that got no prediction for that reason

    def __post_init__(self) -> None:
        if self.batch_size < 1:
            raise UserError(f"--batch-size must be at least 1, but is {self.batch_size}.")
        self.head.start_predicting(self.run)
        self.unreadable = 0

    def run(
        self, examples: Sequence[Example], rows: Encoded | None = None, label: str | None = None
    ) -> list[Prediction]:
        """A prediction for each example, in order, on every process. `label` names a progress bar."""
        if rows is None:
            self.head.warn_of_emoji(examples)
            rows = self.head.encode(examples)
        predictions, unreadable = self.head.withhold(
            examples, self.head.decode(examples, rows, self.outputs(rows, label))
        )
        self.unreadable += unreadable
        return predictions

    def outputs(self, rows: Encoded, label: str | None = None) -> Outputs:
        outputs = self.runtime.collect(
            self.model, self.head, rows, batch_size=self.batch_size, order=rows.longest_first(), description=label
        )
        if any(np.count_nonzero(value != value) for values in outputs.values() for value in values):
            raise Diverged("The model's outputs are not numbers (NaN). Its training diverged; try a lower --lr.")
        return outputs

    def identity(self) -> dict[str, Any]:
        """What its predictions depend on, beside the weights."""
        return {"settings": self.head.settings.model_dump(mode="json"), "labels": self.head.labels}


@dataclass
class Model(ABC):
    """A model folder or a Hub id. Each part is read when it is first asked for."""

    name: StrPath

    @property
    @abstractmethod
    def config(self) -> Any: ...

    @property
    @abstractmethod
    def architecture(self) -> str:
        """The name of the class whose head it holds."""

    @abstractmethod
    def fingerprint(self) -> str:
        """Equal for the same weights, wherever they lie."""

    @abstractmethod
    def tokenizer(self) -> Any: ...

    @abstractmethod
    def network(self) -> Any: ...

    @abstractmethod
    def runtime(self, precision: Precision = "auto") -> Collector: ...

    @cached_property
    def task(self) -> Task | None:
        """The task that it saved, if its head still suits that, or else a general one. None if it is not fine-tuned."""
        held, saved = self.architecture, getattr(self.config, CONFIG_KEY, None)
        own = [task for task in TASKS.values() if isinstance(saved, Mapping) and task.name == saved.get("name")]
        for task in own + [task for task in TASKS.values() if not task.is_glue]:
            if task.kind.head.model_class == held and task.kind.head.suits(self.config):
                return task
        return None

    def task_like(self, asked: Task) -> Task:
        """Its own task, which must be of the kind that was `asked` for."""
        if self.task is None or self.task.kind is not asked.kind:
            held, remedy = self.architecture, "Fine-tune it first."
            if self.task is not None:
                held += " with one output" * (len(self.config.id2label) == 1)
                remedy = f"It is a model for {self.task.name}: run `evaluate {self.task.name}`, or fine-tune it first."
            raise UserError(f"{self.name} holds a {held}, with no trained head for {asked.name}. {remedy}")
        return self.task

    def settings(self, task: Task | None, max_length: int | None = None, **task_changes: Any) -> HeadSettings:
        """What its fine-tuning on `task` saved, with the caller's changes. None means no change."""
        positions = trained_length(self.config)
        longest = min((task and task.kind.head.default_length) or positions, positions)
        settings = HeadSettings.from_config(getattr(self.config, CONFIG_KEY, None) if task else None, longest)
        if task and settings.name and settings.name != task.name:  # since retrained by another tool
            settings = HeadSettings.from_config(None, longest)
        changes = {"max_length": max_length} | {f"task.{key}": value for key, value in task_changes.items()}
        given = {key: value for key, value in changes.items() if value is not None}
        settings = validate(HeadSettings, with_overrides(settings.model_dump(), given), "The flags")
        check_length(settings.max_length, self.config)
        return settings

    def head(self, settings: HeadSettings | None = None) -> Head:
        assert self.task is not None
        settings = settings or self.settings(self.task)
        return self.task.kind.head.of_saved(str(self.name), self.config, self.tokenizer(), settings)

    def finetuned(self, settings: HeadSettings | None = None) -> tuple[Any, Head]:
        return self.network(), self.head(settings)


def match_head(head: Head, model: StrPath, splits: list[Split], labels: Sequence[str] | None = None) -> None:
    """Make the head speak of the data in the data's terms, or say why it cannot."""
    first, task = splits[0], splits[0].task
    head.check(first.examples[0])
    if labels and len(labels) != len(head.labels):
        raise UserError(f"--labels has {len(labels)} names, but the model has {len(head.labels)} outputs.")
    if head.multi_label:
        for split in splits:
            split.make_multi_label()
    elif first.multi_label:
        raise UserError(f"{first.location} has several labels to a row, but {model} predicts one.")
    head.labels = task.kind.match_labels(first, labels or head.labels)
    if not task.allows_no_answer:
        head.change_settings(null_threshold=None)
    head.start_scoring(task)


def in_chunks(examples: Iterable[Example], characters: int, overhead: int = 20) -> Iterator[list[Example]]:
    """Enough examples at a time to batch them by length, and few enough to keep memory flat. Few documents are cut."""
    chunk: list[Example] = []
    size = 0
    for example in examples:
        continues = bool(chunk) and example.document is not None and example.document == chunk[-1].document
        if size >= characters * (10 if continues else 1):
            yield chunk
            chunk, size = [], 0
        chunk.append(example)
        size += overhead + example.size
    if chunk:
        yield chunk
