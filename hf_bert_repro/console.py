"""Print notices and warnings on stderr. Stdout is kept for results."""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TextIO, cast

from rich.console import Console

# This matches control characters other than tab and newline, those that turn the direction of a line, and halves of
# surrogate pairs.
_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class _Stderr:
    """A stderr that drops what cannot be written, since a closed terminal must not end a run before it has saved."""

    def write(self, text: str) -> None:
        with self._stream() as stream:
            stream.write(text)

    def flush(self) -> None:
        with self._stream() as stream:
            stream.flush()

    def __getattr__(self, name: str) -> Any:
        with self._stream() as stream:
            return getattr(stream, name)

    @contextmanager
    def _stream(self) -> Iterator[TextIO]:
        stream = getattr(sys.stderr, "rich_proxied_file", sys.stderr)  # a live bar stands in for the real one
        try:
            yield stream
        except OSError:
            silence(stream)


# Markup and emoji codes are off because messages quote users' text.
stderr = Console(file=cast(TextIO, _Stderr()), stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


_stage = ContextVar("stage", default=False)
_quiet = ContextVar("quiet", default=False)
_silent = ContextVar("silent", default=False)
_warned: ContextVar[set[str] | None] = ContextVar("warned", default=None)


def notice(message: str, style: str | None = None) -> None:
    """Tell the user something, unless it is part of a stage that its command speaks for."""
    if not _stage.get():
        say(message, style)


def say(message: str, style: str | None = None) -> None:
    """Print a message once, however many processes run, and even from within a stage."""
    if os.environ.get("RANK", "0") == "0" and not _silent.get():
        stderr.print(as_text(message), style=style)


def warn(message: str) -> None:
    """Tell the user of something that they probably want to change, even from within a stage."""
    if (warned := _warned.get()) is not None:
        if message in warned:
            return
        warned.add(message)
    say(f"Warning: {message}", style="yellow")


def as_text(message: str) -> str:
    """Escape the characters that a terminal would obey. The escapes are JSON's, so that JSON keeps its meaning."""
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", message)


def silence(stream: TextIO) -> None:
    """Redirect a failed stream to the null device, or Python would try it again at exit and change the status."""
    with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
        os.dup2(nowhere.fileno(), stream.fileno())


@contextmanager
def without_notices() -> Iterator[None]:
    """Show only progress and warnings. This suits a stage, whose command says what is being done."""
    token = _stage.set(True)
    try:
        yield
    finally:
        _stage.reset(token)


@contextmanager
def only_warnings() -> Iterator[None]:
    """Show neither notices nor progress. This suits a function that another library calls many times."""
    token = _quiet.set(True)
    try:
        with without_notices():
            yield
    finally:
        _quiet.reset(token)


@contextmanager
def silently() -> Iterator[None]:
    """Print nothing, not even warnings. This suits a server, whose log must not hold its clients' texts."""
    token = _silent.set(True)
    try:
        with only_warnings():
            yield
    finally:
        _silent.reset(token)


def shows_progress() -> bool:
    return not _quiet.get()


@contextmanager
def warning_once() -> Iterator[None]:
    """Give each warning once, where several stages look at the same data."""
    token = _warned.set(set())
    try:
        yield
    finally:
        _warned.reset(token)


def some(names: Sequence[str], most: int = 5, between: str = ", ") -> str:
    """Join the first `most` names, and say how many more there are."""
    return between.join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
