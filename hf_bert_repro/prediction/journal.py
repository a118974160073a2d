"""Predictions that are saved as they are made, so that a long job can be stopped and resumed."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from hf_bert_repro.console import notice
from hf_bert_repro.inference.running import Inference, in_chunks
from hf_bert_repro.io.disk import writing
from hf_bert_repro.io.files import digest
from hf_bert_repro.progress import progress_bar
from hf_bert_repro.recipe.base import flatten
from hf_bert_repro.recipe.finetune import HeadSettings
from hf_bert_repro.recipe.training import Precision
from hf_bert_repro.tasks.data.splits import Split
from hf_bert_repro.tasks.examples import Example, Prediction

_VERSION = 1
_CHUNK_VERSION = 2
# A chunk of version 1 has a digest of these settings, in this order, whether or not they mattered.
_FIRST_KEYS = {
    "": "version name max_length task data thresholds",
    "task": "window_step max_question_length max_answer_length top_k null_threshold document_context calibrate "
    "long_text",
    "data": "text_column pair_column label_columns label_separator encoding skip_unlabelled validation_share",
}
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
            found = inference.run(chunk, head.encode(chunk, truncate=split.task.truncates))
            if runtime.is_main:
                with writing(path), path.open("a", encoding="utf-8") as file:
                    file.write(json.dumps([len(predictions), found]) + "\n")
            predictions += found
            show(len(predictions) / len(split.examples), "")
    return predictions


def _deciding(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings that a prediction depends on, in a form that a new key with a default does not change.

    How the files were read does not matter, because the examples themselves are compared.
    """
    values = HeadSettings.model_validate(settings).model_dump(mode="json", exclude_defaults=True, exclude={"data"})
    return dict(sorted(flatten(values).items()))


def _as_first_stored(settings: Mapping[str, Any]) -> dict[str, Any] | None:
    """Return the settings as version 1 had them, or None if a key that was added since changes the predictions."""
    first = {key: settings[key] for key in _FIRST_KEYS[""].split()}
    for section in ("task", "data"):
        first[section] = {key: settings[section][key] for key in _FIRST_KEYS[section].split()}
    return first if _deciding(first) == _deciding(settings) else None


def _comparable(title: bytes) -> Any:
    """Return what two titles of the same evaluation share, whichever release wrote them. A damaged one gives None."""
    try:
        values = json.loads(title if title.endswith(b"\n") else b"")
        return values | {"settings": _deciding(values["settings"])}
    except (ValueError, KeyError, TypeError):
        return None


def _open(path: Path, title: bytes) -> list[Prediction]:
    """Keep the whole chunks of the same evaluation. A kill may have left half a line after them."""
    with writing(path):
        lines = path.read_bytes().splitlines(keepends=True) if path.exists() else []
        if not lines or _comparable(lines[0]) != _comparable(title):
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

    def __init__(
        self, output: Path, weights: str, heads: Sequence[Inference], top_k: int | None, precision: Precision
    ) -> None:
        self.path = output.with_name(f".{output.name}.resume")
        self._runtime = heads[0].runtime

        def identity(form: Callable[[Mapping[str, Any]], object]) -> str:
            parts = [own | {"settings": form(own["settings"])} for own in map(Inference.identity, heads)]
            return digest([weights, top_k, *parts, *([] if precision == "auto" else [precision])])

        self._identities = {1: identity(_as_first_stored), _CHUNK_VERSION: identity(_deciding)}
        self._size = 0  # of the lines that have been found good

    def predictions(
        self, chunks: Iterable[list[Example]], predict: Callable[[list[Example]], list[Prediction]]
    ) -> Iterator[Prediction]:
        """The saved ones for as long as the chunks are the same, and then new ones."""
        resuming, done = True, 0
        for chunk in chunks:
            content = [(example.as_row(), example.document) for example in chunk]
            found = self._runtime.on_main(partial(self._saved, content)) if resuming else None
            if found is None:
                if resuming and done:
                    notice(f"Resuming after {done:,} rows.")
                resuming, found = False, predict(chunk)
                if self._runtime.is_main:
                    line = {"version": _CHUNK_VERSION, "key": self._key(_CHUNK_VERSION, content), "predictions": found}
                    with writing(self.path), self.path.open("a", encoding="utf-8") as file:
                        file.write(json.dumps(line) + "\n")
            done += len(found)
            yield from found

    def _key(self, version: int, content: object) -> str:
        return digest([self._identities[version], content])

    def _saved(self, content: object) -> list[Prediction] | None:
        with writing(self.path), self.path.open("a+b") as file:
            file.seek(self._size)
            line = file.readline()
            with suppress(ValueError, KeyError, TypeError):  # a kill may have left half a line
                saved = json.loads(line)
                if line.endswith(b"\n") and saved["key"] == self._key(saved["version"], content):
                    self._size += len(line)
                    return saved["predictions"]
            file.truncate(self._size)
        return None
