"""What the commands that run a model over examples share."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from hf_bert_repro import model as bert
from hf_bert_repro.checkpoint.loading import check_length, load_config, load_model
from hf_bert_repro.corpus.tokenizer import load_tokenizer
from hf_bert_repro.errors import Diverged, UserError
from hf_bert_repro.locate import StrPath
from hf_bert_repro.recipe.base import validate, with_overrides
from hf_bert_repro.recipe.finetune import CONFIG_KEY, ModelSettings
from hf_bert_repro.tasks.catalogue import TASKS, Kind, Task
from hf_bert_repro.tasks.encoded import Encoded
from hf_bert_repro.tasks.examples import Example, Prediction, Question, Sentence
from hf_bert_repro.tasks.heads import HEADS, Head
from hf_bert_repro.tasks.heads.pretrained import NextSentenceHead
from hf_bert_repro.training.runtime import Runtime

BATCH_SIZE = 32
_GENERAL_TASKS: dict[Kind, str] = {
    "classes": "classify",
    "value": "regress",
    "answers": "squad",
    "choices": "swag",
    "tags": "ner",
}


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


def load_finetuned(name: StrPath, cls: type, settings: ModelSettings, *, allow_pickle: bool) -> tuple[Any, Head]:
    model: Any = load_model(name, cls, allow_pickle=allow_pickle)
    kind, labels = kind_of(cls, model.config), label_names(model.config)
    assert kind is not None
    if kind == "value" and len(labels) > 1:
        raise UserError(f"{name} predicts several numbers at once, which is not supported.")
    multi_label = kind == "classes" and model.config.problem_type == "multi_label_classification"
    return model, HEADS[kind](load_checked_tokenizer(name, model.config), settings, labels, multi_label=multi_label)


def load_checked_tokenizer(name: StrPath, config: bert.BertConfig) -> Any:
    tokenizer = load_tokenizer(name)
    if len(tokenizer) > config.vocab_size:
        raise UserError(
            f"The tokenizer of {name} has {len(tokenizer):,} pieces, but its model has {config.vocab_size:,}. "
            "Put the model's own tokenizer in the folder."
        )
    return tokenizer


def kind_of(cls: type, config: bert.BertConfig) -> Kind | None:
    """The kind of task that a head does. None for a model that is not fine-tuned."""
    if cls is bert.BertForSequenceClassification:
        if config.problem_type == "regression":
            return "value"
        return "value" if config.num_labels == 1 and config.problem_type != "multi_label_classification" else "classes"
    return next((kind for kind, head in HEADS.items() if head.model_class == cls.__name__), None)


def check_pairing(head: Head, example: Example) -> None:
    """Refuse a pair for a model of single texts, and the reverse. A model from elsewhere does not say which it is."""
    settings, is_pair = head.settings, getattr(example, "text_pair", None) is not None
    if isinstance(head, NextSentenceHead):
        wants_pair = True
    elif settings.name and TASKS[settings.name].kind in ("classes", "value"):
        wants_pair = settings.data.pair_column is not None
    else:
        return
    if wants_pair and not is_pair:
        raise UserError(
            "This model was trained on pairs. Give the second text with --pair-column or, to predict, --pair."
        )
    if is_pair and not wants_pair:
        raise UserError("This model was trained on single texts. Give one at a time, or name one with --text-column.")


def task_of(kind: Kind, settings: ModelSettings) -> Task:
    return TASKS[settings.name or _GENERAL_TASKS[kind]]


def label_names(config: bert.BertConfig) -> list[str]:
    return [str(name) for _, name in sorted(config.id2label.items())]


def model_settings(name: StrPath, kind: Kind | None, max_length: int | None, **task_changes: Any) -> ModelSettings:
    """What the model's fine-tuning saved, with the caller's changes. None means no change."""
    config = load_config(name)
    saved = getattr(config, CONFIG_KEY, None) if kind else None
    longest = min(384, config.max_position_embeddings) if kind == "answers" else config.max_position_embeddings
    settings = ModelSettings.from_config(saved, longest)
    if settings.name and getattr(TASKS.get(settings.name), "kind", None) != kind:  # since retrained by another tool
        settings = ModelSettings.from_config(None, longest)
    changes = {"max_length": max_length} | {f"task.{key}": value for key, value in task_changes.items()}
    given = {key: value for key, value in changes.items() if value is not None}
    settings = validate(ModelSettings, with_overrides(settings.model_dump(), given), "The flags")
    check_length(settings.max_length, config)
    return settings


def in_chunks(examples: Iterable[Example], characters: int) -> Iterator[list[Example]]:
    """Enough examples at a time to batch them by length, and few enough to keep memory flat. Few documents are cut."""
    chunk: list[Example] = []
    size = 0
    for example in examples:
        document = getattr(example, "document", None)
        continues = bool(chunk) and document is not None and document == getattr(chunk[-1], "document", None)
        if size >= characters * (10 if continues else 1):
            yield chunk
            chunk, size = [], 0
        chunk.append(example)
        if isinstance(example, Sentence):
            size += 20 + sum(map(len, example.tokens))
        else:
            size += 20 + len(example.context if isinstance(example, Question) else example.text)
    if chunk:
        yield chunk
