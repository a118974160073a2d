"""Time contenders against each other."""

import multiprocessing
import statistics
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor

import torch

from hf_bert_repro.devices.memory import peak_memory
from hf_bert_repro.devices.runtime import Runtime
from hf_bert_repro.model.bert_repro_kernels import product

_own_work: list[Callable[[], object]] = []  # in an `OwnProcess`


class OwnProcess(ProcessPoolExecutor):
    """A contender, built by `make` in a fresh process so that its allocator and its peak memory are its own."""

    def __init__(self, make: Callable[[], Callable[[], object]]) -> None:
        super().__init__(1, multiprocessing.get_context("spawn"), _build, (make,))

    def __call__(self) -> None:
        self.submit(_work).result()

    def peak_memory(self) -> int:
        return self.submit(_peak).result()


def _build(make: Callable[[], Callable[[], object]]) -> None:
    _own_work.append(make())


def _work() -> None:
    _to_the_end(*_own_work)


def _peak() -> int:
    return peak_memory(Runtime().device)


def _to_the_end(work: Callable[[], object]) -> None:
    work()
    if torch.cuda.is_available():
        torch.cuda.synchronize()


def interleaved(
    contenders: Mapping[str, Callable[[], object]], rounds: int, clock: Callable[[], float] = time.perf_counter
) -> dict[str, list[float]]:
    """Seconds for each call. Taking turns spreads a machine's slow spells over all; the first round is a warm-up."""
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(1 + rounds):
        for name, work in contenders.items():
            time.sleep(0.1)  # the last contender's idle threads spin for a while
            began = clock()
            _to_the_end(work)
            seconds[name].append(clock() - began)
    return {name: times[1:] for name, times in seconds.items()}


def spread(values: list[float], scale: float = 1) -> str:
    """The median, and the range."""
    return f"{scale * statistics.median(values):,.0f} ({scale * min(values):,.0f} to {scale * max(values):,.0f})"


@torch.no_grad()
def matrix_rate(runtime: Runtime) -> float:
    """Operations a second in a large product, by the fastest library that torch has for this device and precision."""
    rows = 2048 if runtime.device.type == "cpu" else 65536
    dtype = torch.float32 if runtime.precision == "fp32" else torch.bfloat16
    left, right = (torch.randn(size, 768, device=runtime.device, dtype=dtype) for size in (rows, 3072))
    ways = {"default": lambda: left @ right.T}
    if runtime.device.type == "cpu":
        ways["ours"] = lambda: product(left, right)
    return 2 * left.numel() * len(right) / min(map(statistics.median, interleaved(ways, 15).values()))
