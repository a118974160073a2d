"""Distil a model in a folder. `distill` and the last stage of `adapt` share this layer around `fit`."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch

from hf_bert_repro import clock
from hf_bert_repro.checkpoint.trained_length import trained_length
from hf_bert_repro.console import notice
from hf_bert_repro.distillation.calibration import calibrated_by_teacher
from hf_bert_repro.distillation.data import DistillationData, DistillationTask, targets_for
from hf_bert_repro.distillation.embedding_start import principal_components
from hf_bert_repro.distillation.made_up_text import make_up, wanted_count
from hf_bert_repro.distillation.pseudo_labels import Corrected, PseudoLabels, labels_key
from hf_bert_repro.distillation.students import distilling_recipe, embedding_settings, reads_single_texts
from hf_bert_repro.distillation.unlabelled import MOST_EXAMPLES
from hf_bert_repro.finetuning.all_labels import calibrated_like
from hf_bert_repro.finetuning.fit import EncodedTask, RecipeFor, fit
from hf_bert_repro.inference.stored import StoredModel
from hf_bert_repro.inference.trained_rows import TrainedRows
from hf_bert_repro.objectives.distillation import Distillation, VectorDistillation
from hf_bert_repro.recipe.base import Overrides
from hf_bert_repro.recipe.finetune import FinetuneRecipe
from hf_bert_repro.record import finite
from hf_bert_repro.runs.folder_run import FolderRun
from hf_bert_repro.runs.result import TrainedModel
from hf_bert_repro.tasks.data.splits import Split
from hf_bert_repro.tasks.encoding.calibration import FEWEST_EXAMPLES
from hf_bert_repro.tasks.encoding.distillation_targets import DistillationTargets, SoftLabel
from hf_bert_repro.tasks.examples import Example
from hf_bert_repro.tasks.kind import kind_of
from hf_bert_repro.tasks.training_data import TrainingData

_LABELLING_SHARE = 0.5  # at most, of the time that is left when labelling starts
_MUCH_TEXT = 20_000  # examples

Judge = Callable[[StoredModel, Sequence[Example], Sequence[SoftLabel], Sequence[SoftLabel]], dict[str, float]]
"""A judge gives further metrics for the student.

It gets examples that the student has not seen, with the teacher's soft labels before and after label propagation.
"""


def pseudo_labels(
    task: DistillationTask,
    unlabelled: Sequence[Example],
    texts: Sequence[Example],
    student: StoredModel,
    changes: Overrides,
    folder: Path,
) -> PseudoLabels:
    """Return the labels that are to be made. Where a student has few single texts, more are made up from `texts`."""
    made_up = []
    if task.settings.augment and reads_single_texts(task.targets):
        training = distilling_recipe(changes, width=1, max_length=128, examples=MOST_EXAMPLES).training
        seen = training.steps * training.batch_size if training.steps else MOST_EXAMPLES
        made_up = make_up([example.prose for example in texts], student, wanted_count(len(unlabelled), seen))
    return PseudoLabels(task, unlabelled, list(map(task.targets.example_of, made_up)), folder)


def distillation_inputs(task: DistillationTask, unlabelled: Sequence[Example]) -> dict[str, str]:
    """Return the fingerprints of everything but the student."""
    data = {f"{split.name} data": split.fingerprint()[:16] for split in task.labelled}
    own = {"teacher and unlabelled text": labels_key(task, unlabelled), "task": task.task.name}
    return data | own | task.teacher.inputs()


def student_recipe(
    task: DistillationTask,
    changes: Overrides,
    student: StoredModel | None = None,
    examples: int = 0,
    defaults: Overrides | None = None,
) -> FinetuneRecipe:
    """Return the settings for this student. With none, return a draft that serves to read the data."""
    length = task.targets.head.settings.max_length
    length = distilling_recipe(changes, width=1, max_length=length).training.max_length
    width, positions = 1, length
    if student is not None:
        width, positions = student.config.hidden_size, student.config.max_position_embeddings
    return distilling_recipe(
        changes, width=width, max_length=min(length, positions), examples=examples, defaults=defaults
    )


@dataclass(frozen=True)
class DistillationRun:
    """A distillation in a run's folder. `changes` override the shipped recipe, and hold the time limit."""

    run: FolderRun
    task: DistillationTask
    labels: PseudoLabels
    changes: Overrides
    from_embeddings: bool = False  # whether that is how the student began
    judged: int = 0  # so many of the first unlabelled examples are labelled for a judge, and are not learnt
    is_self_training: bool = False  # whether the student is the teacher itself, which learns its corrected labels

    def train(
        self,
        student: StoredModel,
        names: Sequence[str],
        seconds_spent: float = 0,
        judge: Judge | None = None,
        scored: TrainedModel | None = None,
    ) -> TrainedModel:
        """Have the teacher label the text, and train the student on that. `names` are those of the text's sources.

        A student that has been grown or `scored` goes on at half the rate.
        """
        task, (raw, corrected) = self.task, self._label(seconds_spent)
        text = corrected.text.without_made_up() if self.is_self_training else corrected.text
        judged = min(self.judged, text.real // 2)
        data = task.student_data(text.without_first(judged), corrected.own_vectors)

        def encode(start: StoredModel, rows: TrainingData, recipe: RecipeFor) -> EncodedTask:
            settings = recipe(None)
            targets = targets_for(task.task, task.student_head(start.tokenizer(), settings)).fitted(rows.train)
            objective = self._objective(targets, data, start.config.hidden_size)
            # The student must not be asked to predict at positions that nothing has trained.
            longest = int(objective.lengths().max(initial=0))
            length = min(targets.head.settings.max_length, max(trained_length(start.config), longest))
            head = targets.head.with_settings(max_length=length)
            labelled = TrainedRows.of(task.train.examples if task.train else ())
            return EncodedTask(
                head,
                objective,
                lambda length: objective,
                settings,
                labelled,
                continues=task.settings.augment,
                keeps_start=keeps_start,
                calibrate=partial(calibrated_by_teacher, text.examples, raw) if by_teacher else None,
            )

        # `adapt` compares the start as a model of its own, and a final stage has no rows to compare on.
        keeps_start = task.settings.augment and student.task is not None and not (judge or scored)
        by_teacher = task.settings.augment and task.targets.propagates and bool(text.examples)
        if scored and not self.is_self_training:  # a temperature that real labels gave it still holds
            by_teacher &= scored.metrics["examples"] < FEWEST_EXAMPLES
        recipe = self._recipe(student, len(data.examples), text.real, scored)
        encoder = calibrated_like(scored, encode) if scored else encode
        # What the teacher was trained on reaches the student through its labels.
        inherited = task.teacher.trained_rows()
        trained = fit(student, data.scored, lambda size: recipe, encode=encoder, inherited=inherited, run=self.run)
        if trained.recipe is not None:  # otherwise an earlier attempt finished it
            if data.scored.model_labelled:
                trained.metrics = _as_agreement(trained.metrics, data.scored.validation[0])
            if judge and judged:
                trained.metrics |= judge(trained.model, text.examples[:judged], raw[:judged], text.soft_labels[:judged])
            record = task.record(names, text.real - judged, len(text.examples) - text.real)
            trained.record = trained.record.model_copy(update={"data": record, "metrics": finite(trained.metrics)})
        return trained

    def _recipe(self, student: StoredModel, examples: int, real: int, scored: TrainedModel | None) -> FinetuneRecipe:
        defaults: dict[str, object] = {
            "optimizer.train_embeddings": not self.is_self_training,
            "training.group_by_length": self.task.settings.augment,
        }
        if self.from_embeddings:
            defaults |= embedding_settings(student.config.num_hidden_layers, examples)
            # Embeddings move only where there is much text, or where words say more than the teacher does.
            defaults["optimizer.train_embeddings"] = real >= _MUCH_TEXT or self.labels.word_weight > 1
        recipe = student_recipe(self.task, self.changes, student, examples, defaults)
        if not (scored or (self.from_embeddings and student.task)):
            return recipe
        again: dict[str, object] = {"optimizer.lr": recipe.optimizer.lr / 2}
        if scored:
            again["training.steps"] = scored.record.planned_steps or scored.record.steps
        return student_recipe(self.task, {**self.changes, **again}, student, examples, defaults)

    def _objective(self, targets: DistillationTargets, data: DistillationData, width: int) -> Distillation:
        read = [row for row, vector in enumerate(data.vectors) if vector is not None]
        if not (self.from_embeddings and read):
            return Distillation(targets, data.examples, data.soft_labels)
        vectors = torch.zeros(len(data.examples), width)
        vectors[read] = principal_components(
            torch.from_numpy(np.array([data.vectors[row] for row in read], "f")), width
        )
        return VectorDistillation(targets, data.examples, data.soft_labels, vectors)

    def _label(self, seconds_spent: float) -> tuple[list[SoftLabel], Corrected]:
        """Return the soft labels of as many examples as there is time for, before and after their correction."""
        run, runtime, count, most_seconds = self.run, self.run.runtime, self.run.workload.rows, math.inf
        if count is None:  # otherwise training has begun, on that many examples
            count, limit = run.budget.rows, student_recipe(self.task, self.changes).training.time_limit or math.inf
            most_seconds = _LABELLING_SHARE * max(limit - seconds_spent, 1e-3) * run.budget.slack
        is_first = self.labels.count is None
        raw = self.labels.label(runtime, count, most_seconds)
        corrected = self.labels.corrected(self.task)
        run.workload = run.workload.model_copy(update={"rows": len(raw.soft_labels)})
        if run.seconds_before is None:
            spent = seconds_spent + (raw.seconds if is_first else 0)
            run.seconds_before = runtime.gather(max(clock.now() - run.began, spent))[0]
        return raw.soft_labels, corrected


def _as_agreement(metrics: dict[str, float], split: Split) -> dict[str, float]:
    """Return the scores under other keys than real scores have, since the labels are the teacher's."""
    score, rows = metrics[split.main_metric], len(split.examples)
    shown = f"{split.main_metric} {kind_of(split.task).to_percent * score:.1f}"
    notice(
        f"Agreement with the teacher: {shown}, on {rows:,} held-out examples. With no labels, its own score is unknown."
    )
    return {"agreement": score} | {f"agreement/{name}": value for name, value in metrics.items()}
