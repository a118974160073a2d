"""The stage in which a fine-tuned teacher labels examples. What it has done is kept on disk, a chunk at a time."""

import math
import time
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
from torch import Tensor, nn

from hf_bert_repro.batch import Batch
from hf_bert_repro.errors import RunInterrupted
from hf_bert_repro.io.disk import replacing
from hf_bert_repro.progress import progress_bar
from hf_bert_repro.runs.inference import BATCH_SIZE
from hf_bert_repro.tasks.head import inputs
from hf_bert_repro.tasks.lesson import Belief, Lesson
from hf_bert_repro.training.runtime import Runtime

VERSION = 1
_CHUNK = 256  # examples
_TOKENS_AT_ONCE = 640  # on a CPU, where a layer's activations then stay in the cache


@dataclass
class Labels:
    """For the first so many examples: the teacher's beliefs, and the mean of its last hidden states."""

    beliefs: list[Belief] = field(default_factory=list)
    vectors: list[NDArray[np.float16]] = field(default_factory=list)
    seconds: float = 0  # that all attempts have spent on them

    def extend(self, chunk: dict[str, NDArray[Any]]) -> None:
        self.beliefs += np.split(chunk["beliefs"], chunk["ends"][:-1])
        self.vectors += list(chunk["vectors"])
        self.seconds += chunk["seconds"].item()


@dataclass
class Labeller:
    network: nn.Module
    lesson: Lesson
    runtime: Runtime

    def label(self, examples: Sequence[Any]) -> Labels:
        """All of a few examples, with nothing kept on disk."""
        labels = Labels()
        labels.extend(self._chunk(examples))
        return labels

    def label_resumably(self, examples: Sequence[Any], folder: Path, most_seconds: float) -> Labels:
        """As many as the time allows, and at least one chunk. Every process calls this."""
        labels, runtime = Labels(), self.runtime
        with runtime.stop_requested.listening(), progress_bar("Labelling" if runtime.is_main else None) as show:
            for first in range(0, len(examples), _CHUNK):
                if labels.beliefs and labels.seconds >= most_seconds:
                    break
                path = folder / f"{first}.safetensors"
                try:
                    chunk = runtime.on_main(partial(_load, path)) or self._chunk(examples[first : first + _CHUNK])
                except RunInterrupted:
                    raise RunInterrupted(
                        f"Stopped after labelling {first:,} examples. The same command resumes."
                    ) from None
                runtime.on_main(partial(_save, path, chunk))
                labels.extend(chunk)
                done = max(len(labels.beliefs) / len(examples), labels.seconds / max(most_seconds, 1e-9))
                show(min(1, done), f"{len(labels.beliefs):,} examples")
        return labels

    def outputs(self, model: nn.Module, batch: Batch) -> dict[str, Tensor]:
        result, real = model(**inputs(batch), output_hidden_states=True), batch["attention_mask"][..., None]
        means = (result.hidden_states[-1] * real).sum(1) / real.sum(1)
        return {name: getattr(result, name).float() for name in self.lesson.head.output_names} | {"vectors": means}

    def _chunk(self, examples: Sequence[Any]) -> dict[str, NDArray[Any]]:
        began, rows = time.monotonic(), self.lesson.head.encode(examples)
        size = BATCH_SIZE
        if self.runtime.device.type == "cpu":
            size = min(size, math.ceil(_TOKENS_AT_ONCE / rows.lengths().mean()))
        found = self.runtime.collect(self.network, self, rows, batch_size=size, order=rows.longest_first())
        beliefs = self.lesson.beliefs(examples, rows, found)
        return {
            "beliefs": np.concatenate(beliefs, dtype=np.float32),
            "ends": np.cumsum([len(belief) for belief in beliefs]),
            "vectors": np.array([found["vectors"][own.start] for own in rows.rows_by_owner()], np.float16),
            "seconds": np.array([self.runtime.gather(time.monotonic() - began)[0]]),
        }


def _load(path: Path) -> dict[str, NDArray[Any]] | None:
    with suppress(OSError, SafetensorError):  # absent or cut short, so it is made again
        return load_file(path)
    return None


def _save(path: Path, chunk: dict[str, NDArray[Any]]) -> None:
    with replacing(path) as draft:
        path.parent.mkdir(parents=True, exist_ok=True)
        save_file(chunk, draft)
