"""What fine-tuning starts from: settings that suit the model, and the model with the task's head."""

from dataclasses import asdict, replace
from typing import Any

from hf_bert_repro import model as bert
from hf_bert_repro.checkpoint.loading import check_length, load_config, load_model, saved_class
from hf_bert_repro.console import notice
from hf_bert_repro.locate import StrPath
from hf_bert_repro.model.bert_repro_configuration import Variant
from hf_bert_repro.recipe.base import Overrides
from hf_bert_repro.recipe.finetune import CONFIG_KEY, FinetuneRecipe, VariantSettings, resolve_recipe
from hf_bert_repro.runs.inference import kind_of, label_names
from hf_bert_repro.tasks.catalogue import Task, squeeze
from hf_bert_repro.tasks.heads import Head
from hf_bert_repro.training.initialisation import freeze_encoder


def fitted_recipe(
    task: Task, recipe: StrPath | None, changes: Overrides, config: bert.BertConfig, few_rows: int | None = None
) -> FinetuneRecipe:
    """The task's settings for a model of this configuration, checked against it."""
    size = {"width": config.hidden_size, "positions": config.max_position_embeddings}
    settings = resolve_recipe(task.recipe, recipe, changes, **size, few_rows=few_rows)
    check_length(settings.training.max_length, config)
    return settings


def load_with_head(name: StrPath, head: Head, task: Task, asked: VariantSettings, allow_pickle: bool) -> Any:
    """The base model with the task's head. An old head is kept only where its outputs mean the same."""
    config = load_config(name)
    changes = {**head.model_config(), CONFIG_KEY: head.settings.model_dump(mode="json")}
    if variant := replace(Variant.of(config), **(asked.model_dump() if asked.lstm_layers else {})):
        notice("This is one of the paper's ablations. It will load here or with trust_remote_code, not as stock BERT.")
        changes["bert_variant"] = asdict(variant)
    network = load_model(name, getattr(bert, head.model_class), new_head=True, allow_pickle=allow_pickle, **changes)
    if variant.features:
        freeze_encoder(network)
    old_kind = kind_of(saved_class(name, allow_pickle=allow_pickle), config)
    old_labels = [squeeze(label) for label in label_names(config)] if head.labels else []
    same = old_kind == task.kind and old_labels == list(map(squeeze, head.labels)) and task.name != "regress"
    if old_kind not in (None, "answers") and task.kind != "answers" and not same:
        notice(f"The head of {name} was trained for other labels, so a new one replaces it.")
        network.classifier.weight.detach().normal_(std=config.initializer_range)
        network.classifier.bias.detach().zero_()
    return network
