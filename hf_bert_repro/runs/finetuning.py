"""The parts of a fine-tuning run: settings that suit the model, and the model with the task's head."""

from collections.abc import Iterable
from dataclasses import asdict, replace
from typing import Any

from hf_bert_repro import model as bert
from hf_bert_repro.console import notice
from hf_bert_repro.locate import StrPath
from hf_bert_repro.model.bert_repro_configuration import Variant
from hf_bert_repro.recipe.base import Overrides
from hf_bert_repro.recipe.finetune import CONFIG_KEY, FinetuneRecipe, VariantSettings, resolve_recipe
from hf_bert_repro.recipe.finetune_defaults import DataSize, ModelSize
from hf_bert_repro.recipe.training import check_length
from hf_bert_repro.runs.stored import StoredModel
from hf_bert_repro.tasks.catalogue import Task, squeeze
from hf_bert_repro.tasks.encoded import Encoded
from hf_bert_repro.tasks.head import Head, label_names
from hf_bert_repro.tasks.training_data import TrainingData
from hf_bert_repro.training.initialisation import freeze_encoder


def fitted_recipe(
    task: Task, recipe: StrPath | None, changes: Overrides, config: bert.BertConfig, data: DataSize | None = None
) -> FinetuneRecipe:
    """The task's settings for a model of this configuration, checked against it."""
    size = ModelSize(config.hidden_size, config.num_hidden_layers, config.max_position_embeddings)
    settings = resolve_recipe(task.recipe, recipe, changes, model=size, data=data)
    check_length(settings.training.max_length, config)
    return settings


def training_rows(head: Head, read: TrainingData, settings: FinetuneRecipe) -> dict[int, Encoded]:
    """By length. Phases come in order of length, so the head is left at the longest."""
    rows = {}
    for length in sorted(set(settings.training.lengths)):
        head.settings = head.settings.model_copy(update={"max_length": length})
        rows[length] = head.encode_split(read.train, training=True)
    return rows


def load_with_head(base: StoredModel, head: Head, task: Task, asked: VariantSettings) -> Any:
    """The base model with the task's head. An old head is kept only where its outputs mean the same."""
    changes = {**head.model_config(), CONFIG_KEY: head.settings.model_dump(mode="json")}
    if variant := replace(Variant.of(base.config), **(asked.model_dump() if asked.lstm_layers else {})):
        notice("This is one of the paper's ablations. It will load here or with trust_remote_code, not as stock BERT.")
        changes["bert_variant"] = asdict(variant)
    network = base.network(getattr(bert, head.model_class), new_head=True, **changes)
    if variant.features:
        freeze_encoder(network)
    if base.task is None or base.task.kind.head.last_layer != head.last_layer:  # nothing was loaded into the layer
        return network
    if not _keeps_head(base, head, task):
        notice(f"The head of {base.name} was trained for other labels, so a new one replaces it.")
        layer = network.get_submodule(head.last_layer)
        layer.weight.detach().normal_(std=base.config.initializer_range)
        layer.bias.detach().zero_()
    return network


def has_new_head(base: StoredModel, head: Head, task: Task, network: Any) -> bool:
    """Whether `load_with_head` put a random head straight on a plain encoder, so that a fitted one can replace it."""
    return not _keeps_head(base, head, task) and not Variant.of(network.config)


def _keeps_head(base: StoredModel, head: Head, task: Task) -> bool:
    if base.task is None or base.task.kind is not task.kind or head.rescaled:
        return False
    return not head.labels or list(map(squeeze, label_names(base.config))) == list(map(squeeze, head.labels))


def data_size(read: TrainingData, rows: Iterable[Encoded]) -> DataSize:
    """`rows` has the training rows at each of the run's lengths."""
    train, benchmark = read.train, read.task.hub_id is not None
    return DataSize(min(map(len, rows)), len(train.examples), bool(train.columns.pair_column), benchmark)
