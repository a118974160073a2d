"""Turn SIGTERM, SIGHUP and Ctrl-C into a request, which the loop honours between steps, when its state is whole."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from hf_bert_repro.console import warn

# A terminal and a launcher may both deliver the same Ctrl-C.
_ECHO_SECONDS = 1.0


def _stopping_signals() -> list[signal.Signals]:
    """Return the signals that ask for a stop. Windows has no SIGHUP, and under `nohup` it stays ignored."""
    signals = [signal.SIGINT, signal.SIGTERM]
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signals.append(signal.SIGHUP)
    return signals


class StopRequest:
    """A flag that is true once a signal has come. A second Ctrl-C ends the process without waiting."""

    def __init__(self) -> None:
        self._since: float | None = None

    def __bool__(self) -> bool:
        return self._since is not None

    @contextmanager
    def listening(self) -> Iterator[None]:
        # Python lets only the main thread set handlers.
        wanted = _stopping_signals() if threading.current_thread() is threading.main_thread() else []
        if not wanted:
            warn("Training is not on the main thread, so SIGTERM and Ctrl-C will end it without saving first.")
        previous = {number: signal.signal(number, self._receive) for number in wanted}
        try:
            yield
        finally:
            self._since = None
            for number, handler in previous.items():
                signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def _receive(self, number: int, frame: FrameType | None) -> None:
        if self._since is None:
            self._since = time.monotonic()
        elif number == signal.SIGINT and time.monotonic() - self._since > _ECHO_SECONDS:
            raise KeyboardInterrupt
