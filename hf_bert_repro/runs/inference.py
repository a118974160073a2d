"""What the commands that run a model over examples share."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch

from hf_bert_repro import model as bert
from hf_bert_repro.checkpoint.loading import check_length, load_config, load_model, saved_class, weights_fingerprint
from hf_bert_repro.corpus.tokenizer import load_tokenizer
from hf_bert_repro.errors import Diverged, UserError
from hf_bert_repro.locate import StrPath
from hf_bert_repro.recipe.base import validate, with_overrides
from hf_bert_repro.recipe.finetune import CONFIG_KEY, HeadSettings
from hf_bert_repro.tasks.catalogue import TASKS, Task
from hf_bert_repro.tasks.encoded import Encoded
from hf_bert_repro.tasks.examples import Example, Prediction
from hf_bert_repro.tasks.head import Head
from hf_bert_repro.training.runtime import Runtime

BATCH_SIZE = 32


@dataclass
class Inference:
    model: torch.nn.Module
    head: Head
    runtime: Runtime
    batch_size: int = BATCH_SIZE

    def __post_init__(self) -> None:
        if self.batch_size < 1:
            raise UserError(f"--batch-size must be at least 1, but is {self.batch_size}.")

    def run(
        self, examples: Sequence[Example], rows: Encoded | None = None, label: str | None = None
    ) -> list[Prediction]:
        """A prediction for each example, in order, on every process. `label` names a progress bar."""
        rows = self.head.encode(examples) if rows is None else rows
        outputs = self.runtime.collect(
            self.model, self.head, rows, batch_size=self.batch_size, order=rows.longest_first(), description=label
        )
        if any((value != value).any() for values in outputs.values() for value in values):
            raise Diverged("The model's outputs are not numbers (NaN). Its training diverged; try a lower --lr.")
        return self.head.decode(examples, rows, outputs)


@dataclass
class StoredModel:
    """A model folder or a Hub id. Each part is read when it is first asked for."""

    name: StrPath
    allow_pickle: bool = False

    @cached_property
    def config(self) -> bert.BertConfig:
        return load_config(self.name)

    @cached_property
    def model_class(self) -> type[bert.BertPreTrainedModel]:
        return saved_class(self.name, allow_pickle=self.allow_pickle)

    @cached_property
    def task(self) -> Task | None:
        """The task that it saved, if its head still suits that, or else a general one. None if it is not fine-tuned."""
        held, saved = self.model_class.__name__, getattr(self.config, CONFIG_KEY, None)
        own = [task for task in TASKS.values() if isinstance(saved, Mapping) and task.name == saved.get("name")]
        for task in own + [task for task in TASKS.values() if not task.is_glue]:
            if task.kind.head.model_class == held and task.kind.head.suits(self.config):
                return task
        return None

    def fingerprint(self) -> str:
        return weights_fingerprint(self.name, allow_pickle=self.allow_pickle)

    def tokenizer(self) -> Any:
        tokenizer = load_tokenizer(self.name)
        if len(tokenizer) > self.config.vocab_size:
            raise UserError(
                f"The tokenizer of {self.name} has {len(tokenizer):,} pieces, but its model has "
                f"{self.config.vocab_size:,}. Put the model's own tokenizer in the folder."
            )
        return tokenizer

    def network(self, cls: Any = None, **options: Any) -> Any:
        return load_model(self.name, cls or self.model_class, allow_pickle=self.allow_pickle, **options)

    def settings(self, task: Task | None, max_length: int | None = None, **task_changes: Any) -> HeadSettings:
        """What its fine-tuning on `task` saved, with the caller's changes. None means no change."""
        positions = self.config.max_position_embeddings
        longest = min((task and task.kind.head.default_length) or positions, positions)
        settings = HeadSettings.from_config(getattr(self.config, CONFIG_KEY, None) if task else None, longest)
        if task and settings.name and settings.name != task.name:  # since retrained by another tool
            settings = HeadSettings.from_config(None, longest)
        changes = {"max_length": max_length} | {f"task.{key}": value for key, value in task_changes.items()}
        given = {key: value for key, value in changes.items() if value is not None}
        settings = validate(HeadSettings, with_overrides(settings.model_dump(), given), "The flags")
        check_length(settings.max_length, self.config)
        return settings

    def finetuned(self, settings: HeadSettings | None = None) -> tuple[Any, Head]:
        assert self.task is not None
        settings = settings or self.settings(self.task)
        return self.network(), self.task.kind.head.of_saved(str(self.name), self.config, self.tokenizer(), settings)


def in_chunks(examples: Iterable[Example], characters: int) -> Iterator[list[Example]]:
    """Enough examples at a time to batch them by length, and few enough to keep memory flat. Few documents are cut."""
    chunk: list[Example] = []
    size = 0
    for example in examples:
        continues = bool(chunk) and example.document is not None and example.document == chunk[-1].document
        if size >= characters * (10 if continues else 1):
            yield chunk
            chunk, size = [], 0
        chunk.append(example)
        size += 20 + example.size
    if chunk:
        yield chunk
