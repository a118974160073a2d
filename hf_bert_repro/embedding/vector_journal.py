"""Save the vectors of `embed` as they are made, so that it resumes, and write its output files from them."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np

from hf_bert_repro.console import notice
from hf_bert_repro.embedding.vector_files import files_beside
from hf_bert_repro.errors import UserError
from hf_bert_repro.io.disk import remove, writing
from hf_bert_repro.io.outputs import check_output, remove_output, replacing_output
from hf_bert_repro.migrations.chunks import OldVectors
from hf_bert_repro.runs.cache import Chunk, OutputCache, read_chunk, resume_path
from hf_bert_repro.tasks.examples import Prediction


class VectorJournal:
    """The saved chunks of one input, in order. Only the main process uses them, while it has claimed `cache`."""

    def __init__(self, target: Path, identity: Mapping[str, object]) -> None:
        path, self._target = resume_path(target), target
        self.cache = OutputCache(path, "embed", dict(identity), OldVectors(path, identity))
        self._files: list[Path] = []
        self._content: object = None  # the current chunk's input
        self._resumed = False

    def began_with(self, content: object) -> bool:
        """Return whether an earlier attempt with this identity had this as its first chunk."""
        return self.cache.holds(0, content)

    def has_next(self, content: object) -> bool:
        """Move on to the next chunk, and return whether an earlier attempt saved it and it is still intact."""
        number, self._content = len(self._files), content
        self._files.append(self.cache.file(number, content))
        is_saved = self.cache.load(number, content) is not None
        if is_saved and not self._resumed:
            self._resumed = True
            notice("Resuming: texts that were embedded before are passed over.")
        return is_saved

    def save(self, parts: list[Prediction]) -> None:
        """Save the current chunk. Its vectors go into one array, and each part keeps the count of its own."""
        rows = [part | {"vectors": len(part["vectors"])} for part in parts]
        vectors = np.concatenate([part["vectors"] for part in parts])  # [vectors, width]
        self.cache.save(len(self._files) - 1, self._content, Chunk(rows, {"vectors": vectors}))

    def parts(self) -> Iterator[Prediction]:
        """Yield the parts of every chunk, with one chunk in memory at a time."""
        for path in self._files:
            try:
                rows, arrays = read_chunk(path)
            except ValueError:
                raise UserError(f"{path} is damaged. Repeat the command to make it again.") from None
            ends = np.cumsum([row["vectors"] for row in rows])
            for row, vectors in zip(rows, np.split(arrays["vectors"], ends[:-1]), strict=True):
                yield row | {"vectors": vectors}

    def finish(self, write: Callable[[Path], None]) -> None:
        """Have `write` make the output files, and move them into place.

        The old output goes first and the new one comes last, so the files beside an output are always its own.
        """
        made, target = self.cache.folder / "output", self._target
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
