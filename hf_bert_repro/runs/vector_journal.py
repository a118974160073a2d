"""Vectors that are saved as they are made, in a hidden folder beside the output, so that `embed` resumes."""

import json
import shutil
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from hf_bert_repro.console import notice
from hf_bert_repro.io.disk import remove, replacing, writing
from hf_bert_repro.io.files import digest
from hf_bert_repro.runs.folder import Owner, RunFolder
from hf_bert_repro.tasks.examples import Prediction
from hf_bert_repro.tasks.vector_files import files_beside

_VERSION = 1
_OWNER = Owner("embed", lock="lock", marks=("chunks",))


class VectorJournal:
    """A file for each chunk of the input, named for its number, its texts and all else that its vectors depend on.

    So a chunk that has its name is whole and right, even if the input comes from a pipe or was corrected meanwhile.
    """

    def __init__(self, target: Path, identity: Mapping[str, Any]) -> None:
        self._target, self._identity = target, {"version": _VERSION, **identity}
        self.folder = RunFolder(target.with_name(f".{target.name}.resume"), _OWNER)
        self._chunks = self.folder.path / "chunks"
        self._files: list[Path] = []
        self._resumed = False

    def has_next(self, content: Any) -> bool:
        """Move on to the next chunk, and say whether an earlier attempt saved it."""
        self._files.append(self._chunks / f"{len(self._files)}-{digest([self._identity, content])[:32]}")
        if (saved := self._files[-1].exists()) and not self._resumed:
            self._resumed = True
            notice("Resuming: texts that were embedded before are passed over.")
        return saved

    def save(self, parts: list[Prediction]) -> None:
        """A line of JSON, then the vectors as .npy."""
        rows = [part | {"vectors": len(part["vectors"])} for part in parts]
        with writing(self._chunks):
            self._chunks.mkdir(exist_ok=True)
        with replacing(self._files[-1]) as draft, draft.open("wb") as file:
            file.write(json.dumps(rows).encode() + b"\n")
            np.save(file, np.concatenate([part["vectors"] for part in parts]))

    def parts(self) -> Iterator[Prediction]:
        for path in self._files:
            with path.open("rb") as file:
                rows, vectors, start = json.loads(file.readline()), np.load(file), 0
            for row in rows:
                yield row | {"vectors": vectors[start : (start := start + row["vectors"])]}

    def finish(self, write: Callable[[Path], None]) -> None:
        """The old output goes first and the new one comes last, so the files beside an output are always its own."""
        made, target = self._chunks / "output", self._target
        with writing(target):
            remove(made)
            made.mkdir(parents=True)
            write(made / target.name)
            for path in [target] * bool(files_beside(target)) + files_beside(target):
                path.unlink(missing_ok=True)
            for path in [*files_beside(target), target]:
                if (made / path.name).exists():
                    with replacing(path, draft=made / "draft") as draft:
                        (made / path.name).rename(draft)
            shutil.rmtree(self.folder.path, ignore_errors=True)
