"""Run one function over many shards, on every core."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import as_completed
from contextlib import contextmanager
from typing import Any

from joblib.externals import loky

from hf_bert_repro.errors import RunFailed

Map = Callable[[Callable[..., object], Sequence[tuple[Any, ...]]], Iterator[object]]
"""A map calls a function with each tuple of arguments, in any order, and yields as each call ends."""


@contextmanager
def worker_pool(workers: int | None, *, jobs: int) -> Iterator[Map]:
    """Start no more processes than there are jobs, and none if one would do. `None` asks for every usable core.

    loky neither forks, which is unsafe once torch has threads, nor imports the caller's script again, as spawn does.
    """
    workers = min(workers or loky.cpu_count(), jobs)
    if workers <= 1:
        yield lambda function, calls: (function(*arguments) for arguments in calls)
        return

    one_thread = {"TOKENIZERS_PARALLELISM": "false", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    pool = loky.ProcessPoolExecutor(workers, initializer=_follow, initargs=(os.getpid(),), env=one_thread)

    def run(function: Callable[..., object], calls: Sequence[tuple[Any, ...]]) -> Iterator[object]:
        return (future.result() for future in as_completed([pool.submit(function, *arguments) for arguments in calls]))

    try:
        yield run
    except loky.BrokenProcessPool as error:
        raise RunFailed(
            "A worker process died, perhaps for lack of memory. The same command resumes; "
            "--set corpus.workers=N uses fewer processes."
        ) from error
    finally:
        pool.shutdown(kill_workers=True)


def _follow(parent: int) -> None:
    """Leave Ctrl-C to the parent, and end when it does, even if it was killed outright."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.1)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
