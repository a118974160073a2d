"""Do the work of one stage of `adapt`. Once its first arguments are bound, each function is a `StageWork`."""

import math
from dataclasses import replace
from pathlib import Path

from hf_bert_repro.adaptation.job import AdaptJob
from hf_bert_repro.adaptation.schedule import final_steps
from hf_bert_repro.devices.runtime import Runtime
from hf_bert_repro.distillation.embedding_start import grown
from hf_bert_repro.distillation.pseudo_labels import PseudoLabels
from hf_bert_repro.distillation.run import DistillationRun, distillation_inputs
from hf_bert_repro.distillation.selection import UnseenTextJudge
from hf_bert_repro.distillation.stages import StageResult
from hf_bert_repro.distillation.students import (
    Student,
    distilling_recipe,
    make_from_embeddings,
    make_student,
)
from hf_bert_repro.finetuning.all_labels import calibrated_like
from hf_bert_repro.finetuning.assessment import FOLDS
from hf_bert_repro.finetuning.fit import encode_labels
from hf_bert_repro.finetuning.preparation import fitted_recipe
from hf_bert_repro.finetuning.run import fit_in_folder
from hf_bert_repro.inference.stored import StoredModel
from hf_bert_repro.locate import StrPath
from hf_bert_repro.model import BertConfig
from hf_bert_repro.recipe.base import chosen_settings
from hf_bert_repro.runs.folder_run import open_run
from hf_bert_repro.runs.result import TrainedModel
from hf_bert_repro.tasks.training_data import TrainingData
from hf_bert_repro.teachers.teacher import Teacher
from hf_bert_repro.training.budget import Budget, Workload
from hf_bert_repro.training.loop import Metrics

HOLD_OUT = "hold_out/"  # the prefix of a cross-validated teacher's baseline on the students' own rows
_GUESSES_SEEN, _MOST_EPOCHS = 6000, 10
_FEWEST_FROZEN = 1000  # examples that the frozen baseline may learn from, however few the teacher had time for


def tune(
    job: AdaptJob,
    start: StoredModel,
    data: TrainingData,
    folder: Path,
    seconds: float,
    budget: Budget,
    *,
    is_teacher: bool,
    scored: TrainedModel | None = None,
) -> StageResult:
    """Fine-tune the teacher or a student. If such a model has been `scored`, this one takes its calibration.

    Where the time cut that one short, there is no time to start again either, so it goes on.
    """
    changes = {"optimizer.train_embeddings": not (is_teacher or job.from_embeddings), **job.changes}
    changes["training.time_limit"] = seconds
    if not job.has_labels and not changes.keys() & {"training.steps", "training.epochs"}:
        changes["training.epochs"] = _epochs_on_guesses(len(data.learnt(data.train).examples))
    if scored and scored.record.planned_steps:
        start, changes["training.steps"] = scored.model, final_steps(scored.record)
        changes.pop("training.epochs", None)
    defaults = {"training.group_by_length": data.settings.augment}
    training = fitted_recipe(data.task, None, changes, start.config).training
    asked, encode = chosen_settings(None, "finetune", changes), calibrated_like(scored) if scored else encode_labels
    with open_run(folder, name=folder.name, training=training, asked=asked, is_stage=True, budget=budget) as run:
        trained = fit_in_folder(run, start, data, None, defaults | changes, job.inherited, encode)
        if is_teacher and data.validation and trained.recipe is not None:  # otherwise an earlier attempt finished it
            trained.metrics |= _frozen_scores(job, trained)
        run.finish(trained)
        return trained, run.workload


def make(job: AdaptJob, size: StrPath, teacher: Teacher, folder: Path, seconds: float, budget: Budget) -> StageResult:
    """Make a student of this size from the tuned teacher."""
    if job.from_embeddings:
        return make_from_embeddings(size, teacher, job.texts, folder, Runtime(), job.seed), Workload()
    pairs = not job.targets.reads_prose
    return make_student(
        size, teacher, job.texts, folder, seconds, budget, pairs=pairs, seed=job.seed, given=job.changes
    )


def distil(
    job: AdaptJob,
    labels: PseudoLabels,
    start: StoredModel,
    folder: Path,
    seconds: float,
    budget: Budget,
    *,
    judge: UnseenTextJudge | None = None,
    shape: BertConfig | None = None,
    scored: TrainedModel | None = None,
    is_teacher: bool = False,
) -> StageResult:
    """Distil into `start`, after growing it to any `shape`. One that has been `scored` goes on with every label."""
    task, changes = labels.task, {**job.changes, "training.time_limit": seconds}
    if scored:
        task = replace(task, train=job.data.whole, validation=[], is_final=True)
    training = distilling_recipe(changes, width=1, max_length=128).training
    with open_run(folder, name=folder.name, training=training, asked=changes, is_stage=True, budget=budget) as run:
        run.inputs |= distillation_inputs(task, job.unlabelled) | Student(start.name, start).inputs()
        from_embeddings = job.from_embeddings and not is_teacher
        distillation = DistillationRun(run, task, labels, changes, from_embeddings, job.judged, is_teacher)
        student = grown(start, shape) if shape else start
        trained = distillation.train(student, job.source_names, judge=judge, scored=scored)
        run.finish(trained)
        return trained, run.workload


def _epochs_on_guesses(rows: int) -> int:
    """Return the epochs on model-labelled rows alone. In more, a teacher would learn their mistakes by rote."""
    return min(math.ceil(_GUESSES_SEEN / rows), _MOST_EPOCHS)


def _frozen_scores(job: AdaptJob, teacher: TrainedModel) -> Metrics:
    """Return the frozen baseline's metrics. It may read as many examples as half the teacher's steps did."""
    if job.frozen is None:
        return {}
    most = max(teacher.record.examples // 2, _FEWEST_FROZEN)
    scores = job.frozen.scores(job.data, job.seen, most)
    if (folds := int(teacher.metrics.get(FOLDS, 1))) == 1:
        return scores
    cross_validated = job.frozen.scores(job.data.pooled(folds), job.inherited, most)
    return cross_validated | {HOLD_OUT + key: value for key, value in scores.items()}
