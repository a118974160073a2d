"""Build AdamW, Muon and LAMB, and clip gradients. None of these waits for the device."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import torch

from hf_bert_repro.devices.shards import full_tensor
from hf_bert_repro.recipe.training import OptimizerSettings
from hf_bert_repro.training.muon import Muon

if TYPE_CHECKING:
    from transformers import PreTrainedModel


def make_optimizer(model: PreTrainedModel, settings: OptimizerSettings) -> torch.optim.Optimizer:
    if not settings.train_embeddings:
        model.get_input_embeddings().requires_grad_(False)
    groups = _parameter_groups(model, settings)
    shared: dict[str, Any] = {"lr": settings.lr, "betas": settings.betas, "eps": settings.eps}
    if settings.name == "lamb":
        return Lamb(groups, **shared)
    # XLA has no fused kernel. `capturable` keeps the step count on the device, and so out of the compiled graph.
    on_xla = next(model.parameters()).device.type == "xla"
    shared |= {"capturable": True, "foreach": False} if on_xla else {"fused": True}
    optimizer = (Muon if settings.name == "muon" else torch.optim.AdamW)(groups, **shared)
    if not settings.bias_correction:  # the correction is 1 - beta^step, so a count that starts high has none
        for weight in (weight for group in groups for weight in group["params"]):
            moments = {"exp_avg": torch.zeros_like(weight), "exp_avg_sq": torch.zeros_like(weight)}
            optimizer.state[weight] = {"step": torch.full((), 1e9, device=weight.device), **moments}
    return optimizer


def set_learning_rate(optimizer: torch.optim.Optimizer, rate: float | torch.Tensor) -> None:
    for group in optimizer.param_groups:
        group["lr"] = rate * group["share"]


def _parameter_groups(model: torch.nn.Module, settings: OptimizerSettings) -> list[dict[str, Any]]:
    kinds = defaultdict(list)
    for name, parameter in model.named_parameters():
        if parameter.requires_grad:
            matrix = parameter.ndim > 1
            decay = settings.weight_decay if matrix else 0.0  # biases and LayerNorm are exempt
            share = settings.pooler_share if "pooler." in name or "seq_relationship." in name else 1.0
            kinds[decay, share, matrix and settings.name == "muon" and "encoder.layer." in name].append(parameter)
    return [
        {"params": parameters, "weight_decay": decay, "share": share, "lr": settings.lr * share, "orthogonal": muon}
        for (decay, share, muon), parameters in kinds.items()
    ]


class Lamb(torch.optim.Optimizer):
    """LAMB is Adam with each matrix's update scaled to that matrix's norm (You et al., arXiv 1904.00962, algorithm 2).

    It is meant for batches of thousands, beside which an update costs little, so it is written plainly and not fused.
    Biases and LayerNorm take Adam's own step, because a norm that starts at zero would hold them still.
    """

    def __init__(self, groups: Iterable[dict[str, Any]], *, lr: float, betas: tuple[float, float], eps: float) -> None:
        # With `capturable`, load_state_dict puts the step count back on the parameter's device.
        super().__init__(groups, {"lr": lr, "betas": betas, "eps": eps, "weight_decay": 0.0, "capturable": True})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            beta1, beta2 = group["betas"]
            for weight in group["params"]:
                if weight.grad is None:
                    continue
                if not (state := self.state[weight]):
                    state["step"] = torch.zeros((), device=weight.device)
                    state["exp_avg"], state["exp_avg_sq"] = torch.zeros_like(weight), torch.zeros_like(weight)
                step = state["step"].add_(1)
                mean = state["exp_avg"].lerp_(weight.grad, 1 - beta1) / (1 - beta1**step)
                square = state["exp_avg_sq"].lerp_(weight.grad.square(), 1 - beta2) / (1 - beta2**step)
                update = mean / (square.sqrt() + group["eps"]) + group["weight_decay"] * weight
                if weight.ndim > 1:
                    weight_norm, update_norm = _norm([weight]), _norm([update])
                    update *= torch.where((weight_norm > 0) & (update_norm > 0), weight_norm / update_norm, 1.0)
                weight.sub_(update * group["lr"])


def clip_gradients(parameters: list[torch.nn.Parameter], limit: float) -> torch.Tensor:
    """Scale the gradients down to a joint norm of `limit` (0: leave them), and return the norm that they had."""
    norm = _norm([parameter.grad for parameter in parameters if parameter.grad is not None])
    # Only on the CPU is it free to look at the norm, and so to skip a pass over every gradient.
    if limit and (norm.device.type != "cpu" or norm > limit):
        torch.nn.utils.clip_grads_with_norm_(parameters, limit, norm)
    return norm


def _norm(tensors: list[torch.Tensor]) -> torch.Tensor:
    if tensors[0].device.type == "xla":  # in operations that XLA is sure to have
        return torch.stack([tensor.square().sum() for tensor in tensors]).sum().sqrt()
    return full_tensor(torch.nn.utils.get_total_norm(tensors))
