"""Run a frozen encoder's matrix products in 8-bit integers, which about doubles its speed on a CPU with VNNI."""

import torch
from torch import Tensor, nn

from hf_bert_repro.devices.runtime import has_native_bf16


class Int8Linear(nn.Module):
    """A linear layer that multiplies in int8.

    Each token and each row of the weight has its own scale, so no result depends on the rest of its batch.
    """

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.values, scales = _quantised(linear.weight.detach())
        self.scales, self.bias = scales[:, 0], linear.bias.detach()

    def forward(self, tokens: Tensor) -> Tensor:
        values, scales = _quantised(tokens.flatten(0, -2).float())  # [tokens, width], [tokens, 1]
        products = torch._int_mm(values, self.values.T).float().mul_(scales)
        return torch.addcmul(self.bias, products, self.scales, out=products).unflatten(0, tokens.shape[:-1])


def has_fast_int8(device: torch.device) -> bool:
    """Return whether the device is a CPU with AVX-512 VNNI. Without it, torch multiplies integers in a plain loop."""
    return device.type == "cpu" and torch.cpu._is_vnni_supported()


def quantise(encoder: nn.Module) -> None:
    """Replace the linear layers of `encoder`, which can then be neither trained nor saved."""
    for parent in list(encoder.modules()):
        for name, child in parent.named_children():
            if type(child) is nn.Linear:
                setattr(parent, name, Int8Linear(child))
    if has_native_bf16():  # for attention, which would otherwise take a fifth of the time
        encoder.forward = torch.autocast("cpu")(encoder.forward)


def _quantised(rows: Tensor) -> tuple[Tensor, Tensor]:
    scales = torch.maximum(rows.amax(1, keepdim=True), -rows.amin(1, keepdim=True)).clamp_(min=1e-12) / 127
    return (rows / scales).round_().to(torch.int8), scales
