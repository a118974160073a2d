"""What a distillation learns from: the user's labels, the teacher's, and rows held out from both."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hf_bert_repro.console import notice, warn
from hf_bert_repro.errors import UserError
from hf_bert_repro.io.files import printable
from hf_bert_repro.io.tables import Data, data_name
from hf_bert_repro.locate import StrPath, public_name
from hf_bert_repro.recipe.finetune import DataSettings, FinetuneRecipe, HeadSettings
from hf_bert_repro.record import DataRecord
from hf_bert_repro.runs.inference import match_head
from hf_bert_repro.runs.labelling import Labeller, Labels
from hf_bert_repro.runs.stored import StoredModel
from hf_bert_repro.runs.trained_rows import read_trained_rows, row_digest
from hf_bert_repro.tasks.catalogue import Task, find_task
from hf_bert_repro.tasks.head import Head
from hf_bert_repro.tasks.lesson import Belief, Lesson
from hf_bert_repro.tasks.reading import Reading
from hf_bert_repro.tasks.sources import find_sources
from hf_bert_repro.tasks.splits import Split, read_split
from hf_bert_repro.tasks.training_data import TrainingData, TrainingFiles, read_training_data

_LEAST_LABELLED_SHARE = 0.25  # of an epoch; the user's rows are repeated to reach it
_MOST_HELD_OUT = 1000  # examples that judge smoothing, or the student's agreement with its teacher
_MOST_KNOWN = 2000  # labelled examples that take part in smoothing; from more, the teacher has learnt what they can add


def lesson_for(task: Task, head: Head) -> Lesson:
    if task.kind.lesson is None:
        raise UserError(f"A model for {task.name} cannot be distilled. Fine-tune a small model on it directly.")
    return task.kind.lesson(head)


@dataclass
class Course:
    """The teacher's task and head, and any labelled data for it."""

    task: Task
    lesson: Lesson
    train: Split | None
    validation: list[Split]

    @classmethod
    def read(cls, teacher: StoredModel, files: TrainingFiles, settings: DataSettings, name: str | None) -> "Course":
        """`name` is the task, for a teacher from elsewhere that does not say."""
        if (task := teacher.task) is None:
            raise UserError(
                f"{teacher.name} is not fine-tuned for a task, so it has no labels to give. "
                "Fine-tune it first, or use `adapt`. To learn its features, use `pretrain --teacher`."
            )
        own, task = task, find_task(name or task.name)
        if task.kind is not own.kind:
            raise UserError(f"{teacher.name} has no trained head for {task.name}. Leave out --task.")
        course = cls(task, lesson_for(task, head := teacher.head()), None, [])
        if obstacle := course.lesson.obstacle:
            raise UserError(f"{teacher.name} cannot be distilled: {obstacle}. Fine-tune a small model directly.")
        if files.train is not None:
            read = read_training_data(task, files, settings, head.settings.data)
            course.train, course.validation = read.train, read.validation
        elif files.validation is not None:
            sources = find_sources(task, files.validation, ("validation",), file_is="validation").items()
            splits = (read_split(task, name, paths, settings, head.settings.data) for name, paths in sources)
            course.validation = [split.require_labels() for split in splits]
        if course.labelled:
            match_head(head, teacher.name, course.labelled)
        else:
            head.start_scoring(task)
        if head.settings.name is None:  # so it saved no columns, and only the data says whether it reads pairs
            columns = (
                course.labelled[0].columns
                if course.labelled
                else DataSettings(text_column=settings.text_column, pair_column=settings.pair_column)
            )
            head.settings = head.settings.model_copy(update={"data": columns})
        trained = read_trained_rows(teacher.name) or set()
        if seen := sum(row_digest(example) in trained for split in course.validation for example in split.examples):
            warn(f"The teacher trained on {seen:,} held-out examples, which flatters the student. See --validation.")
        return course

    @property
    def labelled(self) -> list[Split]:
        return [*filter(None, [self.train]), *self.validation]

    @property
    def teachable(self) -> list[Any]:
        """The training examples whose label the model could give."""
        return list(filter(self.lesson.is_teachable, self.train.examples)) if self.train else []

    def reading(self, settings: DataSettings) -> Reading:
        """For tables of unlabelled examples."""
        return Reading(self.task, settings, self.lesson.head.settings.data, labelled=False)

    def student_head(self, tokenizer: Any, recipe: FinetuneRecipe) -> Head:
        """It reads text as the teacher does, but sentence by sentence. Only real labels can calibrate it."""
        teacher = self.lesson.head
        own = {"document_context": False, "null_threshold": recipe.task.null_threshold}
        own["calibrate"] = recipe.task.calibrate and bool(self.validation)
        settings = HeadSettings(
            name=self.task.name,
            max_length=recipe.training.max_length,
            task=teacher.settings.task.model_copy(update=own),
            thresholds=teacher.settings.thresholds,
            data=self.train.columns if self.train else teacher.settings.data,
        )
        return self.task.kind.head(tokenizer, settings, teacher.labels, multi_label=teacher.multi_label)

    def smooth(self, labels: Labels, labeller: Labeller) -> list[Belief]:
        """The teacher's beliefs, smoothed unless that does worse on held-out rows."""
        if not (self.lesson.smooths and self.validation and labels.beliefs):
            return labels.beliefs
        examples = self.validation[0].examples
        judges = examples[:: math.ceil(len(examples) / _MOST_HELD_OUT)]
        own = self.teachable
        known = own if len(own) <= _MOST_KNOWN else []
        seen = labeller.label([self.lesson.with_gold(example, None) for example in [*judges, *known]])
        held = seen.beliefs[: len(judges)]
        everything = [*labels.beliefs, *held, *map(self.lesson.certain, known)]
        smoothed = self.lesson.smoothed(everything, np.array(labels.vectors + seen.vectors), len(known))
        before, after = (
            np.mean(
                [self.lesson.gold_of(each, belief) == each.gold for each, belief in zip(judges, beliefs, strict=True)]
            )
            for beliefs in (held, smoothed[len(labels.beliefs) :][: len(judges)])
        )
        verdict = "kept" if after >= before else "not kept"
        notice(f"Smoothing labels over like texts takes held-out accuracy from {before:.1%} to {after:.1%}: {verdict}.")
        return smoothed[: len(labels.beliefs)] if after >= before else labels.beliefs

    def plan(self, examples: Sequence[Any], beliefs: Sequence[Belief]) -> "Syllabus":
        """`beliefs` are the teacher's, for `examples`."""
        lesson, validation = self.lesson, self.validation
        guessed = [
            lesson.with_gold(each, lesson.gold_of(each, own)) for each, own in zip(examples, beliefs, strict=True)
        ]
        held = 0 if validation else min(_MOST_HELD_OUT, len(examples) // 10)
        split = Split("train", [], guessed[held:], Reading(self.task))
        if held:
            validation = [replace(split, name="validation", examples=guessed[:held])]
        own = self.teachable
        if self.train and (left_out := len(self.train.examples) - len(own)):
            warn(f"Labelled examples that are left out because the model could not give their label: {left_out:,}.")
        repeats = max(1, round(_LEAST_LABELLED_SHARE / (1 - _LEAST_LABELLED_SHARE) * len(guessed) / max(1, len(own))))
        return Syllabus(
            [*examples[held:], *[lesson.with_gold(example, None) for example in own] * repeats],
            [*beliefs[held:], *list(map(lesson.certain, own)) * repeats],
            TrainingData(self.task, self.train or split, validation),
        )

    def record(self, names: Sequence[str], model_labelled: int) -> DataRecord:
        record = TrainingData(self.task, self.labelled[0], self.labelled[1:]).record() if self.labelled else None
        record = record or DataRecord(names=[])
        counts = record.counts | {"model-labelled examples": model_labelled}
        return record.model_copy(update={"names": list(dict.fromkeys([*record.names, *names])), "counts": counts})


@dataclass
class Syllabus:
    examples: list[Any]  # without labels
    beliefs: list[Belief]
    scored: TrainingData  # the user's labels or, where there are none, the teacher's


def lesson_flags(
    teacher: StrPath, student: StrPath, unlabelled: Sequence[Data], files: TrainingFiles, budget: float
) -> list[str]:
    """Those that repeat `distill` or `adapt`, with no local path in them."""
    named = [("teacher", public_name(teacher)), ("student", public_name(student)), ("time-budget", f"{budget:g}")]
    named += [(flag, data_name(data)) for flag, data in files._asdict().items() if data is not None]
    named += [("unlabelled", data_name(source)) for source in unlabelled]
    return [part for flag, value in named for part in (f"--{flag}", printable(value))]
