"""Which positions of a padded batch are computed.

Linear layers see a flat list of tokens; only attention sees the [batch, length] grid. The list is packed (the
positions that matter) or, where shapes must not depend on data, the whole grid. Layers cannot tell the difference.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

# Far enough down that exp() gives exactly 0, and near enough that sums stay finite in float16.
EXCLUDED = -30000.0


def needs_fixed_shapes(tensor: Tensor) -> bool:
    """Whether a graph is being recorded, in which a shape that depends on data would be frozen or recompiled."""
    return torch.compiler.is_compiling() or torch.jit.is_tracing() or tensor.device.type in ("xla", "meta")


@dataclass(frozen=True)
class Layout:
    """A list of positions in a [batch, length] grid. `slots` holds their flat indices; None means all, in order."""

    batch: int
    length: int
    slots: Tensor | None = None

    @classmethod
    def covering(cls, priority: Tensor, count: int | None = None) -> "Layout":
        """Cover the positions where `priority` [batch, length] is not 0. Knowing their `count` saves a device sync."""
        batch, length = priority.shape
        if needs_fixed_shapes(priority):
            return cls(batch, length)
        if count is None or priority.device.type == "cpu":
            count = int(priority.count_nonzero())
        # Kernels are planned once for each shape, so round up by a few percent with positions that nothing reads.
        step = 1 << max(3, count.bit_length() - 6)
        count = max(1, -(-count // step)) * step
        # Past this, packing copies more than it saves. A GPU's arithmetic is cheaper beside its memory traffic.
        if count >= (0.97 if priority.is_cpu else 0.9) * batch * length:
            return cls(batch, length)
        return cls(batch, length, priority.flatten().to(torch.uint8).argsort(descending=True, stable=True)[:count])

    def pack(self, grid: Tensor) -> Tensor:
        """[batch, length, ...] -> [tokens, ...]"""
        flat = grid.flatten(0, 1)
        return flat if self.slots is None else flat.index_select(0, self.slots)

    def unpack(self, tokens: Tensor) -> Tensor:
        """[tokens, width] -> [batch, length, width], with zeros at the positions that were left out."""
        if self.slots is not None:
            tokens = tokens.new_zeros(self.batch * self.length, tokens.shape[1]).index_copy_(0, self.slots, tokens)
        return tokens.reshape(self.batch, self.length, tokens.shape[1])

    def select(self, tokens: Tensor, positions: Tensor) -> Tensor:
        """The tokens at `positions` [batch, reads], as [batch × reads, width]."""
        starts = torch.arange(self.batch, device=positions.device)[:, None] * self.length
        index = (starts + positions).flatten()
        if self.slots is not None:
            ranks = torch.arange(len(self.slots), device=index.device)
            index = index.new_zeros(self.batch * self.length).index_copy_(0, self.slots, ranks)[index]
        return tokens.index_select(0, index)


def attention_bias(mask: Tensor | None, length: int, *, causal: bool, like: Tensor) -> Tensor | None:
    """Turn any attention mask into a term for the logits, shaped [batch or 1, heads or 1, queries or 1, keys].

    As in stock, a 4-dimensional float mask already is that term. Every other mask is non-zero where attention may go.
    """
    if mask is not None and mask.dim() == 4 and mask.is_floating_point():
        return mask.to(like.dtype)
    allowed = None
    if mask is not None:
        allowed = mask != 0
        while allowed.dim() < 4:
            allowed = allowed.unsqueeze(1)
    if causal:
        earlier = torch.ones(1, 1, length, length, dtype=torch.bool, device=like.device).tril()
        allowed = earlier if allowed is None else allowed & earlier
    return None if allowed is None else (~allowed).to(like.dtype) * EXCLUDED


def bias_at(bias: Tensor | None, positions: Tensor) -> Tensor | None:
    """The rows of an attention bias that belong to the queries at `positions` [batch, reads]."""
    if bias is None or bias.shape[2] == 1:
        return bias
    return bias.take_along_dim(positions[:, None, :, None], dim=2)
