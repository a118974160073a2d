"""Build this process's share of each global batch, in micro-batches and one step ahead."""

from __future__ import annotations

import math
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import torch

from hf_bert_repro.batch import Batch, Indices
from hf_bert_repro.devices.runtime import Runtime
from hf_bert_repro.training.order import grouped_by_length, shuffled
from hf_bert_repro.training.plan import Stage

if TYPE_CHECKING:
    from transformers import PreTrainedConfig

_ACTIVATION_BYTES = 4 * 2**30


@dataclass(frozen=True)
class BatchRequest:
    """The place of one step's examples in the shuffled data, and how many go through the model at a time."""

    stage: Stage
    first_epoch: int
    position: int
    micro_batch_size: int


class Batches:
    def __init__(self, runtime: Runtime, seed: int) -> None:
        self._runtime, self._seed = runtime, seed
        self._ahead: tuple[BatchRequest, Future[list[Batch]]] | None = None
        self._worker = None
        if runtime.device.type != "cpu":  # on the CPU, a second thread would only take a core from the model
            # Pinning memory from a thread with no device of its own would claim memory on GPU 0. -1 sets none.
            cuda_index = torch.cuda.current_device() if runtime.device.type == "cuda" else -1
            self._worker = ThreadPoolExecutor(1, initializer=torch.cuda.set_device, initargs=(cuda_index,))

    def get(self, request: BatchRequest) -> list[Batch]:
        """Return the micro-batches of `request`, on the host. A process with no share gets one example, to be given no
        weight.
        """
        if self._worker is None:
            return self._build(request)
        guessed = self._ahead[1] if self._ahead is not None and self._ahead[0] == request else None
        wanted = guessed or self._worker.submit(self._build, request)
        following = replace(request, position=request.position + request.stage.batch_size)
        self._ahead = following, self._worker.submit(self._build, following)
        return wanted.result()

    def close(self) -> None:
        if self._worker is not None:
            self._worker.shutdown(cancel_futures=True)

    def _build(self, request: BatchRequest) -> list[Batch]:
        runtime, stage = self._runtime, request.stage
        each, spare = divmod(stage.batch_size, runtime.processes)
        start, count = runtime.rank * each + min(runtime.rank, spare), max(1, each + (runtime.rank < spare))
        own = np.arange(start, start + count) % stage.batch_size
        rows, epochs = (values[own] for values in self._global_batch(request))
        parts = np.array_split(np.arange(count), math.ceil(count / request.micro_batch_size))
        return [
            runtime.pin(stage.examples.batch(rows[part], epochs[part], fixed_shape=runtime.fixed_shape))
            for part in parts
        ]

    def _global_batch(self, request: BatchRequest) -> tuple[Indices, Indices]:
        stage, start, order = request.stage, request.position, {"seed": self._seed, "first_epoch": request.first_epoch}
        if stage.lengths is None:
            return shuffled(start, start + stage.batch_size, size=len(stage.examples), **order)
        return grouped_by_length(start // stage.batch_size, stage.lengths, batch_size=stage.batch_size, **order)


def initial_micro_batch_size(runtime: Runtime, config: PreTrainedConfig, stage: Stage) -> int:
    """Return the first micro-batch size to try when the recipe gives none.

    A GPU reports that it is full, so it starts with its whole share. Elsewhere the process would just be killed, so
    activations are held to about 4 GiB. That figure is fixed, and not read from the machine, so that runs repeat.
    """
    share = math.ceil(stage.batch_size / runtime.processes)
    if runtime.device.type == "cuda":
        return share
    bytes_per_token_and_layer = 80 * config.hidden_size + 16 * config.num_attention_heads * stage.max_length
    bytes_per_example = bytes_per_token_and_layer * config.num_hidden_layers * stage.max_length
    return max(1, min(share, _ACTIVATION_BYTES // bytes_per_example))
