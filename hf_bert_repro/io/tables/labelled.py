"""Read texts whose labels are not in a column: fastText's lines, and a folder for each class."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hf_bert_repro.console import some
from hf_bert_repro.io.files import TextFile, format_suffix, list_folder, printable
from hf_bert_repro.io.notices import tell_once
from hf_bert_repro.io.places import Place

from .base import Row, Table

_LABEL = re.compile(r"(?<!\S)__label__(\S+)(?:\s+,(?=\s))?\s*")  # fastText's own scripts put a comma after it
_LABELLED_LINE = re.compile(r"\s*__label__[^\s,;|]+(\s|$)|.*\s__label__[^\s,;|]+\s*$")
_NO_CLASS = {"unsup", "unlabeled", "unlabelled"}  # IMDB keeps reviews without labels beside its two classes
_TEXT_SUFFIX = re.compile(r"\.(txt|text|md|eml|[0-9a-f]+)|")


def is_fasttext(lines: list[str]) -> bool:
    filled = [line for line in lines if line.strip()]
    labelled = [bool(_LABELLED_LINE.match(line)) for line in filled]
    if sum(labelled) <= len(filled) / 2:
        return False
    return labelled[0] or not re.search(r"[\t,;|]", filled[0])  # under a header, it is a column like any other


class FastTextTable(Table):
    def __init__(self, file: TextFile) -> None:
        super().__init__(str(file.path))
        self._file, self.columns, self._empty = file, ["text", "label"], 0

    def __iter__(self) -> Iterator[Row]:
        empty = 0
        for number, line in enumerate(self._file.lines(), 1):
            if line.strip():
                values = {"text": _LABEL.sub("", line).strip(), "label": _LABEL.findall(line) or None}
                yield Row(Place(f"{self.name}, line {number}"), values)
            else:
                empty += 1
        self._empty = empty

    def describe(self) -> dict[str, Any]:
        skipped = {"empty": self._empty} if self._empty else {}
        return {"format": "fasttext", "encoding": self._file.found_encoding or "utf-8", "rows_skipped": skipped}


def visible(folder: Path) -> list[Path]:
    hidden = (".", "~$", "__MACOSX", "Thumbs.db", "desktop.ini")
    return [path for path in list_folder(folder) if not path.name.startswith(hidden)]


def class_folders(folder: Path) -> dict[Path, list[Path]]:
    """Return the files of each class, if `folder` holds two or more folders that are mostly of plain text."""
    found = {path: _files(path) for path in visible(folder) if path.is_dir() and path.name.lower() not in _NO_CLASS}
    files = [file for files in found.values() for file in files]
    plain = sum(1 for file in files if _TEXT_SUFFIX.fullmatch(format_suffix(file)))
    return found if len(found) > 1 and plain > 0.9 * len(files) else {}


def _files(folder: Path) -> list[Path]:
    paths = visible(folder)
    return [file for path in paths for file in (_files(path) if path.is_dir() and not path.is_symlink() else [path])]


class FolderTable(Table):
    """A table with a row for each file, whose label is the name of its folder and whose id is its path."""

    def __init__(self, folder: Path, encoding: str | None) -> None:
        super().__init__(str(folder))
        self._folder, self._classes, self._encoding = folder, class_folders(folder), encoding
        self.columns = ["id", "text", "label"]
        if others := [path.name for path in visible(folder) if not self._classes.get(path)]:
            tell_once(folder, "other files", f"{folder} has a folder for each class. Not read: {some(others)}.")

    def __iter__(self) -> Iterator[Row]:
        for folder, files in self._classes.items():
            for file in files:
                blank = file.is_file() and file.stat().st_size < 16 and not file.read_bytes().strip()
                text = "" if blank else "\n".join(TextFile(file, self._encoding).lines())
                name = printable(file.relative_to(self._folder).as_posix())
                yield Row(Place(printable(file)), {"id": name, "text": text, "label": printable(folder.name)})

    def describe(self) -> dict[str, Any]:
        return {"format": "folders"}
