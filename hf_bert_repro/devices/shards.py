"""Convert between whole tensors and FSDP's shards. Both functions leave the tensors of any other engine as they are."""

from typing import Any

from torch import Tensor


def full_tensor(tensor: Any) -> Tensor:
    """Return the full tensor. If `tensor` is sharded, every process must make this call."""
    return tensor.full_tensor() if hasattr(tensor, "device_mesh") else tensor


def shard_like(tensor: Tensor, weight: Any) -> Tensor:
    """Return this process's shard of a `tensor` that every process has whole. A step count stays whole."""
    if not hasattr(weight, "device_mesh") or tensor.ndim == 0:
        return tensor
    from torch.distributed.tensor import distribute_tensor

    return distribute_tensor(tensor, weight.device_mesh, weight.placements, src_data_rank=None)
