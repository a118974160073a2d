"""Track how many of a model's positions were trained. One with 512 that was pre-trained at length 128 has only 128."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from hf_bert_repro.migrations.records import migrate_trained_length
from hf_bert_repro.recipe.finetune import CONFIG_KEY, SHORTEST_LENGTH

if TYPE_CHECKING:
    from transformers import PreTrainedConfig

LENGTH_KEY = "trained_length"  # in config.json, so that every model made from this one inherits it


def trained_length(config: PreTrainedConfig) -> int:
    """Return the longest input that the encoder is known to read well. Another tool's model has all its positions."""
    positions = config.max_position_embeddings
    return min(max(getattr(config, LENGTH_KEY, None) or positions, SHORTEST_LENGTH), positions)


def input_limit(config: PreTrainedConfig) -> int:
    """Return the length at which the saved tokenizer truncates, which covers all that fine-tuning read."""
    return max(trained_length(config), (getattr(config, CONFIG_KEY, None) or {}).get("max_length", 0))


def fill_trained_length(config: PreTrainedConfig, folder: Path) -> None:
    """Add the trained length to a configuration that was saved without it."""
    if getattr(config, LENGTH_KEY, None) is None:
        setattr(config, LENGTH_KEY, migrate_trained_length(folder) or config.max_position_embeddings)
