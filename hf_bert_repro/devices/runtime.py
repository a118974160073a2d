"""Run models on the device. Precision, placement, batched inference and all of XLA's differences are here."""

import math
import os
import platform
import shutil
import sysconfig
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, Literal, TypeVar, cast, get_args

import numpy as np
import torch
from accelerate.utils import find_tied_parameters, is_torch_xla_available, retie_parameters
from accelerate.utils.memory import clear_device_cache, should_reduce_batch_size
from torch.nn.attention import SDPBackend, sdpa_kernel

from hf_bert_repro.batch import Batch, Examples, Indices, Readout
from hf_bert_repro.console import notice
from hf_bert_repro.devices.memory import forbid_spilling, gathering_results
from hf_bert_repro.devices.processes import Processes
from hf_bert_repro.devices.signals import StopRequest
from hf_bert_repro.errors import RunFailed, RunInterrupted, UserError
from hf_bert_repro.progress import progress_bar
from hf_bert_repro.recipe.training import Precision

M = TypeVar("M", bound=torch.nn.Module)

_AUTOCAST_TYPES = {"bf16": torch.bfloat16, "fp16": torch.float16}
# cuDNN's attention is left out. torch prefers it on recent GPUs, but it builds a plan for each new shape.
_ATTENTION_FOR_ANY_SHAPE = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
_ATTENTION_FLAGS = threading.RLock()  # sdpa_kernel's choice holds for the whole process
# Once a step's tokens × the model's width² reaches this, a CPU gains more from bf16's products than it loses to its
# casts. Tiny gains a fifth at 256 tokens, which lies just above it.
_LEAST_WORK_FOR_BF16 = 4e6
_TOKENS_FOR_A_GPU = 16_384  # in one batch of inference; it is halved if memory runs out
_MPS_CACHE_SHARE = 0.25  # of the memory that Metal recommends


class Runtime(Processes):
    """The device and precision that this process computes with.

    Weights stay in fp32 on every device. Lower precision applies to the forward pass only.
    """

    def __init__(self, *, precision: Precision = "auto") -> None:
        if precision not in get_args(Precision):
            raise UserError(f"--precision takes {', '.join(get_args(Precision))}, but got {precision!r}.")
        super().__init__()
        self.precision = self._scoring_precision = self._choose_precision(precision)
        self.may_take_bf16 = precision == "auto" and self.precision == "fp32" and self.device.type == "cpu"
        self.compile = False
        self.fixed_shape = self.is_xla
        self.stop_requested = StopRequest()
        if self.device.type == "cuda":
            torch.set_float32_matmul_precision("highest" if self.precision == "fp32" else "high")
            forbid_spilling(self.device)

    @property
    def hardware(self) -> str:
        """Describe the hardware, such as "8 × NVIDIA H100", without naming the host."""
        if self.device.type == "cuda":
            name = torch.cuda.get_device_name(self.device)
        elif self.is_xla:
            name = "TPU" if is_torch_xla_available(check_is_tpu=True) else "CPU through XLA"
        elif self.device.type == "cpu":
            threads = torch.get_num_threads()
            name = f"{platform.machine()} CPU ({threads} thread{'s' if threads > 1 else ''})"
        else:
            name = self.device.type.upper()
        return name if self.processes == 1 else f"{self.processes} × {name}"

    def place(self, model: M, *, device: torch.device | None = None) -> M:
        """Move `model` in place to this process's device, or to `device`. Build its optimiser afterwards."""
        device = device or self.device
        if getattr(model, "use_kernels", False):
            # transformers would look for kernels on the Hub at each train() and eval(), and fails to on XLA.
            cast(Any, model).use_kernels = False
        if any(parameter.device.type != device.type for parameter in model.parameters()):
            tied = find_tied_parameters(model)
            retie_parameters(model.to(device), tied)  # a move to or from XLA makes new parameters, which unties them
        return model

    def set_compile(self, compile: bool | Literal["auto"], pays: Callable[[], bool] = lambda: True) -> None:
        """Set whether to compile. `auto` does so on an NVIDIA GPU that can, if the run is one for which that `pays`."""
        if compile == "auto":
            compile = self.device.type == "cuda" and can_compile_for_gpu() and pays()
        self.compile = compile and not self.is_xla  # XLA compiles by itself
        self.fixed_shape = compile or self.is_xla

    def compiled(self, model: torch.nn.Module) -> torch.nn.Module:
        if not self.compile:
            return model
        # Every model of a class shares one allowance of eight graphs, after which new shapes would run uncompiled.
        from torch._dynamo import config

        config.recompile_limit = max(config.recompile_limit, config.accumulated_recompile_limit)
        return cast(torch.nn.Module, torch.compile(model, dynamic=False))

    def rows_at_once(self, row_length: float, tokens_on_cpu: int) -> int:
        """Return the batch size for inference. A CPU is fastest on what fits its cache, which leaves a GPU idle."""
        tokens = _TOKENS_FOR_A_GPU if self.device.type in ("cuda", "xpu", "mps") else tokens_on_cpu
        return math.ceil(tokens / row_length)

    def pin(self, batch: Batch) -> Batch:
        """Page-lock a batch, so that its copy to a GPU need not wait."""
        if self.device.type != "cuda":
            return batch
        return {name: value.pin_memory() if torch.is_tensor(value) else value for name, value in batch.items()}

    def send(self, batch: Batch) -> Batch:
        if self.fixed_shape and "token_count" in batch:
            batch = {**batch, "token_count": None}  # a compiler would make a new graph for each value
        pinned = self.device.type == "cuda"  # on MPS, a copy that does not wait may read memory that has been freed
        return {
            name: value.to(self.device, non_blocking=pinned) if torch.is_tensor(value) else value
            for name, value in batch.items()
        }

    def suit_precision(self, width: int, examples: Examples, batch_size: int, max_length: int) -> None:
        """Under `auto`, train in bf16 on CPUs that have it, if steps are large enough. Scoring stays in fp32."""
        if not self.may_take_bf16 or batch_size * max_length * width**2 < _LEAST_WORK_FOR_BF16:
            return
        rows = np.arange(batch_size) * len(examples) // batch_size
        tokens = examples.batch(rows, np.zeros_like(rows), fixed_shape=False)["token_count"]
        if all(self.gather(has_native_bf16())) and tokens * width**2 >= _LEAST_WORK_FOR_BF16:
            self.precision = "bf16"

    @contextmanager
    def autocast(self, *, scoring: bool = False) -> Iterator[None]:
        """Set the precision and the attention kernels for a forward pass."""
        dtype = _AUTOCAST_TYPES.get(self._scoring_precision if scoring else self.precision)
        shapes_vary = self.device.type == "cuda" and (scoring or not self.fixed_shape)
        with (
            nullcontext() if dtype is None else torch.autocast(self.device.type, dtype=dtype),
            _ATTENTION_FLAGS if shapes_vary else nullcontext(),
            sdpa_kernel(_ATTENTION_FOR_ANY_SHAPE) if shapes_vary else nullcontext(),
        ):
            yield

    def end_graph(self) -> None:
        """End a batch. XLA runs what it has recorded, or its graph would grow with every batch.

        MPS caches buffers for each new shape, so its cache is emptied when it has grown large.
        """
        if self.is_xla:
            import torch_xla

            torch_xla.sync()
        elif self.device.type == "mps":
            cached = torch.mps.driver_allocated_memory() - torch.mps.current_allocated_memory()
            if cached > _MPS_CACHE_SHARE * torch.mps.recommended_max_memory():
                torch.mps.empty_cache()

    def seed_dropout(self, seed: int, step: int) -> None:
        """Make a step's random draws depend on its number alone, so that checkpoints need no generator state."""
        value = int(np.random.SeedSequence([seed, step, self.rank]).generate_state(1)[0])
        torch.default_generator.manual_seed(value)
        if self.is_xla:
            import torch_xla.core.xla_model as xm

            xm.set_rng_state(value)
        elif self.device.type == "cuda":
            torch.cuda.manual_seed(value)
        elif self.device.type != "cpu":
            torch.manual_seed(value)  # seeds every kind of device, which is too slow for the common ones

    def smaller_batch(self, size: int, error: Exception) -> int:
        """Return half of `size`, if `error` says that memory ran out. Any other error is raised again."""
        if not is_out_of_memory(error):
            raise error
        if size == 1:
            raise RunFailed("Out of memory with one example at a time. Use a smaller model or --max-length.") from error
        error.__traceback__ = None  # its frames hold the tensors that filled the memory
        clear_device_cache(garbage_collection=True)
        notice(f"Out of memory with {size} examples at a time; going on with {(size + 1) // 2}.")
        return (size + 1) // 2

    def collect(
        self,
        model: torch.nn.Module,
        readout: Readout,
        examples: Examples,
        *,
        batch_size: int,
        order: Sequence[int] | Indices | None = None,
        description: str | None = None,
    ) -> dict[str, list[np.ndarray]]:
        """Return `readout.outputs` for every example exactly once, in example order, on every process.

        Whole batches are dealt out to the processes, so no example is repeated to even out their shares.
        `order` is the order in which to visit the examples, such as by length.
        """
        visits = np.arange(len(examples)) if order is None else np.asarray(order, dtype=np.int64)
        mine = visits[np.arange(len(visits)) // batch_size % self.processes == self.rank]
        found: dict[str, list[np.ndarray]] = {}
        done, was_training = 0, model.training
        self.place(model).eval()
        try:
            with torch.no_grad(), gathering_results(), progress_bar(description if self.is_main else None) as show:
                while done < len(mine) and not self.stop_requested:
                    rows = mine[done : done + batch_size]
                    try:
                        outputs = self._outputs(model, readout, examples, rows, batch_size)
                    except RuntimeError as error:
                        batch_size = self.smaller_batch(batch_size, error)
                        continue
                    for name, values in outputs.items():
                        found.setdefault(name, []).extend(values)
                    done += len(rows)
                    show(done / len(mine), "")
        finally:
            model.train(was_training)

        parts = self.gather((mine[:done], found))
        rows = np.concatenate([rows for rows, _ in parts])
        if len(rows) < len(visits):
            raise RunInterrupted("Stopped during an evaluation.")
        places = np.argsort(rows).tolist()
        joined = {name: [value for _, part in parts for value in part.get(name, [])] for name in parts[0][1]}
        return {name: [values[place] for place in places] for name, values in joined.items()}

    def _outputs(
        self, model: torch.nn.Module, readout: Readout, examples: Examples, rows: Indices, batch_size: int
    ) -> dict[str, np.ndarray]:
        asked = np.resize(rows, batch_size) if self.is_xla else rows  # a short batch would be compiled afresh
        batch = examples.batch(asked, np.zeros_like(asked), fixed_shape=self.is_xla)
        with self.autocast(scoring=True):
            outputs = readout.outputs(model, self.send(self.pin(batch)))
        self.end_graph()
        on_host = {name: value.cpu()[: len(rows)] for name, value in outputs.items()}
        return {
            name: (value.float() if value.dtype in _AUTOCAST_TYPES.values() else value).numpy()
            for name, value in on_host.items()
        }

    def _choose_precision(self, asked: str) -> str:
        if asked == "auto" and os.environ.get("ACCELERATE_MIXED_PRECISION") in _AUTOCAST_TYPES:
            asked = os.environ["ACCELERATE_MIXED_PRECISION"]
        if self.device.type == "cuda":
            has_bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
            if asked == "bf16" and not has_bf16:
                raise UserError("This GPU has no bf16. Pass --set training.precision=fp16, or --precision fp16.")
            return asked if asked != "auto" else "bf16" if has_bf16 else "fp16"
        if self.is_xla and asked == "fp16":
            raise UserError("XLA devices have no fp16. Pass --set training.precision=bf16, or --precision bf16.")
        if asked == "auto" and self.is_xla and is_torch_xla_available(check_is_tpu=True):
            return "bf16"
        return asked if asked in _AUTOCAST_TYPES else "fp32"


def can_compile_for_gpu() -> bool:
    """Return whether torch.compile can work on this GPU.

    Triton must support the card, and builds its launchers with a C compiler against Python's headers.
    """
    from torch.utils._triton import has_triton

    compilers = [os.environ["CC"]] if "CC" in os.environ else ["gcc", "clang"]
    return (
        has_triton() and any(map(shutil.which, compilers)) and Path(sysconfig.get_path("include"), "Python.h").exists()
    )


def has_native_bf16() -> bool:
    """Return whether the CPU has bf16 instructions. Without them torch emulates bf16, which is slower than fp32."""
    return torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()


def is_out_of_memory(error: Exception) -> bool:
    return isinstance(error, torch.OutOfMemoryError) or should_reduce_batch_size(error)
