"""Predictions that are saved as they are made, so that a long job can be stopped and resumed."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from hf_bert_repro.console import notice
from hf_bert_repro.io.disk import writing
from hf_bert_repro.io.files import digest
from hf_bert_repro.progress import progress_bar
from hf_bert_repro.recipe.finetune import HeadSettings
from hf_bert_repro.runs.inference import Collector, Inference, in_chunks
from hf_bert_repro.tasks.examples import Example, Prediction
from hf_bert_repro.tasks.splits import Split

_VERSION = 1
_CHUNK_CHARACTERS = 100_000


def journal_path(output: Path, split: Split) -> Path:
    return output.with_name(f".{output.name}.{split.name}.resume")


def predict_resumably(inference: Inference, split: Split, path: Path, identity: Mapping[str, Any]) -> list[Prediction]:
    """The file at `path` has a line that says what is evaluated, then each chunk's start and predictions."""
    runtime, head = inference.runtime, inference.head
    settings = inference.identity()
    title = json.dumps({"version": _VERSION, "data": split.fingerprint(), **settings, **identity}).encode() + b"\n"
    predictions = runtime.on_main(lambda: _open(path, title))
    if predictions:
        notice(f"Resuming after {len(predictions):,} of the {len(split.examples):,} examples.")
    with progress_bar("Evaluating" if runtime.is_main else None) as show:
        for chunk in in_chunks(split.examples[len(predictions) :], _CHUNK_CHARACTERS):
            found = inference.run(chunk, head.encode(chunk, truncate=split.task.is_glue))
            if runtime.is_main:
                with writing(path), path.open("a", encoding="utf-8") as file:
                    file.write(json.dumps([len(predictions), found]) + "\n")
            predictions += found
            show(len(predictions) / len(split.examples), "")
    return predictions


def _upgraded(title: bytes) -> Any:
    """A stored title, with their defaults for the settings that a later release added."""
    try:
        values = json.loads(title if title.endswith(b"\n") else b"")
        return values | {"settings": HeadSettings.model_validate(values["settings"]).model_dump(mode="json")}
    except (ValueError, KeyError, TypeError):
        return None


def _open(path: Path, title: bytes) -> list[Prediction]:
    """Keep the whole chunks of the same evaluation. A kill may have left half a line after them."""
    with writing(path):
        lines = path.read_bytes().splitlines(keepends=True) if path.exists() else []
        if not lines or _upgraded(lines[0]) != json.loads(title):
            if lines:
                notice("The unfinished evaluation for this --output was of something else. Starting anew.")
            path.write_bytes(title)
            return []
        predictions: list[Prediction] = []
        size = len(lines[0])
        for line in lines[1:]:
            try:
                first, found = json.loads(line if line.endswith(b"\n") else b"")
            except ValueError:
                break
            if first != len(predictions):  # two commands wrote at once
                break
            predictions += found
            size += len(line)
        os.truncate(path, size)
        return predictions


class ChunkJournal:
    """For an input too long to hold: each line has a digest of what one chunk depends on, and its predictions."""

    def __init__(self, output: Path, identity: Any, runtime: Collector) -> None:
        self.path = output.with_name(f".{output.name}.resume")
        self._identity, self._runtime = digest(identity), runtime
        self._size = 0  # of the lines that have been found good

    def predictions(
        self, chunks: Iterable[list[Example]], predict: Callable[[list[Example]], list[Prediction]]
    ) -> Iterator[Prediction]:
        """The saved ones for as long as the chunks are the same, and then new ones."""
        resuming, done = True, 0
        for chunk in chunks:
            key = digest([self._identity, [(example.as_row(), example.document) for example in chunk]])
            found = self._runtime.on_main(partial(self._saved, key)) if resuming else None
            if found is None:
                if resuming and done:
                    notice(f"Resuming after {done:,} rows.")
                resuming, found = False, predict(chunk)
                if self._runtime.is_main:
                    with writing(self.path), self.path.open("a", encoding="utf-8") as file:
                        file.write(json.dumps({"version": _VERSION, "key": key, "predictions": found}) + "\n")
            done += len(found)
            yield from found

    def _saved(self, key: str) -> list[Prediction] | None:
        with writing(self.path), self.path.open("a+b") as file:
            file.seek(self._size)
            line = file.readline()
            with suppress(ValueError, KeyError, TypeError):  # a kill may have left half a line
                saved = json.loads(line)
                if line.endswith(b"\n") and (saved["version"], saved["key"]) == (_VERSION, key):
                    self._size += len(line)
                    return saved["predictions"]
            file.truncate(self._size)
        return None
