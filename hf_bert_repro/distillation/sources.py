"""Gather what `adapt` learns from: labelled rows, the names of the classes or both, and a teacher that suits them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from hf_bert_repro import __version__
from hf_bert_repro.checkpoint.trained_length import trained_length
from hf_bert_repro.devices.runtime import Runtime
from hf_bert_repro.distillation.frozen import FrozenEncoder
from hf_bert_repro.distillation.names import NameModel, with_classes
from hf_bert_repro.distillation.plan import MachineNote
from hf_bert_repro.distillation.students import Student, machine_rate
from hf_bert_repro.distillation.unlabelled import read_unlabelled
from hf_bert_repro.errors import UserError
from hf_bert_repro.inference.stored import StoredModel
from hf_bert_repro.io.tables import Data
from hf_bert_repro.labelling.classes import Classes
from hf_bert_repro.locate import model_folder
from hf_bert_repro.recipe.finetune import DataSettings
from hf_bert_repro.tasks.catalogue import Task
from hf_bert_repro.tasks.data.reading import Reading, ReadOptions
from hf_bert_repro.tasks.data.sources import find_sources
from hf_bert_repro.tasks.data.splits import NoLabels, Split, read_split
from hf_bert_repro.tasks.encoding.distillation_targets import DistillationTargets, SequenceTargets
from hf_bert_repro.tasks.examples import Example, Text
from hf_bert_repro.tasks.training_data import TrainingData, TrainingFiles, read_training_data
from hf_bert_repro.teachers.choice import choose_sentence_encoder, choose_teacher

_TUNING_SHARE = 0.3  # of the budget, in which a teacher must be able to learn the rows
_MOST_LABELS = 1000  # from more, the teacher has learnt what the names could add
_FROZEN_LENGTH = 256
_FROZEN_SHARE = 0.08  # of the budget, at the peak rate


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


def frozen_tokens(teacher: StoredModel, seconds: float, runtime: Runtime) -> float:
    """Return the tokens of unlabelled text that the frozen teacher may read in a run of this length."""
    weights = 12 * teacher.config.num_hidden_layers * teacher.config.hidden_size**2
    return _FROZEN_SHARE * seconds * machine_rate(runtime) / (2 * weights)


def choose_for(read: Sources, student: Student, seconds: float, runtime: Runtime) -> dict[str, str]:
    """Return a teacher and the reason for it. The choice depends on a timing, so it is made once for each machine."""
    data, width = read.data, student.least_teacher_width
    if read.classes:
        name = choose_sentence_encoder(read.pool or data.train.examples)
        return {
            "teacher": name,
            "reason": "it knows the text's language, and a sentence encoder can match texts to names",
        }
    note = MachineNote(runtime, "teacher", __version__, data.task.name, data.fingerprints(), seconds, width)
    if not (choice := note.read()):
        name, reason = choose_teacher(data.train, _TUNING_SHARE * seconds, runtime, data.validation, width)
        note.write(choice := {"teacher": name, "reason": reason})
    return choice


def open_chosen(name: str) -> StoredModel:
    """Open the teacher that was chosen for the user, who may never have heard of it."""
    try:
        model_folder(name, weights=False)
    except UserError as error:
        raise UserError(
            f"`adapt` chose {name} as its teacher, but cannot get it. {error} "
            "Or copy any encoder's folder to this machine, and name it with --teacher FOLDER."
        ) from error
    return StoredModel(name)


def _checked(classes: Classes, splits: Sequence[Split]) -> Classes:
    for split in splits:
        classes = classes.checked_against(split.label_counts(), split.location)
    return classes
