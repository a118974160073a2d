"""Build the model that pre-training starts from: a new one, or a checkpoint to continue."""

import math
from functools import partial
from typing import Any

import torch
from transformers import PreTrainedModel
from transformers.activations import ACT2FN

from hf_bert_repro.checkpoint.loading import load_config, load_model, saved_class
from hf_bert_repro.console import notice, warn
from hf_bert_repro.corpus.store import CorpusStore
from hf_bert_repro.errors import UserError
from hf_bert_repro.locate import StrPath, is_sentence_encoder, model_folder
from hf_bert_repro.model import BertConfig, BertForMaskedLM, BertForPreTraining
from hf_bert_repro.model.bert_repro_configuration import Variant
from hf_bert_repro.objectives.pretraining import find_objective, required_by
from hf_bert_repro.pretraining.local_start import local_start
from hf_bert_repro.pretraining.word_vectors import count_pairs, starting_vectors
from hf_bert_repro.recipe.base import Overrides, flatten, read_recipe
from hf_bert_repro.recipe.pretrain import ModelSettings, PretrainRecipe
from hf_bert_repro.tokenization.tokenizer import load_tokenizer
from hf_bert_repro.training.initialisation import add_word_embeddings, init_truncated_normal


def new_model(recipe: PretrainRecipe, store: CorpusStore) -> PreTrainedModel:
    if recipe.model.hidden_act not in ACT2FN:
        raise UserError(f"model.hidden_act {recipe.model.hidden_act!r} is unknown. Choose from: {', '.join(ACT2FN)}.")
    config = BertConfig(
        vocab_size=len(store.token_counts), pad_token_id=store.tokenizer.pad_token_id, **recipe.model.architecture()
    )
    config.update(find_objective(recipe.objective).model_config())
    model = (BertForPreTraining if recipe.objective.next_sentence else BertForMaskedLM)(config)
    init_truncated_normal(model)
    if recipe.model.start == "local" and recipe.teacher is None:  # a teacher supplies better vectors, later
        pairs = count_pairs(store.tokens[: store.training_tokens], config.vocab_size)
        local_start(model, torch.from_numpy(store.log_unigram()), partial(starting_vectors, pairs))
    return model


def continued_model(
    name: StrPath, recipe: PretrainRecipe, store: CorpusStore, *, allow_pickle: bool
) -> PreTrainedModel:
    """Load a checkpoint for more training. Its pooler and next-sentence head are kept, even if they will not train."""
    paired = recipe.objective.next_sentence or saved_class(name, allow_pickle=allow_pickle) is BertForPreTraining
    model = load_model(
        name, BertForPreTraining if paired else BertForMaskedLM, new_head=True, allow_pickle=allow_pickle
    )
    if recipe.objective.next_sentence and model.config.type_vocab_size < 2:
        raise UserError(f"{name} has one segment type, so it cannot read pairs. Set objective.next_sentence=false.")
    if is_sentence_encoder(name):
        warn(
            f"{name} is a sentence encoder. Even a few steps on masked words ruin its sentence vectors, and more steps "
            "do not bring them back. Fine-tune it as it is, or give it as --teacher to make a new model from it."
        )
    _check_vocabulary(name, model.config.vocab_size, store)
    add_word_embeddings(model, len(store.token_counts), store.added_words)
    return model


def inherited_settings(name: StrPath, recipe: StrPath, given: Overrides) -> dict[str, Any]:
    """Return the recipe fields that the checkpoint `name` settles."""
    config, written = load_config(name), flatten(read_recipe(recipe, "pretrain"))
    inherited = {f"model.{key}": getattr(config, key) for key in ModelSettings().architecture()}
    if Variant.of(config).lstm_layers:
        raise UserError(f"{name} has a BiLSTM on top, so it cannot be pre-trained. Name the model that it came from.")
    required = required_by(config)
    asked = {key: written[key] for key in required if key in written} | dict(given)
    for key, value in (inherited | required).items():
        if asked.get(key, value) != value:
            raise UserError(f"{key} is {value} in {name}, and a continued model keeps its architecture.")
    if any(written.get(key) not in (None, value) for key, value in inherited.items()):
        notice(f"The architecture is that of {name}, not the recipe's. Check that the recipe's rate suits it.")
    if "optimizer.lr" not in written:  # the paper's rate for Base, and higher for narrower models
        inherited["optimizer.lr"] = float(f"{1e-4 * math.sqrt(768 / config.hidden_size):.2g}")
    if not {"training.max_length", "training.phases"} & {*written, *given}:
        inherited["training.max_length"] = min(128, config.max_position_embeddings)
    return inherited | required


def _check_vocabulary(name: StrPath, rows: int, store: CorpusStore) -> None:
    """Refuse a corpus whose token ids, apart from its added words, mean something else to the model."""
    used = {piece: index for piece, index in store.tokenizer.get_vocab().items() if index not in store.added_words}
    folder = model_folder(name, weights=False)
    has_own = (folder / "tokenizer.json").exists() or (folder / "vocab.txt").exists()
    if has_own and load_tokenizer(name).get_vocab() != used:
        raise UserError(f"The corpus's vocabulary is not that of {name}. Leave out --tokenizer to use the model's.")
    if max(used.values()) >= rows:
        raise UserError(f"The tokenizer has {len(used):,} pieces, but {name} has embeddings for only {rows:,}.")
