"""`distill` makes a small model that does a fine-tuned model's task, from unlabelled text."""

from collections.abc import Sequence

from hf_bert_repro import clock
from hf_bert_repro.console import notice, warning_once, without_notices
from hf_bert_repro.corpus.documents import corpus_parts
from hf_bert_repro.devices.choice import on_device
from hf_bert_repro.distillation.data import DistillationTask, agreement_count, teacher_task
from hf_bert_repro.distillation.plan import MachineNote, PlanArgument, WorkPlan, repeating_flags
from hf_bert_repro.distillation.run import DistillationRun, distillation_inputs, pseudo_labels, student_recipe
from hf_bert_repro.distillation.students import (
    AUTO,
    NO_STUDENT,
    REMEDY,
    TINY,
    Student,
    best_first,
    distilling_recipe,
    make_from_embeddings,
    make_student,
    reads_single_texts,
    suitable_size,
)
from hf_bert_repro.distillation.unlabelled import read_unlabelled
from hf_bert_repro.errors import UserError
from hf_bert_repro.finetuning.assessment import explain
from hf_bert_repro.inference.scope import fit_scope
from hf_bert_repro.io.tables import Data, data_name
from hf_bert_repro.locate import StrPath, public_name
from hf_bert_repro.progress import duration
from hf_bert_repro.recipe.base import Overrides
from hf_bert_repro.recipe.finetune import DataFlags
from hf_bert_repro.recipe.training import flag_overrides
from hf_bert_repro.runs.folder_run import FolderRun, open_run
from hf_bert_repro.runs.manifest import FinishedStage, run_key, settings_digest
from hf_bert_repro.runs.output import STAGES
from hf_bert_repro.runs.result import RunResult
from hf_bert_repro.tasks.training_data import TrainingFiles
from hf_bert_repro.teachers.opening import open_teacher
from hf_bert_repro.training.budget import Budget

_STUDENT_SHARE = 0.4  # at most, of the time


@on_device
def distill(
    *,
    teacher: StrPath,
    output: StrPath | None = None,
    unlabelled: Data | Sequence[Data] = (),
    train: Data | None = None,
    validation: Data | None = None,
    student: StrPath = "auto",
    task: str | None = None,
    time_budget: str | float = "10m",
    plan: PlanArgument = None,
    text_column: str | Sequence[str] | None = None,
    pair_column: str | None = None,
    label_column: str | Sequence[str] | None = None,
    label_separator: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    seed: int | None = None,
    device: str | None = None,
    allow_pickle: bool = False,
    overrides: Overrides | None = None,
) -> RunResult:
    """Train a small model to do the task of `teacher`, a fine-tuned encoder. The same call resumes an unfinished run.

    `unlabelled` is what `pretrain` takes as a corpus or, for pairs and questions, tables of them. `train` adds real
    labels. `student` is a model, or a size to make from the teacher; `auto` is the size that the budget
    can train on this machine. With neither `train` nor `validation`, the
    result's `agreement` is the student's score against the teacher's labels, on examples that were held out.
    `task` is needed only for a teacher from elsewhere whose head does not settle it, such as one for `squad_v2`.
    `plan` is the record of an earlier run's steps, from its card. It is followed in place of the clock.
    """
    began, sources = clock.now(), corpus_parts(unlabelled)
    files, columns = TrainingFiles(None, train, validation), (text_column, pair_column, label_column, label_separator)
    given = {**(overrides or {}), **DataFlags(*columns, encoding, sheet).overrides()}
    changes = {"data.skip_unlabelled": True} | flag_overrides(time_limit=time_budget, seed=seed, overrides=given)
    larger = open_teacher(teacher, allow_pickle)
    draft, spec = distilling_recipe(changes, width=1, max_length=128), teacher_task(larger, task)
    seconds, key = draft.training.time_limit or 0, run_key([teacher, student, train, validation, *sources], changes)

    with (
        open_run(output, name="distill", training=draft.training, key=key, asked=changes, began=began) as run,
        warning_once(),
    ):
        labelled = DistillationTask.read(larger, spec, files, run.data_settings(draft))
        examples = read_unlabelled(sources, labelled.targets, labelled.reading(), labelled.labelled)
        if not (examples or labelled.train):
            raise UserError(
                "There is nothing to learn from. Give text with --unlabelled, or labelled rows with --train."
            )
        texts = best_first(labelled.train.examples if labelled.train else (), examples)
        if student == AUTO:
            student = _size(run, labelled, seconds)
        (smaller := Student.named(student, allow_pickle)).check(larger, texts)
        labelled.targets.head.check((examples or texts)[0])

        run.inputs |= distillation_inputs(labelled, examples) | smaller.inputs()
        if run.earlier and smaller.model is None and "student" in run.earlier.inputs:
            run.inputs["student"] = run.earlier.inputs["student"]  # the checkpoint has long replaced those weights
        if finished := run.earlier_result(run.resumed(student_recipe(labelled, changes))):
            return run.finish(finished)
        steps = WorkPlan(plan, MachineNote(run.runtime, "distill", run.inputs, settings_digest(changes)))

        start, spent = smaller.model, 0.0
        folder, limit = run.folder / STAGES / "student", _STUDENT_SHARE * seconds
        if from_embeddings := smaller.starts_from_embeddings(labelled.targets, labelled.settings):
            notice(f"Making a {student} student from the teacher's embeddings.")
            start = make_from_embeddings(student, larger, texts, folder, run.runtime, seed).model
        elif start is None:
            notice(f"Making a {student} student from the teacher's features.")
            earlier = run.stages.get("student")
            budget = Budget.exactly(earlier.workload) if earlier and earlier.workload else steps.budget("student")
            pairs = not labelled.targets.reads_prose
            with without_notices():
                made, workload = make_student(
                    student, larger, texts, folder, limit, budget, pairs=pairs, seed=seed, given=given
                )
            start, spent = made.model, made.record.seconds
            run.stages["student"] = FinishedStage(seconds=spent, workload=workload)
            steps.record("student", workload, spent / limit)

        if run.budget.workload is None:
            run.budget = steps.budget("distilled")
        # Held-out examples are the first of the text, and none is made up from them.
        held = 0 if labelled.validation else agreement_count(len(examples))
        sources_of_text = best_first(labelled.train.examples if labelled.train else (), examples[held:])
        labels = pseudo_labels(labelled, examples, sources_of_text, start, changes, run.folder / STAGES / "labels")
        distillation = DistillationRun(run, labelled, labels, changes, from_embeddings)
        trained = distillation.train(start, list(map(data_name, sources)), spent)
        if trained.recipe is not None:
            done = run.workload.rows or 0
            unseen = [*examples[:held], *examples[done:], *(e for split in labelled.validation for e in split.examples)]
            own = labelled.train.examples if labelled.train else ()
            trained.model.scope = fit_scope(
                trained.model, run.runtime, labelled=own, unlabelled=examples[held:done], unseen=unseen
            )
        steps.record("distilled", run.workload, trained.record.seconds / seconds)
        steps.remember()
        if labelled.train and labelled.validation:
            explain(trained.metrics, labelled.validation[0], REMEDY)
        command = ["distill", *repeating_flags(teacher, student, files, sources, seconds, given, seed), *steps.flags()]
        if task is not None:
            command += ["--task", spec.name]
        return run.finish(trained, command=command, teacher=public_name(teacher), **smaller.origin())


def _size(run: FolderRun, task: DistillationTask, seconds: float) -> str:
    """Return the size that suits the budget. A run that has begun keeps its own."""
    if run.earlier and (name := run.earlier.inputs.get("student's name")):
        return name
    if not task.settings.augment:
        return TINY
    size = suitable_size(seconds, run.runtime, task.teacher.shape.width, reads_single_texts(task.targets))
    size = TINY if size == NO_STUDENT else size
    notice(f"A {size} student suits {duration(seconds)} on this machine. --student names another.")
    return size
