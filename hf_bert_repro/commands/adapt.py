"""`adapt` makes a small model from a few labelled rows and unlabelled text, by way of a teacher."""

import os
from collections.abc import Sequence
from pathlib import Path

from hf_bert_repro import clock
from hf_bert_repro.adaptation.conclusion import STUDENT
from hf_bert_repro.adaptation.request import Request
from hf_bert_repro.adaptation.run import Adaptation
from hf_bert_repro.adaptation.schedule import announce
from hf_bert_repro.adaptation.sources import Sources
from hf_bert_repro.console import notice, warning_once
from hf_bert_repro.corpus.documents import corpus_parts
from hf_bert_repro.devices.choice import on_device
from hf_bert_repro.devices.runtime import Runtime
from hf_bert_repro.distillation.plan import CHOICES, MachineNote, PlanArgument, WorkPlan, parse_plan, repeating_flags
from hf_bert_repro.distillation.stages import ADAPT, Stages
from hf_bert_repro.distillation.students import (
    AUTO,
    NANO,
    TINY,
    Student,
    distilling_recipe,
)
from hf_bert_repro.errors import UserError
from hf_bert_repro.io.files import digest
from hf_bert_repro.io.tables import Data
from hf_bert_repro.labelling.class_file import ClassesArgument, read_classes
from hf_bert_repro.locate import StrPath, public_name
from hf_bert_repro.progress import duration
from hf_bert_repro.recipe.base import Overrides
from hf_bert_repro.recipe.finetune import DataFlags
from hf_bert_repro.recipe.training import flag_overrides
from hf_bert_repro.runs.folder import RunFolder
from hf_bert_repro.runs.folder_run import default_output
from hf_bert_repro.runs.manifest import RunManifest, resumed_data, run_key
from hf_bert_repro.runs.output import TEACHER, ModelOutput
from hf_bert_repro.runs.private import PREDICTIONS, PrivateFolder
from hf_bert_repro.runs.result import RunResult, TrainedModel
from hf_bert_repro.tasks.catalogue import find_task
from hf_bert_repro.tasks.training_data import TrainingFiles
from hf_bert_repro.training.budget import Workload

_STAGE_DEFAULTS = {"data.skip_unlabelled": True, "training.eval_every": 0}
_LEAST_BUDGET = 60  # seconds; loading, scoring and saving four models takes about half of this


@on_device
def adapt(
    task: str,
    *,
    train: Data | None = None,
    classes: ClassesArgument | None = None,
    output: StrPath | None = None,
    validation: Data | None = None,
    unlabelled: Data | Sequence[Data] = (),
    teacher: StrPath | None = None,
    student: StrPath = "auto",
    time_budget: str | float = "10m",
    plan: PlanArgument = None,
    dry_run: bool = False,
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
    """Tune a teacher on `train`, have it label `unlabelled`, and train a small model on both. The same call resumes.

    Rows of `train` with a blank label count as unlabelled. `classes` is a file of class names, a list of them, or a
    mapping from name to description. With it, a class needs no labelled row, and `train` may be left out.
    With no `teacher`, a public one is chosen to suit the task, the language and the budget. `student` is a model, or a
    size to make from the teacher. With `auto`, the result is the smallest model that is about as good as the best,
    which may be the teacher. `overrides` applies to every stage that learns the task. With `dry_run`, the result's
    `metrics` are the most seconds that each stage may take. For the task `search`, `unlabelled` names the documents.
    `plan` is the record of an earlier run's steps, from its card. It is followed in place of the clock.
    """
    if task == "search":
        if classes is not None or plan is not None or label_separator is not None:
            raise UserError("`adapt search` takes no --classes, --plan or --label-separator.")
        from hf_bert_repro.retrieval.adaptation import adapt_search

        return adapt_search(
            unlabelled,
            train=train,
            validation=validation,
            output=output,
            teacher=teacher,
            student=student,
            time_budget=time_budget,
            dry_run=dry_run,
            text_column=text_column,
            pair_column=pair_column,
            label_column=label_column,
            encoding=encoding,
            sheet=sheet,
            seed=seed,
            allow_pickle=allow_pickle,
            overrides=overrides,
        )
    began, spec, sources = clock.now(), find_task(task), corpus_parts(unlabelled)
    files, columns = TrainingFiles(None, train, validation), (text_column, pair_column, label_column, label_separator)
    given = {**(overrides or {}), **DataFlags(*columns, encoding, sheet).overrides()}
    changes = _STAGE_DEFAULTS | flag_overrides(seed=seed, overrides=given)
    limited, defaults = changes | {"training.time_limit": time_budget}, {"data.cross_validate": True}
    draft = distilling_recipe(limited, width=1, max_length=128, defaults=defaults)
    if (seconds := draft.training.time_limit or 0) < _LEAST_BUDGET:
        raise UserError(
            f"{duration(seconds)} is too little to tune a teacher and train a student. Give --time-budget "
            f"{duration(_LEAST_BUDGET)} or more, or use `finetune` on a small model."
        )
    if train is None and classes is None:
        raise UserError("Give labelled rows with --train or, to classify with none, the classes' names with --classes.")
    if classes is not None and spec.name != "classify":
        raise UserError(f"--classes goes with classify. For {spec.name}, give labelled rows with --train.")
    named_classes = None if classes is None else read_classes(classes, encoding)
    size, runtime = TINY if student == AUTO else student, Runtime()
    request = Request(
        teacher=teacher,
        student=Student.named(size, allow_pickle),
        is_auto=student == AUTO,
        planned=(parse_plan(plan) or {}).get(CHOICES, Workload()),
        draft=draft,
        changes=changes,
        seed=seed,
        allow_pickle=allow_pickle,
        runtime=runtime,
    )
    inputs = {"settings": digest(run_key([spec.name, teacher, size], changes)), "time budget": f"{seconds:g}"}
    if named_classes:
        inputs["classes"] = digest([named_classes.names, named_classes.descriptions])
    if output is None:
        output = default_output("adapt", run_key([student, train, validation, *sources], inputs))

    with RunFolder(output, ADAPT).claimed(runtime.on_main) as folder, warning_once():
        result = ModelOutput(folder, private := PrivateFolder(folder.path))
        earlier = runtime.on_main(lambda: folder.read_record(RunManifest))
        settings = resumed_data(draft.data, earlier.recipe.get("data", {}) if earlier else None, changes)
        read = Sources.read(spec, files, sources, named_classes, settings)
        job, choices = request.job(read, earlier.choices if earlier else None)
        reason = choices.get("reason", "as asked")
        if dry_run:
            return RunResult(folder.path, announce(job, reason, seconds))

        inputs |= read.data.fingerprints(digits=None) | job.teacher.inputs("teacher") | request.student.inputs()
        inputs |= {"unlabelled text": digest([example.content for example in job.unlabelled])}
        if earlier:
            renamed = [f"student: was {AUTO}, is now {public_name(student)}"] if job.is_auto and student != AUTO else []
            earlier.refuse(folder.path, renamed or earlier.changed_inputs(inputs))
            if runtime.on_main(lambda: result.is_finished(earlier)):
                notice(f"The run in {folder.path} is already finished.")
                runtime.on_main(lambda: result.clear(earlier))
                return RunResult(folder.path, TrainedModel.load(folder.path).metrics)
        runtime.on_main(lambda: private.check(PREDICTIONS, TEACHER, STUDENT, NANO))
        announce(job, reason, seconds)

        known = {"inputs": inputs, "records_all_inputs": True, "choices": choices}
        known["recipe"] = {"data": settings.model_dump(mode="json")}
        manifest = (earlier or RunManifest()).model_copy(update=known)
        steps = WorkPlan(plan, MachineNote(runtime, "adapt", inputs))
        conclusion = Adaptation(job, Stages(result, runtime, manifest, steps, seconds, began)).train()

        named_teacher = None if "vocabulary" in choices else job.teacher.name  # a named one would be kept whole
        named_student = AUTO if job.is_auto else choices.get("size", size)
        flags = repeating_flags(named_teacher, named_student, files, sources, seconds, given, seed)
        class_file = _first_path([classes], "classes.txt")
        if named_classes:
            flags += ["--classes", Path(class_file).name]
        chosen = Workload(
            size=choices.get("size") if job.is_auto else None, rows=len(job.names.pool) if job.names else None
        )
        command = ["adapt", spec.name, *flags, *steps.flags(chosen)]
        metrics = conclusion.finish(command, private.path, (_first_path(read.texts, "texts.csv"), class_file))
        private.announce()
        return RunResult(folder.path, metrics)


def _first_path(arguments: Sequence[object], otherwise: str) -> str:
    return next((os.fspath(each) for each in arguments if isinstance(each, str | os.PathLike)), otherwise)
