"""`adapt` makes a small model from a few labelled rows and unlabelled text, by way of a teacher."""

from collections.abc import Sequence

from hf_bert_repro import __version__, clock
from hf_bert_repro.console import notice, warning_once
from hf_bert_repro.corpus.documents import corpus_parts
from hf_bert_repro.devices.runtime import Runtime
from hf_bert_repro.distillation.adaptation import SHARES, Adaptation
from hf_bert_repro.distillation.conclusion import STUDENT
from hf_bert_repro.distillation.data import targets_for
from hf_bert_repro.distillation.plan import MachineNote, PlanArgument, WorkPlan, parse_plan, repeating_flags
from hf_bert_repro.distillation.selection import judged_count
from hf_bert_repro.distillation.stages import ADAPT, Stages
from hf_bert_repro.distillation.students import AUTO, AUTO_SIZE, Student, distilling_recipe
from hf_bert_repro.distillation.unlabelled import read_unlabelled
from hf_bert_repro.errors import UserError
from hf_bert_repro.inference.encoder import open_encoder
from hf_bert_repro.io.files import digest
from hf_bert_repro.io.tables import Data, data_name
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
from hf_bert_repro.tasks.data.reading import Reading, ReadOptions
from hf_bert_repro.tasks.training_data import TrainingData, TrainingFiles, read_training_data
from hf_bert_repro.teachers.choice import check_language, choose_teacher
from hf_bert_repro.teachers.opening import as_teacher

_STAGE_DEFAULTS = {"data.skip_unlabelled": True, "training.eval_every": 0}
_LEAST_BUDGET = 60  # seconds; loading, scoring and saving four models takes about half of this


def adapt(
    task: str,
    *,
    train: Data,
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
    allow_pickle: bool = False,
    overrides: Overrides | None = None,
) -> RunResult:
    """Tune a teacher on `train`, have it label `unlabelled`, and train a small model on both. The same call resumes.

    Rows of `train` with a blank label count as unlabelled. With no `teacher`, a public one is chosen to suit the task,
    the language and the budget. `student` is a model, or a size to make from the teacher. With `auto`, the result is a
    `tiny` student if that is about as good as the teacher, and otherwise the teacher. `overrides` applies to every
    stage that learns the task. With `dry_run`, the result's `metrics` are the most seconds that each stage may take.
    `plan` is the record of an earlier run's steps, from its card. It is followed in place of the clock.
    """
    began, spec, sources = clock.now(), find_task(task), corpus_parts(unlabelled)
    files, columns = TrainingFiles(None, train, validation), (text_column, pair_column, label_column, label_separator)
    given = {**(overrides or {}), **DataFlags(*columns, encoding, sheet).overrides()}
    changes = _STAGE_DEFAULTS | flag_overrides(seed=seed, overrides=given)
    draft = distilling_recipe(changes | {"training.time_limit": time_budget}, width=1, max_length=128)
    if (seconds := draft.training.time_limit or 0) < _LEAST_BUDGET:
        raise UserError(
            f"{duration(seconds)} is too little to tune a teacher and train a student. Give --time-budget "
            f"{duration(_LEAST_BUDGET)} or more, or use `finetune` on a small model."
        )
    parse_plan(plan)
    size = AUTO_SIZE if student == AUTO else student
    runtime, smaller = Runtime(), Student.named(size, allow_pickle)
    inputs = {"settings": digest(run_key([spec.name, teacher, size], changes)), "time budget": f"{seconds:g}"}
    if output is None:
        output = default_output("adapt", run_key([student, train, validation, *sources], inputs))

    with RunFolder(output, ADAPT).claimed(runtime.on_main) as folder, warning_once():
        result = ModelOutput(folder, private := PrivateFolder(folder.path))
        earlier = runtime.on_main(lambda: folder.read_record(RunManifest))
        settings = resumed_data(draft.data, earlier.recipe.get("data", {}) if earlier else None, changes)
        data = read_training_data(spec, files, settings)
        inputs |= data.fingerprints(digits=None)

        choices = dict(earlier.choices) if earlier else {}
        if teacher is None and "teacher" not in choices:
            choices |= _choose(data, smaller, seconds, runtime)
        larger = open_encoder(teacher or choices["teacher"], allow_pickle)
        head = data.head(larger.tokenizer(), draft).fitted_to_labels(data.train)
        targets = targets_for(spec, head).fitted(data.train)
        if choices.get("tagged text") == "by sentence":
            targets = targets_for(spec, targets.head.with_settings(row_words=(0, 0)))
        reading = Reading(ReadOptions(spec, settings, data.train.columns, labelled=False))
        examples = read_unlabelled(sources, targets, reading, data.splits)
        check_language(larger.name, larger.tokenizer(), data.train.examples, "labelled rows", "--teacher")
        check_language(larger.name, larger.tokenizer(), examples, "unlabelled text", "--teacher")
        if not earlier:  # the result is always a BERT, so a teacher of another kind is never kept
            choices["student"] = public_name(student if larger.is_bert else size)
            choices["judged examples"] = str(judged_count(len(examples)))
        is_auto, judged = choices.get("student") == AUTO, int(choices.get("judged examples", 0))
        names = list(map(data_name, sources))
        work = Adaptation(data, examples, names, larger, targets, smaller, changes, seed, is_auto, judged)
        if not is_auto:
            smaller.check(as_teacher(larger), work.texts)
        if dry_run:
            return RunResult(folder.path, work.announce(choices.get("reason", "as asked"), seconds))

        inputs |= {"unlabelled text": digest([example.content for example in examples])}
        inputs |= larger.inputs("teacher") | smaller.inputs()
        if earlier:
            renamed = [f"student: was {AUTO}, is now {public_name(student)}"] if is_auto and student != AUTO else []
            earlier.refuse(folder.path, renamed or earlier.changed_inputs(inputs))
            if runtime.on_main(lambda: result.is_finished(earlier)):
                notice(f"The run in {folder.path} is already finished.")
                runtime.on_main(lambda: result.clear(earlier))
                return RunResult(folder.path, TrainedModel.load(folder.path).metrics)
        runtime.on_main(lambda: private.check(PREDICTIONS, TEACHER, STUDENT))
        work.announce(choices.get("reason", "as asked"), seconds)

        known = {"inputs": inputs, "records_all_inputs": True, "choices": choices}
        known["recipe"] = {"data": settings.model_dump(mode="json")}
        manifest = (earlier or RunManifest()).model_copy(update=known)
        steps = WorkPlan(plan, MachineNote(runtime, "adapt", inputs))
        stages = Stages(result, runtime, manifest, steps, seconds, began)
        conclusion = work.train(stages)
        flags = repeating_flags(larger.name, AUTO if is_auto else size, files, sources, seconds, given, seed)
        metrics = conclusion.finish(["adapt", spec.name, *flags, *steps.flags()], private.path)
        private.announce()
        return RunResult(folder.path, metrics)


def _choose(data: TrainingData, student: Student, seconds: float, runtime: Runtime) -> dict[str, str]:
    """Return a teacher and the reason for it. The choice depends on a timing, so it is made once for each machine."""
    width = student.least_teacher_width
    note = MachineNote(runtime, "teacher", __version__, data.task.name, data.fingerprints(), seconds, width)
    if not (choice := note.read()):
        name, reason = choose_teacher(data.train, SHARES["teacher"] * seconds, runtime, data.validation, width)
        note.write(choice := {"teacher": name, "reason": reason})
    return choice
