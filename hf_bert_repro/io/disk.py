"""Write files so that they survive a kill or a power cut, and give a plain message when a write fails."""

import hashlib
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from safetensors import SafetensorError

from hf_bert_repro.errors import BertReproError, RunFailed

DRAFTS = ".*.[0-9]*.partial"  # what a killed `replacing` leaves behind
_DESCRIPTORS = "/proc/self/fd"


@contextmanager
def replacing(target: Path, *, draft: Path | None = None, last: str = "*.safetensors") -> Iterator[Path]:
    """Yield a path at which to write a file or make a folder, which takes the name `target` once it is whole.

    A folder that exists is filled and not replaced, since it may hold other things or be a working directory. The
    files that match `last` go in last, so a folder that has them has the rest.
    """
    fills = target.is_dir()
    draft = draft or (target if fills else target.parent) / f".{_short_name(target)}.{os.getpid()}.partial"
    try:
        with writing(target):
            remove(draft)
            yield draft
            if fills and draft.is_dir():
                for path in sorted(draft.iterdir(), key=lambda path: path.match(last)):
                    _rename(path, target / path.name)
            else:
                _rename(draft, target)
    finally:
        remove(draft)


@contextmanager
def replacing_file(target: Path) -> Iterator[Path]:
    """Yield a path at which to write a file, which takes the name `target` once it is whole.

    On Linux the file has no name until then, so not even `kill -9` leaves a part of it. Elsewhere, and on file systems
    such as NFS, it is the draft of `replacing`.
    """
    with replacing(target) as draft:
        descriptor = _open_unnamed(target.parent)
        if descriptor is None:
            yield draft
            return
        try:
            yield (unnamed := Path(_DESCRIPTORS, str(descriptor)))
            os.fsync(descriptor)
            os.link(unnamed, draft, src_dir_fd=descriptor)  # only with a descriptor does it follow the link in /proc
        finally:
            os.close(descriptor)


def remove_drafts(target: Path) -> None:
    """Delete what a process left behind when it was killed while it wrote the file `target`."""
    pattern = re.compile(rf"\.{re.escape(_short_name(target))}\.\d+\.partial")
    for path in target.parent.glob(DRAFTS):
        if pattern.fullmatch(path.name):
            remove(path)


def write_text(target: Path, text: str) -> None:
    with replacing(target) as draft:
        draft.write_text(text, encoding="utf-8")


@contextmanager
def writing(what: Path) -> Iterator[None]:
    """Turn a failed write inside the block into a `RunFailed` that names `what`."""
    try:
        yield
    except BertReproError:
        raise
    except Exception as error:
        # The tokenizers library reports a failed write as a bare Exception.
        if not isinstance(error, OSError | SafetensorError) and "(os error" not in str(error):
            raise
        raise RunFailed(
            f"Could not write {what} ({getattr(error, 'strerror', None) or error}). If the disk is full, free some "
            "space. What was saved earlier is intact, and the same command resumes or starts again."
        ) from error


def remove(path: Path) -> None:
    """Delete a file or a folder, as far as that is possible."""
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.unlink()


def flush(path: Path) -> None:
    """Force a file, or a folder's list of names, onto the disk."""
    if os.name == "nt" and path.is_dir():
        return
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _short_name(target: Path) -> str:
    """Return a name that leaves room for a draft's endings, and that differs between two long names."""
    if len(target.name) <= 50:
        return target.name or "folder"
    return target.name[:40] + hashlib.sha256(os.fsencode(target.name)).hexdigest()[:10]


def _open_unnamed(folder: Path) -> int | None:
    if hasattr(os, "O_TMPFILE") and Path(_DESCRIPTORS).is_dir():
        with suppress(OSError):  # the file system has no such files
            return os.open(folder, os.O_TMPFILE | os.O_RDWR, 0o666)
    return None


def _rename(source: Path, target: Path) -> None:
    os.umask(mask := os.umask(0o077))  # it can only be read by setting it
    for path in [*source.rglob("*"), source]:
        # Libraries that write through a temporary file, as safetensors does, leave it for its owner alone,
        # and those that copy one keep its mode.
        if path.is_file():
            with suppress(OSError):  # some file systems have no modes
                path.chmod(0o666 & ~mask)
        flush(path)
    source.replace(target)
    flush(target.parent)
