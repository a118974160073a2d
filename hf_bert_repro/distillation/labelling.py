"""Have a fine-tuned teacher label examples, and keep its labels on disk a chunk at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from hf_bert_repro import clock
from hf_bert_repro.devices.runtime import Runtime
from hf_bert_repro.errors import RunInterrupted
from hf_bert_repro.migrations.chunks import OldLabels
from hf_bert_repro.progress import progress_bar
from hf_bert_repro.runs.cache import Chunk, ChunkCache
from hf_bert_repro.tasks.encoding.distillation_targets import SoftLabel
from hf_bert_repro.tasks.examples import Example
from hf_bert_repro.teachers.teacher import Labeller

VERSION = 1
_CHUNK = 256  # examples


@dataclass
class TeacherLabels:
    """The teacher's soft label and mean hidden state for each example that it had time to label."""

    soft_labels: list[SoftLabel] = field(default_factory=list)
    vectors: list[NDArray[np.float16]] = field(default_factory=list)
    seconds: float = 0  # that all attempts have spent on them

    def extend(self, chunk: Chunk) -> None:
        self.soft_labels += np.split(chunk.arrays["soft_labels"], chunk.arrays["ends"][:-1])
        self.vectors += list(chunk.arrays["vectors"])
        self.seconds += chunk.values["seconds"]


def label_resumably(
    labeller: Labeller, examples: Sequence[Example], runtime: Runtime, folder: Path, most_seconds: float
) -> TeacherLabels:
    """Label as many examples as the time allows, and at least one chunk. Every process calls this."""
    labels, cache = TeacherLabels(), ChunkCache(folder, OldLabels(folder))
    with runtime.stop_requested.listening(), progress_bar("Labelling" if runtime.is_main else None) as show:
        for number, first in enumerate(range(0, len(examples), _CHUNK)):
            if labels.soft_labels and labels.seconds >= most_seconds:
                break
            own = examples[first : first + _CHUNK]
            content, make = [example.content for example in own], partial(_label, labeller, own, runtime)
            try:
                labels.extend(cache.fetch(number, content, make, runtime.on_main))
            except RunInterrupted:
                raise RunInterrupted(f"Stopped after labelling {first:,} examples. The same command resumes.") from None
            done = max(len(labels.soft_labels) / len(examples), labels.seconds / max(most_seconds, 1e-9))
            show(min(1, done), f"{len(labels.soft_labels):,} examples")
    return labels


def _label(labeller: Labeller, examples: Sequence[Example], runtime: Runtime) -> Chunk:
    began = clock.now()
    soft_labels, vectors = labeller(examples)
    arrays = {
        "soft_labels": np.concatenate(soft_labels, dtype=np.float32),
        "ends": np.cumsum([len(each) for each in soft_labels]),
        "vectors": vectors,
    }
    return Chunk({"seconds": runtime.gather(clock.now() - began)[0]}, arrays)
