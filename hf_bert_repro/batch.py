"""What the training loop is given: examples by number, and an objective that scores a batch. It knows no task."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import torch

Arrays = Mapping[str, NDArray[Any]]  # by name: a batch for an exported graph, or what that gives
Indices = NDArray[np.int64]
Flags = NDArray[np.bool_]

IGNORED = -100  # the label of a position that is not a target

Batch = dict[str, Any]
"""Tensors on the host, one row an example, under the names that the model's `forward` takes.

`token_count` is a plain int, the sum of `attention_mask`. With it the model packs tokens without asking the device.
"""


class Examples(Protocol):
    """A data set that builds any batch on demand. A batch depends on nothing but its arguments."""

    def __len__(self) -> int:
        """Examples in one epoch."""

    def batch(self, rows: Indices, epochs: Indices, *, fixed_shape: bool) -> Batch:
        """Build example `rows[i]` as it is in epoch `epochs[i]`. The caller shuffles; evaluation asks for epoch 0.

        With `fixed_shape`, shapes depend only on `len(rows)`. Otherwise padding stops at the longest row.
        """


class Readout(Protocol):
    def outputs(self, model: torch.nn.Module, batch: Batch) -> dict[str, torch.Tensor]:
        """What evaluation or prediction needs from the model, with one row for each example."""


class Objective(Protocol):
    """The loss is the sum over named terms of (summed loss / count), both taken over the whole global batch."""

    @property
    def splittable(self) -> bool:
        """Whether a batch's sums are those of its parts. They are not if rows are compared with each other."""

    def counts(self, batch: Batch) -> dict[str, int]:
        """Targets of each term in a batch that is still on the host."""

    def losses(self, model: torch.nn.Module, batch: Batch) -> dict[str, torch.Tensor]:
        """Each term's summed loss, from one call of `model`, without waiting for the device.

        Every batch must use the same parameters.
        """
