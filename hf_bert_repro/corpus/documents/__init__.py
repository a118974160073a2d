"""From the CORPUS arguments (files, folders, globs and Hub data sets) to sources of documents."""

import glob
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Protocol

from hf_bert_repro import console
from hf_bert_repro.errors import UserError
from hf_bert_repro.io.encoding import NoText
from hf_bert_repro.io.files import format_suffix
from hf_bert_repro.locate import StrPath

from .opening import open_file, open_hub
from .python_docs import PythonDocs
from .sources import Source

__all__ = ["Source", "find_sources"]

_MANY_FILES = 5
_LISTED = 3  # skipped files named for each reason
_CODE_SUFFIXES = {
    ".html",
    ".htm",
    ".xml",
    ".svg",
    ".css",
    ".js",
    ".py",
    ".ipynb",
    ".sh",
    ".yaml",
    ".yml",
    ".toml",
    ".ini",
}
_ABOUT_THE_DATA = {"readme", "license", "licence", "copying", "dataset_info", "dataset_infos"}
_OUTPUT_MARKERS = (
    "recipe.yaml",
    "run.json",
    "sweep.json",
    "tokenizer.json",
    ".preparing",
    "checkpoints/bert-repro.json",
)

Skipped = defaultdict[str, list[Path]]  # by reason


class ReadingSettings(Protocol):
    @property
    def layout(self) -> str: ...
    @property
    def text_column(self) -> str | None: ...
    @property
    def encoding(self) -> str | None: ...


def find_sources(corpus: Sequence[StrPath], settings: ReadingSettings) -> list[Source]:
    """The sources in a fixed order, each file once. With no corpus, the interpreter's own documentation.

    A named file that holds no text is an error. One that a folder or a glob brought along is skipped and reported.
    """
    if not corpus:
        return [PythonDocs()]
    sources: list[Source] = []
    seen: set[Path] = set()
    for name in dict.fromkeys(corpus):
        if not str(name).strip():
            raise UserError("A corpus argument is empty. Name a file, a folder, a glob or a Hub data set.")
        path = Path(os.path.expanduser(name))  # noqa: PTH111 - pathlib's raises for an unknown ~user
        if os.path.isdir(path):  # noqa: PTH112 - pathlib's raises for a name that is too long
            sources += _open_found(str(name), [path], settings, seen)
        elif os.path.lexists(path):
            if _is_new(path, seen):
                sources.append(_open(path, settings, among_many=len(corpus) >= _MANY_FILES))
        elif any(character in str(name) for character in "*?["):
            matches = sorted(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207 - it may be absolute
            if not matches:
                raise UserError(f"No file matches {name}. Check the pattern.")
            sources += _open_found(str(name), matches, settings, seen)
        else:
            sources.append(open_hub(name, layout=settings.layout, text_column=settings.text_column))
    return sources


def _is_new(path: Path, seen: set[Path]) -> bool:
    real = Path(os.path.realpath(path))
    new = real not in seen
    seen.add(real)
    return new


def _open(path: Path, settings: ReadingSettings, among_many: bool) -> Source:
    return open_file(
        path,
        layout=settings.layout,
        text_column=settings.text_column,
        encoding=settings.encoding,
        among_many=among_many,
    )


def _open_found(name: str, roots: list[Path], settings: ReadingSettings, seen: set[Path]) -> list[Source]:
    skipped: Skipped = defaultdict(list)
    folders: set[Path] = set()
    found = [path for root in roots for path in (_walk(root, folders, skipped) if root.is_dir() else [root])]
    paths = [path for path in found if _is_new(path, seen)]
    sources = []
    for path in paths:
        try:
            sources.append(_open(path, settings, among_many=len(paths) >= _MANY_FILES))
        except NoText as error:
            skipped[error.reason].append(path)
    report = _report(skipped)
    if not sources and len(paths) == len(found):
        raise UserError(f"{name} holds no text to read. Name text files, or a folder of them.{report}")
    if skipped:
        console.warn(f"Skipped in {name}:{report}")
    return sources


def _report(skipped: Skipped) -> str:
    lines = []
    for reason, paths in skipped.items():
        lines += [f"{path} {reason}" for path in paths[:_LISTED]]
        if len(paths) > _LISTED:
            lines[-1] += f" (and {len(paths) - _LISTED:,} more like it)"
    return "".join(f"\n  {line}" for line in lines)


def _walk(folder: Path, visited: set[Path], skipped: Skipped) -> Iterator[Path]:
    if not _is_new(folder, visited):  # links can form a loop
        return
    try:
        entries = sorted(folder.iterdir())
    except OSError as error:
        raise UserError(f"{folder} cannot be read: {error.strerror}.") from None
    for path in entries:
        if reason := _reason_to_skip(path):
            skipped[reason].append(path)
        elif path.is_dir():
            yield from _walk(path, visited, skipped)
        else:
            yield path


def _reason_to_skip(path: Path) -> str | None:
    if path.name.startswith((".", "~$", "__MACOSX")) or path.name.endswith("~"):
        return "is hidden or a backup"
    if path.is_dir():
        is_output = any((path / marker).exists() for marker in _OUTPUT_MARKERS)
        return "holds a model, a sweep or a prepared corpus" if is_output else None
    if not path.is_file():
        return "is a broken link, a pipe or a device"
    if path.stem.lower() in _ABOUT_THE_DATA:
        return "describes the data; name it to read it"
    if format_suffix(path) in _CODE_SUFFIXES:
        return "is code or markup; name it to read it"
    return None
