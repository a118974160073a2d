"""Distil a model in a folder. `distill` and the last stage of `adapt` share this layer around `fit`."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from hf_bert_repro import clock
from hf_bert_repro.checkpoint.trained_length import trained_length
from hf_bert_repro.console import notice
from hf_bert_repro.distillation.data import DistillationTask, targets_for
from hf_bert_repro.distillation.labelling import VERSION, label_resumably
from hf_bert_repro.distillation.students import distilling_recipe
from hf_bert_repro.finetuning.fit import EncodedTask, RecipeFor, fit
from hf_bert_repro.inference.stored import StoredModel
from hf_bert_repro.inference.trained_rows import TrainedRows
from hf_bert_repro.io.files import digest
from hf_bert_repro.objectives.distillation import Distillation
from hf_bert_repro.progress import duration
from hf_bert_repro.recipe.base import Overrides
from hf_bert_repro.recipe.finetune import FinetuneRecipe
from hf_bert_repro.record import finite
from hf_bert_repro.runs.folder_run import FolderRun
from hf_bert_repro.runs.output import STAGES
from hf_bert_repro.runs.result import TrainedModel
from hf_bert_repro.tasks.data.splits import Split
from hf_bert_repro.tasks.encoding.distillation_targets import SoftLabel
from hf_bert_repro.tasks.examples import Example
from hf_bert_repro.tasks.kind import kind_of
from hf_bert_repro.tasks.training_data import TrainingData

_LABELLING_SHARE = 0.5  # at most, of the time that is left when labelling starts

Judge = Callable[[StoredModel, Sequence[Example], Sequence[SoftLabel], Sequence[SoftLabel]], dict[str, float]]
"""A judge gives further metrics for the student.

It gets examples that the student has not seen, with the teacher's soft labels before and after label propagation.
"""


@dataclass(frozen=True)
class DistillationRun:
    """A distillation in a run's folder. `changes` override the shipped recipe, and hold the time limit."""

    run: FolderRun
    task: DistillationTask
    unlabelled: Sequence[Example]
    changes: Overrides
    judged: int = 0  # so many of the first unlabelled examples are labelled for a judge, and are not learnt

    @cached_property
    def _labels_key(self) -> str:
        return digest([VERSION, self.task.teacher.fingerprint(), [each.content for each in self.unlabelled]])[:16]

    def inputs(self) -> dict[str, str]:
        """Return the fingerprints of everything but the student."""
        data = {f"{split.name} data": split.fingerprint()[:16] for split in self.task.labelled}
        own = {"teacher and unlabelled text": self._labels_key, "task": self.task.task.name}
        return data | own | self.task.teacher.inputs()

    def recipe(self, student: StoredModel | None = None, examples: int = 0) -> FinetuneRecipe:
        """Return the settings for this student. With none, return a draft that serves to read the data."""
        length = self.task.targets.head.settings.max_length
        length = distilling_recipe(self.changes, width=1, max_length=length).training.max_length
        width, positions = 1, length
        if student is not None:
            width, positions = student.config.hidden_size, student.config.max_position_embeddings
        return distilling_recipe(self.changes, width=width, max_length=min(length, positions), examples=examples)

    def train(
        self, student: StoredModel, names: Sequence[str], seconds_spent: float = 0, judge: Judge | None = None
    ) -> TrainedModel:
        """Have the teacher label the text, and train the student on that. `names` are those of the text's sources."""
        task, (raw, soft_labels) = self.task, self._label(seconds_spent)
        labelled = len(soft_labels)
        judged = min(self.judged, labelled // 2)
        data = task.student_data(self.unlabelled[judged:labelled], soft_labels[judged:])

        def encode(start: StoredModel, scored: TrainingData, recipe: RecipeFor) -> EncodedTask:
            settings = recipe(None)
            targets = targets_for(task.task, task.student_head(start.tokenizer(), settings)).fitted(scored.train)
            objective = Distillation(targets, data.examples, data.soft_labels)
            # The student must not be asked to predict at positions that nothing has trained.
            length = min(targets.head.settings.max_length, max(trained_length(start.config), objective.longest))
            head = targets.head.with_settings(max_length=length)
            rows = TrainedRows.of(task.train.examples if task.train else ())
            return EncodedTask(head, objective, lambda length: objective, settings, rows)

        # What the teacher was trained on reaches the student through its labels.
        recipe, inherited = self.recipe(student, len(data.examples)), task.teacher.trained_rows()
        trained = fit(student, data.scored, lambda size: recipe, encode=encode, inherited=inherited, run=self.run)
        if trained.recipe is not None:  # otherwise an earlier attempt finished it
            if data.scored.model_labelled:
                trained.metrics = _as_agreement(trained.metrics, data.scored.validation[0])
            if judge and judged:
                trained.metrics |= judge(trained.model, self.unlabelled[:judged], raw[:judged], soft_labels[:judged])
            trained.record = trained.record.model_copy(
                update={"data": task.record(names, labelled - judged), "metrics": finite(trained.metrics)}
            )
        return trained

    def _label(self, seconds_spent: float) -> tuple[list[SoftLabel], list[SoftLabel]]:
        """Return the soft labels of as many examples as there is time for, before and after label propagation."""
        run, runtime, count, most_seconds = self.run, self.run.runtime, self.run.workload.rows, math.inf
        if count is None:  # otherwise training has begun, on that many examples
            count, limit = run.budget.rows, self.recipe().training.time_limit or math.inf
            most_seconds = _LABELLING_SHARE * max(limit - seconds_spent, 1e-3) * run.budget.slack
        labeller, folder = self.task.teacher.labeller(self.task.targets, runtime), run.folder / STAGES / "labels"
        labels = label_resumably(labeller, self.unlabelled[:count], runtime, folder / self._labels_key, most_seconds)
        labelled = self.unlabelled[: len(labels.soft_labels)]
        if self.unlabelled:
            total = len(self.unlabelled)
            notice(f"The teacher labelled {len(labelled):,} of {total:,} examples in {duration(labels.seconds)}.")
        soft_labels = self.task.propagate(labels, labeller)
        run.workload = run.workload.model_copy(update={"rows": len(labelled)})
        if run.seconds_before is None:
            run.seconds_before = runtime.gather(max(clock.now() - run.began, seconds_spent + labels.seconds))[0]
        return labels.soft_labels, soft_labels


def _as_agreement(metrics: dict[str, float], split: Split) -> dict[str, float]:
    """Return the scores under other keys than real scores have, since the labels are the teacher's."""
    score, rows = metrics[split.main_metric], len(split.examples)
    shown = f"{split.main_metric} {kind_of(split.task).to_percent * score:.1f}"
    notice(
        f"Agreement with the teacher: {shown}, on {rows:,} held-out examples. With no labels, its own score is unknown."
    )
    return {"agreement": score} | {f"agreement/{name}": value for name, value in metrics.items()}
