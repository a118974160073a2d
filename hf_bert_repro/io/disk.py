"""Writes that survive a kill or a power cut, and a plain message when the disk will not take them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from filelock import Timeout
from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError

from hf_bert_repro.errors import RunFailed, UserError

R = TypeVar("R", bound=BaseModel)

CLUTTER = {".DS_Store", ".gitkeep", "Thumbs.db", "lost+found"}  # a folder with only these counts as empty


@contextmanager
def writing(what: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # The tokenizers library reports a failed write as a bare Exception.
        if not isinstance(error, OSError | SafetensorError) and "(os error" not in str(error):
            raise
        cause = getattr(error, "strerror", None) or error
        raise RunFailed(
            f"Could not write {what} ({cause}). If the disk is full, free some space. "
            "Earlier checkpoints are intact, and the same command resumes from the last one."
        ) from error


@contextmanager
def taking(folder: Path, user: str) -> Iterator[None]:
    """Around making and locking an output folder. `user` is the kind of work that may hold its lock."""
    try:
        yield
    except Timeout:
        raise UserError(f"Another {user} is using {folder}. Wait for it, or choose another --output.") from None
    except OSError as error:
        raise UserError(f"Cannot use {folder} for output ({error.strerror}). Choose another --output.") from None


def read_record(schema: type[R], path: Path) -> R:
    try:
        return schema.model_validate_json(path.read_bytes())
    except ValidationError:
        raise UserError(
            f"{path} is damaged, or comes from a newer release of hf_bert_repro. Upgrade, or choose another --output."
        ) from None


def write_record(record: BaseModel, path: Path, draft: Path) -> None:
    with writing(path):
        draft.write_text(record.model_dump_json(indent=2), encoding="utf-8")
        move_into_place(draft, path)


def flush(path: Path) -> None:
    """Force a file, or a folder's list of names, onto the disk."""
    if os.name == "nt" and path.is_dir():
        return
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def move_into_place(source: Path, target: Path) -> None:
    """Give a finished file or folder its name. A reader sees all of it or none of it."""
    for path in [*source.glob("*"), source]:
        flush(path)
    source.replace(target)
    flush(target.parent)
