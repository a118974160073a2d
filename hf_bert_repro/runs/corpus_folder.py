"""The folder that a corpus is prepared in: whose it is, who is using it now, and what is done so far."""

import json
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from hf_bert_repro.corpus.store import COUNTS, DOCUMENTS, MANIFEST, MARKS, TOKENS, WORK_FOLDER, CorpusStore, is_store
from hf_bert_repro.errors import UserError
from hf_bert_repro.io.disk import CLUTTER, move_into_place, taking

Plan = dict[str, Any]
"""Everything that decides a store's bytes."""

_LOCK, _PLAN, _FAILED = "lock", "plan.json", "failed"
_STORE_FILES = (MANIFEST, TOKENS, MARKS, DOCUMENTS, COUNTS, "tokenizer.json", "tokenizer_config.json")
_INPUTS = {"text": "the text, or how it is read", "tokenizer": "the tokenizer", "add_words": "the added words"}


@contextmanager
def claim(folder: Path, plan: Plan, *, replace: bool) -> Iterator[Path | None]:
    """Lock `folder` and yield the place for unfinished work, or None if the corpus is already there.

    Work to the same plan is kept. Work to another is refused, unless it ended on bad input or `replace` is set.
    """
    work = folder / WORK_FOLDER
    if not work.exists() and is_store(folder) and _is_kept(folder, CorpusStore(folder).manifest.plan, plan, replace):
        yield None  # without the lock, so any number of runs can share a finished corpus
        return
    existed = folder.exists()
    lock = _lock(folder)
    try:
        if is_store(folder):  # it finished, but may have been killed before it tidied up
            _empty(work)
            if _is_kept(folder, CorpusStore(folder).manifest.plan, plan, replace):
                yield None
                return
            for name in _STORE_FILES:
                (folder / name).unlink(missing_ok=True)
        _start_or_resume(folder, plan, replace)
        try:
            yield work
        except UserError:
            (work / _FAILED).touch()
            if len(list(work.glob("*/[0-9]*"))) <= 2:  # nothing that took long
                _empty(work)
            raise
        _empty(work)
    finally:
        if not (work / _PLAN).exists():
            shutil.rmtree(work, ignore_errors=True)
        lock.release()
        with suppress(OSError):  # Windows cannot remove a lock that is held, and `folder` may hold something
            if not (work / _PLAN).exists() and work.exists():
                shutil.rmtree(work)
            if not existed:
                folder.rmdir()


def write_whole(write: Callable[[Path], None], target: Path) -> None:
    """Have `write` fill a new folder, which only then gets its name. So whatever has its name is finished."""
    target.parent.mkdir(exist_ok=True)
    draft = Path(tempfile.mkdtemp(prefix="draft-", dir=target.parent))
    write(draft)
    move_into_place(draft, target)


def publish_store(staged: Path, folder: Path) -> None:
    """Move a finished store's files into `folder`, the manifest last."""
    for path in sorted(staged.iterdir(), key=lambda path: path.name == MANIFEST):
        move_into_place(path, folder / path.name)


def _lock(folder: Path) -> FileLock:
    work = folder / WORK_FOLDER
    lock = FileLock(work / _LOCK)  # the system releases it when its process dies
    with taking(folder, "process"):
        if folder.is_file():
            raise UserError(f"{folder} is a file. --output takes a folder.")
        names = sorted({path.name for path in folder.glob("*")} - CLUTTER)
        if names and WORK_FOLDER not in names and MANIFEST not in names:
            listed = ", ".join(names[:3]) + (", …" if len(names) > 3 else "")
            raise UserError(f"{folder} already holds other work ({listed}). Choose a new or empty folder as --output.")
        work.mkdir(parents=True, exist_ok=True)
        lock.acquire(blocking=False)
    return lock


def _start_or_resume(folder: Path, plan: Plan, replace: bool) -> None:
    work = folder / WORK_FOLDER
    failed = (work / _FAILED).exists()
    if (work / _PLAN).exists() and _is_kept(folder, json.loads((work / _PLAN).read_bytes()), plan, replace or failed):
        (work / _FAILED).unlink(missing_ok=True)
        for draft in [*work.glob("draft-*"), *work.glob("*/draft-*")]:
            shutil.rmtree(draft, ignore_errors=True)
        return
    _empty(work)
    (work / "plan.new").write_text(json.dumps(plan), encoding="utf-8")
    move_into_place(work / "plan.new", work / _PLAN)


def _is_kept(folder: Path, before: Plan, now: Plan, replace: bool) -> bool:
    """True for the same plan, False for another that may be replaced, and otherwise an error."""
    changes = [
        f"{_INPUTS[key]} changed" if key in _INPUTS else f"{key} was {before.get(key)}, and is now {value}"
        for key, value in now.items()
        if before.get(key) != value
    ]
    if changes and not replace:
        state = "a prepared" if is_store(folder) else "a partly prepared"
        raise UserError(
            f"{folder} holds {state} corpus that differs from this one:\n  " + "\n  ".join(changes) + "\n"
            "Repeat its own command, or choose another --output."
        )
    return not changes


def _empty(work: Path) -> None:
    (work / _PLAN).unlink(missing_ok=True)  # first, so that a half-removed folder is never resumed
    for path in work.iterdir():
        if path.is_dir():
            shutil.rmtree(path)
        elif path.name != _LOCK:
            path.unlink()
