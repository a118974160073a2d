"""Output files are replaced only if we wrote them and nobody has changed them since.

The user's cache folder has a ledger with an entry for each output. Its name is a digest of the path, and it holds
digests of the content, so the ledger reveals neither. Losing it loses nothing: the old outputs are then refused.
"""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from platformdirs import user_cache_path

from hf_bert_repro.errors import RunFailed, UserError
from hf_bert_repro.io.disk import replacing, replacing_file, write_text, writing
from hf_bert_repro.io.files import digest, open_bytes


def check_output(path: Path) -> None:
    """Refuse a file that holds anything but what we last wrote there. An empty file has nothing to lose."""
    if not path.exists() or not path.stat().st_size:
        return
    written = _written_digests(path)
    if not written:
        cause = "already exists, and there is no record that bert-repro wrote it"
    elif file_digest(path) not in written:
        cause = "has been changed since bert-repro wrote it"
    else:
        return
    raise UserError(f"{path} {cause}, so it is left as it is. Move or delete it, or choose another --output.")


def is_unchanged_output(path: Path) -> bool:
    """Return whether the file holds exactly what we last wrote there."""
    written = _written_digests(path)
    return bool(written) and path.is_file() and file_digest(path) in written


@contextmanager
def replacing_output(target: Path, *, draft: Path | None = None) -> Iterator[Path]:
    """Yield a path at which to write a file, which replaces `target` if `check_output` still allows that."""
    with replacing(target, draft=draft) if draft else replacing_file(target) as path:
        yield path
        new = file_digest(path)
        check_output(target)
        _record(target, [*_written_digests(target), new])  # a kill may leave either file
    _record(target, [new])


def remove_output(path: Path) -> None:
    """Delete an earlier output if there is one, and refuse any other file."""
    check_output(path)
    with writing(path):
        path.unlink(missing_ok=True)
    with suppress(OSError):
        _entry(path).unlink()


def file_digest(path: Path) -> str:
    with open_bytes(path) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]


def cache_folder() -> Path:
    return Path(os.environ.get("BERT_REPRO_CACHE") or user_cache_path("hf_bert_repro", appauthor=False))


def _entry(path: Path) -> Path:
    # The last part is not resolved, because replacing a link would destroy the link and not the file behind it.
    return cache_folder() / "outputs" / digest([str(path.parent.resolve()), path.name])


def _written_digests(path: Path) -> list[str]:
    try:
        return _entry(path).read_text(encoding="ascii", errors="replace").split()
    except OSError:
        return []


def _record(path: Path, digests: list[str]) -> None:
    """Store the digests if the cache can be written. The output matters more than the right to replace it later."""
    entry = _entry(path)
    with suppress(OSError, RunFailed):
        entry.parent.mkdir(parents=True, exist_ok=True)
        write_text(entry, "\n".join(digests))
