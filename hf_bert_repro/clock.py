"""The clock that time budgets go by. It stands still while the process is suspended or the machine sleeps."""

import os
import threading
import time

_TICK = 0.25  # seconds between two looks of the watching thread
_LONGEST_GAP = 2.0  # seconds; a longer wait between two looks means that the process was not running

_lock = threading.Lock()
_last_look: tuple[float, float] | None = None  # the wall clock and the processor time
_left_out = 0.0


def now() -> float:
    """Return a reading in seconds. As with `time.monotonic`, only the difference between two readings has a meaning."""
    global _last_look, _left_out
    with _lock:
        wall, processor = time.monotonic(), time.process_time()
        if _last_look is None:
            threading.Thread(target=_watch, name="bert-repro clock", daemon=True).start()
        else:
            # A library that holds the interpreter's lock also keeps the thread waiting, but it uses the processor.
            idle = (wall - _last_look[0]) - (processor - _last_look[1])
            _left_out += idle if idle > _LONGEST_GAP else 0
        _last_look = wall, processor
        return wall - _left_out


def leave_out(seconds: float) -> None:
    """Take time that was not spent on training, such as compiling, off every budget that is running."""
    global _left_out
    with _lock:
        _left_out += seconds


def _watch() -> None:
    pause = threading.Event()
    while not pause.wait(_TICK):
        now()


def _forget_thread() -> None:
    """A forked child has no watching thread, and may have inherited a held lock."""
    global _lock, _last_look
    _lock, _last_look = threading.Lock(), None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_thread)
