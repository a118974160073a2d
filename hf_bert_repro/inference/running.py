"""Run a model over examples, for all the commands that do so. This needs no torch, since an export runs without it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, TypeVar

import numpy as np

from hf_bert_repro.batch import Indices
from hf_bert_repro.errors import Diverged, UserError
from hf_bert_repro.locate import StrPath
from hf_bert_repro.tasks.data.splits import Split
from hf_bert_repro.tasks.encoding.decoder import Outputs
from hf_bert_repro.tasks.encoding.encoded import Encoded
from hf_bert_repro.tasks.encoding.head import Head
from hf_bert_repro.tasks.examples import Example, Prediction
from hf_bert_repro.tasks.kind import kind_of

T = TypeVar("T")

BATCH_SIZE = 32


class Collector(Protocol):
    """A runtime that runs a network over rows. It is torch's `Runtime`, or an export's."""

    is_main: bool

    def on_main(self, work: Callable[[], T]) -> T: ...

    def place(self, model: Any, /) -> Any: ...

    def collect(
        self, model: Any, head: Head, rows: Encoded, /, *, batch_size: int, order: Indices, description: str | None
    ) -> Outputs: ...


@dataclass(frozen=True)
class Inference:
    """A network with its head. It keeps nothing from one call to the next, so threads can share it."""

    model: Any
    head: Head
    runtime: Collector
    batch_size: int = BATCH_SIZE

    def __post_init__(self) -> None:
        if self.batch_size < 1:
            raise UserError(f"--batch-size must be at least 1, but is {self.batch_size}.")
        object.__setattr__(self, "head", self.head.probed(self.run))

    def run(
        self, examples: Sequence[Example], rows: Encoded | None = None, label: str | None = None
    ) -> list[Prediction]:
        """Return a prediction for each example, in order, on every process. `label` names a progress bar."""
        if rows is None:
            rows = self.head.encode(examples)
        return self.head.predictions(examples, rows, self.outputs(rows, label))

    def outputs(self, rows: Encoded, label: str | None = None) -> Outputs:
        outputs = self.runtime.collect(
            self.model, self.head, rows, batch_size=self.batch_size, order=rows.longest_first(), description=label
        )
        blocks = (
            block for values in outputs.values() for block in ([values] if isinstance(values, np.ndarray) else values)
        )
        if any(np.count_nonzero(block != block) for block in blocks):
            raise Diverged("The model's outputs are not numbers (NaN). Its training diverged; try a lower --lr.")
        return outputs

    def identity(self) -> dict[str, Any]:
        """Return what its predictions depend on, beside the weights."""
        return {"settings": self.head.settings.model_dump(mode="json"), "labels": list(self.head.labels)}


def match_head(head: Head, model: StrPath, splits: list[Split], labels: Sequence[str] | None = None) -> Head:
    """Return a head whose labels have the data's names, or say why the model does not suit the data."""
    first, task = splits[0], splits[0].task
    head.check(first.examples[0])
    if labels and len(labels) != len(head.labels):
        raise UserError(f"--labels has {len(labels)} names, but the model has {len(head.labels)} outputs.")
    if head.multi_label:
        for split in splits:
            split.make_multi_label()
    elif first.multi_label:
        raise UserError(f"{first.location} has several labels to a row, but {model} predicts one.")
    matched = replace(head, labels=tuple(kind_of(task).match_labels(first, labels or head.labels)))
    if not task.allows_no_answer:
        matched = matched.with_task_settings(null_threshold=None)
    return matched.for_task(task)


def in_chunks(examples: Iterable[Example], characters: int, overhead: int = 20) -> Iterator[list[Example]]:
    """Yield enough examples to batch by length, and few enough to keep memory flat. Few documents are cut."""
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
