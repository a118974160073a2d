"""Vectors that are saved as they are made, in a hidden folder beside the output, so that `embed` resumes."""

import hashlib
import io
import json
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from hf_bert_repro.console import notice, warn
from hf_bert_repro.embedding.vector_files import files_beside
from hf_bert_repro.errors import UserError
from hf_bert_repro.io.disk import remove, replacing, writing
from hf_bert_repro.io.files import digest
from hf_bert_repro.io.outputs import check_output, remove_output, replacing_output
from hf_bert_repro.runs.folder import Owner, RunFolder
from hf_bert_repro.tasks.examples import Prediction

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

    def began_with(self, content: Any) -> bool:
        """Return whether an earlier attempt with this identity had this as its first chunk."""
        return self._file(0, content).exists()

    def has_next(self, content: Any) -> bool:
        """Move on to the next chunk, and say whether an earlier attempt saved it and it is still intact."""
        self._files.append(path := self._file(len(self._files), content))
        if not path.exists():
            return False
        if not self._resumed:
            self._resumed = True
            notice("Resuming: texts that were embedded before are passed over.")
        try:
            _read_chunk(path)
        except Exception:  # NumPy parses a header as Python, so damage raises almost any class
            warn(f"Chunk {len(self._files):,} of the saved vectors is damaged, so its texts are embedded again.")
            return False
        return True

    def save(self, parts: list[Prediction]) -> None:
        """Write the chunk as a line of JSON, the vectors as .npy, and the SHA-256 of both."""
        rows = [part | {"vectors": len(part["vectors"])} for part in parts]
        with writing(self._chunks):
            self._chunks.mkdir(exist_ok=True)
        with replacing(self._files[-1]) as draft, draft.open("w+b") as file:
            file.write(json.dumps(rows).encode() + b"\n")
            np.save(file, np.concatenate([part["vectors"] for part in parts]))
            file.seek(0)
            file.write(hashlib.file_digest(file, "sha256").digest())

    def parts(self) -> Iterator[Prediction]:
        for path in self._files:
            yield from _read_chunk(path)

    def finish(self, write: Callable[[Path], None]) -> None:
        """The old output goes first and the new one comes last, so the files beside an output are always its own."""
        made, target = self._chunks / "output", self._target
        with writing(target):
            remove(made)
            made.mkdir(parents=True)
            write(made / target.name)
            beside = files_beside(target, by_token=True)
            outputs = [path for path in (*beside, target) if (made / path.name).exists()]
            for path in outputs:
                check_output(path)
            if beside:
                for path in (target, *beside):
                    with suppress(UserError):  # a file that is not ours, and whose name this run does not need
                        remove_output(path)
            for path in outputs:
                with replacing_output(path, draft=made / "draft") as draft:
                    (made / path.name).rename(draft)
            shutil.rmtree(self.folder.path, ignore_errors=True)

    def _file(self, number: int, content: Any) -> Path:
        return self._chunks / f"{number}-{digest([self._identity, content])[:32]}"


def _read_chunk(path: Path) -> list[Prediction]:
    """Return the parts that `save` was given. Earlier releases wrote no checksum, so theirs need only be complete."""
    file = io.BytesIO(content := path.read_bytes())
    rows, vectors = json.loads(file.readline()), np.load(file)
    bounds, end = np.cumsum([0, *(row["vectors"] for row in rows)]), file.tell()
    if bounds[-1] != len(vectors) or content[end:] not in (b"", hashlib.sha256(memoryview(content)[:end]).digest()):
        raise UserError(f"{path} is damaged. Repeat the command to make it again.")
    return [row | {"vectors": vectors[bounds[number] : bounds[number + 1]]} for number, row in enumerate(rows)]
