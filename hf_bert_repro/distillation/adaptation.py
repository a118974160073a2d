"""Do the work of `adapt`: tune a teacher, make a student, tune it on the labels, distil, and keep the best."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from hf_bert_repro.console import notice, warn
from hf_bert_repro.devices.runtime import Runtime
from hf_bert_repro.distillation import comparison
from hf_bert_repro.distillation.data import DistillationTask
from hf_bert_repro.distillation.run import DistillationRun
from hf_bert_repro.distillation.stages import Stages
from hf_bert_repro.distillation.students import REMEDY, Student, best_first, distilling_recipe, make_student
from hf_bert_repro.finetuning.assessment import explain
from hf_bert_repro.finetuning.preparation import fitted_recipe
from hf_bert_repro.finetuning.run import fit_in_folder
from hf_bert_repro.finetuning.validation import validation_rows
from hf_bert_repro.inference.stored import StoredModel
from hf_bert_repro.inference.trained_rows import TrainedRows
from hf_bert_repro.locate import public_name
from hf_bert_repro.progress import duration
from hf_bert_repro.recipe.base import Overrides, chosen_settings
from hf_bert_repro.runs.folder_run import open_run
from hf_bert_repro.runs.result import TrainedModel
from hf_bert_repro.tasks.data.splits import Split
from hf_bert_repro.tasks.encoding.distillation_targets import DistillationTargets
from hf_bert_repro.tasks.examples import Example
from hf_bert_repro.tasks.kind import kind_of
from hf_bert_repro.tasks.training_data import TrainingData
from hf_bert_repro.teachers.bert import BertTeacher
from hf_bert_repro.training.budget import Budget, Workload

# The most that each stage takes of the time that is left when it starts. One that ends early leaves more to the rest.
SHARES = {"teacher": 0.4, "student": 0.4, "direct": 0.15, "distilled": 0.97}


@dataclass(frozen=True)
class Adaptation:
    """The inputs of all the stages, read once. `changes` apply to each stage that learns the task."""

    data: TrainingData
    unlabelled: Sequence[Example]
    source_names: Sequence[str]
    teacher: StoredModel  # before it is tuned
    targets: DistillationTargets
    student: Student
    changes: Overrides
    seed: int | None

    @cached_property
    def texts(self) -> list[Example]:
        return best_first(self.data.train.examples, self.unlabelled)

    @cached_property
    def _inherited(self) -> TrainedRows:
        """Return the rows that either starting model was trained on. All stages are scored without them."""
        student = self.student.model
        return TrainedRows().joined(self.teacher.trained_rows(), student.trained_rows() if student else None)

    @cached_property
    def _scored(self) -> Split | None:
        seen = TrainedRows.of(self.data.train.examples).joined(self._inherited)
        return validation_rows(self.data, seen)[0].split if self.data.validation else None

    def announce(self, reason: str, seconds: float) -> dict[str, float]:
        """Say what will be done, and return the seconds of each stage if every one takes all that it may."""
        doing = {"teacher": f"Tune the teacher on {len(self.data.train.examples):,} labelled examples"}
        if self.student.model is None:
            doing["student"] = f"Make a {self.student.name} student that learns the teacher's features on the text"
        doing["direct"] = f"Tune {self.student.name if self.student.model else 'it'} on the labels alone"
        doing["direct"] += ", as the score to beat"
        if self.unlabelled:
            doing["distilled"] = f"Label up to {len(self.unlabelled):,} examples with the teacher, and distil"
        notice(f"Teacher: {self.teacher.name} ({reason}).\nPlan, for {duration(seconds)} at most:")
        plan: dict[str, float] = {}
        for number, (stage, words) in enumerate(doing.items(), 1):
            plan[f"seconds/{stage}"] = share = round(SHARES[stage] * (seconds - sum(plan.values())))
            notice(f"  {number}. {words} ({duration(share)}).")
        if not self.unlabelled:
            warn(
                "There is no unlabelled text, so the plan is simpler and the student will be weaker. See --unlabelled."
            )
        if not self.data.validation:
            warn("No rows are held out, so nothing can be scored or compared. The last stage's model is kept.")
        return plan

    def train(self, stages: Stages) -> tuple[dict[str, TrainedModel], str]:
        """Run the stages, and return the model of each that does the task, with the name of the one to keep."""
        tune = partial(self._tune, self.teacher, False)
        models = {"teacher": stages.run("teacher", f"Tuning {self.teacher.name}", SHARES["teacher"], tune)}
        teacher, start = BertTeacher(models["teacher"].model), self.student.model
        if start is None:
            pairs = not self.targets.reads_prose
            make = partial(make_student, self.student.name, teacher, self.texts, pairs=pairs, seed=self.seed)
            start = stages.run("student", "Making the student", SHARES["student"], make).model
        tune = partial(self._tune, start, True)
        models["direct"] = stages.run("direct", "Tuning the student on the labels", SHARES["direct"], tune)

        def score(stage: str, key: str = "{}") -> float:
            """Return a stage's score. With nothing held out, all stages tie, and a tie goes to the later one."""
            return models[stage].metrics[key.format(self._scored.main_metric)] if self._scored else 0

        if not self.unlabelled:
            notice("With no unlabelled text, there is nothing to distil on.")
        elif self.targets.obstacle:
            notice(f"The teacher is not distilled: {self.targets.obstacle}.")
        elif score("teacher") < score("direct", "interval/{}/low"):
            notice("On held-out rows the teacher is clearly worse than the student already is, so it is not distilled.")
        else:
            distil = partial(self._distil, teacher, models["direct"].model)
            models["distilled"] = stages.run("distilled", "Labelling and distilling", SHARES["distilled"], distil)
            if score("distilled") >= score("direct"):
                return models, "distilled"
        return models, "direct"

    def finish(
        self, stages: Stages, models: dict[str, TrainedModel], chosen: str, command: list[str], teacher_folder: Path
    ) -> dict[str, float]:
        """Compare the models, make the chosen one the result, and return its metrics."""
        split, runtime = self._scored or self.data.train, Runtime()
        kind, metric, metrics = kind_of(self.data.task), split.main_metric, dict(models[chosen].metrics)
        summaries = {name: comparison.summarise(model, split, metric, runtime) for name, model in models.items()}
        for name, summary in summaries.items():
            values = models[name].metrics
            scores = {key: value for key, value in values.items() if f"interval/{key}/low" in values}
            facts = {"parameters": summary.parameters, "examples_per_second": summary.examples_per_second}
            metrics |= {f"stage/{name}/{key}": value for key, value in (scores | facts).items()}

        scale = kind.to_percent
        shown = {name: each._replace(score=each.score and scale * each.score) for name, each in summaries.items()}
        keys = {name: f"baseline/{name}/{metric}" for name in kind.baselines()}
        baselines = {name: scale * metrics[key] for name, key in keys.items() if key in metrics}
        notice(f"\n{comparison.as_table(shown, baselines, metric, chosen)}\n")
        if self._scored:
            explain(metrics, split, REMEDY)
            if "distilled" in models:
                notice("These rows also chose between the two students, which flatters the score a little.")
            if models["teacher"].metrics[metric] > metrics[f"interval/{metric}/high"]:
                warn(f"The teacher is clearly better. Use it from {teacher_folder}, or try {REMEDY}.")

        origin = {"teacher": public_name(self.teacher.name), "command": command, **self.student.origin()}
        finite = {name: value for name, value in metrics.items() if math.isfinite(value)}
        record = models[chosen].record.model_copy(update={**origin, "metrics": finite})
        draw = partial(comparison.draw, models=shown, baselines=baselines, metric=metric, chosen=chosen)
        stages.finish(chosen, record, metrics, draw)
        return metrics

    def _tune(
        self, start: StoredModel, train_embeddings: bool, folder: Path, seconds: float, budget: Budget
    ) -> tuple[TrainedModel, Workload]:
        changes = {"optimizer.train_embeddings": train_embeddings, **self.changes, "training.time_limit": seconds}
        training = fitted_recipe(self.data.task, None, changes, start.config).training
        asked = chosen_settings(None, "finetune", changes)
        with open_run(folder, name=folder.name, training=training, asked=asked, is_stage=True, budget=budget) as run:
            trained = fit_in_folder(run, start, self.data, None, changes, self._inherited)
            run.finish(trained)
            return trained, run.workload

    def _distil(
        self, teacher: BertTeacher, start: StoredModel, folder: Path, seconds: float, budget: Budget
    ) -> tuple[TrainedModel, Workload]:
        data, changes = self.data, {**self.changes, "training.time_limit": seconds}
        task = DistillationTask.of(teacher, data.task, data.settings, data.train, data.validation)
        training = distilling_recipe(changes, width=1, max_length=128).training
        with open_run(folder, name=folder.name, training=training, asked=changes, is_stage=True, budget=budget) as run:
            distillation = DistillationRun(run, task, self.unlabelled, changes)
            run.inputs |= distillation.inputs() | Student(start.name, start).inputs()
            trained = distillation.train(start, self.source_names)
            run.finish(trained)
            return trained, run.workload
