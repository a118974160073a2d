"""Define what the commands ask of a model in any form. This needs no torch, since an export runs without it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from hf_bert_repro.checkpoint.scope import Scope
from hf_bert_repro.checkpoint.trained_length import trained_length
from hf_bert_repro.errors import UserError
from hf_bert_repro.inference.running import Collector
from hf_bert_repro.locate import StrPath
from hf_bert_repro.recipe.base import validate, with_overrides
from hf_bert_repro.recipe.finetune import CONFIG_KEY, HeadSettings
from hf_bert_repro.recipe.training import Precision, check_length
from hf_bert_repro.tasks.catalogue import TASKS, Task
from hf_bert_repro.tasks.encoding.head import Head
from hf_bert_repro.tasks.encoding.vocabulary import Vocabulary
from hf_bert_repro.tasks.kind import kind_of
from hf_bert_repro.tokenization.tokenizer import WordPieces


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
        """Return the name of the class whose head it holds."""

    @abstractmethod
    def fingerprint(self) -> str:
        """Return a digest that is equal for the same weights, wherever they lie."""

    @abstractmethod
    def tokenizer(self) -> WordPieces: ...

    @abstractmethod
    def network(self) -> Any: ...

    @abstractmethod
    def runtime(self, precision: Precision = "auto") -> Collector: ...

    @cached_property
    def scope(self) -> Scope | None:
        """Return the scope that its head must apply. A graph applies its own."""
        return None

    @cached_property
    def task(self) -> Task | None:
        """Return the saved task if the head still suits it, or else a general one. A pre-trained model has None."""
        held, saved = self.architecture, getattr(self.config, CONFIG_KEY, None)
        own = [task for task in TASKS.values() if isinstance(saved, Mapping) and task.name == saved.get("name")]
        for task in own + [task for task in TASKS.values() if not task.label_columns]:
            if kind_of(task).head.model_class == held and kind_of(task).head.suits(self.config):
                return task
        return None

    def task_like(self, asked: Task) -> Task:
        """Return the model's own task, which must be of the kind that was `asked` for."""
        if self.task is None or kind_of(self.task) is not kind_of(asked):
            held, remedy = self.architecture, "Fine-tune it first."
            if self.task is not None:
                if len(self.config.id2label) == 1:
                    held += " with one output"
                remedy = f"It is a model for {self.task.name}: run `evaluate {self.task.name}`, or fine-tune it first."
            raise UserError(f"{self.name} holds a {held}, with no trained head for {asked.name}. {remedy}")
        return self.task

    def settings(self, task: Task | None, max_length: int | None = None, **task_changes: Any) -> HeadSettings:
        """Return the settings that its fine-tuning on `task` saved, with the caller's changes. None means no change."""
        positions = trained_length(self.config)
        longest = min((task and kind_of(task).head.default_length) or positions, positions)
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
        head = kind_of(self.task).head.of_saved(str(self.name), self.config, Vocabulary.of(self.tokenizer()), settings)
        return head.with_scope(self.scope)

    def finetuned(self, settings: HeadSettings | None = None) -> tuple[Any, Head]:
        return self.network(), self.head(settings)
