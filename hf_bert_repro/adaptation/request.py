"""Turn the arguments of `adapt` into its job, with the choices that suit the data and the machine."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from hf_bert_repro import __version__
from hf_bert_repro.adaptation.job import AdaptJob
from hf_bert_repro.adaptation.smaller_teacher import CutModel
from hf_bert_repro.adaptation.sources import Sources
from hf_bert_repro.devices.runtime import Runtime
from hf_bert_repro.distillation.data import targets_for
from hf_bert_repro.distillation.names import readable_count, rough_tokens
from hf_bert_repro.distillation.plan import MachineNote
from hf_bert_repro.distillation.selection import judged_count
from hf_bert_repro.distillation.students import (
    AUTO,
    NO_STUDENT,
    TINY,
    Student,
    machine_rate,
    reads_single_texts,
    suitable_size,
)
from hf_bert_repro.errors import UserError
from hf_bert_repro.inference.encoder import open_encoder
from hf_bert_repro.inference.stored import StoredModel
from hf_bert_repro.io.tables import data_name
from hf_bert_repro.locate import StrPath, model_folder, public_name
from hf_bert_repro.recipe.base import Overrides
from hf_bert_repro.recipe.finetune import FinetuneRecipe
from hf_bert_repro.tasks.encoding.distillation_targets import DistillationTargets
from hf_bert_repro.tasks.examples import Example
from hf_bert_repro.tasks.training_data import TrainingData
from hf_bert_repro.teachers.choice import check_language, choose_sentence_encoder, choose_teacher
from hf_bert_repro.teachers.opening import as_teacher
from hf_bert_repro.tokenization.unigram_cut import is_unigram
from hf_bert_repro.training.budget import Workload

_TUNING_SHARE = 0.3  # of the budget, in which a teacher must be able to learn the rows
_FROZEN_SHARE = 0.08  # of the budget at the peak rate, in which the frozen teacher reads unlabelled text
_LABELLING_SHARE, _FEWEST_LABELLED = 0.3, 1000  # a student is tried if so many examples can be read in that share


@dataclass(frozen=True, kw_only=True)
class Request:
    teacher: StrPath | None
    student: Student  # `tiny` stands for `auto`
    is_auto: bool
    planned: Workload  # the choices of the run that --plan repeats
    draft: FinetuneRecipe
    changes: Overrides
    seed: int | None
    allow_pickle: bool
    runtime: Runtime

    @property
    def seconds(self) -> float:
        return self.draft.training.time_limit or 0

    def job(self, read: Sources, earlier: dict[str, str] | None) -> tuple[AdaptJob, dict[str, str]]:
        """Return the job and its choices. A run that has begun keeps its `earlier` ones."""
        data, choices = read.data, dict(earlier or {})
        if self.teacher is None and "teacher" not in choices:
            choices |= self._choose_teacher(read)
        teacher = open_encoder(self.teacher, self.allow_pickle) if self.teacher else _open_chosen(choices["teacher"])
        targets = self._targets(data, teacher, choices)
        examples = read.unlabelled(targets)
        check_language(teacher.name, teacher.tokenizer(), data.train.examples, "labelled rows", "--teacher")
        check_language(teacher.name, teacher.tokenizer(), examples, "unlabelled text", "--teacher")
        # A teacher that the user names may be meant for other languages too.
        if earlier is None and self.teacher is None and is_unigram(teacher.tokenizer()):
            choices["vocabulary"] = "cut"
        if "vocabulary" in choices:
            rows = [*(example for split in data.splits for example in split.examples), *examples]
            teacher = CutModel(
                teacher, [*(read.classes.texts() if read.classes else ()), *(each.prose for each in rows)]
            )
            targets = self._targets(data, teacher, choices)
        if earlier is None:
            choices |= self._choose_student(teacher, reads_single_texts(targets), examples)
            choices["judged examples"] = str(judged_count(len(examples)))
            choices["frozen examples"] = str(
                self.planned.rows or readable_count(examples, self._tokens(teacher, _FROZEN_SHARE))
            )

        frozen, names = read.voters(teacher, targets, examples[: int(choices.get("frozen examples", 0))], self.runtime)
        size, is_auto = choices.get("size"), choices.get("student") == AUTO
        job = AdaptJob(
            data=replace(data, further_rows=names.further_rows) if names and read.classes else data,
            unlabelled=examples,
            source_names=list(map(data_name, read.texts)),
            teacher=teacher,
            targets=targets,
            student=self.student if size is None else None if size == NO_STUDENT else Student(size, None),
            changes=self.changes,
            seed=self.seed,
            is_auto=is_auto,
            judged=int(choices.get("judged examples", 0)),
            frozen=frozen,
            names=names,
        )
        if job.student and not is_auto:
            job.student.check(as_teacher(teacher), job.texts)
        return job, choices

    def _targets(self, data: TrainingData, teacher: StoredModel, choices: dict[str, str]) -> DistillationTargets:
        head = data.head(teacher.tokenizer(), self.draft).fitted_to_labels(data.train)
        targets = targets_for(data.task, head).fitted(data.train)
        if choices.get("tagged text") == "by sentence":
            return targets_for(data.task, targets.head.with_settings(row_words=(0, 0)))
        return targets

    def _choose_teacher(self, read: Sources) -> dict[str, str]:
        """Return a teacher and the reason for it. The choice depends on a timing, so a machine makes it only once."""
        data, width, runtime = read.data, self.student.least_teacher_width, self.runtime
        if read.classes:
            reason = "it knows the text's language, and a sentence encoder can match texts to names"
            return {"teacher": choose_sentence_encoder(read.pool or data.train.examples), "reason": reason}
        note = MachineNote(runtime, "teacher", __version__, data.task.name, data.fingerprints(), self.seconds, width)
        if not (choice := note.read()):
            name, reason = choose_teacher(data.train, _TUNING_SHARE * self.seconds, runtime, data.validation, width)
            note.write(choice := {"teacher": name, "reason": reason})
        return choice

    def _choose_student(self, teacher: StoredModel, single_texts: bool, pool: Sequence[Example]) -> dict[str, str]:
        if not self.is_auto:
            return {"student": public_name(self.student.name)}
        size = suitable_size(self.seconds, self.runtime, teacher.config.hidden_size, single_texts)
        if rough_tokens(pool[:_FEWEST_LABELLED]).sum() > self._tokens(teacher, _LABELLING_SHARE):
            size = NO_STUDENT  # the teacher cannot label enough for one
        size = self.planned.size or size
        if teacher.is_bert:
            return {"student": AUTO, "size": size}
        size = TINY if size == NO_STUDENT else size  # the result is always a BERT, so this teacher is never kept
        return {"student": size, "size": size}

    def _tokens(self, teacher: StoredModel, share: float) -> float:
        """Return the tokens that the teacher reads in this share of the budget, at the machine's peak rate."""
        weights = 12 * teacher.config.num_hidden_layers * teacher.config.hidden_size**2
        return share * self.seconds * machine_rate(self.runtime) / (2 * weights)


def _open_chosen(name: str) -> StoredModel:
    """Open the teacher that was chosen for the user, who may never have heard of it."""
    try:
        model_folder(name, weights=False)
    except UserError as error:
        raise UserError(
            f"`adapt` chose {name} as its teacher, but cannot get it. {error} "
            "Or copy any encoder's folder to this machine, and name it with --teacher FOLDER."
        ) from error
    return StoredModel(name)
