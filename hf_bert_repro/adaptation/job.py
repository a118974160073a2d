"""Hold what all the stages of `adapt` are given, and the facts that follow from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from hf_bert_repro.distillation.frozen import FrozenEncoder
from hf_bert_repro.distillation.names import NameModel
from hf_bert_repro.distillation.students import (
    Student,
    best_first,
    reads_single_texts,
)
from hf_bert_repro.finetuning.validation import validation_rows
from hf_bert_repro.inference.stored import StoredModel
from hf_bert_repro.inference.trained_rows import TrainedRows
from hf_bert_repro.recipe.base import Overrides
from hf_bert_repro.tasks.data.splits import Split
from hf_bert_repro.tasks.encoding.distillation_targets import DistillationTargets
from hf_bert_repro.tasks.examples import Example
from hf_bert_repro.tasks.metrics.unseen import UnseenRows
from hf_bert_repro.tasks.training_data import TrainingData
from hf_bert_repro.teachers.opening import as_teacher


@dataclass(frozen=True, kw_only=True)
class AdaptJob:
    """The inputs are read once. `changes` apply to each stage that learns the task."""

    data: TrainingData
    unlabelled: Sequence[Example]
    source_names: Sequence[str]
    teacher: StoredModel  # before it is tuned
    targets: DistillationTargets
    student: Student | None  # None if the budget has no room for one
    changes: Overrides
    seed: int | None
    is_auto: bool  # whether the teacher is kept if the students fall short of it
    judged: int  # so many of the first unlabelled examples are held out, to judge the students on
    frozen: FrozenEncoder | None  # the teacher before it is tuned, if the task has one output for a whole text
    names: NameModel | None  # if it has single texts with one class each

    @property
    def has_labels(self) -> bool:
        return self.names is None or self.names.has_labels

    @property
    def has_text(self) -> bool:
        """Return whether there is text to distil on, real or made up."""
        return bool(self.unlabelled) or (self.data.settings.augment and reads_single_texts(self.targets))

    @property
    def from_embeddings(self) -> bool:
        return self.student is not None and self.student.starts_from_embeddings(self.targets, self.data.settings)

    @cached_property
    def texts(self) -> list[Example]:
        """Return the examples whose text a student may learn from."""
        return best_first(self.data.train.examples if self.has_labels else (), self.unlabelled[self.judged :])

    @cached_property
    def obstacle(self) -> str | None:
        """Return why no student is tried. One that the user named is refused instead."""
        if self.student is None:
            return "On this machine, a student needs a longer --time-budget."
        return self.student.obstacle(as_teacher(self.teacher), self.texts) if self.is_auto else None

    @cached_property
    def inherited(self) -> TrainedRows:
        """Return the rows that either starting model was trained on. All stages are scored without them."""
        student = self.student.model if self.student else None
        return TrainedRows().joined(self.teacher.trained_rows(), student.trained_rows() if student else None)

    @cached_property
    def seen(self) -> TrainedRows:
        return TrainedRows.of(self.data.train.examples).joined(self.inherited)

    @cached_property
    def scored(self) -> UnseenRows | None:
        return validation_rows(self.data, self.seen)[0] if self.data.validation else None

    @cached_property
    def split(self) -> Split:
        """Return the rows on which the models are scored or, if there are none, timed."""
        if self.scored:
            return self.scored.split
        return self.data.train if self.has_labels else self.data.learnt(self.data.train)
