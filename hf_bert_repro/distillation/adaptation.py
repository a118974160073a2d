"""Do the work of `adapt`: tune a teacher, make a student, tune it on the labels, distil, and keep the best."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

from hf_bert_repro.console import notice, warn
from hf_bert_repro.devices.runtime import Runtime
from hf_bert_repro.distillation import comparison
from hf_bert_repro.distillation.data import DistillationTask
from hf_bert_repro.distillation.run import DistillationRun
from hf_bert_repro.distillation.selection import TOLERANCE, Evidence, better_student, expected_scores
from hf_bert_repro.distillation.stages import Stages
from hf_bert_repro.distillation.students import REMEDY, Student, best_first, distilling_recipe, make_student
from hf_bert_repro.finetuning.assessment import explain
from hf_bert_repro.finetuning.preparation import fitted_recipe
from hf_bert_repro.finetuning.run import fit_in_folder
from hf_bert_repro.finetuning.validation import validation_rows
from hf_bert_repro.inference.running import Inference
from hf_bert_repro.inference.stored import StoredModel
from hf_bert_repro.inference.trained_rows import TrainedRows
from hf_bert_repro.locate import public_name
from hf_bert_repro.progress import duration
from hf_bert_repro.recipe.base import Overrides, chosen_settings
from hf_bert_repro.runs.folder_run import open_run
from hf_bert_repro.runs.output import TEACHER
from hf_bert_repro.runs.result import TrainedModel
from hf_bert_repro.tasks.data.splits import Split
from hf_bert_repro.tasks.encoding.distillation_targets import DistillationTargets, SoftLabel
from hf_bert_repro.tasks.examples import Example
from hf_bert_repro.tasks.kind import kind_of
from hf_bert_repro.tasks.metrics.paired import Difference, paired_difference
from hf_bert_repro.tasks.metrics.unseen import UnseenRows
from hf_bert_repro.tasks.training_data import TrainingData
from hf_bert_repro.teachers.bert import BertTeacher
from hf_bert_repro.training.budget import Budget, Workload
from hf_bert_repro.training.loop import Metrics

# The most that each stage takes of the time that is left when it starts. One that ends early leaves more to the rest.
SHARES = {"teacher": 0.4, "student": 0.4, "direct": 0.15, "distilled": 0.97}
_LAST_SHARE = 0.9
STUDENT = "student"  # the name, in the private folder, of a student that was not kept
_EXPECTED = "expected_loss/"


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
    is_auto: bool  # whether the teacher is kept if the student falls short of it
    judged: int  # so many of the first unlabelled examples are held out, to judge the students on

    @cached_property
    def texts(self) -> list[Example]:
        return best_first(self.data.train.examples, self.unlabelled[self.judged :])

    @cached_property
    def _obstacle(self) -> str | None:
        """Return why no student is tried. One that the user named is refused instead."""
        return self.student.obstacle(BertTeacher(self.teacher), self.texts) if self.is_auto else None

    @cached_property
    def _shares(self) -> dict[str, float]:
        """With too little text for a good student, the teacher is likely to be kept, so it may take longer."""
        if self._obstacle:
            return {"teacher": _LAST_SHARE}
        if not self.is_auto or self.judged:
            return SHARES
        return SHARES | {"teacher": 0.7} | ({} if self.unlabelled else {"direct": _LAST_SHARE})

    @cached_property
    def _inherited(self) -> TrainedRows:
        """Return the rows that either starting model was trained on. All stages are scored without them."""
        student = self.student.model
        return TrainedRows().joined(self.teacher.trained_rows(), student.trained_rows() if student else None)

    @cached_property
    def _scored(self) -> UnseenRows | None:
        seen = TrainedRows.of(self.data.train.examples).joined(self._inherited)
        return validation_rows(self.data, seen)[0] if self.data.validation else None

    @cached_property
    def _split(self) -> Split:
        """Return the rows on which the models are scored or, if there are none, timed."""
        return self._scored.split if self._scored else self.data.train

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
        for number, stage in enumerate(filter(doing.__contains__, self._shares), 1):
            plan[f"seconds/{stage}"] = share = round(self._shares[stage] * (seconds - sum(plan.values())))
            notice(f"  {number}. {doing[stage]} ({duration(share)}).")
        if self._obstacle:
            notice(f"The tuned teacher will be the result. {self._obstacle}")
        elif self.is_auto:
            notice("The student is kept if it is about as good as the teacher. Otherwise the teacher is.")
        elif not self.unlabelled:
            warn(
                "There is no unlabelled text, so the plan is simpler and the student will be weaker. See --unlabelled."
            )
        if not self.data.validation:
            warn("No rows are held out, so no model can be scored.")
        return plan

    def train(self, stages: Stages) -> dict[str, TrainedModel]:
        """Run the stages, and return the model of each that does the task."""
        shares, tune = self._shares, partial(self._tune, self.teacher, False)
        models = {"teacher": stages.run("teacher", f"Tuning {self.teacher.name}", shares["teacher"], tune)}
        if self._obstacle:
            return models
        teacher, start = BertTeacher(models["teacher"].model), self.student.model
        if start is None:
            pairs = not self.targets.reads_prose
            make = partial(make_student, self.student.name, teacher, self.texts, pairs=pairs, seed=self.seed)
            start = stages.run("student", "Making the student", shares["student"], make).model
        tune = partial(self._tune, start, True)
        models["direct"] = stages.run("direct", "Tuning the student on the labels", shares["direct"], tune)

        if not self.unlabelled:
            notice("With no unlabelled text, there is nothing to distil on.")
        elif self.targets.obstacle:
            notice(f"The teacher is not distilled: {self.targets.obstacle}.")
        elif (lead := self._lead(stages, "direct", "teacher")) and lead.is_clear_lead:
            notice("On held-out rows the teacher is clearly worse than the student already is, so it is not distilled.")
        else:
            distil = partial(self._distil, teacher, models["direct"].model)
            models["distilled"] = stages.run("distilled", "Labelling and distilling", shares["distilled"], distil)
        return models

    def finish(self, stages: Stages, models: dict[str, TrainedModel], command: list[str], private: Path) -> Metrics:
        """Compare the models, make the chosen one the result, and return its metrics."""
        judged = models["distilled"].metrics if "distilled" in models else {}
        evidence = {
            name: Evidence(self._lead(stages, "teacher", name), judged.get(_EXPECTED + name))
            for name in models
            if name != "teacher"
        }
        student = better_student(evidence)
        falls_short = student is None or (self.is_auto and evidence[student].loss > TOLERANCE)
        chosen = "teacher" if falls_short or student is None else student

        split, runtime = self._split, Runtime()
        kind, metric = kind_of(self.data.task), split.main_metric
        metrics = {key: value for key, value in models[chosen].metrics.items() if not key.startswith(_EXPECTED)}
        summaries = {name: comparison.summarise(model, split, metric, runtime) for name, model in models.items()}
        for name, summary in summaries.items():
            values = models[name].metrics
            facts = {key: value for key, value in values.items() if f"interval/{key}/low" in values}
            facts |= {"parameters": summary.parameters, "examples_per_second": summary.examples_per_second}
            if name in evidence:
                facts["estimated_loss"] = evidence[name].loss
            metrics |= {f"stage/{name}/{key}": value for key, value in facts.items()}

        scale = kind.to_percent
        shown = {name: each._replace(score=each.score and scale * each.score) for name, each in summaries.items()}
        keys = {name: f"baseline/{name}/{metric}" for name in kind.baselines()}
        baselines = {name: scale * metrics[key] for name, key in keys.items() if key in metrics}
        notice(f"\n{comparison.as_table(shown, baselines, metric, chosen)}\n")
        if self._scored:
            explain(metrics, split, "a longer --time-budget" if falls_short else REMEDY)
            if len(models) > 2 or (self.is_auto and student):
                notice("These rows also helped to choose the model, which flatters its score a little.")
        spare = {} if student is None else {STUDENT: student} if falls_short else {TEACHER: "teacher"}
        if student:
            self._explain_choice(evidence[student], falls_short, private / next(iter(spare)))

        origin = {} if falls_short else {"teacher": public_name(self.teacher.name), **self.student.origin()}
        finite = {name: value for name, value in metrics.items() if math.isfinite(value)}
        record = models[chosen].record.model_copy(update={**origin, "command": command, "metrics": finite})
        draw = partial(comparison.draw, models=shown, baselines=baselines, metric=metric, chosen=chosen)
        stages.finish(chosen, spare, record, metrics, draw)
        return metrics

    def _explain_choice(self, evidence: Evidence, falls_short: bool, other: Path) -> None:
        if falls_short:
            notice(f"The teacher is kept. {evidence.describe()} The student is in {other}; --student tiny keeps it.")
        elif evidence.measured and evidence.measured.is_clear_lead and evidence.loss > TOLERANCE:
            warn(f"The teacher is clearly better. Use it from {other}, or try {REMEDY}.")
        elif self.is_auto:
            notice(f"The student is kept. {evidence.describe()}")

    def _lead(self, stages: Stages, first: str, second: str) -> Difference | None:
        if (rows := self._scored) is None:
            return None
        return paired_difference(rows.split, *(rows.select(stages.predictions(name)) for name in (first, second)))

    def _judge(
        self,
        others: dict[str, StoredModel],
        targets: DistillationTargets,
        runtime: Runtime,
        distilled: StoredModel,
        examples: Sequence[Example],
        soft_labels: Sequence[SoftLabel],
    ) -> Metrics:
        """Return the points that each student is expected to lose against the teacher."""
        models = others | {"distilled": distilled}
        found = {name: Inference(*model.finetuned(), runtime).run(examples) for name, model in models.items()}
        text = replace(self._split, examples=list(examples))
        scores = expected_scores(text, soft_labels, targets, found, self._split.main_metric)
        teacher = scores.pop("teacher")
        return {_EXPECTED + name: teacher - score for name, score in scores.items() if math.isfinite(teacher - score)}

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
            distillation = DistillationRun(run, task, self.unlabelled, changes, self.judged)
            run.inputs |= distillation.inputs() | Student(start.name, start).inputs()
            judge = partial(self._judge, {"teacher": teacher.model, "direct": start}, task.targets, run.runtime)
            trained = distillation.train(start, self.source_names, judge=judge)
            run.finish(trained)
            return trained, run.workload
