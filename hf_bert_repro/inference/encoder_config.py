"""Read the configuration of an encoder that is not BERT, and refuse an unfit model before its weights are fetched."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import torch
import transformers
from transformers import PretrainedConfig

from hf_bert_repro.checkpoint.loading import quiet_transformers
from hf_bert_repro.checkpoint.trained_length import LENGTH_KEY
from hf_bert_repro.errors import UserError
from hf_bert_repro.locate import StrPath

# These keys, and those that start with an underscore, can point transformers at code to run or at other files to load.
_IGNORED_KEYS = ("auto_map", "attn_implementation", "experts_implementation", "transformers_weights")
_SIZES = ("vocab_size", "hidden_size", "num_hidden_layers", "num_attention_heads", "max_position_embeddings")


def stock_config(name: StrPath, values: Mapping[str, Any]) -> PretrainedConfig:
    """Return the configuration that transformers builds the model from, with its true length limit added."""
    kind = values["model_type"]
    if not isinstance(kind, str) or kind not in transformers.CONFIG_MAPPING:
        raise _unfit(name, f"transformers has no model type {kind!r}, and a model's own code is never run")
    kept = {key: value for key, value in values.items() if key not in _IGNORED_KEYS and not key.startswith("_")}
    try:
        with quiet_transformers():
            config = transformers.CONFIG_MAPPING[kind].from_dict(kept)
            if (problem := _why_unfit(config)) is None:
                setattr(config, LENGTH_KEY, _length_limit(config))
                return config
    except Exception as error:  # transformers validates fields with exception classes of its own
        raise UserError(f"The config.json of {name} cannot be used: {error}") from error
    raise _unfit(name, problem)


def as_bert_states_it(config: PretrainedConfig) -> PretrainedConfig:
    """Return a copy whose fields mean what BERT's do. It describes the model, and cannot build it."""
    described = deepcopy(config)
    described.max_position_embeddings = getattr(config, LENGTH_KEY)
    described.initializer_range = getattr(config, "initializer_range", 0.02)
    return described


def first_layers(config: PretrainedConfig, layers: int) -> dict[str, Any]:
    """Return the changes to the configuration that end the model after so many layers."""
    by_layer = {
        key: value[:layers]
        for key in ("layer_types", "attention_window")
        if isinstance(value := getattr(config, key, None), list)
    }
    return {"num_hidden_layers": layers, **by_layer}


def _why_unfit(config: PretrainedConfig) -> str | None:
    kind, fills_masks = config.model_type, type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING
    generates = not fills_masks and type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
    if config.is_encoder_decoder:
        return f"it is an encoder-decoder ({kind})"
    if generates or getattr(config, "is_decoder", False) or getattr(config, "causal", False):
        return f"it is a decoder ({kind}), which generates text"
    if not fills_masks or not all(isinstance(getattr(config, size, None), int) for size in _SIZES):
        return f"it is not a text encoder with a state for each token ({kind})"
    if getattr(config, "default_language", "") is None:
        return "it has an adapter for each language, and its config.json sets no default_language"
    if getattr(config, "quantization_config", None):
        return "its weights are quantised"
    return None


def _length_limit(config: PretrainedConfig) -> int:
    """Return the most tokens that the model takes. RoBERTa's positions count from after the id of its padding."""
    with torch.device("meta"):
        outline = transformers.MODEL_MAPPING[type(config)](deepcopy(config))
    table = getattr(getattr(outline, "embeddings", None), "position_embeddings", None)
    if (padding := getattr(table, "padding_idx", None)) is None:
        return config.max_position_embeddings
    return config.max_position_embeddings - padding - 1


def _unfit(name: StrPath, problem: str) -> UserError:
    return UserError(f"{name} cannot be a teacher: {problem}. Name an encoder such as BERT, RoBERTa or ModernBERT.")
