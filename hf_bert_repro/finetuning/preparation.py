"""Prepare a fine-tuning run: choose settings that suit the model, and load the model with the task's head."""

from collections.abc import Collection, Sequence
from dataclasses import asdict, replace
from typing import Any

from transformers import PreTrainedModel

from hf_bert_repro import model as bert
from hf_bert_repro.checkpoint.trained_length import trained_length
from hf_bert_repro.console import notice
from hf_bert_repro.inference.stored import StoredModel
from hf_bert_repro.locate import StrPath
from hf_bert_repro.model.bert_repro_configuration import Variant
from hf_bert_repro.recipe.base import Overrides
from hf_bert_repro.recipe.finetune import CONFIG_KEY, FinetuneRecipe, VariantSettings, resolve_recipe
from hf_bert_repro.recipe.finetune_defaults import DataSize, ModelSize
from hf_bert_repro.recipe.training import check_length
from hf_bert_repro.tasks.catalogue import Task
from hf_bert_repro.tasks.encoding.calibration import Calibrated
from hf_bert_repro.tasks.encoding.encoded import Encoded
from hf_bert_repro.tasks.encoding.head import Head, label_names
from hf_bert_repro.tasks.encoding.legibility import unknown_scripts
from hf_bert_repro.tasks.kind import kind_of
from hf_bert_repro.tasks.numbers.head import NumberHead
from hf_bert_repro.tasks.training_data import TrainingData
from hf_bert_repro.training.initialisation import freeze_encoder


def fitted_recipe(
    task: Task, recipe: StrPath | None, changes: Overrides, config: bert.BertConfig, data: DataSize | None = None
) -> FinetuneRecipe:
    """Return the task's settings for a model of this configuration, checked against it."""
    positions = config.max_position_embeddings
    if data:  # the default length leaves out positions that neither pre-training nor these rows reach
        positions = min(positions, max(trained_length(config), data.longest))
    size = ModelSize(config.hidden_size, config.num_hidden_layers, positions)
    settings = resolve_recipe(task.recipe, recipe, changes, model=size, data=data)
    check_length(settings.training.max_length, config)
    return settings


def training_rows(head: Head, read: TrainingData, settings: FinetuneRecipe) -> tuple[Head, dict[int, Encoded]]:
    """Return the head fitted to the training rows, at the run's longest length, and those rows at each length."""
    train, lengths = read.train, sorted(set(settings.training.lengths))
    if settings.task.add_emoji:
        head = head.with_emoji_of(read.whole or train)
    scripts = unknown_scripts(list(head.tokenizer.get_vocab()), (example.prose for example in train.examples))
    head = head.with_settings(unknown_scripts=scripts, max_length=lengths[0]).fitted_to_texts(train)
    rows = {length: head.with_settings(max_length=length).encode_split(train, training=True) for length in lengths}
    return head.with_settings(max_length=lengths[-1]), rows


def load_with_head(
    base: StoredModel, head: Head, task: Task, asked: VariantSettings, *, continues: bool = False
) -> tuple[Any, Sequence[int]]:
    """Return the base model with the task's head, and the outputs that keep the weights of old ones like them.

    A model that `continues` was finished for this very task, so what `fold_into` did to its outputs is undone.
    """
    changes = {**head.model_config(), CONFIG_KEY: head.settings.model_dump(mode="json")}
    if variant := replace(Variant.of(base.config), **(asked.model_dump() if asked.lstm_layers else {})):
        notice("This is one of the paper's ablations. It will load here or with trust_remote_code, not as stock BERT.")
        changes["bert_variant"] = asdict(variant)
    network = base.network(getattr(bert, head.model_class), new_head=True, **changes)
    if added := head.vocabulary.added_ids:  # each starts as what the model saw in its place
        size = max(len(head.tokenizer), network.config.vocab_size)
        embeddings = network.resize_token_embeddings(size, mean_resizing=False).weight.detach()
        embeddings[added] = embeddings[head.vocabulary.unknown].clone()
    if variant.features:
        freeze_encoder(network)
    if base.task is None or kind_of(base.task).head.last_layer != head.last_layer:  # nothing was loaded into the layer
        return network, ()
    layer, same_kind = network.get_submodule(head.last_layer), kind_of(base.task) is kind_of(task)
    if same_kind and not head.labels and not head.rescaled:  # the outputs have no names, and mean what they did
        return network, range(layer.out_features)
    if same_kind and continues and isinstance(head, NumberHead):
        head.unfold_from(network)
        return network, range(layer.out_features)
    shared = _shared_outputs(base, head, task) if same_kind and variant == Variant.of(base.config) else {}
    kept, places = list(shared), list(shared.values())
    if places == list(range(base.config.num_labels)) and len(places) == len(head.labels):
        if continues and isinstance(head, Calibrated):
            head.unfold_from(network)
        return network, kept
    if shared:
        notice(f"{len(shared):,} of the {len(head.labels):,} labels keep their part of the head of {base.name}.")
    else:
        notice(f"The head of {base.name} was trained for other labels, so a new one replaces it.")
    layer.weight.detach().normal_(std=base.config.initializer_range)
    layer.bias.detach().zero_()
    if shared:  # a layer of another size was not loaded
        old = base.network().get_submodule(head.last_layer)
        for values, old_values in zip(layer.parameters(), old.parameters(), strict=True):
            values.detach()[kept] = old_values.detach()[places]
    return network, kept


def has_new_head(network: PreTrainedModel, head: Head, kept: Sequence[int]) -> bool:
    """Return whether `load_with_head` left random outputs straight on a plain encoder, which can then be fitted."""
    outputs = network.get_submodule(head.last_layer).out_features
    return len(kept) < outputs and not Variant.of(network.config)


def _shared_outputs(base: StoredModel, head: Head, task: Task) -> dict[int, int]:
    """Return the base's output for each of the head's that means the same."""
    shared = kind_of(task).shared_outputs(task, str(base.name), label_names(base.config), head.labels)
    return shared if len(shared) > 1 or head.multi_label else {}  # among rivals, only differences mean anything


def data_size(read: TrainingData, rows: Collection[Encoded]) -> DataSize:
    """Return the facts on which the defaults depend. `rows` has the training rows at each of the run's lengths."""
    train, benchmark = read.train, read.task.is_benchmark
    longest = max(int(each.lengths().max(initial=0)) for each in rows)
    return DataSize(min(map(len, rows)), len(train.examples), bool(train.columns.pair_column), benchmark, longest)
