"""The work of `adapt`: tune a teacher, make a student, tune it on the labels, and distil."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from hf_bert_repro.console import notice, warn
from hf_bert_repro.distillation.conclusion import Conclusion
from hf_bert_repro.distillation.data import DistillationTask
from hf_bert_repro.distillation.run import DistillationRun
from hf_bert_repro.distillation.selection import UnseenTextJudge
from hf_bert_repro.distillation.stages import Stages
from hf_bert_repro.distillation.students import Student, best_first, distilling_recipe, make_student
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
from hf_bert_repro.tasks.metrics.unseen import UnseenRows
from hf_bert_repro.tasks.training_data import TrainingData
from hf_bert_repro.teachers.opening import as_teacher
from hf_bert_repro.teachers.teacher import Teacher
from hf_bert_repro.training.budget import Budget, Workload

# The most that each stage takes of the time that is left when it starts. One that ends early leaves more to the rest.
SHARES = {"teacher": 0.4, "student": 0.4, "direct": 0.15, "distilled": 0.97}
_LAST_SHARE = 0.9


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
        return self.student.obstacle(as_teacher(self.teacher), self.texts) if self.is_auto else None

    @cached_property
    def _shares(self) -> dict[str, float]:
        """Return each stage's share. With little text the teacher is likely to be kept, so it may take longer."""
        if self._obstacle:
            return {"teacher": _LAST_SHARE}
        if self.judged:
            return SHARES | {"distilled": _LAST_SHARE}  # the rest is for judging
        if not self.is_auto:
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

    def train(self, stages: Stages) -> Conclusion:
        origin = {"teacher": public_name(self.teacher.name), **self.student.origin()}
        return Conclusion(stages, self._models(stages), self._scored, self._split, self.is_auto, origin)

    def _models(self, stages: Stages) -> dict[str, TrainedModel]:
        """Run the stages, and return the model of each that does the task."""
        shares, tune = self._shares, partial(self._tune, self.teacher, False)
        models = {"teacher": stages.run("teacher", f"Tuning {self.teacher.name}", shares["teacher"], tune)}
        if self._obstacle:
            return models
        teacher, start = as_teacher(models["teacher"].model), self.student.model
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
        elif (lead := stages.lead("direct", "teacher", self._scored)) and lead.is_clear_lead:
            notice("On held-out rows the teacher is clearly worse than the student already is, so it is not distilled.")
        else:
            distil = partial(self._distil, teacher, models["direct"].model)
            models["distilled"] = stages.run("distilled", "Labelling and distilling", shares["distilled"], distil)
        return models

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
        self, teacher: Teacher, start: StoredModel, folder: Path, seconds: float, budget: Budget
    ) -> tuple[TrainedModel, Workload]:
        data, changes = self.data, {**self.changes, "training.time_limit": seconds}
        task = DistillationTask.of(teacher, data.task, data.settings, data.train, data.validation)
        training = distilling_recipe(changes, width=1, max_length=128).training
        with open_run(folder, name=folder.name, training=training, asked=changes, is_stage=True, budget=budget) as run:
            distillation = DistillationRun(run, task, self.unlabelled, changes, self.judged)
            run.inputs |= distillation.inputs() | Student(start.name, start).inputs()
            judge = UnseenTextJudge(start, task.targets, self._split, run.runtime)
            trained = distillation.train(start, self.source_names, judge=judge)
            run.finish(trained)
            return trained, run.workload
