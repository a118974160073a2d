"""Read the unfinished work that releases stored before there was one cache of chunks. Each job had a form of its own.

`runs.cache.ChunkCache` asks for a chunk that it lacks, by its number and its input, and stores it in today's form.
"""

import json
from collections.abc import Mapping, Sequence, Sized
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open
from safetensors.numpy import load_file

from hf_bert_repro.io.disk import remove
from hf_bert_repro.io.files import digest
from hf_bert_repro.migrations.records import Stored
from hf_bert_repro.recipe.finetune import HeadSettings

OldChunk = tuple[object, dict[str, NDArray[Any]]]
"""The values and the arrays of a chunk, as today's job would have saved them."""

_JOURNAL = "chunks/journal.jsonl"  # within the folder that takes the journal's place
_LABELS_A_FILE = 256
# The key of a prediction's chunk is a digest of these settings, in this order, whether or not they mattered.
_SETTINGS = ("version", "name", "max_length", "task", "data", "thresholds")
_SECTIONS = {
    "task": "window_step max_question_length max_answer_length top_k null_threshold document_context calibrate "
    "long_text",
    "data": "text_column pair_column label_columns label_separator encoding skip_unlabelled validation_share",
}


def migrate_journal_file(path: Path) -> None:
    """Turn the journal of `predict` or `evaluate` into a folder that holds it, since a cache needs the same name."""
    moving = path.with_suffix(".moving")
    if path.is_file():
        (moving / _JOURNAL).parent.mkdir(parents=True, exist_ok=True)
        path.replace(moving / _JOURNAL)
    if (moving / _JOURNAL).is_file() and not path.exists():  # also after a kill between the two steps
        moving.rename(path)


class OldChunks:
    """One job's chunks in an older form. This base class has none."""

    def read(self, number: int, content: object) -> OldChunk | None:
        """Return the chunk, or None if there is none for this input. A damaged one may raise a ValueError."""
        return None

    def discard(self, number: int, content: object) -> None:
        """Free the disk space of a chunk that has been migrated, if it has a file of its own."""

    def is_other_work(self) -> bool:
        """Return whether something is stored, and is known to be for other data or settings."""
        return False


class OldEvaluation(OldChunks):
    """A line that says what is evaluated, then a line for each chunk with its first example's place and predictions.

    The input of a chunk is the place of its first example, and the place after its last.
    """

    def __init__(self, path: Path, title: Stored) -> None:
        self._journal, self._title = path / _JOURNAL, title
        self._predictions: list[object] | None = None

    def read(self, number: int, content: object) -> OldChunk | None:
        if self._predictions is None:
            self._predictions = self._read_all()
        start, end = cast(Sequence[int], content)
        return (self._predictions[start:end], {}) if end <= len(self._predictions) else None

    def is_other_work(self) -> bool:
        if not self._journal.is_file():
            return False
        with self._journal.open("rb") as file, suppress(ValueError, KeyError, TypeError):
            title = json.loads(file.readline())
            if _predict_alike(title["settings"], self._title["settings"]):
                return title | {"settings": None} != self._title | {"version": 1, "settings": None}
        return True

    def _read_all(self) -> list[object]:
        predictions: list[object] = []
        if self._journal.is_file() and not self.is_other_work():
            with self._journal.open("rb") as file, suppress(ValueError, TypeError):  # a kill may have left half a line
                file.readline()
                for start, found in map(json.loads, file):
                    if start != len(predictions):  # two commands wrote at once
                        break
                    predictions += found
        return predictions


class OldPredictions(OldChunks):
    """A line for each chunk, with its predictions and a digest of all that they depend on. It is read in order."""

    def __init__(self, path: Path, weights: str, heads: Sequence[Stored], top_k: int | None, precision: str) -> None:
        self._journal = path / _JOURNAL
        identity = [weights, top_k, *(head | {"settings": _old_settings(head["settings"])} for head in heads)]
        if precision != "auto":
            identity.append(precision)
        self._identity = digest(identity)
        self._lines_read = self._offset = 0

    def read(self, number: int, content: object) -> OldChunk | None:
        if not self._journal.is_file():
            return None
        with self._journal.open("rb") as file:
            file.seek(self._offset)
            line = b""
            while self._lines_read <= number:
                line = file.readline()
                self._lines_read += 1
            self._offset = file.tell()
        with suppress(ValueError, KeyError, TypeError):  # a kill may have left half a line
            saved = json.loads(line)
            if (saved["version"], saved["key"]) == (1, digest([self._identity, content])):
                return saved["predictions"], {}
        return None


class _OldFiles(OldChunks):
    """A form with a file for each chunk."""

    def read(self, number: int, content: object) -> OldChunk | None:
        path = self._file(number, content)
        if not path.is_file():
            return None
        try:
            return self._parse(path, content)
        except Exception as error:  # NumPy parses a header as Python, so damage raises almost any class
            raise ValueError(f"{path} is damaged") from error

    def discard(self, number: int, content: object) -> None:
        remove(self._file(number, content))

    def _file(self, number: int, content: object) -> Path:
        raise NotImplementedError

    def _parse(self, path: Path, content: object) -> OldChunk | None:
        raise NotImplementedError


class OldVectors(_OldFiles):
    """The chunks of `embed`: a line of JSON with the rows, and then the vectors as .npy."""

    def __init__(self, path: Path, identity: Mapping[str, object]) -> None:
        self._folder, self._identity = path / "chunks", {"version": 1, **identity}

    def _file(self, number: int, content: object) -> Path:
        return self._folder / f"{number}-{digest([self._identity, content])[:32]}"

    def _parse(self, path: Path, content: object) -> OldChunk:
        with path.open("rb") as file:
            rows, vectors = json.loads(file.readline()), np.load(file)
        if sum(row["vectors"] for row in rows) != len(vectors):
            raise ValueError("The rows and the vectors do not go together.")
        return rows, {"vectors": vectors}


class OldLabels(_OldFiles):
    """A teacher's soft labels, in files that are named for the place of their first example."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def _file(self, number: int, content: object) -> Path:
        return self._folder / f"{number * _LABELS_A_FILE}.safetensors"

    def _parse(self, path: Path, content: object) -> OldChunk | None:
        stored = load_file(path)
        if len(stored["ends"]) != len(cast(Sized, content)):  # the last chunk of a run that labelled another number
            return None
        arrays = {"soft_labels": stored["beliefs"], "ends": stored["ends"], "vectors": stored["vectors"]}
        return {"seconds": stored["seconds"].item()}, arrays


class OldFeatures(_OldFiles):
    """A teacher's features, in numbered files whose metadata has the count of rows and the seconds."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def _file(self, number: int, content: object) -> Path:
        return self._folder / f"{number}.safetensors"

    def _parse(self, path: Path, content: object) -> OldChunk:
        with safe_open(path, framework="np") as file:
            metadata = file.metadata()
        return {"rows": int(metadata["rows"]), "seconds": float(metadata["seconds"])}, load_file(path)


def _old_settings(settings: Stored) -> Stored | None:
    """Return the settings as the journal digested them, or None if a key that was added since changes predictions."""
    old = {key: settings[key] for key in _SETTINGS}
    for section, keys in _SECTIONS.items():
        old[section] = {key: settings[section][key] for key in keys.split()}
    return old if _predict_alike(old, settings) else None


def _predict_alike(old: Stored, new: Stored) -> bool:
    """Return whether two sets of settings give the same predictions. A key that `old` lacks has its default."""
    first, second = (HeadSettings.model_validate(each).model_dump(exclude={"data"}) for each in (old, new))
    return first == second
