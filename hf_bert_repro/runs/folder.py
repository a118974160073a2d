"""Claim a command's output folder or file, so that no other work is overwritten and no two jobs share it."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self, TypeVar

from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from hf_bert_repro.console import some
from hf_bert_repro.errors import UserError
from hf_bert_repro.io.disk import DRAFTS, remove, remove_drafts, replacing, write_text
from hf_bert_repro.io.outputs import check_output
from hf_bert_repro.locate import StrPath, is_model_file

R = TypeVar("R", bound=BaseModel)

_CLUTTER = {".DS_Store", ".gitkeep", "Thumbs.db", "lost+found"}  # a folder with only these counts as empty
_MODEL = {"model.safetensors", "run.json"}  # a folder with these holds a finished model


@dataclass(frozen=True)
class Owner:
    """The paths that mark a folder as belonging to one kind of job. With none, the folder must be new or empty."""

    name: str = "run"
    record: str | None = None  # says what the work was started with
    lock: str | None = None  # beside the record
    marks: tuple[str, ...] = ()  # others that only this work makes


class RunFolder:
    """An output folder, for the main process to write. A stage in it is a run of its own, or a `write_stage`."""

    def __init__(self, path: StrPath, owner: Owner) -> None:
        self.path, self._owner = Path(path).expanduser(), owner
        self._record = self.path / owner.record if owner.record else None
        self._lock = FileLock(self.path / owner.lock) if owner.lock else None  # freed when its process dies
        self._lock_folder = (self.path / owner.lock).parent if owner.lock else self.path
        self._held = self._is_new = False

    @contextmanager
    def claimed(self, on_main: Callable[[Callable[[], None]], object] = lambda work: work()) -> Iterator[Self]:
        """Hold the folder, unless it has other work in it or is in use. Work that wrote nothing leaves nothing."""
        try:
            on_main(self._acquire)
            yield self
        finally:
            if self._held:
                self._release()

    @property
    def is_held(self) -> bool:
        """Return whether this process holds the folder. Of several processes, only the main one does."""
        return self._held

    @property
    def has_record(self) -> bool:
        return self._record is not None and self._record.exists()

    def read_record(self, schema: type[R]) -> R | None:
        if self._record is None or not self.has_record:
            return None
        try:
            return schema.model_validate_json(self._record.read_bytes())
        except ValidationError:
            model = " The model in the folder can be used as it is." if set(self._contents()) >= _MODEL else ""
            raise UserError(
                f"{self._record} is damaged, or comes from a newer release of hf_bert_repro. "
                f"Upgrade, or choose another --output.{model}"
            ) from None

    def write_record(self, record: BaseModel) -> None:
        assert self._record is not None
        write_text(self._record, record.model_dump_json(indent=2))

    def occupied(self, names: list[str]) -> UserError:
        held = some(names, 3)
        if set(names) >= _MODEL:
            held = "a finished model, which can be used as it is, though no record of this command's run"
        return UserError(f"{self.path} already holds other work ({held}). Choose a new or empty folder as --output.")

    def _acquire(self) -> None:
        try:
            if self.path.is_file():
                raise UserError(f"{self.path} is a file. --output takes a folder.")
            self._is_new = not self.path.exists()
            is_own = self.has_record or any((self.path / mark).exists() for mark in self._owner.marks)
            if not is_own and (names := self._contents()):
                raise self.occupied(names)
            self._lock_folder.mkdir(parents=True, exist_ok=True)
            if self._lock:
                self._lock.acquire(blocking=False)
                for draft in {*self.path.glob(DRAFTS), *self._lock_folder.glob(DRAFTS)}:
                    remove(draft)
        except Timeout:
            user = self._owner.name
            raise UserError(f"Another {user} is using {self.path}. Wait for it, or choose another --output.") from None
        except OSError as error:
            raise UserError(f"Cannot use {self.path} for output ({error.strerror}). Choose another --output.") from None
        self._held = True

    def _release(self) -> None:
        self._held = False
        if self._record and self._record.exists() and not self._contents():
            remove(self._record)
        if self._lock:
            if not self.has_record:
                remove(Path(self._lock.lock_file))  # first, so that nobody takes a lock that is about to go
            self._lock.release()
        if not self.has_record:
            with suppress(OSError):  # a folder that holds something stays
                if self._lock_folder != self.path:
                    self._lock_folder.rmdir()
            with suppress(OSError):
                if self._is_new:
                    self.path.rmdir()

    def _contents(self) -> list[str]:
        """Return the names of what the folder holds, apart from what claiming it makes."""
        own = {self._owner.record, self._owner.lock}
        paths = {*self.path.glob("*"), *self._lock_folder.glob("*")}
        if self._lock_folder.is_dir():
            paths.discard(self._lock_folder)
        found = (path for path in paths if path.name not in _CLUTTER and not path.match(DRAFTS))
        return sorted({path.relative_to(self.path).as_posix() for path in found} - own)


def write_stage(write: Callable[[Path], None], stage: Path) -> None:
    """Have `write` fill the folder `stage`, unless an earlier attempt did. A stage that has its name is whole."""
    if not stage.exists():
        with replacing(stage) as draft:
            draft.mkdir(parents=True)
            write(draft)


def claim_file(output: StrPath, inputs: Iterable[object]) -> Path:
    """Return the path for a result that is one file, to be written with `replacing_output` or `write_table`.

    An input, a model's file, any other file that is not our own unchanged output, and an unwritable place are refused
    here, before any work. What a killed attempt left of the file is cleared away.
    """
    path = Path(output).expanduser()
    if path.exists() and not path.is_file():
        raise UserError(f"{output} is a folder or a device. --output takes the name of a file.")
    if path.exists() and any(_is_file(source, path) for source in inputs):
        raise UserError(f"{output} is the input. Choose another --output.")
    if is_model_file(path) or is_model_file(path.resolve()):
        raise UserError(f"{output} is the name of one of a model's own files. Choose another --output.")
    check_output(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"Cannot write {output} ({error.strerror}). Choose another --output.") from None
    if not os.access(path.parent, os.W_OK):
        raise UserError(f"Cannot write in {path.parent}. Choose another --output.")
    remove_drafts(path)
    return path


def _is_file(source: object, path: Path) -> bool:
    """Return whether an input is read from `path`, by any name. Standard input, `-`, may be redirected from it."""
    with suppress(OSError):  # a missing input is reported when it is read
        if isinstance(source, Path):
            return os.path.samestat(os.fstat(sys.stdin.fileno()) if str(source) == "-" else source.stat(), path.stat())
    return False
