"""Tell the user what a reader assumed, without flooding the terminal."""

from collections import defaultdict
from pathlib import Path

from hf_bert_repro import console
from hf_bert_repro.locate import StrPath

_MOST = 3
_said: defaultdict[tuple[Path, str], set[str]] = defaultdict(set)


def tell_once(path: StrPath, topic: str, message: str) -> None:
    """Show a notice once, and only a few on one topic for each folder.

    A file is read several times, and a folder may hold thousands that all give the same cause.
    """
    folder = Path(path).parent
    said = _said[folder, topic]
    if message not in said and len(said) <= _MOST:
        said.add(message)
        console.notice(message if len(said) <= _MOST else f"More files in {folder} have {topic}; they are not listed.")
