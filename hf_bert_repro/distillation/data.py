"""Gather a student's data: the user's labels, the teacher's soft labels, and rows held out from both."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from hf_bert_repro.console import warn
from hf_bert_repro.errors import UserError
from hf_bert_repro.inference.running import match_head
from hf_bert_repro.locate import refuse_setfit
from hf_bert_repro.recipe.finetune import DataSettings, FinetuneRecipe, HeadSettings
from hf_bert_repro.record import DataRecord
from hf_bert_repro.tasks.catalogue import Task, find_task
from hf_bert_repro.tasks.data.reading import Reading, ReadOptions
from hf_bert_repro.tasks.data.sources import find_sources
from hf_bert_repro.tasks.data.splits import Split, read_split
from hf_bert_repro.tasks.encoding.distillation_targets import DistillationTargets, SoftLabel
from hf_bert_repro.tasks.encoding.head import Head
from hf_bert_repro.tasks.encoding.vocabulary import Vocabulary
from hf_bert_repro.tasks.examples import Example
from hf_bert_repro.tasks.kind import kind_of
from hf_bert_repro.tasks.training_data import TrainingData, TrainingFiles, read_training_data
from hf_bert_repro.teachers.teacher import Teacher
from hf_bert_repro.tokenization.tokenizer import WordPieces

_LEAST_LABELLED_SHARE = 0.25  # the user's rows are repeated until they are this share of an epoch
_MOST_REPEATS = 4
MOST_HELD_OUT = 1000  # examples that judge label propagation, or the student's agreement with its teacher

Vector = NDArray[np.float16]


def agreement_count(unlabelled: int) -> int:
    """Return how many of the first examples score a student's agreement with its teacher, where there are no labels."""
    return min(MOST_HELD_OUT, unlabelled // 10)


def targets_for(task: Task, head: Head) -> DistillationTargets:
    if (targets := kind_of(task).distillation_targets) is None:
        raise UserError(f"A model for {task.name} cannot be distilled. Fine-tune a small model on it directly.")
    return targets(head)


def teacher_task(teacher: Teacher, name: str | None) -> Task:
    """Return the task to distil. `name` is for a teacher from elsewhere whose head does not settle it."""
    if (own := teacher.task) is None:
        refuse_setfit(teacher.name)
        raise UserError(
            f"{teacher.name} is not fine-tuned for a task, so it has no labels to give. "
            "Fine-tune it first, or use `adapt`. To learn its features, use `pretrain --teacher`."
        )
    if (task := find_task(name or own.name)).kind_name != own.kind_name:
        raise UserError(f"{teacher.name} has no trained head for {task.name}. Leave out --task.")
    return task


@dataclass(frozen=True)
class LabelledText:
    """Examples with a model's labels and vectors. The first `real` are the user's, and the rest are made up."""

    examples: Sequence[Example]
    soft_labels: Sequence[SoftLabel]
    vectors: Sequence[Vector]
    real: int

    def without_first(self, count: int) -> "LabelledText":
        return LabelledText(self.examples[count:], self.soft_labels[count:], self.vectors[count:], self.real - count)

    def without_made_up(self) -> "LabelledText":
        return LabelledText(
            self.examples[: self.real], self.soft_labels[: self.real], self.vectors[: self.real], self.real
        )


@dataclass(frozen=True)
class DistillationData:
    """The student's training rows."""

    examples: list[Example]  # without labels
    soft_labels: list[SoftLabel]
    vectors: list[Vector | None]  # the teacher's, where it has read the example
    scored: TrainingData  # the user's labels or, where there are none, the teacher's


@dataclass(frozen=True)
class DistillationTask:
    """A fine-tuned teacher, the way in which its outputs become targets, and any labelled data for its task."""

    task: Task
    teacher: Teacher
    targets: DistillationTargets
    settings: DataSettings
    train: Split | None
    validation: list[Split]
    is_final: bool = False  # whether the student has been scored already, and now learns the held-out rows too

    @classmethod
    def read(cls, teacher: Teacher, task: Task, files: TrainingFiles, settings: DataSettings) -> "DistillationTask":
        """Read whichever labelled files there are, with the columns that the teacher was trained on."""
        known = teacher.head().settings.data
        if files.train is not None:
            data = read_training_data(task, files, settings, known)
            return cls.of(teacher, task, settings, data.train, data.validation)
        validation = []
        if files.validation is not None:
            for name, paths in find_sources(task, files.validation, ("validation",), file_is="validation").items():
                validation.append(read_split(task, name, paths, settings, known).require_labels())
        return cls.of(teacher, task, settings, None, validation)

    @classmethod
    def of(
        cls, teacher: Teacher, task: Task, settings: DataSettings, train: Split | None, validation: list[Split]
    ) -> "DistillationTask":
        head = teacher.head()
        if obstacle := targets_for(task, head).obstacle:
            raise UserError(f"{teacher.name} cannot be distilled: {obstacle}. Fine-tune a small model directly.")
        labelled = [train, *validation] if train else validation
        head = match_head(head, teacher.name, labelled) if labelled else head.for_task(task)
        if head.settings.name is None:  # so it saved no columns, and only the data says whether it reads pairs
            texts = settings.model_dump(include={"text_column", "more_text_columns", "pair_column"})
            head = head.with_settings(data=labelled[0].columns if labelled else DataSettings(**texts))
        return cls(task, teacher, targets_for(task, head), settings, train, validation)

    @property
    def labelled(self) -> list[Split]:
        return [self.train, *self.validation] if self.train else self.validation

    @property
    def teachable(self) -> list[Example]:
        """Return the training examples whose label the model could give."""
        return list(filter(self.targets.is_teachable, self.train.examples)) if self.train else []

    def reading(self) -> Reading:
        """Return the way to read a table of unlabelled examples."""
        return Reading(ReadOptions(self.task, self.settings, self.targets.head.settings.data, labelled=False))

    def student_head(self, tokenizer: WordPieces, recipe: FinetuneRecipe) -> Head:
        """Return a head that reads text as the teacher does, but with no document as context."""
        teacher = self.targets.head
        own = {"document_context": False, "null_threshold": recipe.task.null_threshold}
        own["calibrate"] = recipe.task.calibrate and bool(self.validation)  # only real labels can calibrate it
        changes = {"name": self.task.name, "max_length": recipe.training.max_length}
        changes |= {"task": teacher.settings.task.model_copy(update=own)}
        settings: HeadSettings = teacher.settings.model_copy(update=changes)
        if self.train:
            settings = settings.model_copy(update={"data": self.train.columns})
        return kind_of(self.task).head(Vocabulary.of(tokenizer), settings, teacher.labels, teacher.multi_label)

    def student_data(self, text: LabelledText, own_vectors: Sequence[Vector | None] = ()) -> DistillationData:
        """Join the examples that the teacher labelled to the user's rows. With no real labels, hold some out.

        `own_vectors` has the teacher's vectors for the user's rows, if they are known.
        """
        targets, validation, real = self.targets, self.validation, text.real
        guessed = [
            targets.with_gold(each, targets.gold_of(each, own))
            for each, own in zip(text.examples[:real], text.soft_labels, strict=False)
        ]
        held = 0 if validation or self.is_final else agreement_count(real)
        split = Split("train", [], guessed[held:], ReadOptions(self.task))
        if held:
            validation = [replace(split, name="validation", examples=guessed[:held])]
        own = self.teachable
        if self.train and (left_out := len(self.train.examples) - len(own)):
            warn(f"Labelled examples that are left out because the model could not give their label: {left_out:,}.")
        # Real text is repeated to weigh about as much as made-up text, whose labels are less sure.
        made_up = len(text.examples) - real
        rows = [*range(held, real)] * int(np.clip(made_up // max(1, real), 1, _MOST_REPEATS))
        rows += range(real, real + made_up)
        share = _LEAST_LABELLED_SHARE / (1 - _LEAST_LABELLED_SHARE)
        repeats = max(1, round(share * (real + made_up / 2) / max(1, len(own))))
        scored = TrainingData(self.task, self.train or split, validation, self.settings)
        return DistillationData(
            [*(text.examples[row] for row in rows), *[targets.with_gold(example, None) for example in own] * repeats],
            [*(text.soft_labels[row] for row in rows), *list(map(targets.certain, own)) * repeats],
            [*(text.vectors[row] for row in rows), *(list(own_vectors) or [None] * len(own)) * repeats],
            replace(scored, model_labelled=bool(held), has_baselines=bool(self.train and self.validation)),
        )

    def record(self, names: Sequence[str], model_labelled: int, made_up: int) -> DataRecord:
        record = DataRecord(names=[])
        if self.labelled:
            record = TrainingData(self.task, self.labelled[0], self.labelled[1:], self.settings).record()
        counts = record.counts | {"model-labelled examples": model_labelled}
        if made_up:
            counts["made-up examples"] = made_up
        return record.model_copy(update={"names": list(dict.fromkeys([*record.names, *names])), "counts": counts})
