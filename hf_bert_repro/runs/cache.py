"""Let a long job resume, by keeping the result of each chunk of its work on disk. Every such job resumes this way.

A cache's folder is named for a digest of what all its chunks depend on, and a chunk's file for its number and a digest
of its own input. So a result is never taken for another's, even if the input comes from a pipe or has been corrected.
Each file is a safetensors file that is written whole, with a format version and a checksum in its metadata.

This module does not import torch, since exports run without it.
"""

import hashlib
import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from hf_bert_repro.console import warn
from hf_bert_repro.io.disk import remove, replacing, writing
from hf_bert_repro.io.files import digest
from hf_bert_repro.migrations.chunks import OldChunks, migrate_journal_file
from hf_bert_repro.runs.folder import Owner, RunFolder

T = TypeVar("T")

_VERSION = "1"
_VALUES = "values.json"  # the array that holds a chunk's values, since the size of the metadata is limited
_CHUNKS = "chunks"
_DAMAGE = (OSError, ValueError, TypeError, SafetensorError)


class OnMain(Protocol):
    """Such a function calls `work` on the main process alone, and gives every process its result."""

    def __call__(self, work: Callable[[], T], /) -> T: ...


class Chunk(NamedTuple):
    """The result of one chunk of work."""

    values: Any  # whatever JSON can hold
    arrays: Mapping[str, NDArray[Any]] = {}


class ChunkCache:
    """The saved chunks of one job. `content` is a chunk's input, in any form that JSON can hold.

    Only the main process calls the methods that take no `on_main`. A cache within a run's folder is locked and removed
    with that folder's working files.
    """

    def __init__(self, folder: Path, old: OldChunks | None = None) -> None:
        self.folder, self._old = folder, old or OldChunks()

    def file(self, number: int, content: object) -> Path:
        return self.folder / f"{number}-{digest(content)[:32]}.safetensors"

    def holds(self, number: int, content: object) -> bool:
        """Return whether the chunk was saved. This changes nothing on disk, so it needs no lock."""
        with suppress(*_DAMAGE):
            return self.file(number, content).exists() or self._old.read(number, content) is not None
        return False

    def load(self, number: int, content: object) -> Chunk | None:
        """Return the saved chunk, or None if it must be made because it is absent or damaged."""
        try:
            if (path := self.file(number, content)).exists():
                return read_chunk(path)
            found = self._old.read(number, content)
        except _DAMAGE:
            warn(f"Chunk {number + 1:,} of the saved work in {self.folder} is damaged, so it is made again.")
            return None
        if found is None:
            return None
        self.save(number, content, chunk := Chunk(*found))
        return chunk

    def save(self, number: int, content: object, chunk: Chunk) -> None:
        arrays = {name: np.asarray(array, order="C") for name, array in chunk.arrays.items()}
        arrays[_VALUES] = np.frombuffer(json.dumps(chunk.values).encode(), np.uint8)
        with replacing(self.file(number, content)) as draft:
            self.folder.mkdir(parents=True, exist_ok=True)
            save_file(arrays, draft, metadata=_metadata(arrays))
        self._old.discard(number, content)

    def fetch(self, number: int, content: object, make: Callable[[], Chunk], on_main: OnMain) -> Chunk:
        """Return the saved chunk, or else make and save it. Every process calls this, and takes part in `make`."""
        chunk = on_main(partial(self.load, number, content))
        if chunk is None:
            chunk = make()
            on_main(partial(self.save, number, content, chunk))
        return chunk

    def discard_other_work(self) -> bool:
        """Delete the caches beside this one, which were for other data or settings. Return whether there were any."""
        old_is_other = self._old.is_other_work()
        others = [path for path in self.folder.parent.glob("*") if path != self.folder]
        others = [path for path in others if path.is_dir() or old_is_other]
        for path in others:
            remove(path)
        return bool(others)


def resume_path(output: Path, part: str | None = None) -> Path:
    """Return the hidden folder for the unfinished work on an output file, or on one part of that work."""
    return output.with_name(f".{output.name}.resume" if part is None else f".{output.name}.{part}.resume")


class OutputCache(ChunkCache):
    """A cache in a folder of its own, at `path`. `identity` is what all its chunks depend on."""

    def __init__(self, path: Path, command: str, identity: object, old: OldChunks | None = None) -> None:
        super().__init__(path / _CHUNKS / digest(identity)[:32], old)
        self.path, self._owner = path, Owner(command, lock="lock", marks=(_CHUNKS,))

    @contextmanager
    def claimed(self, on_main: OnMain) -> Iterator[None]:
        """Lock the folder while the job runs and writes its output, and delete it if the job ends without an error."""
        on_main(self._migrate)
        with RunFolder(self.path, self._owner).claimed(on_main) as folder:
            yield
            if folder.is_held:
                remove(self.path)

    def _migrate(self) -> None:
        with writing(self.path):
            migrate_journal_file(self.path)


def read_chunk(path: Path) -> Chunk:
    """Return the chunk in this file. Raise a ValueError unless it is just as it was written, in today's format."""
    try:
        with safe_open(path, framework="np") as file:
            metadata, arrays = file.metadata(), {name: file.get_tensor(name) for name in file.offset_keys()}
    except _DAMAGE as error:
        raise ValueError(f"{path} is damaged") from error
    if metadata != _metadata(arrays):
        raise ValueError(f"{path} is damaged")
    return Chunk(json.loads(arrays.pop(_VALUES).tobytes()), arrays)


def read_array(path: Path, name: str) -> NDArray[Any]:
    """Return one array of a chunk that was checked when it was loaded, without reading the rest of its file."""
    with safe_open(path, framework="np") as file:
        return file.get_tensor(name)


def _metadata(arrays: Mapping[str, NDArray[Any]]) -> dict[str, str]:
    checksum = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        checksum.update(json.dumps([name, array.dtype.name, array.shape]).encode())
        checksum.update(array.data)
    return {"version": _VERSION, "sha256": checksum.hexdigest()}
