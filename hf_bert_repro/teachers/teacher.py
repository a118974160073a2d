"""Define what a student may ask of its teacher. Nothing outside this package knows how a teacher is built."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from hf_bert_repro.corpus.store import CorpusStore
from hf_bert_repro.devices.runtime import Runtime
from hf_bert_repro.inference.trained_rows import TrainedRows
from hf_bert_repro.locate import StrPath
from hf_bert_repro.objectives.teacher_features import TaughtRows
from hf_bert_repro.recipe.pretrain import TeacherSettings
from hf_bert_repro.tasks.catalogue import Task
from hf_bert_repro.tasks.encoding.distillation_targets import DistillationTargets, SoftLabel
from hf_bert_repro.tasks.encoding.head import Head
from hf_bert_repro.tasks.examples import Example
from hf_bert_repro.tokenization.tokenizer import WordPieces


class TeacherShape(NamedTuple):
    width: int
    layers: int
    max_length: int
    reads_pairs: bool
    is_plain: bool  # false for one of the paper's ablations


class Labeller(Protocol):
    def __call__(self, examples: Sequence[Example]) -> tuple[list[SoftLabel], NDArray[np.float16]]:
        """Return each example's soft label, and the [examples, width] means of their last hidden states."""


class StateReader(Protocol):
    """A reader of the teacher's hidden states at the tokens of a student, whose vocabulary it knows."""

    @property
    def precision(self) -> str: ...

    @property
    def embeddings(self) -> Tensor:
        """Return the teacher's [pieces, width] vector for each piece of the student's vocabulary."""

    def __call__(self, rows: TaughtRows, chosen: range, max_length: int) -> list[NDArray[np.float32]]:
        """Return the [length, width] states of each chosen row. The processes share the work."""


class Teacher(Protocol):
    """A teacher turns examples into soft labels and vectors, or a student's rows into aligned hidden states."""

    @property
    def name(self) -> StrPath:
        """Return its folder or Hub id, from which a student can borrow its vocabulary."""

    @property
    def shape(self) -> TeacherShape: ...

    @property
    def task(self) -> Task | None:
        """Return the task that it was fine-tuned for, if any."""

    def fingerprint(self) -> str:
        """Return a digest of its weights."""

    def inputs(self) -> dict[str, str]:
        """Return the fingerprints by which a manifest knows it."""

    def trained_rows(self) -> TrainedRows | None: ...

    def tokenizer(self) -> WordPieces: ...

    def embeddings(self) -> Tensor:
        """Return the [pieces, width] embeddings of its own vocabulary."""

    def head(self) -> Head:
        """Return how it reads and labels the examples of its task."""

    def labeller(self, targets: DistillationTargets, runtime: Runtime) -> Labeller: ...

    def state_reader(self, store: CorpusStore, layer: int, settings: TeacherSettings, runtime: Runtime) -> StateReader:
        """Return a reader of the states after `layer`, for a student with the vocabulary of `store`."""
