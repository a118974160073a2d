"""Faster forms of a linear layer's products, and when they may stand in for it."""

import platform
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from .bert_repro_layout import needs_fixed_shapes


def _mkl_is_slow_here() -> bool:
    """torch's default library, MKL, leaves AVX-512 unused on AMD processors. oneDNN, also inside torch, uses it."""
    if not torch.backends.mkldnn.is_available() or torch.backends.cpu.get_cpu_capability() != "AVX512":
        return False
    try:
        with Path("/proc/cpuinfo").open(encoding="utf-8") as description:
            return "AuthenticAMD" in description.read(512)
    except OSError:
        return "AuthenticAMD" in platform.processor()


USE_ONEDNN = _mkl_is_slow_here()
ONEDNN_HAS_BF16 = torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported()
ONEDNN_MIN_WORK = 1 << 22  # multiply-adds; below this, oneDNN's cost per call outweighs its rate


def runs_on_plain_cpu(tensor: Tensor) -> bool:
    """Whether `tensor` is an ordinary CPU tensor, outside compilation, tracing and `torch.func` transforms."""
    return (
        not needs_fixed_shapes(tensor)
        and tensor.device.type == "cpu"
        and type(tensor) is Tensor
        and not torch._C._are_functorch_transforms_active()
    )


def in_cpu_bf16(tensor: Tensor) -> bool:
    """Whether autocast has oneDNN multiply `tensor` in bf16."""
    return (
        runs_on_plain_cpu(tensor)
        and ONEDNN_HAS_BF16
        and torch.is_autocast_enabled("cpu")
        and torch.get_autocast_dtype("cpu") == torch.bfloat16
        and tensor.dtype in (torch.float32, torch.bfloat16)
    )


def in_cpu_fp32(tensor: Tensor) -> bool:
    return runs_on_plain_cpu(tensor) and tensor.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")


def is_plain(module: nn.Module) -> bool:
    """Whether calling `module` would be exactly a product with its fp32 weight, so that the weight may be read.

    LoRA, quantisation, pruning, offloading and hooks all replace or wrap the module, and then it must be called. So it
    must in an export, whose readers look for linear layers.
    """
    everywhere = nn.modules.module
    return (
        not (torch.compiler.is_exporting() or torch.jit.is_tracing())
        and type(module) is nn.Linear
        and type(module.weight) is nn.Parameter
        and module.bias is not None
        and module.weight.dtype == torch.float32
        and "forward" not in vars(module)
        and not (module._forward_hooks or module._forward_pre_hooks)
        and not (module._backward_hooks or module._backward_pre_hooks)
        and not (everywhere._global_forward_hooks or everywhere._global_forward_pre_hooks)
        and not (everywhere._global_backward_hooks or everywhere._global_backward_pre_hooks)
    )


def project(module: nn.Module, inputs: Tensor) -> Tensor:
    """`module(inputs)` for a linear layer and [tokens, width] inputs, through oneDNN where that is faster."""
    if USE_ONEDNN and in_cpu_fp32(inputs) and is_plain(module):
        return _Linear.apply(inputs, module.weight, module.bias)
    return module(inputs)


def project_together(modules: Sequence[Any], inputs: Tensor) -> Sequence[Tensor]:
    """`project` for several layers of one size. One wide product reads, and under autocast casts, `inputs` once."""
    if in_cpu_fp32(inputs) or not all(is_plain(module) for module in modules):
        return [project(module, inputs) for module in modules]
    weight, bias = torch.cat([module.weight for module in modules]), torch.cat([module.bias for module in modules])
    return functional.linear(inputs, weight, bias).chunk(len(modules), dim=1)


def product(left: Tensor, right: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return `left @ right.T + bias`, through oneDNN where that is faster."""
    if not _suits_onednn(left, right):
        return functional.linear(left, right, bias)
    return torch.ops.mkldnn._linear_pointwise(_contiguous(left), right, bias, "none", [], "")


def weight_gradient(output_gradient: Tensor, inputs: Tensor) -> Tensor:
    """`output_gradient.T @ inputs`. oneDNN needs its left factor transposed in memory, so move the fewest values."""
    (tokens, outputs), width = output_gradient.shape, inputs.shape[1]
    if _suits_onednn(inputs.T, output_gradient.T) and width * (tokens + outputs) < tokens * outputs:
        return _contiguous(product(inputs.T, output_gradient.T).T)
    return product(output_gradient.T, inputs.T)


def _suits_onednn(left: Tensor, right: Tensor) -> bool:
    return (
        USE_ONEDNN
        and left.device.type == "cpu"
        and left.dtype == torch.float32  # in bf16, oneDNN is torch's default
        and bool(torch.backends.mkldnn.enabled)
        and left.numel() * len(right) >= ONEDNN_MIN_WORK
        and not torch.is_grad_enabled()  # the operator has no derivative, which second derivatives would need
    )


def _contiguous(matrix: Tensor) -> Tensor:
    return matrix[None].contiguous()[0]  # torch transposes a 2-D tensor on one thread, and a 3-D one on all


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(inputs, weight)
        return product(inputs, weight, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        inputs, weight = ctx.saved_tensors
        gradient = gradient.contiguous()
        for_inputs, for_weight, for_bias = ctx.needs_input_grad
        return (
            product(gradient, weight.T) if for_inputs else None,
            weight_gradient(gradient, inputs.contiguous()) if for_weight else None,
            gradient.sum(0) if for_bias else None,
        )
