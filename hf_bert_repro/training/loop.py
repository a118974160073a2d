"""Train a model, in pre-training and every task. It sees batches, summed losses and an evaluation function."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import closing, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from hf_bert_repro import clock
from hf_bert_repro.batch import Examples, Objective
from hf_bert_repro.console import notice, say
from hf_bert_repro.devices.processes import exchanging
from hf_bert_repro.devices.runtime import Runtime
from hf_bert_repro.errors import Diverged, RunInterrupted, UserError
from hf_bert_repro.recipe.training import TrainingRecipe
from hf_bert_repro.record import finite
from hf_bert_repro.tokenization.tokenizer import WordPieces
from hf_bert_repro.training.budget import Budget
from hf_bert_repro.training.checkpoints import Checkpoints, Snapshot, host_weights, load_weights
from hf_bert_repro.training.log import Log
from hf_bert_repro.training.meter import Meter
from hf_bert_repro.training.plan import Plan, Progress
from hf_bert_repro.training.step import Stepper

if TYPE_CHECKING:
    from transformers import PreTrainedModel

Metrics = dict[str, float]

# With no `save_every`, save once a minute, or so rarely that saving takes a fiftieth of the time.
_SECONDS_BETWEEN_SAVES = 60
_TRAINING_PER_SAVE = 50


@dataclass
class Job:
    model: PreTrainedModel
    objective: Objective
    examples: Callable[[int], Examples]  # returns the examples for a max_length
    evaluate: Callable[[Runtime], Metrics] | None = None  # called on every process
    best_metric: str | None = None  # what `keep_best` goes by: the lowest if it ends in "loss", else the highest
    tokenizer: WordPieces | None = None  # if given, each checkpoint is also a model folder
    scores_start: bool = False  # whether the result also has `best_metric` as it was before the first step
    seconds_before: float = 0  # spent on stages before training, which count in a time budget
    budget: Budget = Budget()  # noqa: RUF009 (it is frozen)

    def plan(self, recipe: TrainingRecipe, runtime: Runtime) -> Plan:
        """Return the job's plan, and set the runtime's compilation and precision, which depends on a step's size."""
        plan = Plan(recipe, self.examples, self.seconds_before, self.budget)
        runtime.set_compile(recipe.training.compile, plan.pays_to_compile)
        stage = plan.stages[0]
        runtime.suit_precision(self.model.config.hidden_size, stage.examples, stage.batch_size, stage.max_length)
        return plan


class Loop:
    """The training loop. It trains `job.model` in place, from the newest whole checkpoint if there is one.

    With no `checkpoints`, nothing is written, and a signal ends the training as it would end any other function.
    """

    def __init__(self, job: Job, recipe: TrainingRecipe, runtime: Runtime, checkpoints: Checkpoints | None) -> None:
        if recipe.training.keep_best and (job.evaluate is None or job.best_metric is None):
            raise UserError("training.keep_best needs held-out data to choose by. Supply some, or turn it off.")
        self.job, self.recipe, self.runtime, self.checkpoints = job, recipe, runtime, checkpoints
        self.plan = job.plan(recipe, runtime)
        self.stepper = Stepper(job.model, job.objective, recipe, runtime)
        self.state = Snapshot(self.stepper.model, self.stepper.optimizer, self.stepper.scaler, job.tokenizer)
        self.state.progress = self.plan.first_progress()
        self.last_checkpoint: Path | None = runtime.on_main(checkpoints.latest_intact) if checkpoints else None
        if checkpoints and self.last_checkpoint:
            checkpoints.load(self.last_checkpoint, self.state)
            runtime.end_graph()
        self.progress: Progress = self.state.progress
        self.log = Log(checkpoints.folder.parent if checkpoints else None, self.plan, self.progress)
        self._saved_step = self.progress.step
        self._next_save = self.progress.seconds + _SECONDS_BETWEEN_SAVES

    def run(self) -> Metrics:
        """Train, and return the evaluation of the weights that the model ends with."""
        listening = self.runtime.stop_requested.listening() if self.checkpoints else nullcontext()
        with closing(self.stepper), closing(self.log), listening, exchanging():
            self.runtime.on_main(lambda: self.log.open(self.recipe))
            sharded = ", sharded" if self.runtime.shards else ""
            self.plan.announce(f"{self.runtime.hardware} in {self.runtime.precision}{sharded}")
            if self.progress.step:
                notice(f"Resuming after step {self.progress.step:,}.")
            try:
                self._score_start()
                self._train()
                self._save()
                self.log.write_steps()
                metrics = self._evaluate()
            except RunInterrupted:
                self._save()
                raise RunInterrupted(
                    f"Stopped after step {self.progress.step:,}, which is saved. The run is unfinished: "
                    "repeat the command to resume it."
                ) from None
        if self.plan.steps and self.progress.step < self.plan.steps:
            cause = "The plan" if self.job.budget.is_exact else "The time limit"
            say(f"{cause} cut training short, to {self.progress.step:,} of its {self.plan.steps:,} steps.")
        if self.state.best and self.progress.best_step != self.progress.step:
            notice(f"Keeping the weights of step {self.progress.best_step:,}, with the best {self.job.best_metric}.")
            load_weights(self.job.model, self.state.best)
            metrics = self.progress.best
        return metrics | self.progress.start

    def _score_start(self) -> None:
        job = self.job
        if job.scores_start and job.evaluate and job.best_metric and not self.progress.step:
            with self.stepper.engine.evaluating():
                self.progress.start = {f"start/{job.best_metric}": job.evaluate(self.runtime)[job.best_metric]}

    def _train(self) -> None:
        plan, progress, settings = self.plan, self.progress, self.recipe.training
        meter = Meter(self.runtime, progress)
        while not plan.finished(progress):
            if self._evaluation_due():
                self._evaluate()
                progress.evaluated = plan.milestone(progress)

            meter.start()
            while True:  # nothing in here waits for the device
                stage, rate = plan.enter_phase(progress), plan.rate(progress)
                meter.add(self.stepper.step(stage, progress, rate))
                progress.step += 1
                progress.position += stage.batch_size
                progress.examples += stage.batch_size
                log_due = progress.step % settings.log_every == 0
                if meter.due or log_due or self._save_due() or self._evaluation_due() or plan.finished(progress):
                    break

            reading = meter.read()
            if (index := reading.first_non_finite()) is not None:
                raise self._diverged("loss or its gradient", progress.step - len(reading.steps) + index + 1)
            plan.review(progress)
            self.log.steps(reading, rate)
            if log_due:
                self.log.write_steps()
            if reading.stop:
                raise RunInterrupted
            if self._save_due():
                self._save()

    def _evaluation_due(self) -> bool:
        return self.plan.milestone(self.progress) != self.progress.evaluated

    def _evaluate(self) -> Metrics:
        with self.stepper.engine.evaluating():
            if self.job.evaluate is None:
                return {}
            metrics = self.job.evaluate(self.runtime)
        self.job.model.train()
        if not all(math.isfinite(value) for name, value in metrics.items() if name.endswith("loss")):
            raise self._diverged("held-out loss", self.progress.step)
        self.log.evaluation(metrics)
        if self.recipe.training.keep_best and (name := self.job.best_metric):
            sign = -1 if name.endswith("loss") else 1
            if sign * metrics[name] > sign * self.progress.best.get(name, -sign * math.inf):
                self.progress.best = finite(metrics)
                self.progress.best_step = self.progress.step
                self.state.best = {key: weight.clone() for key, weight in host_weights(self.job.model).items()}
        return metrics

    def _save_due(self) -> bool:
        every = self.recipe.training.save_every
        if self.checkpoints is None:
            return False
        return self.progress.step % every == 0 if every else self.progress.seconds >= self._next_save

    def _save(self) -> None:
        def write(checkpoints: Checkpoints) -> tuple[Path, float]:
            # A finite loss vouches only for the weights before the step.
            if not all(weight.sum().isfinite() for weight in tensors.weights.values()):
                raise self._diverged("sum of the weights", self.progress.step)
            self.progress.log_bytes = self.log.flush()
            path = checkpoints.save(self.state, tensors, keep=self.recipe.training.keep_checkpoints)
            return path, clock.now() - began

        if (checkpoints := self.checkpoints) and self._saved_step != self.progress.step:
            began = clock.now()
            if self.runtime.is_main or self.runtime.shards:
                tensors = self.state.on_host()
            self.last_checkpoint, seconds = self.runtime.on_main(lambda: write(checkpoints))
            self._saved_step = self.progress.step
            self._next_save = self.progress.seconds + max(_SECONDS_BETWEEN_SAVES, _TRAINING_PER_SAVE * seconds)

    def _diverged(self, what: str, step: int) -> Diverged:
        kept = "No checkpoint had been saved yet. Try a lower --lr." if self.checkpoints else "Try a lower rate."
        if self.last_checkpoint is not None:
            kept = f"The last checkpoint, {self.last_checkpoint}, is kept. Try a lower --lr, with another --output."
        return Diverged(f"The {what} is not finite at step {step:,}, so the run has stopped. {kept}")
