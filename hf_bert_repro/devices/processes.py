"""Join the processes of one launch, and pass tensors and messages between them.

Tensors travel over the devices' own links, with the backend's usual time limit. Waiting and small messages use a
second group, over gloo and without a limit, so one process may prepare a corpus for a day while the others wait. A
process that dies closes its sockets, which ends that wait at once; a machine that drops off the network does not.
"""

import atexit
import os
import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import cache
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from accelerate import Accelerator
from accelerate.utils import DistributedDataParallelKwargs, KwargsHandler, is_torch_xla_available, parse_flag_from_env

from hf_bert_repro.devices.choice import chosen_device
from hf_bert_repro.devices.finding import check_kernels, find_device
from hf_bert_repro.devices.launch import asks_for_shards, check_address, check_engine, check_joined
from hf_bert_repro.errors import BertReproError, RunFailed, UserError

T = TypeVar("T")


class Processes:
    """The group of processes in one launch. Every method is collective: all must call it, in the same order."""

    def __init__(self) -> None:
        check_engine()
        name = chosen_device()
        named = None if name == "auto" else find_device(name)
        self.is_xla = is_torch_xla_available() and name in ("auto", "xla")
        if asks_for_shards():  # with this, transformers would load a model's weights in the main process alone
            os.environ["FSDP_CPU_RAM_EFFICIENT_LOADING"] = "false"
        if self.is_xla:
            # These make the weights themselves bf16, where small updates round to nothing. We autocast instead.
            os.environ.pop("XLA_USE_BF16", None)
            os.environ.pop("XLA_DOWNCAST_BF16", None)
        else:
            check_address()
        launched = int(os.environ.get("WORLD_SIZE", "1"))
        if launched > 1 and ":" in name:
            raise UserError(f"Under a launcher, each process has a device of its own. Leave the number out of {name}.")
        # Without a GPU, Accelerate joins the processes only if it is told to use the CPU.
        has_accelerator = self.is_xla or torch.cuda.is_available() or torch.xpu.is_available()
        self._on_cpu = launched > 1 and (name == "cpu" or not has_accelerator)
        self.processes: int = 1
        self.rank: int = 0
        if named is not None and launched == 1 and not self.is_xla:
            self.device = named  # Accelerate settles on one device for the life of the process, so it is not asked
        else:
            accelerator = self._accelerator()
            self.device = torch.device("cpu") if accelerator.device.type == "cpu" else accelerator.device
            self.processes, self.rank = accelerator.num_processes, accelerator.process_index
            if named is not None and named.type != self.device.type:
                raise UserError(f"--device is {name}, but Accelerate is set to use {self.device.type}. Change either.")
        if self.device.type == "cuda":
            check_kernels(self.device)
            if self.device.index is not None:
                torch.cuda.set_device(self.device)  # seeds, pinned memory and compiled kernels go by the current one
        self.is_main = self.rank == 0
        self.shards = asks_for_shards() and self.processes > 1 and not self.is_xla
        self.reshards = self.shards and parse_flag_from_env("FSDP_RESHARD_AFTER_FORWARD", default=True)
        check_joined(launched, self.processes)
        if self.processes > 1:
            os.environ["RANK"] = str(self.rank)  # notices go by it, and the TPU launcher does not set it
        self._messages = _message_group() if self.processes > 1 and not self.is_xla else None

    def gather(self, value: T) -> list[T]:
        """Return every process's `value`, in order of rank, on every process."""
        if self.processes == 1:
            return [value]
        if self.is_xla:
            import torch_xla.core.xla_model as xm

            return [pickle.loads(message) for message in xm.rendezvous("gather", pickle.dumps(value))]
        values: list[Any] = [None] * self.processes
        with _reporting_lost_peers():
            dist.all_gather_object(values, value, group=self._messages)
        return values

    def any_process(self, fact: bool) -> bool:
        """Return whether `fact` is true on any process. This is quicker than `gather`, but does not work on XLA."""
        count = torch.tensor([int(fact)])
        with _reporting_lost_peers():
            dist.all_reduce(count, group=self._messages)
        return bool(count)

    def replicate(self, module: torch.nn.Module) -> torch.nn.Module:
        """Return `module` wrapped in DDP, with the main process's weights."""
        accelerator = self._accelerator(DistributedDataParallelKwargs(gradient_as_bucket_view=True))
        accelerator.native_amp = False  # the caller autocasts, to a precision that the recipe may have chosen
        return accelerator.prepare_model(module, device_placement=False)

    def all_reduce_sum(self, tensor: torch.Tensor) -> torch.Tensor:
        """Return the sum of `tensor` over all processes, without waiting for the device.

        `tensor` may be overwritten.
        """
        if self.processes == 1:
            return tensor
        if self.is_xla:
            import torch_xla.core.xla_model as xm

            return xm.all_reduce(xm.REDUCE_SUM, tensor)
        with _reporting_lost_peers():
            dist.all_reduce(tensor)
        return tensor

    def on_main(self, work: Callable[[], T]) -> T:
        """Call `work` on the main process alone. The others wait, and get its result or its failure."""
        try:
            own: Any = work() if self.is_main else None
        except Exception as error:
            shared = error if isinstance(error, BertReproError) else RunFailed(f"The main process failed: {error}")
            self.gather((None, shared))
            raise
        result, failure = self.gather((own, None))[0]
        if failure is not None:
            raise failure
        return result

    def _accelerator(self, *handlers: KwargsHandler) -> Accelerator:
        precision = "no" if self.is_xla else None
        return Accelerator(
            cpu=self._on_cpu, mixed_precision=precision, dynamo_backend="no", kwargs_handlers=list(handlers)
        )


@cache
def _message_group() -> dist.ProcessGroup:
    atexit.register(_leave_group)  # gloo's threads can abort a process that exits under them, and NCCL warns of a leak
    return dist.new_group(backend="gloo", timeout=timedelta(days=20))


def _leave_group() -> None:
    _message_group.cache_clear()
    if dist.is_initialized():
        if dist.get_backend() == "nccl" and dist.group.WORLD is not None:
            dist.group.WORLD.abort()  # after an error, an orderly end would wait for processes that wait for this one
        dist.destroy_process_group()


@contextmanager
def _reporting_lost_peers() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise _lost_peer(error) from error


@contextmanager
def exchanging() -> Iterator[None]:
    """Report a lost process from work that both computes and communicates, and let its other errors through."""
    try:
        yield
    except RuntimeError as error:  # gloo has no class of its own for a closed connection, but names its source file
        if isinstance(error, dist.DistError) or "gloo/transport" in str(error):
            raise _lost_peer(error) from error
        raise


def _lost_peer(error: RuntimeError) -> RunFailed:
    cause = str(error).partition("\n")[0].rpartition("] ")[2].partition(". ")[0]
    return RunFailed(
        f"Lost contact with another process ({cause}); its own output says why. "
        "Repeat the command to resume from the last checkpoint."
    )
