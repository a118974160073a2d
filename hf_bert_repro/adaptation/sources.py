"""Read what `adapt` learns from: labelled rows, the names of the classes or both."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from hf_bert_repro.checkpoint.trained_length import trained_length
from hf_bert_repro.devices.runtime import Runtime
from hf_bert_repro.distillation.frozen import FrozenEncoder
from hf_bert_repro.distillation.names import NameModel, with_classes
from hf_bert_repro.distillation.unlabelled import read_unlabelled
from hf_bert_repro.errors import UserError
from hf_bert_repro.inference.stored import StoredModel
from hf_bert_repro.io.tables import Data
from hf_bert_repro.labelling.classes import Classes
from hf_bert_repro.recipe.finetune import DataSettings
from hf_bert_repro.tasks.catalogue import Task
from hf_bert_repro.tasks.data.reading import Reading, ReadOptions
from hf_bert_repro.tasks.data.sources import find_sources
from hf_bert_repro.tasks.data.splits import NoLabels, Split, read_split
from hf_bert_repro.tasks.encoding.distillation_targets import DistillationTargets, SequenceTargets
from hf_bert_repro.tasks.examples import Example, Text
from hf_bert_repro.tasks.training_data import TrainingData, TrainingFiles, read_training_data

_MOST_LABELS = 1000  # from more, the teacher has learnt what the names could add
_FROZEN_LENGTH = 256


@dataclass(frozen=True)
class Sources:
    data: TrainingData  # with no labels, its training rows are the names of the classes
    classes: Classes | None
    texts: Sequence[Data]
    pool: list[Example] | None = None  # the unlabelled examples, which are read at once if there are no labels

    @classmethod
    def read(
        cls, task: Task, files: TrainingFiles, texts: Sequence[Data], classes: Classes | None, settings: DataSettings
    ) -> "Sources":
        if classes is None:
            return cls(read_training_data(task, files, settings), None, texts)
        if files.train is None:
            return cls._of_names(task, files, texts, classes, settings)
        try:
            data = read_training_data(task, files, settings)
        except NoLabels:
            return cls._of_names(task, files, [files.train, *texts], classes, settings)
        whole = data.whole or data.train
        if whole.multi_label or whole.columns.pair_column:
            raise UserError(f"--classes is for single texts with one class each, which {whole.location} does not hold.")
        classes = _checked(classes, data.splits)
        train = with_classes(data.train, classes)
        return cls(replace(data, train=train, whole=data.whole and with_classes(data.whole, classes)), classes, texts)

    @classmethod
    def _of_names(
        cls, task: Task, files: TrainingFiles, texts: Sequence[Data], classes: Classes, settings: DataSettings
    ) -> "Sources":
        found = (
            {}
            if files.validation is None
            else find_sources(task, files.validation, ("validation",), file_is="validation")
        )
        validation = [read_split(task, name, paths, settings).require_labels() for name, paths in found.items()]
        classes = _checked(classes, validation)
        if not (pool := read_unlabelled(texts, None, Reading(ReadOptions(task, settings, labelled=False)), validation)):
            raise UserError("With no labels, the classes are learnt from your text. Give some with --unlabelled.")
        rows = [Text(text, label=name) for name, text in zip(classes.names, classes.texts(), strict=True)]
        train = with_classes(Split("train", [], rows, ReadOptions(task, settings)), classes)
        return cls(TrainingData(task, train, validation, settings), classes, texts, pool)

    @property
    def has_labels(self) -> bool:
        return self.pool is None

    def unlabelled(self, targets: DistillationTargets) -> list[Example]:
        if self.pool is not None:
            return self.pool
        data = self.data
        reading = Reading(ReadOptions(data.task, data.settings, data.train.columns, labelled=False))
        return read_unlabelled(self.texts, targets, reading, data.splits)

    def voters(
        self, teacher: StoredModel, targets: DistillationTargets, pool: Sequence[Example], runtime: Runtime
    ) -> tuple[FrozenEncoder | None, NameModel | None]:
        """Return the frozen teacher and the model of the names, each if it suits the task."""
        if not (isinstance(targets, SequenceTargets) and (self.data.settings.augment or self.classes)):
            return None, None
        length = min(_FROZEN_LENGTH, trained_length(teacher.config))
        are_few = len(self.data.train.examples) <= _MOST_LABELS
        first = [example for split in self.data.splits for example in split.examples] if are_few else []
        frozen = FrozenEncoder(teacher, targets.head.with_settings(max_length=length), runtime, first)
        if not (targets.propagates and targets.reads_prose and (are_few or self.classes)):
            return frozen, None
        return frozen, NameModel(self.classes or Classes.of_labels(targets.head.labels), frozen, pool, self.has_labels)


def _checked(classes: Classes, splits: Sequence[Split]) -> Classes:
    for split in splits:
        classes = classes.checked_against(split.label_counts(), split.location)
    return classes
