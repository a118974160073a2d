"""Show progress on stderr: a live bar on a terminal, and an occasional plain line in a log file."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from hf_bert_repro.console import as_text, say, shows_progress, stderr

_SECONDS_BETWEEN_LINES = 20

# All bars share one display, because an evaluation's bar appears while training's is still live.
_bars = Progress(
    TextColumn("{task.description}", markup=False),
    BarColumn(bar_width=16),
    TaskProgressColumn(),
    TextColumn("{task.fields[status]}", markup=False),
    console=stderr,
    transient=True,
    refresh_per_second=2,
    redirect_stdout=False,
)


@contextmanager
def progress_bar(description: str | None, *, known_size: bool = True) -> Iterator[Callable[[float, str], None]]:
    """Yield `show(share_done, status)`. With no description, nothing is shown. A stream has no `known_size`."""
    if description is None or not shows_progress():
        yield lambda share, status: None
    elif stderr.is_terminal:
        task = _bars.add_task(as_text(description), total=1 if known_size else None, status="")
        _bars.start()
        try:
            yield lambda share, status: _bars.update(task, completed=share, status=status)
        finally:
            _bars.remove_task(task)
            if not _bars.tasks:
                _bars.stop()
    else:
        last = time.monotonic()

        def show(share: float, status: str) -> None:
            nonlocal last
            if time.monotonic() - last >= _SECONDS_BETWEEN_LINES:
                last = time.monotonic()
                say(f"{description} {share:.0%}  {status}" if known_size else f"{description}: {status}")

        yield show


def duration(seconds: float) -> str:
    """Format a duration as 45s, 3m05s or 26h10m."""
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60}h{minutes % 60:02}m"
    return f"{minutes}m{rest:02}s" if minutes else f"{rest}s"
