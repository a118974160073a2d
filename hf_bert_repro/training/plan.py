"""Work out a run's phase, its learning rate and its evaluations from how far it has come.

Nothing here reads a clock or keeps a count. Every answer is computed from `Progress`, so it is the same on any number
of processes and after any resume.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import accumulate, pairwise

import numpy as np
from pydantic import BaseModel

from hf_bert_repro.batch import Examples, HasLengths, Indices
from hf_bert_repro.console import notice, warn
from hf_bert_repro.errors import UserError
from hf_bert_repro.progress import duration
from hf_bert_repro.recipe.training import Phase, TrainingRecipe, TrainingSettings
from hf_bert_repro.training.budget import Budget, Revision

# Training gets at least this share of the budget, however long the stages before it took.
_LEAST_SHARE_OF_BUDGET = 0.25
# Under a time limit, the length is reviewed after this share of the time, and then after each tenth.
_FIRST_REVIEW, _FEWEST_TIMED_STEPS = 0.03, 3
# A remembered plan is reviewed later, since one that fitted before is given up only on good evidence.
_FIRST_REVIEW_OF_A_PLAN = 0.3
# A revision aims at this share of the time that is left, so that noise does not call for one at every review.
_AIM = 0.97
_WORTH_ADDING = 1.1  # a run that was shortened too much is lengthened again, if it can grow by this factor
# Compiling takes about a minute for each shape, and a compiled model computes the padding that is otherwise skipped.
_FEWEST_STEPS_TO_COMPILE, _FEWEST_SECONDS_TO_COMPILE, _LEAST_FILL_TO_COMPILE = 10_000, 20 * 60, 0.75
_ROWS_SAMPLED = 256


class Progress(BaseModel):
    """The state that a run must remember besides its tensors. It is equal on every process."""

    step: int = 0  # optimiser steps taken
    seconds: float = 0
    examples: int = 0
    tokens: int = 0
    phase: int = 0
    first_epoch: int = 0  # the epoch with which this phase began
    position: int = 0  # examples used in this phase
    evaluated: int = 0  # the last milestone that was evaluated
    start: dict[str, float] = {}  # the evaluation before the first step, if the job asks for one
    best: dict[str, float] = {}  # the best evaluation, with keep_best
    best_step: int = 0
    log_bytes: int = 0  # the length of log.jsonl at the last checkpoint
    revisions: list[Revision] = []  # the changes of the run's length that keep it to a time limit
    reviewed: int = 0  # the last tenth of the time limit in which the length was reviewed, counted from 1


@dataclass(frozen=True)
class Stage:
    """A phase of the recipe, with its examples."""

    examples: Examples
    max_length: int
    batch_size: int
    lengths: Indices | None = field(default=None, compare=False)  # of the examples, if batches are grouped by them


class Plan:
    def __init__(
        self,
        recipe: TrainingRecipe,
        examples: Callable[[int], Examples],
        seconds_before: float = 0,
        budget: Budget = Budget(),  # noqa: B008 (it is frozen)
    ) -> None:
        self._budget = budget
        self._training = training = recipe.training
        self._optimizer = recipe.optimizer
        phases = training.phases or (Phase(share=1, max_length=training.max_length),)
        self.stages = [_stage(phase, examples(phase.max_length), training) for phase in phases]

        # Where each phase ends: in seconds under a time budget, otherwise in steps.
        shares = [*accumulate(phase.share for phase in phases[:-1]), 1]
        seconds = training.time_budget or training.time_limit or math.inf
        self.most_seconds = max(seconds - seconds_before, _LEAST_SHARE_OF_BUDGET * seconds)
        self._ends: list[float]
        if training.time_budget is not None:
            self._ends = [share * self.most_seconds for share in shares]
        elif training.steps is not None:
            self._ends = [round(share * training.steps) for share in shares]
        elif training.epochs is not None:
            steps = [
                phase.share * training.epochs * len(stage.examples) / stage.batch_size
                for phase, stage in zip(phases, self.stages, strict=True)
            ]
            self._ends = list(accumulate(max(1, math.ceil(round(count, 9))) for count in steps))
        else:
            raise UserError("The run has no length. Pass --steps, --epochs or --time-budget.")
        self.steps = None if training.time_budget else int(self._ends[-1])

    @property
    def phase_lengths(self) -> list[float]:
        """Return the length of each phase in steps or, under a time budget, in seconds."""
        return [end - start for start, end in pairwise([0, *self._ends])]

    def pays_to_compile(self) -> bool:
        """Return whether the run is long enough to gain by compiling, on rows that are mostly full."""
        is_short = self.steps is not None and self.steps < _FEWEST_STEPS_TO_COMPILE
        if is_short or self.most_seconds < _FEWEST_SECONDS_TO_COMPILE:
            return False
        examples = self.stages[0].examples
        rows = np.arange(_ROWS_SAMPLED) * len(examples) // _ROWS_SAMPLED
        batch = examples.batch(rows, np.zeros_like(rows), fixed_shape=True)
        return batch["token_count"] >= _LEAST_FILL_TO_COMPILE * batch["input_ids"].numel()

    def announce(self, where: str) -> None:
        length = duration(self._ends[-1]) if self.steps is None else f"{self.steps:,} steps"
        shapes = ", then ".join(f"{stage.batch_size} × {stage.max_length}" for stage in self.stages)
        notice(f"Training for {length} in batches of {shapes} tokens, on {where}.")
        if self.steps is not None and self._optimizer.warmup > self.steps:
            warn(
                f"The run ends before its {self._optimizer.warmup:,.0f} warm-up steps do, so the rate never reaches "
                "its peak. Pass --set optimizer.warmup=0.1 to warm up for a tenth of the run."
            )

    def share_done(self, progress: Progress) -> float:
        return min(1, self._used(progress) / self._ends[-1])

    def finished(self, progress: Progress) -> bool:
        return self._used(progress) >= self._ends[-1]

    def first_progress(self) -> Progress:
        return Progress(revisions=list(self._budget.workload.steps) if self._budget.workload else [])

    def last_step(self, progress: Progress) -> int | None:
        """Return the step with which the run is now expected to end, or None under a time budget."""
        return progress.revisions[-1][1] if progress.revisions else self.steps

    def review(self, progress: Progress) -> None:
        """Revise the run's length if it does not suit the time limit. This is the only effect that the limit has."""
        limit, last = self.most_seconds * self._budget.slack, self.last_step(progress)
        if self.steps is None or last is None or math.isinf(limit) or progress.step >= last:
            return
        share = progress.seconds / limit
        if share < 1:
            tenth = int(10 * share) + 1
            first = _FIRST_REVIEW if self._budget.workload is None else _FIRST_REVIEW_OF_A_PLAN
            if share < first or progress.step < _FEWEST_TIMED_STEPS or tenth == progress.reviewed:
                return
            progress.reviewed = tenth
        room = max(0, progress.step * (1 - share) / share)  # in steps
        length = min(self.steps, progress.step + math.floor(_AIM * room))
        may_grow = self._budget.workload is None and length > _WORTH_ADDING * last
        if progress.step + room < last or may_grow:
            made = [revision for revision in progress.revisions if revision[0] < progress.step]
            progress.revisions = [*made, (progress.step, length)]

    def enter_phase(self, progress: Progress) -> Stage:
        """Return the stage of the next step. A new phase starts a new epoch, so that it draws new pairs and masks."""
        while self._used(progress) >= self._ends[progress.phase]:
            progress.first_epoch = math.ceil(self.epoch(progress))
            progress.phase, progress.position = progress.phase + 1, 0
        return self.stages[progress.phase]

    def epoch(self, progress: Progress) -> float:
        return progress.first_epoch + progress.position / len(self.stages[progress.phase].examples)

    def milestone(self, progress: Progress) -> int:
        """Return a number that changes whenever an evaluation is due."""
        every = self._training.eval_every
        if every == "epoch":
            return int(self.epoch(progress))
        if every >= 1:
            return progress.step // int(every)
        return int(round(self.share_done(progress) / every, 9)) if every else 0

    def rate(self, progress: Progress) -> float:
        """Return the learning rate of the next step. It warms up linearly, and then decays as the recipe says.

        A linear or cosine decay reaches zero just after the last step.
        """
        settings, done = self._optimizer, self.share_done(progress)
        if self.steps is not None:
            warmup = settings.warmup if settings.warmup >= 1 else math.ceil(round(settings.warmup * self.steps, 9))
            rise, peak = (self._used(progress) + 1) / max(1, warmup), warmup / self.steps
        elif settings.warmup >= 1:  # the clock's reading at that step is unknown, so the decay starts at once
            rise, peak = (progress.step + 1) / settings.warmup, 0
        else:
            rise, peak = done / settings.warmup if settings.warmup else 1, settings.warmup
        left = (1 - done) / (1 - peak) if done > peak else 1
        fall = {"linear": left, "cosine": (1 - math.cos(math.pi * left)) / 2, "constant": 1}[settings.decay]
        return settings.lr * min(rise, fall)

    def _used(self, progress: Progress) -> float:
        if self.steps is None:
            return progress.seconds
        # A revised run goes through the whole schedule in fewer steps.
        lengths = [length for after, length in progress.revisions if after <= progress.step]
        return self.steps * progress.step // (lengths[-1] if lengths else self.steps)


def _stage(phase: Phase, examples: Examples, training: TrainingSettings) -> Stage:
    if not len(examples):
        raise UserError("There are no training examples.")
    # A batch larger than the data would fold several epochs into one step.
    batch_size = min(phase.batch_size or training.batch_size, len(examples))
    if not training.group_by_length:
        return Stage(examples, phase.max_length, batch_size)
    if not isinstance(examples, HasLengths):
        raise UserError("These rows are drawn anew in each epoch. Leave out training.group_by_length.")
    return Stage(examples, phase.max_length, batch_size, examples.lengths())
