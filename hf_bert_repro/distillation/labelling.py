"""The stage in which a fine-tuned teacher labels examples. What it has done is kept on disk, a chunk at a time."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from hf_bert_repro import clock
from hf_bert_repro.devices.runtime import Runtime
from hf_bert_repro.errors import RunInterrupted
from hf_bert_repro.io.disk import replacing
from hf_bert_repro.progress import progress_bar
from hf_bert_repro.tasks.encoding.distillation_targets import SoftLabel
from hf_bert_repro.tasks.examples import Example
from hf_bert_repro.teachers.teacher import Labeller

VERSION = 1
_CHUNK = 256  # examples


@dataclass
class TeacherLabels:
    """The teacher's soft label and mean hidden state for each of the first so many examples."""

    soft_labels: list[SoftLabel] = field(default_factory=list)
    vectors: list[NDArray[np.float16]] = field(default_factory=list)
    seconds: float = 0  # that all attempts have spent on them

    def extend(self, chunk: dict[str, NDArray[Any]]) -> None:
        self.soft_labels += np.split(chunk["beliefs"], chunk["ends"][:-1])
        self.vectors += list(chunk["vectors"])
        self.seconds += chunk["seconds"].item()


def label_resumably(
    labeller: Labeller, examples: Sequence[Example], runtime: Runtime, folder: Path, most_seconds: float
) -> TeacherLabels:
    """Label as many examples as the time allows, and at least one chunk. Every process calls this."""
    labels = TeacherLabels()
    with runtime.stop_requested.listening(), progress_bar("Labelling" if runtime.is_main else None) as show:
        for first in range(0, len(examples), _CHUNK):
            if labels.soft_labels and labels.seconds >= most_seconds:
                break
            path, own = folder / f"{first}.safetensors", examples[first : first + _CHUNK]
            try:
                chunk = runtime.on_main(partial(_load, path)) or _label(labeller, own, runtime)
            except RunInterrupted:
                raise RunInterrupted(f"Stopped after labelling {first:,} examples. The same command resumes.") from None
            runtime.on_main(partial(_save, path, chunk))
            labels.extend(chunk)
            done = max(len(labels.soft_labels) / len(examples), labels.seconds / max(most_seconds, 1e-9))
            show(min(1, done), f"{len(labels.soft_labels):,} examples")
    return labels


def _label(labeller: Labeller, examples: Sequence[Example], runtime: Runtime) -> dict[str, NDArray[Any]]:
    began = clock.now()
    soft_labels, vectors = labeller(examples)
    return {
        "beliefs": np.concatenate(soft_labels, dtype=np.float32),
        "ends": np.cumsum([len(each) for each in soft_labels]),
        "vectors": vectors,
        "seconds": np.array([runtime.gather(clock.now() - began)[0]]),
    }


def _load(path: Path) -> dict[str, NDArray[Any]] | None:
    with suppress(OSError, SafetensorError):  # absent or cut short, so it is made again
        return load_file(path)
    return None


def _save(path: Path, chunk: dict[str, NDArray[Any]]) -> None:
    with replacing(path) as draft:
        path.parent.mkdir(parents=True, exist_ok=True)
        save_file(chunk, draft)
