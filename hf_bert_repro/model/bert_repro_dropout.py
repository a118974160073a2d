"""Dropout on the CPU, where drawing torch's random numbers costs more than the layer before it."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .bert_repro_kernels import in_cpu_bf16, runs_on_plain_cpu

_STARTS = 1 << 22  # places at which a mask can be cut
_long_masks: dict[int, Tensor] = {}  # by rate


class Dropout(nn.Dropout):
    """Dropout that, on the CPU, spends 16 random bits on a value. The rate is `p` to the nearest 1/65,536."""

    def forward(self, input: Tensor) -> Tensor:
        dropped = round(self.p * 65536)
        if not (self.training and 0 < dropped < 65536 and runs_on_plain_cpu(input)):
            return super().forward(input)
        # Seeded from torch's generator, so that `manual_seed`, resuming and activation checkpointing all replay it.
        seed, size = int(torch.randint(1 << 62, (), device="cpu")), input.numel()
        if in_cpu_bf16(input):
            return input * _long_mask(dropped, _STARTS + size).narrow(0, seed % _STARTS, size).view(input.shape)
        keep = _draw(seed, size, dropped).view(input.shape)
        return _Scale.apply(input, keep, 65536 / (65536 - dropped))


def _draw(seed: int, size: int, dropped: int) -> Tensor:
    """1 where a value is kept. A longer draw starts as a shorter one does."""
    bits = np.random.SFC64(seed).random_raw((size + 3) // 4).view(np.uint16)[:size]
    return torch.from_numpy((bits >= dropped).view(np.uint8))


def _long_mask(dropped: int, size: int) -> Tensor:
    """At least `size` scaled values, drawn once. A piece from a random place costs no time, and no memory to keep."""
    mask = _long_masks.get(dropped)
    if mask is None or len(mask) < size:
        if len(_long_masks) > 3:  # a search over rates would pile them up
            _long_masks.clear()
        with torch.inference_mode(False):
            mask = _draw(0, size + size // 8, dropped).bfloat16().mul_(65536 / (65536 - dropped))
        _long_masks[dropped] = mask
    return mask


class _Scale(torch.autograd.Function):
    """`values * keep * factor`, remembering one byte a value."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, keep: Tensor, factor: float) -> Tensor:
        ctx.save_for_backward(keep)
        ctx.factor = factor
        return keep.to(values.dtype).mul_(values).mul_(factor)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return _Scale.apply(gradient, *ctx.saved_tensors, ctx.factor), None, None
