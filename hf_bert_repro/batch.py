"""Define what the training loop is given for any task: numbered examples, and an objective that scores a batch."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import torch

Arrays = Mapping[str, NDArray[Any]]  # an exported graph's inputs or outputs, by name
Indices = NDArray[np.int64]
Flags = NDArray[np.bool_]

IGNORED = -100  # the label of a position that is not a target

Batch = dict[str, Any]
"""A batch holds tensors on the host, with a row for each example, under the names that the model's `forward` takes.

`token_count` is a plain int, the sum of `attention_mask`. With it the model packs tokens without asking the device.
"""


class Examples(Protocol):
    """A data set that builds any batch on demand. A batch depends on nothing but its arguments."""

    def __len__(self) -> int:
        """Return the number of examples in one epoch."""

    def batch(self, rows: Indices, epochs: Indices, *, fixed_shape: bool) -> Batch:
        """Build example `rows[i]` as it is in epoch `epochs[i]`. The caller shuffles; evaluation asks for epoch 0.

        With `fixed_shape`, shapes depend only on `len(rows)`. Otherwise padding stops at the longest row.
        """


@runtime_checkable
class HasLengths(Protocol):
    def lengths(self) -> Indices:
        """Return the number of tokens in each example, which is the same in every epoch."""


class Readout(Protocol):
    def outputs(self, model: torch.nn.Module, batch: Batch) -> dict[str, torch.Tensor]:
        """Return what evaluation or prediction needs from the model, with one row for each example."""


class Objective(Protocol):
    """A training loss. It is the sum over named terms of (summed loss / count), both taken over the global batch."""

    @property
    def splittable(self) -> bool:
        """Return whether a batch's sums are the sums of its parts.

        They are not if rows are compared with each other.
        """

    def counts(self, batch: Batch) -> dict[str, int]:
        """Return the number of targets of each term, in a batch that is still on the host."""

    def losses(self, model: torch.nn.Module, batch: Batch) -> dict[str, torch.Tensor]:
        """Return each term's summed loss, from one call of `model`, without waiting for the device.

        Every batch must use the same parameters.
        """
