"""Run the stages of `adapt`: tune a teacher, distil students from it, and let the best model learn every label."""

from dataclasses import replace
from functools import partial

from hf_bert_repro.adaptation import stage_work
from hf_bert_repro.adaptation.choice import Choice
from hf_bert_repro.adaptation.conclusion import Conclusion
from hf_bert_repro.adaptation.job import AdaptJob
from hf_bert_repro.adaptation.schedule import final_reserve, stage_shares
from hf_bert_repro.checkpoint.scope import Scope
from hf_bert_repro.console import notice
from hf_bert_repro.devices.runtime import Runtime
from hf_bert_repro.distillation.data import DistillationTask, agreement_count
from hf_bert_repro.distillation.frozen import FROZEN
from hf_bert_repro.distillation.plan import FINAL, LABELS, NANO_START
from hf_bert_repro.distillation.pseudo_labels import PseudoLabels
from hf_bert_repro.distillation.run import pseudo_labels
from hf_bert_repro.distillation.selection import UnseenTextJudge
from hf_bert_repro.distillation.stages import Stages, StageWork
from hf_bert_repro.distillation.students import (
    NANO,
    Student,
    make_from_embeddings,
)
from hf_bert_repro.inference.scope import fit_scope
from hf_bert_repro.inference.stored import StoredModel
from hf_bert_repro.model import BertConfig
from hf_bert_repro.runs.output import STAGES, TEACHER
from hf_bert_repro.runs.result import TrainedModel
from hf_bert_repro.tasks.training_data import TrainingData
from hf_bert_repro.teachers.opening import as_teacher
from hf_bert_repro.teachers.teacher import Teacher

_MOST_WEIGHT = 4.0  # of another voter, where the teacher has 1
_CLOSE = 0.05  # in accuracy


class Adaptation:
    """Every process calls every method."""

    def __init__(self, job: AdaptJob, stages: Stages) -> None:
        self._job, self._stages, self._shares = job, stages, stage_shares(job)
        self._models: dict[str, TrainedModel] = {}
        self._finals: dict[str, StageWork] = {}  # the work with which each model would learn every label

    def train(self) -> Conclusion:
        """Run the stages, and return what is to be made of their models."""
        job, stages = self._job, self._stages
        teacher = self._tune(TEACHER, f"Tuning {job.teacher.name}", job.teacher, job.data)
        if job.data.whole:
            stages.reserve(final_reserve(job, teacher.record, stages.workload(TEACHER), stages.left))
        if job.student and not job.obstacle:
            self._train_students(job.student, as_teacher(teacher.model))

        choice = self._choice()
        final = self._models[choice.chosen]
        if job.data.whole:
            stages.reserve(0)
            final = stages.run(FINAL, "Learning every label", self._shares[FINAL], self._finals[choice.chosen])
        final.model.scope = self._scope(final.model, choice.chosen)
        return Conclusion(job, choice, final)

    def _choice(self) -> Choice:
        """Return the choice among the models so far."""
        return Choice(self._stages, self._models, self._job.scored, self._job.split, self._job.is_auto)

    def _tune(self, stage: str, doing: str, start: StoredModel, data: TrainingData) -> TrainedModel:
        tune = partial(stage_work.tune, self._job, start, is_teacher=stage == TEACHER)
        self._models[stage] = trained = self._stages.run(stage, doing, self._shares[stage], partial(tune, data))
        self._finals[stage] = partial(tune, self._job.data.with_all_labels(), scored=trained)
        return trained

    def _train_students(self, student: Student, teacher: Teacher) -> None:
        job, stages, start = self._job, self._stages, student.model
        if start is None:
            make = partial(stage_work.make, job, student.name, teacher)
            start = stages.run("student", "Making the student", self._shares["student"], make).model
        direct = {}
        if job.has_labels:
            doing = "Tuning the student on the labels"
            direct["direct"] = self._tune("direct", doing, start, replace(job.data, whole=None)).model
        if obstacle := self._obstacle_to_distilling():
            return notice(obstacle)

        labels, tuned = self._pseudo_labels(teacher, start), self._models[TEACHER]
        if self._self_trains:
            self._finals[TEACHER] = partial(stage_work.distil, job, labels, tuned.model, scored=tuned, is_teacher=True)
        if NANO in self._shares:
            nano = make_from_embeddings(NANO, teacher, job.texts, stages.folder(NANO_START), Runtime(), job.seed)
            self._distil(NANO, "Labelling, and distilling into one layer", labels, nano.model, direct)
            if job.is_auto and self._choice().chosen == NANO:
                return notice("One layer is about as good as the teacher, so no deeper student is trained.")
            self._distil("distilled", "Distilling into more layers", labels, self._models[NANO].model, {}, start.config)
        else:  # a student that has memorised a few rows is a worse start than the teacher's own embeddings
            first = start if job.from_embeddings else direct.get("direct", start)
            self._distil("distilled", "Labelling and distilling", labels, first, direct)

    @property
    def _self_trains(self) -> bool:
        """Return whether a teacher that is kept ends on the text's corrected labels, which are better than its own.

        One that had time for under half its steps has more to gain from the labelled rows.
        """
        job, record = self._job, self._models[TEACHER].record
        is_tuned = 2 * record.steps >= (record.planned_steps or 0)
        return bool(job.data.whole and job.judged and job.targets.propagates) and is_tuned

    def _obstacle_to_distilling(self) -> str | None:
        job = self._job
        if not job.has_text:
            return "With no unlabelled text, there is nothing to distil on."
        if job.targets.obstacle:
            return f"The teacher is not distilled: {job.targets.obstacle}."
        if job.from_embeddings or not job.has_labels:  # a weak teacher is then outvoted, or is all that there is
            return None
        if (lead := self._stages.lead("direct", TEACHER, job.scored)) and lead.is_clear_lead:
            return "On held-out rows the teacher is clearly worse than the student already is, so it is not distilled."
        return None

    def _distil(
        self,
        stage: str,
        doing: str,
        labels: PseudoLabels,
        start: StoredModel,
        judged_too: dict[str, StoredModel],
        shape: BertConfig | None = None,
    ) -> None:
        distil = partial(stage_work.distil, self._job, labels)
        judge = UnseenTextJudge(stage, judged_too, labels.task.targets, self._job.split, Runtime())
        work = partial(distil, start, judge=judge, shape=shape)
        self._models[stage] = trained = self._stages.run(stage, doing, self._shares[stage], work)
        self._finals[stage] = partial(distil, trained.model, scored=trained)
        labels.count = self._stages.workload(stage).rows

    def _pseudo_labels(self, teacher: Teacher, student: StoredModel) -> PseudoLabels:
        """Return the text's labels, in which TF-IDF and the names have a say by their errors against the teacher's."""
        job, data, stages, scores = self._job, self._job.data, self._stages, self._models[TEACHER].metrics
        task = DistillationTask.of(
            teacher, data.task, data.settings, data.train if job.has_labels else None, data.validation
        )
        folder = stages.folder(LABELS) if data.settings.augment else stages.folder("distilled") / STAGES / LABELS
        # With no labels, the student's agreement is scored on the first of its texts, so none is made up from those.
        texts = job.texts if task.labelled else job.texts[agreement_count(len(job.texts)) :]
        labels = pseudo_labels(task, job.unlabelled, texts, student, job.changes, folder)
        if job.names and not job.has_labels:
            labels.names = job.names
        if not (task.targets.propagates and job.has_labels and "baseline/tfidf/accuracy" in scores):
            return labels

        def weight(error: float, power: int) -> float:
            doubt = 1 / scores["examples"]
            return min(((1 - scores["accuracy"] + doubt) / (error + doubt)) ** power, _MOST_WEIGHT)

        labels.word_weight = weight(1 - scores["baseline/tfidf/accuracy"], 1)
        # Where tuning has gained much, the frozen vectors miss what the classes are about, and are not worth reading.
        is_close = scores.get(f"baseline/{FROZEN}/accuracy", 0) >= scores["accuracy"] - _CLOSE
        if job.names and (is_close or data.further_rows) and (error := job.names.error(data.train)) is not None:
            labels.names, labels.name_weight = job.names, weight(error, 2)
        return labels

    def _scope(self, model: StoredModel, stage: str) -> Scope | None:
        """Fit the kept model's scope. One that was only tuned has learnt little of the text."""
        job, whole = self._job, self._job.data.with_all_labels()
        labelled = whole.train.examples if job.has_labels else []
        unseen, learnt = list(job.unlabelled[: job.judged]), job.unlabelled[job.judged :]
        if stage == "direct" or (stage == TEACHER and not (self._self_trains and "distilled" in self._models)):
            learnt = whole.further_rows(whole.train) if whole.further_rows else []
            keys = {example.key for example in learnt}
            unseen = [example for example in job.unlabelled if example.key not in keys]
        return fit_scope(model, Runtime(), labelled=labelled, unlabelled=learnt, unseen=unseen + job.data.never_learnt)
