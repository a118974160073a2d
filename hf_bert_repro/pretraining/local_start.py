"""Start the embeddings and a few attention heads on what they would otherwise take thousands of steps to find.

From the standard start a small BERT is a bag of words until its heads find their neighbours, and guesses at NSP for
longer still. Only initial values change, so the model is plain BERT, and training is free to undo them. The idea is
related to mimetic initialisation (Trockman and Kolter, 2023).
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn
from torch.nn import functional

if TYPE_CHECKING:
    from transformers import PreTrainedModel

FREQUENCIES = 16
NEIGHBOUR_LOGIT, MATCH_LOGIT, SEGMENT_LOGIT = 8.0, 10.0, 2.0
SEGMENT_SIZE = 0.5  # the length of a segment embedding, where a token's or a position's is 1
EMBEDDING_LENGTH = 1.4  # long enough that the first steps' noise does not wash out what the embeddings start with


@torch.no_grad()
def local_start(model: PreTrainedModel, log_frequencies: Tensor, token_vectors: Callable[[int], Tensor]) -> Tensor:
    """Set up a `BertForPreTraining` or `BertForMaskedLM`. `token_vectors(size)` gives [vocabulary, size].

    Those vectors are laid along directions that no head below reads, which are returned as [size, width].
    """
    config = model.config
    width, heads = config.hidden_size, config.num_attention_heads
    for module in model.modules():
        if isinstance(module, nn.Linear) and module is not model.get_output_embeddings():
            module.weight.normal_(std=config.initializer_range * math.sqrt(768 / width))  # the gain that Base has
    for layer in model.bert.encoder.layer:  # so that any depth blurs the embeddings no more than two layers do
        for block in (layer.attention.output, layer.output):
            block.dense.weight.mul_(min(1, math.sqrt(2 / config.num_hidden_layers)))
    model.cls.predictions.bias.copy_(log_frequencies)
    model.bert.embeddings.token_type_embeddings.weight.normal_(std=0.1 * EMBEDDING_LENGTH / math.sqrt(width))

    directions = torch.linalg.qr(torch.randn(width, width)).Q.T  # orthonormal rows, handed out to the signals below
    used = 2 * min(FREQUENCIES, width // heads // 2)
    offsets = [[1 + depth % 2, -1 - depth % 2][:heads] for depth in range(config.num_hidden_layers)]
    if model.bert.left_to_right:
        offsets = [[-1, -2][:heads]] * config.num_hidden_layers
    has_room = len(offsets) > 1 and heads > 1 and width - used >= 16
    if has_room and hasattr(model.cls, "seq_relationship"):
        if heads == 2:  # none to spare, so the first and the last layer share the nearest neighbours
            offsets[0], offsets[-1] = [1], [-1]
        _start_overlap_heads(model, directions[used:], head=len(offsets[0]))
    _start_neighbour_heads(model, directions[:used], offsets)
    free = directions[used + 3 :] if width - used >= 16 else directions
    vectors = functional.normalize(token_vectors(len(free)), dim=1)
    model.bert.embeddings.word_embeddings.weight.copy_(EMBEDDING_LENGTH * vectors @ free)
    return free


def _start_neighbour_heads(model: PreTrainedModel, basis: Tensor, offsets: list[list[int]]) -> None:
    """Make head h of layer l look `offsets[l][h]` tokens away.

    Position p is embedded as [cos ωp, sin ωp] in `basis`. A head reads its keys from there, and its queries from the
    same turned by ωd, so its logit is a sum of cos ω(p + d - q), which peaks at the key q = p + d.
    """
    config, count = model.config, len(basis) // 2
    width, head_width = config.hidden_size, config.hidden_size // config.num_attention_heads
    frequencies = (torch.arange(count) + torch.rand(count)) * math.pi / count  # one from each part of (0, π)
    angles = torch.arange(config.max_position_embeddings)[:, None] * frequencies
    code = torch.cat([angles.cos(), angles.sin()], dim=1)  # [positions, 2 × count], of squared length `count`
    model.bert.embeddings.position_embeddings.weight.copy_(EMBEDDING_LENGTH / math.sqrt(count) * code @ basis)

    # After LayerNorm the position holds about half of a token's squared length, which is `width`.
    gain = math.sqrt(NEIGHBOUR_LOGIT * math.sqrt(head_width) / (width / 2))
    cosines, sines = basis.split(count)
    for layer, distances in zip(model.bert.encoder.layer, offsets, strict=True):
        for head, offset in enumerate(distances):
            cos, sin = (frequencies * offset).cos()[:, None], (frequencies * offset).sin()[:, None]
            turned = torch.cat([cos * cosines - sin * sines, sin * cosines + cos * sines])
            rows = slice(head * head_width, head * head_width + len(basis))
            layer.attention.self.key.weight[rows] = gain * basis
            layer.attention.self.query.weight[rows] = gain * turned


def _start_overlap_heads(model: PreTrainedModel, free: Tensor, head: int) -> None:
    """Give the NSP head a first clue: the share of B's tokens that also occur in A.

    In the first layer, `head` attends to copies of its own token, and notes which segment they lie in. In the last
    layer it averages that note over B. The pooler reads the average.
    """
    config, layers = model.config, model.bert.encoder.layer
    width, head_width = config.hidden_size, config.hidden_size // config.num_attention_heads
    first, share = head * head_width, 1 / (2 + SEGMENT_SIZE**2)  # a token's part of the squared length after LayerNorm
    segment, note, average, identity = free[0], free[1], free[2], free[3 : 3 + head_width]
    size = SEGMENT_SIZE * EMBEDDING_LENGTH
    model.bert.embeddings.token_type_embeddings.weight.copy_(torch.stack([-size * segment, size * segment]))
    in_b = SEGMENT_SIZE * math.sqrt(width * share)  # a B token's value along `segment`; an A token's is minus this

    match, rows = layers[0].attention, slice(first, first + len(identity))
    gain = math.sqrt(MATCH_LOGIT * math.sqrt(head_width) / (share * len(identity)))
    match.self.query.weight[rows] = match.self.key.weight[rows] = gain * identity
    match.self.value.weight[first], match.output.dense.weight[:, first] = segment, note

    mean = layers[-1].attention
    for projection in (mean.self.query, mean.self.key):
        projection.weight[first : first + head_width].normal_(std=config.initializer_range * math.sqrt(128 / width))
    mean.self.key.weight[first], mean.self.query.bias[first] = segment, SEGMENT_LOGIT * math.sqrt(head_width) / in_b
    # The value is centred on a fifth of B's attention going to A, which is typical of text.
    mean.self.value.weight[first], mean.self.value.bias[first] = 2 * note, -2 * 0.6 * in_b
    mean.output.dense.weight[:, first] = 2 * average

    model.bert.pooler.dense.weight[:8] = 0.25 * average
    model.cls.seq_relationship.weight[:, :8] = torch.tensor([[-0.1], [0.1]])  # little overlap speaks for NotNext
