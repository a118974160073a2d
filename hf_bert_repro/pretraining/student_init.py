"""Initialise a student from the mean of the teacher's features for each piece, which ignores context."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn
from torch.nn import functional

from hf_bert_repro.pretraining.local_start import local_start

if TYPE_CHECKING:
    from transformers import PreTrainedModel

_PRIOR_COUNT = 3  # The guess from a piece's embedding counts as this many occurrences of the piece.
_RIDGE = 100.0
_HEAD_GAIN = 0.8


def piece_features(batches: Iterable[tuple[Tensor, Tensor]], embeddings: Tensor, components: int) -> Tensor:
    """Return each piece's mean features [vocabulary, components], from batches of ids [tokens] and their features.

    A piece that was seldom or never seen gets what the common ones suggest for its embedding in the teacher.
    """
    sums, counts = torch.zeros(len(embeddings), components), torch.zeros(len(embeddings), 1)
    for ids, features in batches:
        sums.index_add_(0, ids, features)
        counts.index_add_(0, ids, torch.ones(len(ids), 1))
    inputs = functional.pad(functional.layer_norm(embeddings, embeddings.shape[1:]), (0, 1), value=1.0)
    trusted = inputs * counts / (counts + _PRIOR_COUNT)
    gram = trusted.T @ inputs + _RIDGE * torch.eye(inputs.shape[1])
    guesses = inputs @ torch.linalg.solve(gram, trusted.T @ (sums / counts.clamp(min=1)))
    return (sums + _PRIOR_COUNT * guesses) / (counts + _PRIOR_COUNT)


@torch.no_grad()
def init_student(model: PreTrainedModel, head: nn.Linear, log_frequencies: Tensor, features: Tensor) -> None:
    """Apply `local_start` with the principal components of `features` as embeddings, and set `head` to invert them."""
    weights = (log_frequencies / 2).softmax(0).float()[:, None]  # between every piece alike and every token alike
    centred = features - (weights * features).sum(0)
    axes = torch.linalg.eigh((weights * centred).T @ centred).eigenvectors.flip(1)  # [components, components]

    def token_vectors(size: int) -> Tensor:
        return functional.pad(centred @ axes, (0, size - len(axes)))  # padding by less than 0 cuts

    directions = local_start(model, log_frequencies, token_vectors)  # [size, width]
    head.weight.copy_(_HEAD_GAIN * axes[:, : len(directions)] @ directions[: len(axes)])
    head.bias.zero_()
