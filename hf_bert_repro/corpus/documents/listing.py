"""List the files, Hub data sets and rows in memory that the CORPUS arguments name, without opening any of them."""

import glob
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, cast

from hf_bert_repro.errors import UserError
from hf_bert_repro.io.files import format_suffix, list_folder
from hf_bert_repro.io.tables import Data, Origin, find_origin, local_origin
from hf_bert_repro.io.tables.arrow import saved_files
from hf_bert_repro.io.tables.memory import container

from .reports import Skipped

_SHOWN = 80  # characters of a text that was given as a name
_MOST_WORDS_IN_PATH = 4
_PATH_SIGN = re.compile(r"[/\\*]|\.[a-z][a-z0-9]*$", re.IGNORECASE)  # a separator, a wildcard or a file's ending
_CODE_SUFFIX = re.compile(r"\.(xml|svg|css|js|py|ipynb|sh|ya?ml|toml|ini)")
_PAGE_SUFFIXES = (".html", ".htm")
_ABOUT_THE_DATA = {"readme", "license", "licence", "copying", "dataset_info", "dataset_infos", "dataset_dict"}
_RUN_MARKERS = ("recipe.yaml", "run.json", "sweep.json", "checkpoints/bert-repro.json")
_OUTPUT_MARKERS = (*_RUN_MARKERS, "tokenizer.json", ".preparing", ".private")


class Listing(NamedTuple):
    """What one argument names, less the files that an earlier argument has already named."""

    name: str
    origins: list[Origin]
    skipped: Skipped | None = None  # None unless the argument is a folder or a glob
    overlaps: bool = False  # whether an earlier argument named some of its files


def corpus_parts(corpus: Data | Sequence[Data]) -> list[Data]:
    """Return one argument or several as a list. Strings are names, and a list of mappings is one table."""
    several = isinstance(corpus, Iterable) and not isinstance(corpus, str | Mapping) and not container(corpus)
    parts = list(cast(Iterable[Data], corpus if several else [corpus]))
    if text := next((part for part in parts if isinstance(part, str) and is_text(part)), None):
        shown = text if len(text) <= _SHOWN else f"{text[:_SHOWN]}..."
        raise UserError(
            f"There is no file or folder {str(shown)!r}. Check the path. In Python, strings name files here, so give "
            "the texts themselves as a Series: pandas.Series(texts)."
        )
    return [part if isinstance(part, str | os.PathLike) else local_origin(part) for part in parts]


def is_text(name: str) -> bool:
    """Return whether a string names nothing on disk, and reads as a text and not as a mistyped path or a Hub id."""
    words = len(name.split())
    could_be_name = (words == 1 and name.isascii()) or (words <= _MOST_WORDS_IN_PATH and _PATH_SIGN.search(name))
    if not words or could_be_name or os.path.lexists(path := str(local_origin(name))):
        return False
    return not any(glob.iglob(path, recursive=True))  # noqa: PTH207 - it may be absolute


def list_corpus(corpus: Sequence[Data], *, extract: bool = True) -> Iterator[Listing]:
    """Yield what each argument names, in a fixed order. Without `extract`, a folder's web pages count as code."""
    seen: set[Path] = set()
    for name in dict.fromkeys(corpus_parts(corpus)):
        if not str(name).strip():
            raise UserError("A corpus argument is empty. Name a file, a folder, a glob or a Hub data set.")
        if glob.has_magic(pattern := str(local_origin(name))) and not os.path.lexists(pattern):
            matches = sorted(map(Path, glob.glob(pattern, recursive=True)))  # noqa: PTH207 - it may be absolute
            if not matches:
                raise UserError(f"No file matches {name}. Check the pattern.")
            yield _list_below(str(name), matches, seen, extract)
        elif not isinstance(origin := find_origin(name), Path):
            yield Listing(str(name), [origin])
        elif origin.is_dir():
            yield _list_below(str(name), [origin], seen, extract)
        elif _is_new(origin, seen):
            yield Listing(str(name), [origin])


def _is_new(path: Path, seen: set[Path]) -> bool:
    real = Path(os.path.realpath(path))
    new = real not in seen
    seen.add(real)
    return new


def _list_below(name: str, roots: list[Path], seen: set[Path], extract: bool) -> Listing:
    skipped: Skipped = defaultdict(list)
    folders: set[Path] = set()
    found = [path for root in roots for path in (_walk(root, folders, skipped, extract) if root.is_dir() else [root])]
    paths: list[Origin] = [path for path in found if _is_new(path, seen)]
    return Listing(name, paths, skipped, overlaps=len(paths) < len(found))


def _walk(folder: Path, visited: set[Path], skipped: Skipped, extract: bool) -> Iterator[Path]:
    if not _is_new(folder, visited):  # links can form a loop
        return
    for path in saved_files(folder) or list_folder(folder):
        if reason := _reason_to_skip(path, extract):
            skipped[reason].append(path)
        elif path.is_dir():
            yield from _walk(path, visited, skipped, extract)
        else:
            yield path


def _reason_to_skip(path: Path, extract: bool) -> str | None:
    if path.name.startswith((".", "~$", "__MACOSX")) or path.name.endswith("~"):
        return "is hidden or a backup"
    if path.is_dir():
        if extract and _belongs_to_page(path):
            return "holds the scripts and pictures of a saved web page"
        is_output = any((path / marker).exists() for marker in _OUTPUT_MARKERS)
        return "holds a model, a sweep or a prepared corpus" if is_output else None
    if not path.is_file():
        return "is a broken link, a pipe or a device"
    if path.stem.lower() in _ABOUT_THE_DATA:
        return "describes the data; name it to read it"
    if _CODE_SUFFIX.fullmatch(suffix := format_suffix(path)) or (suffix in _PAGE_SUFFIXES and not extract):
        return "is code or markup; name it to read it"
    return None


def _belongs_to_page(folder: Path) -> bool:
    """Return whether a browser made this folder, as NAME_files, when it saved the page NAME.html."""
    page = folder.name.removesuffix("_files")
    return page != folder.name and any((folder.parent / f"{page}{suffix}").is_file() for suffix in _PAGE_SUFFIXES)
