"""Claim the folder that a corpus is prepared in, and keep, refuse or replace the work that is already there."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import RootModel

from hf_bert_repro.corpus.store import COUNTS, DOCUMENTS, MANIFEST, MARKS, TOKENS, WORK_FOLDER, CorpusStore, is_store
from hf_bert_repro.errors import UserError
from hf_bert_repro.io.disk import remove
from hf_bert_repro.runs.folder import Owner, RunFolder
from hf_bert_repro.runs.manifest import Manifest

Ingredients = dict[str, Any]
"""A store's ingredients are all the inputs and settings that decide its bytes."""

_LOCK, _PLAN, _FAILED = "lock", "plan.json", "failed"
_OWNER = Owner("process", f"{WORK_FOLDER}/{_PLAN}", f"{WORK_FOLDER}/{_LOCK}", marks=(WORK_FOLDER, MANIFEST))
_STORE_FILES = (MANIFEST, TOKENS, MARKS, DOCUMENTS, COUNTS, "tokenizer.json", "tokenizer_config.json", "vocab.txt")
_NAMES = {"text": "the text, or how it is read", "tokenizer": "the tokenizer", "add_words": "the added words"}


@contextmanager
def claim(path: Path, wanted: Ingredients, *, replace: bool) -> Iterator[Path | None]:
    """Hold the folder and yield the place for unfinished work, or None if the corpus is already there.

    Work from the same ingredients is kept. Other work is refused, unless it ended on bad input or `replace` is set.
    """
    work = path / WORK_FOLDER
    if not work.exists() and is_store(path) and _is_kept(path, CorpusStore(path).manifest.plan, wanted, replace):
        yield None  # without the lock, so any number of runs can share a finished corpus
        return
    with RunFolder(path, _OWNER).claimed() as folder:
        if is_store(path):  # it finished, but may have been killed before it tidied up
            _empty(work)
            if _is_kept(path, CorpusStore(path).manifest.plan, wanted, replace):
                yield None
                return
            for name in _STORE_FILES:
                remove(path / name)
        begun = folder.read_record(RootModel[Ingredients])
        if not (begun and _is_kept(path, begun.root, wanted, replace or (work / _FAILED).exists())):
            _empty(work)
            folder.write_record(RootModel[Ingredients](wanted))
        remove(work / _FAILED)
        try:
            yield work
        except UserError:
            (work / _FAILED).touch()
            if len(list(work.glob("*/[0-9]*"))) <= 2:  # nothing that took long
                _empty(work)
            raise
        _empty(work)


def earlier_ingredients(path: Path) -> Ingredients | None:
    """Return the ingredients of the corpus or the unfinished work in a folder, or None if there is none to keep."""
    if is_store(path):
        return CorpusStore(path).manifest.plan
    begun = RunFolder(path, _OWNER).read_record(RootModel[Ingredients])
    return begun.root if begun and not (path / WORK_FOLDER / _FAILED).exists() else None


def _is_kept(path: Path, before: Ingredients, now: Ingredients, replace: bool) -> bool:
    """Return whether the ingredients are the same. Others are refused, unless they may be replaced."""
    manifest = Manifest(inputs=_as_inputs({key: before.get(key) for key in now}), finished=is_store(path))
    changes = manifest.changed_inputs(_as_inputs(now))
    if not replace:
        manifest.refuse(path, changes, "corpus")
    return not changes


def _as_inputs(ingredients: Ingredients) -> dict[str, str]:
    """Return the ingredients that are set, by the names that messages use, with digests as short as a run's."""
    return {
        _NAMES.get(key, key): str(value)[:16] if key in _NAMES else str(value)
        for key, value in ingredients.items()
        if value is not None
    }


def _empty(work: Path) -> None:
    (work / _PLAN).unlink(missing_ok=True)  # first, so that a half-removed folder is never resumed
    for path in work.iterdir():
        if path.name != _LOCK:
            remove(path)
