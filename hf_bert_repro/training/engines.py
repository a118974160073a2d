"""Combine the processes' gradients with Accelerate's DDP, torch's FSDP2, or XLA's own reduction.

Each engine wraps the model together with its objective, so that a head which only the objective calls is inside too.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

from hf_bert_repro.batch import Batch, Objective
from hf_bert_repro.devices.runtime import Runtime
from hf_bert_repro.errors import RunFailed
from hf_bert_repro.training.checkpoints import host_weights, load_weights
from hf_bert_repro.training.plan import Stage

if TYPE_CHECKING:
    from transformers import PreTrainedModel

_HOST = torch.device("cpu")


class _Losses(nn.Module):
    def __init__(self, model: PreTrainedModel, objective: Objective) -> None:
        super().__init__()
        self.model, self.objective = model, objective

    def forward(self, batch: Batch | None, terms: list[str]) -> Tensor | None:
        """Return each term's summed loss [terms]. With no batch nothing runs, but DDP then expects a backward pass."""
        if batch is None:
            return None
        sums = self.objective.losses(self.model, batch)
        return torch.stack([sums[term].float() for term in terms])


class Engine:
    """The engine for a single process, and the base class of the others.

    In the subclasses every method is collective, and gradients end as the mean over the processes.
    """

    def __init__(self, model: PreTrainedModel, objective: Objective, runtime: Runtime) -> None:
        self.model = runtime.place(model).train()  # the one that is trained
        self._runtime = runtime
        self._losses: Any = _Losses(runtime.compiled(model), objective)

    def start(self, optimizer: torch.optim.Optimizer) -> None:
        """Prepare for the first step. Call this once it is settled which parameters are trained."""

    def first_micro_batch_size(self, stage: Stage, size: int) -> int:
        """Return the micro-batch size with which to begin `stage`, given the `size` that was asked for or estimated."""
        return size

    def passes(self, stage: Stage, size: int, own: int) -> int:
        """Return how many forward and backward passes a step takes, on a process with `own` micro-batches of `size`."""
        return own

    def forward(self, batch: Batch, terms: list[str], *, last: bool) -> Tensor:
        """Return each term's summed loss. `last` marks the step's last micro-batch."""
        return self._losses(batch, terms)

    def finish(self, *, failed: bool) -> bool:
        """End a step's passes, which have `failed` if memory ran out. Return whether to repeat them."""
        return failed

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """Give the original model the current, unsharded weights, both within this context and after it."""
        yield

    def close(self) -> None:
        pass


class Xla(Engine):
    """The engine for XLA. The reduction of gradients is part of the step's graph, and the compiler schedules it."""

    def start(self, optimizer: torch.optim.Optimizer) -> None:
        self._optimizer = optimizer
        _broadcast_weights(self.model, self._runtime)

    def finish(self, *, failed: bool) -> bool:
        import torch_xla.core.xla_model as xm

        if not failed:
            xm.reduce_gradients(self._optimizer)
        return failed


class Replicated(Engine):
    """The engine for DDP. Gradients are exchanged in buckets during the last micro-batch's backward pass.

    DDP waits for a gradient of every parameter. Those that get none, because the task does not use them or because
    memory ran out half-way, are given zeros, so the exchange always completes and the processes stay in step.
    """

    def start(self, optimizer: torch.optim.Optimizer) -> None:
        self._losses = self._runtime.replicate(self._losses)
        self._weights = [weight for weight in self.model.parameters() if weight.requires_grad][::-1]
        self._unused: list[Tensor] = []
        self._arrived: set[Tensor] = set()
        self._exchanging = False
        self._hooks = [weight.register_post_accumulate_grad_hook(self._arrived.add) for weight in self._weights]
        # DDP lays out its buckets anew for the second exchange, and the layout decides the order of additions.
        # With that behind it, a resumed run's first step rounds as the unbroken run's did.
        for _ in range(2):
            self._complete_exchange()
        optimizer.zero_grad()

    def forward(self, batch: Batch, terms: list[str], *, last: bool) -> Tensor:
        with nullcontext() if last else self._losses.no_sync():
            sums = self._losses(batch, terms)
        if last:
            self._begin_exchange()
        return sums

    def finish(self, *, failed: bool) -> bool:
        missing = self._complete_exchange()
        if not failed:
            self._unused += missing
        for weight in self._unused:
            weight.grad = None  # or it would decay
        return self._runtime.any_process(failed)

    def close(self) -> None:
        for hook in self._hooks:
            hook.remove()
        del self._losses

    def _begin_exchange(self) -> None:
        self._exchanging = True
        self._arrived.clear()
        _add_zeros(self._unused)  # first, since buckets leave in order

    def _complete_exchange(self) -> list[Tensor]:
        if not self._exchanging:
            self._losses(None, [])
            self._begin_exchange()
        _add_zeros(missing := [weight for weight in self._weights if weight not in self._arrived])
        self._exchanging = False
        return missing


class Sharded(Engine):
    """The engine for FSDP2. A copy of the model is sharded layer by layer, and with it the gradients and the
    optimiser's state.

    The model that was given stays whole, on the host. Evaluation runs on that, so processes need not keep in step.
    """

    def __init__(self, model: PreTrainedModel, objective: Objective, runtime: Runtime) -> None:
        from torch.distributed.device_mesh import init_device_mesh
        from torch.distributed.fsdp import fully_shard

        _broadcast_weights(runtime.place(model), runtime)
        self._whole = _Losses(runtime.place(model, device=_HOST), objective)
        super().__init__(copy.deepcopy(model, {id(model.config): model.config}), objective, runtime)
        mesh = init_device_mesh(runtime.device.type, (runtime.processes,))
        # Accelerate's `prepare` would use DDP on a CPU, and gives the tied decoder a group of its own, whose weights
        # arrive only if it is called as a module.
        for layer in next(part for part in self.model.modules() if isinstance(part, nn.ModuleList)):
            fully_shard(layer, mesh=mesh, reshard_after_forward=runtime.reshards)
        fully_shard(self._losses, mesh=mesh)

    def first_micro_batch_size(self, stage: Stage, size: int) -> int:
        """Return the largest size, halving from `size`, at which rows of full length fit on every process.

        A sharded step cannot be repeated, so the size is tried beforehand.
        """
        size = min(size, math.ceil(stage.batch_size / self._runtime.processes))
        while size > 1:
            batch = stage.examples.batch(rows := np.arange(size), np.zeros_like(rows), fixed_shape=True)
            mask = torch.ones_like(batch["attention_mask"])
            try:
                self._try_batch(batch | {"attention_mask": mask, "token_count": mask.numel()})
                break
            except RuntimeError as error:
                size = self._runtime.smaller_batch(size, error)
        return min(self._runtime.gather(size))

    def passes(self, stage: Stage, size: int, own: int) -> int:
        """Return the passes of the process with the largest share. Every pass exchanges shards, so all make as many."""
        return math.ceil(stage.batch_size / (self._runtime.processes * size))

    def _try_batch(self, batch: Batch) -> None:
        """Try a forward and a backward pass on the unsharded model, in this process alone.

        They need more memory than sharded passes, and are safe to abandon.
        """
        model, terms = self._whole.model, list(self._whole.objective.counts(batch))
        try:
            self._runtime.place(model).train()
            with self._runtime.autocast():
                sums = self._whole(self._runtime.send(batch), terms)
            sums.sum().backward()
        finally:
            model.zero_grad()
            self._runtime.place(model, device=_HOST)

    def finish(self, *, failed: bool) -> bool:
        if failed:  # the others are waiting for some layer's shards
            raise RunFailed(
                "Out of memory in a sharded step, which cannot be repeated. "
                "Repeat the command with a smaller --set training.micro_batch_size."
            )
        return False

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        load_weights(self._whole.model, host_weights(self.model))
        yield
        self._runtime.place(self._whole.model, device=_HOST)


def make_engine(model: PreTrainedModel, objective: Objective, runtime: Runtime) -> Engine:
    if runtime.processes == 1:
        return Engine(model, objective, runtime)
    if runtime.is_xla:
        return Xla(model, objective, runtime)
    if runtime.shards:
        return Sharded(model, objective, runtime)
    return Replicated(model, objective, runtime)


def _add_zeros(weights: list[Tensor]) -> None:
    for weight in weights:
        weight.backward(weight.new_zeros(()).expand_as(weight))


@torch.no_grad()
def _broadcast_weights(model: nn.Module, runtime: Runtime) -> None:
    """Copy the main process's weights to every process, as DDP does by itself.

    One seed does not give the same weights on different processors.
    """
    for parameter in model.parameters():
        parameter.copy_(runtime.all_reduce_sum(parameter * float(runtime.is_main)))
    runtime.end_graph()
