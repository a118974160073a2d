"""Output files are replaced only if we wrote them and nobody has changed them since.

The user's cache folder has a ledger with an entry for each output. Its name is a digest of the path, and it holds
digests of the content, so the ledger reveals neither. Losing it loses nothing: the old outputs are then refused.
"""

import hashlib
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import count
from pathlib import Path

from platformdirs import user_cache_path

from hf_bert_repro.errors import RunFailed, UserError
from hf_bert_repro.io.disk import flush, replacing, replacing_file, write_text, writing
from hf_bert_repro.io.files import digest, open_bytes

Replacing = Callable[[Path], AbstractContextManager[Path]]
"""Such a function yields a path at which to write the file that will replace the given one."""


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


class InputReplacement:
    """The right to replace the user's own file, which is kept as a numbered backup. Make it before the file is read.

    The new file is not entered in the ledger: it holds the user's work, so no later output may replace it.
    """

    def __init__(self, path: Path) -> None:
        self._digest = file_digest(path)
        names = (path.with_stem(f"{path.stem}.backup-{number}") for number in count(1))
        self.backup = next(name for name in names if not os.path.lexists(name))

    @contextmanager
    def __call__(self, target: Path) -> Iterator[Path]:
        with replacing_file(target) as path:
            yield path
            if file_digest(target) != self._digest:
                raise UserError(f"{target} was saved again meanwhile, so it is left as it is. Repeat the command.")
            self.backup.touch(0o600, exist_ok=False)
            shutil.copyfile(target, self.backup)
            flush(self.backup)
            with suppress(OSError):  # some file systems have no modes
                shutil.copystat(target, self.backup)
        with suppress(OSError):
            shutil.copymode(self.backup, target)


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
