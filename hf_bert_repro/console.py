"""Progress and notices, on stderr. Stdout is kept for results."""

import os
from collections.abc import Sequence

from rich.console import Console

# Markup and emoji codes are off because messages quote users' text.
stderr = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


def notice(message: str, style: str | None = None) -> None:
    """Tell the user something, once however many processes run."""
    if os.environ.get("RANK", "0") == "0":
        stderr.print(message, style=style)


def warn(message: str) -> None:
    """Like `notice`, for something that the user probably wants to change."""
    notice(f"Warning: {message}", style="yellow")


def some(names: Sequence[str], most: int = 5, between: str = ", ") -> str:
    """The first few names, and how many more there are."""
    return between.join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
