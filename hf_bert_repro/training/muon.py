"""Optimise the encoder's matrices with Muon, and everything else with AdamW."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from hf_bert_repro.devices.shards import full_tensor, shard_like

MOMENTUM = 0.9
_A, _B, _C = 3.4445, -4.775, 2.0315  # Jordan et al. (2024): takes singular values to about 1, quickly
_ROUNDS = 3  # leaves the smallest singular values short of 1, and learns as fast as the usual five
_UPDATE_SIZE = 0.4  # a step's root mean square, in units of the rate: about twice Adam's


class Muon(torch.optim.AdamW):
    """An AdamW whose groups marked `orthogonal` step along their momentum, with its singular values brought near 1.

    torch has a Muon, but it handles one matrix at a time, always in bf16, and leaves the other parameters to a second
    optimiser. This one follows autocast: a CPU may emulate bf16, and its rounding would make an fp32 run depend on the
    number of processes.
    """

    def __init__(self, groups: Iterable[dict[str, Any]], **settings: Any) -> None:
        super().__init__(groups, **settings)
        self._step_supports_amp_scaling = False  # the fused kernel would skip an fp16 overflow, but `step` would not

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            if group.get("orthogonal"):
                by_shape = defaultdict(list)
                for weight in group["params"]:
                    if weight.grad is not None:
                        by_shape[weight.shape].append(weight)
                for weights in by_shape.values():
                    self._update(weights, group["lr"], group["weight_decay"])
        super().step()

    def _update(self, weights: list[Any], rate: float | Tensor, decay: float) -> None:
        directions = []
        for weight in weights:
            if not (state := self.state[weight]):
                state["step"] = torch.zeros((), device=weight.device)  # AdamW's loader expects one
                state["exp_avg"] = torch.zeros_like(weight)
            momentum = state["exp_avg"].lerp_(weight.grad, 1 - MOMENTUM)
            directions.append(full_tensor(weight.grad.lerp_(momentum, MOMENTUM)))  # Nesterov's look ahead
            weight.grad = None  # so that AdamW passes over it
        updates = orthogonalise(torch.stack(directions)).mul_(rate * _UPDATE_SIZE * max(weights[0].shape) ** 0.5)
        for weight, update in zip(weights, updates, strict=True):
            weight.mul_(1 - rate * decay).sub_(shard_like(update, weight))


def orthogonalise(matrices: Tensor) -> Tensor:
    """Return roughly U Vᵀ for each U S Vᵀ in `matrices` [count, rows, columns], by Newton-Schulz iteration."""
    tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.mT if tall else matrices
    x = x / (x.square().sum((1, 2), keepdim=True).sqrt() + 1e-7)
    for _ in range(_ROUNDS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=_B, alpha=_C), x, beta=_A)
    return (x.mT if tall else x).to(matrices.dtype)
