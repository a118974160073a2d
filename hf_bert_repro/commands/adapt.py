"""`adapt`: from a few labelled rows and unlabelled text to a small model, by way of a teacher."""

import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from hf_bert_repro.commands.distill import distill
from hf_bert_repro.commands.finetune import finetune
from hf_bert_repro.commands.pretrain import pretrain
from hf_bert_repro.console import notice, warn
from hf_bert_repro.corpus.documents import corpus_parts
from hf_bert_repro.errors import UserError
from hf_bert_repro.io.tables import Data
from hf_bert_repro.locate import StrPath, public_name
from hf_bert_repro.progress import duration
from hf_bert_repro.recipe.base import Overrides
from hf_bert_repro.recipe.finetune import DataFlags
from hf_bert_repro.recipe.training import flag_overrides
from hf_bert_repro.runs import standings
from hf_bert_repro.runs.adaptation import ADAPT, AdaptRecord, Stages, earlier_record
from hf_bert_repro.runs.assessment import explain
from hf_bert_repro.runs.corpus_build import digest
from hf_bert_repro.runs.distilling import lesson_flags, lesson_for
from hf_bert_repro.runs.folder import RunFolder
from hf_bert_repro.runs.identity import run_key
from hf_bert_repro.runs.stored import StoredModel
from hf_bert_repro.runs.students import (
    REMEDY,
    best_first,
    check_student,
    distilling_recipe,
    is_size,
    pretraining_of,
    width_of,
)
from hf_bert_repro.runs.teacher_choice import check_language, choose_teacher
from hf_bert_repro.runs.training import RunResult, stored_result
from hf_bert_repro.tasks.catalogue import find_task
from hf_bert_repro.tasks.reading import Reading
from hf_bert_repro.tasks.training_data import TrainingData, TrainingFiles, read_training_data
from hf_bert_repro.tasks.unlabelled import read_unlabelled
from hf_bert_repro.training.runtime import Runtime

# The most that each stage takes of the time that is left when it starts. One that ends early leaves more to the rest.
_SHARES = {"teacher": 0.4, "student": 0.4, "direct": 0.15, "distilled": 0.97}
_LEAST_BUDGET = 60  # seconds; loading, scoring and saving four models takes about half of this


def adapt(
    task: str,
    *,
    train: Data,
    output: StrPath,
    validation: Data | None = None,
    unlabelled: Data | Sequence[Data] = (),
    teacher: StrPath | None = None,
    student: StrPath = "tiny",
    time_budget: str | float = "10m",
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
    the language and the budget. `student` is a model, or a size to make from the teacher. `overrides` applies to every
    stage that learns the task. With `dry_run`, the result's `metrics` are the most seconds that each stage may take.
    """
    began, spec, sources = time.monotonic(), find_task(task), corpus_parts(unlabelled)
    changes = {"data.skip_unlabelled": True, "training.eval_every": 0} | flag_overrides(seed=seed, overrides=overrides)
    changes |= DataFlags(text_column, pair_column, label_column, label_separator, encoding, sheet).overrides()
    draft = distilling_recipe(changes | {"training.time_limit": time_budget}, width=1, max_length=128)
    if (budget := draft.training.time_limit or 0) < _LEAST_BUDGET:
        raise UserError(
            f"{duration(budget)} is too little to tune a teacher and train a student. Give --time-budget "
            f"{duration(_LEAST_BUDGET)} or more, or use `finetune` on a small model."
        )
    runtime, files = Runtime(), TrainingFiles(None, train, validation)
    read = read_training_data(spec, files, draft.data)
    splits = [read.train, *read.validation]
    identity = {f"{split.name} data": split.fingerprint() for split in splits}
    identity |= {"settings": digest(run_key([spec.name, teacher, student], changes)), "time budget": f"{budget:g}"}

    with RunFolder(output, ADAPT).claimed(runtime.on_main) as folder:
        earlier = runtime.on_main(lambda: folder.read_record(AdaptRecord))
        if teacher is not None:
            name, reason = str(teacher), "as asked"
        elif earlier and earlier.identity.get("settings") == identity["settings"]:
            name, reason = earlier.teacher, earlier.reason
        else:
            name, reason = choose_teacher(
                read.train, _SHARES["teacher"] * budget, runtime, read.validation, width_of(student)
            )
        larger = StoredModel(name, allow_pickle)
        lesson = lesson_for(spec, read.head(larger.tokenizer(), draft))
        lesson.head.start_training(read.train)
        examples = read_unlabelled(
            sources, lesson, Reading(spec, draft.data, read.train.columns, labelled=False), splits
        )
        check_language(name, lesson.head.tokenizer, read.train.examples, "labelled rows", "--teacher")
        check_language(name, lesson.head.tokenizer, examples, "unlabelled text", "--teacher")
        check_student(student, larger, texts := best_first(read.train.examples, examples))
        identity["unlabelled text"] = digest([example.content for example in examples])
        record = runtime.on_main(lambda: earlier_record(folder, identity))
        if record and record.finished and not dry_run:
            notice(f"The run in {folder.path} is already finished.")
            return stored_result(folder.path)
        plan = _announce(read, len(examples), name, reason, student, budget)
        if dry_run:
            return RunResult(folder.path, plan)

        stages = Stages(
            folder, runtime, record or AdaptRecord(identity=identity, teacher=name, reason=reason), budget, began
        )
        shared: dict[str, Any] = {"train": train, "validation": validation, "allow_pickle": allow_pickle}

        def tune(model: StrPath, path: Path, seconds: float) -> RunResult:
            limited = {"optimizer.train_embeddings": model != name} | changes | {"training.time_limit": seconds}
            return finetune(spec.name, model=model, output=path, overrides=limited, **shared)

        def make(path: Path, seconds: float) -> RunResult:
            source, pairs = StoredModel(results["teacher"].folder), not lesson.reads_prose
            return pretrain(
                **pretraining_of(student, source, texts, pairs=pairs, seconds=seconds), seed=seed, output=path
            )

        def teach(path: Path, seconds: float) -> RunResult:
            models: dict[str, Any] = {"teacher": results["teacher"].folder, "student": results["direct"].folder}
            return distill(**models, unlabelled=sources, output=path, time_budget=seconds, overrides=changes, **shared)

        def score(stage: str, key: str = "{}") -> float:
            """With nothing held out, all stages tie, and a tie goes to the later one."""
            return results[stage].metrics[key.format(read.validation[0].main_metric)] if read.validation else 0

        results = {"teacher": stages.run("teacher", f"Tuning {name}", _SHARES["teacher"], partial(tune, name))}
        start = (
            stages.run("student", "Making the student", _SHARES["student"], make).folder
            if is_size(student)
            else student
        )
        results["direct"] = stages.run(
            "direct", "Tuning the student on the labels", _SHARES["direct"], partial(tune, start)
        )
        chosen = "direct"
        if not examples:
            notice("With no unlabelled text, there is nothing to distil on.")
        elif lesson.obstacle:
            notice(f"The teacher is not distilled: {lesson.obstacle}.")
        elif score("teacher") < score("direct", "interval/{}/low"):
            notice("On held-out rows the teacher is clearly worse than the student already is, so it is not distilled.")
        else:
            results["distilled"] = stages.run("distilled", "Labelling and distilling", _SHARES["distilled"], teach)
            chosen = "distilled" if score("distilled") >= score("direct") else chosen
        facts = {
            "teacher": public_name(name),
            "base_model": None if is_size(student) else public_name(student),
            "base_model_on_hub": not is_size(student) and not Path(student).exists(),
            "command": ["adapt", spec.name, *lesson_flags(name, student, sources, files, budget)],
        }
        return _finish(stages, read, results, chosen, facts, runtime)


def _announce(
    read: TrainingData, unlabelled: int, teacher: str, reason: str, student: StrPath, budget: float
) -> dict[str, float]:
    """Say what will be done, and return the seconds of each stage if every one takes all that it may."""
    doing = {
        "teacher": f"Tune the teacher on {len(read.train.examples):,} labelled examples",
        "student": f"Make a {student} student that learns the teacher's features on the text"
        if is_size(student)
        else "",
        "direct": f"Tune {'it' if is_size(student) else student} on the labels alone, as the score to beat",
        "distilled": f"Label up to {unlabelled:,} examples with the teacher, and distil" if unlabelled else "",
    }
    notice(f"Teacher: {teacher} ({reason}).\nPlan, for {duration(budget)} at most:")
    plan: dict[str, float] = {}
    for number, stage in enumerate((stage for stage in doing if doing[stage]), 1):
        plan[f"seconds/{stage}"] = seconds = round(_SHARES[stage] * (budget - sum(plan.values())))
        notice(f"  {number}. {doing[stage]} ({duration(seconds)}).")
    if not unlabelled:
        warn("There is no unlabelled text, so the plan is simpler and the student will be weaker. See --unlabelled.")
    if not read.validation:
        warn("No rows are held out, so nothing can be scored or compared. The last stage's model is kept.")
    return plan


def _finish(
    stages: Stages,
    read: TrainingData,
    results: dict[str, RunResult],
    chosen: str,
    facts: dict[str, Any],
    runtime: Runtime,
) -> RunResult:
    split, scale = (read.validation or [read.train])[0], read.task.kind.to_percent
    metrics, metric = dict(results[chosen].metrics), split.main_metric
    models = {name: stages.standing(result, split, scored=bool(read.validation)) for name, result in results.items()}
    for name, standing in models.items():
        values = dict(zip((metric, *standing._fields[1:]), standing, strict=True))
        metrics |= {f"stage/{name}/{key}": value for key, value in values.items() if value is not None}
    shown = {name: each._replace(score=each.score and scale * each.score) for name, each in models.items()}
    keys = {name: f"baseline/{name}/{metric}" for name in read.task.kind.baselines()}
    baselines = {name: scale * metrics[key] for name, key in keys.items() if key in metrics}
    notice(f"\n{standings.as_table(shown, baselines, metric, chosen)}\n")
    if read.validation:
        explain(metrics, split, REMEDY)
        if results["teacher"].metrics[metric] > metrics[f"interval/{metric}/high"]:
            warn(f"The teacher is clearly better. Use it from {results['teacher'].folder}, or try {REMEDY}.")
    draw = partial(standings.draw, models=shown, baselines=baselines, metric=metric, chosen=chosen)
    runtime.on_main(lambda: stages.finish(results[chosen].folder, metrics, draw, **facts))
    return RunResult(stages.folder.path, metrics)
