"""Start a student where the teacher's features are when context is ignored: at each piece's mean."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from hf_bert_repro.pretraining.local_start import local_start

_PRIOR_SIGHTINGS = 3  # what the guess from a piece's embedding counts for, beside the times that it was seen
_RIDGE = 100.0
_HEAD_GAIN = 0.8


def piece_features(sightings: Iterable[tuple[Tensor, Tensor]], embeddings: Tensor, components: int) -> Tensor:
    """[vocabulary, components], from runs of (ids [tokens], their features [tokens, components]).

    A piece that was seldom or never seen gets what the common ones suggest for its embedding in the teacher.
    """
    sums, counts = torch.zeros(len(embeddings), components), torch.zeros(len(embeddings), 1)
    for ids, features in sightings:
        sums.index_add_(0, ids, features)
        counts.index_add_(0, ids, torch.ones(len(ids), 1))
    inputs = functional.pad(functional.layer_norm(embeddings, embeddings.shape[1:]), (0, 1), value=1.0)
    trusted = inputs * counts / (counts + _PRIOR_SIGHTINGS)
    gram = trusted.T @ inputs + _RIDGE * torch.eye(inputs.shape[1])
    guesses = inputs @ torch.linalg.solve(gram, trusted.T @ (sums / counts.clamp(min=1)))
    return (sums + _PRIOR_SIGHTINGS * guesses) / (counts + _PRIOR_SIGHTINGS)


@torch.no_grad()
def taught_start(model: Any, head: nn.Linear, log_frequencies: Tensor, features: Tensor) -> None:
    """The local start, with the leading components of `piece_features` as embeddings and `head` set to undo that."""
    weights = (log_frequencies / 2).softmax(0).float()[:, None]  # between every piece alike and every token alike
    centred = features - (weights * features).sum(0)
    axes = torch.linalg.eigh((weights * centred).T @ centred).eigenvectors.flip(1)  # [components, components]

    def token_vectors(size: int) -> Tensor:
        return functional.pad(centred @ axes, (0, size - len(axes)))  # padding by less than 0 cuts

    directions = local_start(model, log_frequencies, token_vectors)  # [size, width]
    head.weight.copy_(_HEAD_GAIN * axes[:, : len(directions)] @ directions[: len(axes)])
    head.bias.zero_()
