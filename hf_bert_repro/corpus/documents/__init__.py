"""Turn the CORPUS arguments (files, folders, globs, Hub data sets and rows in memory) into sources of documents."""

import glob
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import cast

from hf_bert_repro import console
from hf_bert_repro.errors import UserError
from hf_bert_repro.io.encoding import NoText
from hf_bert_repro.io.files import format_suffix, list_folder
from hf_bert_repro.io.tables import Data, find_origin, local_origin
from hf_bert_repro.io.tables.arrow import saved_files
from hf_bert_repro.io.tables.memory import container
from hf_bert_repro.recipe.corpus import CorpusSettings

from .opening import open_file, open_rows
from .python_docs import PythonDocs
from .sources import Source

_MANY_FILES = 5
_LISTED = 3  # skipped files named for each reason
_SHOWN = 80  # characters of a text that was given as a name
_MOST_WORDS_IN_PATH = 4
_PATH_SIGN = re.compile(r"[/\\*]|\.[a-z][a-z0-9]*$", re.IGNORECASE)  # a separator, a wildcard or a file's ending
_CODE_SUFFIX = re.compile(r"\.(html?|xml|svg|css|js|py|ipynb|sh|ya?ml|toml|ini)")
_ABOUT_THE_DATA = {"readme", "license", "licence", "copying", "dataset_info", "dataset_infos", "dataset_dict"}
_RUN_MARKERS = ("recipe.yaml", "run.json", "sweep.json", "checkpoints/bert-repro.json")
_OUTPUT_MARKERS = (*_RUN_MARKERS, "tokenizer.json", ".preparing", ".private")

Skipped = defaultdict[str, list[Path]]  # by reason


def corpus_parts(corpus: Data | Sequence[Data]) -> list[Data]:
    """Return one argument or several as a list. Strings are names, and a list of mappings is one table."""
    several = isinstance(corpus, Iterable) and not isinstance(corpus, str | Mapping) and not container(corpus)
    parts = list(cast(Iterable[Data], corpus if several else [corpus]))
    if text := next((part for part in parts if isinstance(part, str) and _is_text(part)), None):
        shown = text if len(text) <= _SHOWN else f"{text[:_SHOWN]}..."
        raise UserError(
            f"There is no file or folder {str(shown)!r}. Check the path. In Python, strings name files here, so give "
            "the texts themselves as a Series: pandas.Series(texts)."
        )
    return [part if isinstance(part, str | os.PathLike) else local_origin(part) for part in parts]


def _is_text(name: str) -> bool:
    """Return whether a string names nothing on disk, and reads as a text and not as a mistyped path or a Hub id."""
    words = len(name.split())
    could_be_name = (words == 1 and name.isascii()) or (words <= _MOST_WORDS_IN_PATH and _PATH_SIGN.search(name))
    if not words or could_be_name or os.path.lexists(path := str(local_origin(name))):
        return False
    return not any(glob.iglob(path, recursive=True))  # noqa: PTH207 - it may be absolute


def find_sources(corpus: Sequence[Data], settings: CorpusSettings) -> list[Source]:
    """Return the sources in a fixed order, each file once. With no corpus, it is Python's own documentation.

    A named file that holds no text is an error. One that a folder or a glob brought along is skipped and reported.
    """
    if not corpus:
        return [PythonDocs()]
    sources: list[Source] = []
    seen: set[Path] = set()
    for name in dict.fromkeys(corpus_parts(corpus)):
        if not str(name).strip():
            raise UserError("A corpus argument is empty. Name a file, a folder, a glob or a Hub data set.")
        if glob.has_magic(pattern := str(local_origin(name))) and not os.path.lexists(pattern):
            matches = sorted(map(Path, glob.glob(pattern, recursive=True)))  # noqa: PTH207 - it may be absolute
            if not matches:
                raise UserError(f"No file matches {name}. Check the pattern.")
            sources += _open_found(str(name), matches, settings, seen)
        elif not isinstance(origin := find_origin(name), Path):
            sources.append(open_rows(str(name), origin, settings))
        elif origin.is_dir():
            sources += _open_found(str(name), [origin], settings, seen)
        elif _is_new(origin, seen):
            sources.append(open_file(origin, settings, among_many=len(corpus) >= _MANY_FILES))
    return sources


def _is_new(path: Path, seen: set[Path]) -> bool:
    real = Path(os.path.realpath(path))
    new = real not in seen
    seen.add(real)
    return new


def _open_found(name: str, roots: list[Path], settings: CorpusSettings, seen: set[Path]) -> list[Source]:
    skipped: Skipped = defaultdict(list)
    folders: set[Path] = set()
    found = [path for root in roots for path in (_walk(root, folders, skipped) if root.is_dir() else [root])]
    paths = [path for path in found if _is_new(path, seen)]
    sources: list[Source] = []
    for path in paths:
        try:
            sources.append(open_file(path, settings, among_many=len(paths) >= _MANY_FILES))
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
    for path in saved_files(folder) or list_folder(folder):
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
    if _CODE_SUFFIX.fullmatch(format_suffix(path)):
        return "is code or markup; name it to read it"
    return None
