"""The work of `adapt`: tune a teacher, distil students from it, and let the best model learn every label."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from hf_bert_repro.checkpoint.scope import Scope
from hf_bert_repro.console import notice, warn
from hf_bert_repro.devices.runtime import Runtime
from hf_bert_repro.distillation.choice import Choice
from hf_bert_repro.distillation.conclusion import HOLD_OUT, Conclusion
from hf_bert_repro.distillation.data import DistillationTask
from hf_bert_repro.distillation.embedding_start import grown
from hf_bert_repro.distillation.frozen import FROZEN, FrozenEncoder
from hf_bert_repro.distillation.names import NameModel
from hf_bert_repro.distillation.plan import FINAL, LABELS, NANO_START
from hf_bert_repro.distillation.pseudo_labels import PseudoLabels
from hf_bert_repro.distillation.run import DistillationRun, distillation_inputs, pseudo_labels
from hf_bert_repro.distillation.selection import UnseenTextJudge
from hf_bert_repro.distillation.smaller_teacher import with_cut_vocabulary
from hf_bert_repro.distillation.stages import StageResult, Stages, StageWork
from hf_bert_repro.distillation.students import (
    NANO,
    Student,
    best_first,
    distilling_recipe,
    make_from_embeddings,
    make_student,
    reads_single_texts,
)
from hf_bert_repro.finetuning.all_labels import calibrated_like
from hf_bert_repro.finetuning.assessment import FOLDS
from hf_bert_repro.finetuning.fit import encode_labels
from hf_bert_repro.finetuning.preparation import fitted_recipe
from hf_bert_repro.finetuning.run import fit_in_folder
from hf_bert_repro.finetuning.validation import validation_rows
from hf_bert_repro.inference.running import Inference
from hf_bert_repro.inference.scope import fit_scope
from hf_bert_repro.inference.stored import StoredModel
from hf_bert_repro.inference.trained_rows import TrainedRows
from hf_bert_repro.locate import StrPath, public_name
from hf_bert_repro.model import BertConfig
from hf_bert_repro.progress import duration
from hf_bert_repro.recipe.base import Overrides, chosen_settings
from hf_bert_repro.runs.folder_run import open_run
from hf_bert_repro.runs.output import STAGES, TEACHER
from hf_bert_repro.runs.result import TrainedModel
from hf_bert_repro.tasks.data.splits import Split
from hf_bert_repro.tasks.encoding.distillation_targets import DistillationTargets
from hf_bert_repro.tasks.examples import Example
from hf_bert_repro.tasks.metrics.unseen import UnseenRows
from hf_bert_repro.tasks.training_data import TrainingData
from hf_bert_repro.teachers.opening import as_teacher
from hf_bert_repro.teachers.teacher import Teacher
from hf_bert_repro.training.budget import Budget, Workload
from hf_bert_repro.training.loop import Metrics

# The most that each stage takes of the time that is left when it starts. One that ends early leaves more to the rest.
SHARES = {TEACHER: 0.4, "student": 0.4, "direct": 0.15, "distilled": 0.97}
_LAST_SHARE = 0.9
# A run that ends on all labels keeps this much of the time that the teacher leaves, or what the teacher would need.
_LEAST_RESERVE, _MOST_RESERVE = 0.25, 0.7
_MOST_WEIGHT, _CLOSE = 4.0, 0.02
_MOST_SHOWN = 2000
_FEWEST_FROZEN = 1000  # examples that the frozen baseline may learn from, however few the teacher had time for


@dataclass(frozen=True)
class Adaptation:
    """The inputs of all the stages, read once. `changes` apply to each stage that learns the task."""

    data: TrainingData
    unlabelled: Sequence[Example]
    source_names: Sequence[str]
    teacher: StoredModel  # before it is tuned
    targets: DistillationTargets
    student: Student | None  # None if the budget has no room for one
    changes: Overrides
    seed: int | None
    is_auto: bool  # whether the teacher is kept if the students fall short of it
    judged: int  # so many of the first unlabelled examples are held out, to judge the students on
    cuts_vocabulary: bool = False  # whether a teacher that is kept may lose the pieces of other scripts
    frozen: FrozenEncoder | None = None  # the teacher before it is tuned, if the task has one output for a whole text
    names: NameModel | None = None  # if it has single texts with one class each

    @property
    def _has_labels(self) -> bool:
        return self.names is None or self.names.has_labels

    @cached_property
    def texts(self) -> list[Example]:
        return best_first(self.data.train.examples if self._has_labels else (), self.unlabelled[self.judged :])

    @cached_property
    def _obstacle(self) -> str | None:
        """Return why no student is tried. One that the user named is refused instead."""
        if self.student is None:
            return "On this machine, a student needs a longer --time-budget."
        return self.student.obstacle(as_teacher(self.teacher), self.texts) if self.is_auto else None

    @cached_property
    def _from_embeddings(self) -> bool:
        return self.student is not None and self.student.starts_from_embeddings(self.targets, self.data.settings)

    @cached_property
    def _has_text(self) -> bool:
        """Return whether there is text to distil on, real or made up."""
        return bool(self.unlabelled) or (self.data.settings.augment and reads_single_texts(self.targets))

    @cached_property
    def _shares(self) -> dict[str, float]:
        """Return each stage's share. With little text the teacher is likely to be kept, so it may take longer."""
        shares = dict(SHARES)
        if self.judged or self.data.whole:
            shares["distilled"] = _LAST_SHARE  # the rest is for judging
        if self._from_embeddings:
            shares |= {"student": 0.02, "direct": 0.04}
            if self.student and self.student.name != NANO:
                shares |= {NANO: 0.65, "distilled": shares.pop("distilled")}
        elif self.is_auto and not self.judged:
            shares |= {TEACHER: 0.7} | ({} if self._has_text else {"direct": _LAST_SHARE})
        if not self._has_labels:
            del shares["direct"]
        if self._obstacle:
            shares = {TEACHER: _LAST_SHARE}
        if self.data.whole:
            shares |= {TEACHER: 0.42 if self._obstacle else 0.3, FINAL: _LAST_SHARE}
        return shares

    @cached_property
    def _inherited(self) -> TrainedRows:
        """Return the rows that either starting model was trained on. All stages are scored without them."""
        student = self.student.model if self.student else None
        return TrainedRows().joined(self.teacher.trained_rows(), student.trained_rows() if student else None)

    @cached_property
    def _seen(self) -> TrainedRows:
        return TrainedRows.of(self.data.train.examples).joined(self._inherited)

    @cached_property
    def _scored(self) -> UnseenRows | None:
        return validation_rows(self.data, self._seen)[0] if self.data.validation else None

    @cached_property
    def _split(self) -> Split:
        """Return the rows on which the models are scored or, if there are none, timed."""
        if self._scored:
            return self._scored.split
        return self.data.train if self._has_labels else self.data.learnt(self.data.train)

    def announce(self, reason: str, seconds: float) -> dict[str, float]:
        """Say what will be done, and return the seconds of each stage if every one takes all that it may."""
        notice(f"Teacher: {self.teacher.name} ({reason}).\nPlan, for {duration(seconds)} at most:")
        doing, plan = self._descriptions(), dict[str, float]()
        for number, stage in enumerate(filter(doing.__contains__, self._shares), 1):
            left = seconds - sum(plan.values())
            if self.data.whole and stage not in (TEACHER, FINAL):
                left -= _LEAST_RESERVE * (seconds - plan[f"seconds/{TEACHER}"])
            plan[f"seconds/{stage}"] = share = round(self._shares[stage] * left)
            notice(f"  {number}. {doing[stage]} ({duration(share)}).")
        if self._obstacle:
            notice(f"The tuned teacher will be the result. {self._obstacle}")
        elif self.is_auto:
            notice("The smallest model that is about as good as the best is kept, which may be the teacher.")
        elif not self.unlabelled:
            warn("There is no unlabelled text, so the student will be weaker. See --unlabelled.")
        if not self.data.validation and self._has_labels:
            warn("No rows are held out, so no model can be scored.")
        return plan

    def _descriptions(self) -> dict[str, str]:
        doing = {TEACHER: f"Tune the teacher on {len(self.data.train.examples):,} labelled examples"}
        if not self._has_labels:
            doing[TEACHER] = "Label text by the names of the classes, and tune the teacher on that"
        if self.data.whole:
            doing[TEACHER] += ", and cross-validate it"
            doing[FINAL] = f"Train the model that is kept on all {len(self.data.whole.examples):,} labels"
        if (student := self.student) is None:
            return doing
        if student.model is None:
            how = (
                "from the teacher's embeddings"
                if self._from_embeddings
                else "that learns the teacher's features on the text"
            )
            doing["student"] = f"Make a {student.name} student {how}"
        doing["direct"] = f"Tune {student.name if student.model else 'it'} on the labels alone, as the score to beat"
        if self._has_text:
            text = f"up to {len(self.unlabelled):,} examples" if self.unlabelled else "made-up texts"
            doing["distilled"] = f"Label {text} with the teacher, and distil"
            if NANO in self._shares:
                doing |= {
                    NANO: f"{doing['distilled']} into a nano student",
                    "distilled": f"Grow that into the {student.name} student",
                }
        return doing

    def train(self, stages: Stages) -> Conclusion:
        """Run the stages, and return what is to be made of their models."""
        teacher = stages.run(TEACHER, f"Tuning {self.teacher.name}", self._shares[TEACHER], self._tune_teacher)
        if self.data.whole:
            stages.reserve(self._reserve(teacher, stages.left))
        models, finals = {TEACHER: teacher}, {TEACHER: partial(self._tune, self.teacher, False, scored=teacher)}
        if self.student and not self._obstacle:
            self._train_students(stages, self.student, models, finals)

        def final(chosen: str) -> TrainedModel:
            if not self.data.whole:
                return models[chosen]
            stages.reserve(0)
            return stages.run(FINAL, "Learning every label", self._shares[FINAL], finals[chosen])

        origin = {"teacher": public_name(self.teacher.name), **(self.student.origin() if self.student else {})}
        pooled = self.data.pooled(int(teacher.metrics.get(FOLDS, 1)))
        every_text = [*self.unlabelled, *(example for split in self.data.splits for example in split.examples)]
        cut = with_cut_vocabulary(teacher.model, every_text) if self.cuts_vocabulary else None
        choice = Choice(stages, models, self._scored, self._split, self.is_auto, cut)
        kept = final(choice.chosen)
        model = kept.model
        if choice.chosen == TEACHER and cut:
            model = cut if kept is teacher else with_cut_vocabulary(model, every_text) or model
        model.scope = self._scope(model, choice.chosen)
        return Conclusion(choice, kept, model, pooled, origin)

    def _scope(self, model: StoredModel, stage: str) -> Scope | None:
        """Fit the kept model's scope. A teacher has learnt little of the text, and a student most of it."""
        whole = self.data.with_all_labels()
        labelled = whole.train.examples if self._has_labels else []
        unseen, learnt = list(self.unlabelled[: self.judged]), self.unlabelled[self.judged :]
        if stage in (TEACHER, "direct"):
            learnt = whole.further_rows(whole.train) if whole.further_rows else []
            keys = {example.key for example in learnt}
            unseen = [example for example in self.unlabelled if example.key not in keys]
        return fit_scope(model, Runtime(), labelled=labelled, unlabelled=learnt, unseen=unseen + self.data.never_learnt)

    def overview(self, model: StoredModel, files: tuple[str, str]) -> Metrics:
        """Show what a model that had no labels makes of the text, and return the share of each class."""
        if self._has_labels or not self.names:
            return {}
        found = Inference(*model.finetuned(), Runtime()).run(pool := self.names.pool[:_MOST_SHOWN])
        shares = [[each["probabilities"].get(name, 0) for name in self.names.classes.names] for each in found]
        report, metrics = replace(self.names, pool=pool).overview(np.array(shares), files)
        if not self.data.validation:
            notice(report)
        return metrics

    def _reserve(self, teacher: TrainedModel, left: float) -> float:
        """Return the seconds to keep for the last stage. If the teacher may be kept, it must have time to train."""
        record = teacher.record
        needed = (
            1.2 * record.seconds / teacher.metrics.get(FOLDS, 1) * (record.planned_steps or record.steps) / record.steps
        )
        return min(max(needed if self.is_auto else 0, _LEAST_RESERVE * left), _MOST_RESERVE * left)

    def _train_students(
        self, stages: Stages, student: Student, models: dict[str, TrainedModel], finals: dict[str, StageWork]
    ) -> None:
        """Add each student to `models`, and to `finals` the work with which it would learn every label."""
        shares, teacher, start = self._shares, as_teacher(models[TEACHER].model), student.model
        if start is None:
            make = partial(self._make, student.name, teacher)
            start = stages.run("student", "Making the student", shares["student"], make).model
        if "direct" in shares:
            tune = partial(self._tune, start, not self._from_embeddings)
            models["direct"] = stages.run("direct", "Tuning the student on the labels", shares["direct"], tune)
            finals["direct"] = partial(tune, scored=models["direct"])
        if not self._has_text:
            return notice("With no unlabelled text, there is nothing to distil on.")
        if self.targets.obstacle:
            return notice(f"The teacher is not distilled: {self.targets.obstacle}.")
        direct = {name: own.model for name, own in models.items() if name == "direct"}
        if direct and (lead := stages.lead("direct", TEACHER, self._scored)) and lead.is_clear_lead:
            return notice(
                "On held-out rows the teacher is clearly worse than the student already is, so it is not distilled."
            )

        data = self.data
        task = DistillationTask.of(
            teacher, data.task, data.settings, data.train if self._has_labels else None, data.validation
        )
        folder = stages.folder(LABELS) if data.settings.augment else stages.folder("distilled") / STAGES / LABELS
        labels = pseudo_labels(task, self.unlabelled, self.texts, start, self.changes, folder)
        self._weigh_voters(labels, models[TEACHER].metrics)

        def distil(stage: str, doing: str, first: StoredModel, shape: BertConfig | None = None) -> None:
            judge = UnseenTextJudge(stage, {} if shape else direct, task.targets, self._split, Runtime())
            work = partial(self._distil, labels, first, judge, shape=shape)
            models[stage] = made = stages.run(stage, doing, shares[stage], work)
            finals[stage] = partial(self._distil, labels, made.model, None, scored=made)
            labels.count = stages.workload(stage).rows

        if NANO in shares:
            nano = make_from_embeddings(NANO, teacher, self.texts, stages.folder(NANO_START), Runtime(), self.seed)
            distil(NANO, "Labelling, and distilling into one layer", nano.model)
            distil("distilled", "Distilling into more layers", models[NANO].model, start.config)
        else:  # a student that has memorised a few rows is a worse start than the teacher's own embeddings
            distil(
                "distilled", "Labelling and distilling", start if self._from_embeddings else direct.get("direct", start)
            )

    def _weigh_voters(self, labels: PseudoLabels, teacher: Metrics) -> None:
        """Give TF-IDF and the names a say in the text's labels, by their errors against the teacher's."""
        if "baseline/tfidf/accuracy" not in teacher or not self._has_labels:
            return

        def weight(error: float, power: int = 1) -> float:
            doubt = 1 / teacher["examples"]
            return min(((1 - teacher["accuracy"] + doubt) / (error + doubt)) ** power, _MOST_WEIGHT)

        labels.word_weight = weight(1 - teacher["baseline/tfidf/accuracy"])
        # Where tuning has gained much, the frozen vectors miss what the classes are about, and are not worth reading.
        is_close = teacher.get(f"baseline/{FROZEN}/accuracy", 0) >= teacher["accuracy"] - _CLOSE
        if (
            self.names
            and (is_close or self.data.further_rows)
            and (error := self.names.error(self.data.train)) is not None
        ):
            labels.names, labels.name_weight = self.names, weight(error, 2)

    def _make(self, size: StrPath, teacher: Teacher, folder: Path, seconds: float, budget: Budget) -> StageResult:
        if self._from_embeddings:
            return make_from_embeddings(size, teacher, self.texts, folder, Runtime(), self.seed), Workload()
        pairs = not self.targets.reads_prose
        return make_student(
            size, teacher, self.texts, folder, seconds, budget, pairs=pairs, seed=self.seed, given=self.changes
        )

    def _tune_teacher(self, folder: Path, seconds: float, budget: Budget) -> StageResult:
        return self._tune(self.teacher, False, folder, seconds, budget, is_teacher=True)

    def _tune(
        self,
        start: StoredModel,
        train_embeddings: bool,
        folder: Path,
        seconds: float,
        budget: Budget,
        *,
        scored: TrainedModel | None = None,
        is_teacher: bool = False,
    ) -> StageResult:
        """Fine-tune `start` on the training rows or, once such a model has been `scored`, on every label."""
        data = self.data if is_teacher else self.data.with_all_labels() if scored else replace(self.data, whole=None)
        changes = {"optimizer.train_embeddings": train_embeddings, **self.changes, "training.time_limit": seconds}
        training = fitted_recipe(data.task, None, changes, start.config).training
        asked, encode = chosen_settings(None, "finetune", changes), calibrated_like(scored) if scored else encode_labels
        with open_run(folder, name=folder.name, training=training, asked=asked, is_stage=True, budget=budget) as run:
            trained = fit_in_folder(run, start, data, None, changes, self._inherited, encode)
            if trained.recipe is not None and is_teacher:  # otherwise an earlier attempt finished it
                trained.metrics |= self._frozen_scores(trained)
            run.finish(trained)
            return trained, run.workload

    def _frozen_scores(self, teacher: TrainedModel) -> Metrics:
        """Return the frozen baseline's metrics. It may read as many examples as half the teacher's steps did."""
        if not ((frozen := self.frozen) and self.data.validation):
            return {}
        most = max(teacher.record.examples // 2, _FEWEST_FROZEN)
        scores = frozen.scores(self.data, self._seen, most)
        if (folds := int(teacher.metrics.get(FOLDS, 1))) == 1:
            return scores
        cross_validated = frozen.scores(self.data.pooled(folds), self._inherited, most)
        return cross_validated | {HOLD_OUT + key: value for key, value in scores.items()}

    def _distil(
        self,
        labels: PseudoLabels,
        start: StoredModel,
        judge: UnseenTextJudge | None,
        folder: Path,
        seconds: float,
        budget: Budget,
        *,
        shape: BertConfig | None = None,
        scored: TrainedModel | None = None,
    ) -> StageResult:
        """Distil into `start`, grown to any `shape`, or, once it has been `scored`, have it learn every label."""
        task, changes = labels.task, {**self.changes, "training.time_limit": seconds}
        if scored:
            task = replace(task, train=self.data.whole, validation=[], is_final=True)
        training = distilling_recipe(changes, width=1, max_length=128).training
        with open_run(folder, name=folder.name, training=training, asked=changes, is_stage=True, budget=budget) as run:
            run.inputs |= distillation_inputs(task, self.unlabelled) | Student(start.name, start).inputs()
            distillation = DistillationRun(run, task, labels, changes, self._from_embeddings, self.judged)
            trained = distillation.train(
                grown(start, shape) if shape else start, self.source_names, judge=judge, scored=scored
            )
            run.finish(trained)
            return trained, run.workload
