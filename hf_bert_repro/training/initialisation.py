"""Initialise a model's weights and dropout. Only values change here, so every result is still plain BERT."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import torch
from torch import nn

if TYPE_CHECKING:
    from transformers import PreTrainedModel


@torch.no_grad()
def init_truncated_normal(model: PreTrainedModel) -> None:
    """Initialise every matrix as Google's BERT does, from a normal distribution cut off at two standard deviations."""
    spread = model.config.initializer_range
    for parameter in model.parameters():
        if parameter.dim() == 2:
            nn.init.trunc_normal_(parameter, std=spread, a=-2 * spread, b=2 * spread)


@torch.no_grad()
def add_word_embeddings(model: PreTrainedModel, vocab_size: int, added_words: Mapping[int, Sequence[int]]) -> None:
    """Grow the vocabulary. Each added word starts from the mean of the pieces that used to spell it."""
    if vocab_size > model.config.vocab_size:
        model.resize_token_embeddings(vocab_size, mean_resizing=False)
    decoder = model.get_output_embeddings()
    for table in {model.get_input_embeddings().weight, decoder.weight, decoder.bias}:
        for word, pieces in added_words.items():
            table[word] = table[list(pieces)].mean(0)


def freeze_encoder(model: PreTrainedModel) -> None:
    """Make the hidden states fixed features: they take no gradient and no dropout."""
    for part in (model.bert.embeddings, model.bert.encoder):
        set_dropout(part.requires_grad_(False), 0)


def set_dropout(model: nn.Module, rate: float) -> None:
    """Change dropout for this run only. The configuration, and so the saved model, keeps its own rates."""
    for module in model.modules():
        if isinstance(module, nn.Dropout):
            module.p = rate


def adopt_dropout(model: PreTrainedModel, rate: float) -> None:
    """Pre-train at `rate`, and save it for fine-tuning. A model that never saw dropout is not robust to it."""
    set_dropout(model, rate)
    model.config.hidden_dropout_prob = model.config.attention_probs_dropout_prob = rate
