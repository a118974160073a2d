"""Measure the memory that training takes, and keep it allocated from one step to the next."""

import ctypes
import platform
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import torch

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h
_KEPT, _KEPT_BESIDE_RESULTS = 2**30, 2**24  # the largest block, in bytes
_mallopt: Callable[[int, int], int] | None = None  # set by keep_freed_memory


def keep_freed_memory() -> None:
    """Stop glibc from returning each step's activations to the kernel, only to fault them back in on the next step.

    From then on the process keeps its peak memory, and glibc has no way to undo that.
    """
    if platform.libc_ver()[0] == "glibc":
        global _mallopt
        _mallopt = ctypes.CDLL(None).mallopt
        _mallopt(_M_MMAP_THRESHOLD, _KEPT)
        _mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


@contextmanager
def gathering_results() -> Iterator[None]:
    """Within this context, give a large block that does not fit in the kept memory back to the kernel once it is freed.

    Small, long-lived results end up between freed blocks. glibc before 2.38 cannot put an aligned block in a gap of
    just its size, so the heap would grow by each batch's logits.
    """
    if _mallopt:
        _mallopt(_M_MMAP_THRESHOLD, _KEPT_BESIDE_RESULTS)
    try:
        yield
    finally:
        if _mallopt:
            _mallopt(_M_MMAP_THRESHOLD, _KEPT)


def forbid_spilling(device: torch.device) -> None:
    """Cap the GPU's memory on Windows and WSL, so that running out of it raises an error.

    There NVIDIA's driver moves what does not fit into RAM, which is slow and gives no error to retry on.
    """
    if platform.system() == "Windows" or "microsoft" in platform.release().lower():
        free, total = torch.cuda.mem_get_info(device)
        share = 0.95 * (free + torch.cuda.memory_reserved(device)) / total  # the rest is for kernels and the desktop
        torch.cuda.set_per_process_memory_fraction(share, device.index)


def peak_memory(device: torch.device) -> int:
    """Return the peak memory in bytes: the allocator's on a GPU, and otherwise this process's resident size."""
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device)
    if sys.platform == "linux":  # where getrusage would report the parent's peak, if that was higher
        return 1024 * int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
    if sys.platform == "win32":
        import psutil  # which Accelerate requires

        return psutil.Process().memory_info().peak_wset
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
