"""A training run in memory. `FolderRun` adds a folder to it, so that it can be stopped and resumed."""

import platform
from collections.abc import Mapping
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import torch

from hf_bert_repro import __version__, clock
from hf_bert_repro.devices.runtime import Runtime
from hf_bert_repro.inference.loaded import LoadedModel
from hf_bert_repro.inference.trained_rows import TrainedRows
from hf_bert_repro.io.disk import writing
from hf_bert_repro.locate import StrPath, could_be_hub_id, public_name
from hf_bert_repro.recipe.training import TrainingRecipe
from hf_bert_repro.record import DataRecord, RunRecord, finite
from hf_bert_repro.runs.manifest import R
from hf_bert_repro.runs.result import Reports, TrainedModel
from hf_bert_repro.training.budget import Budget, Workload
from hf_bert_repro.training.checkpoints import Checkpoints
from hf_bert_repro.training.loop import Job, Loop, Metrics
from hf_bert_repro.training.plan import Progress


class Run:
    """Every process calls every method."""

    def __init__(self, runtime: Runtime, budget: Budget | None = None, began: float | None = None) -> None:
        """`began` is the clock's reading from which this attempt counts in a time limit."""
        self.runtime, self.budget = runtime, budget or Budget()
        self.began = clock.now() if began is None else began
        self.workload = Workload()  # what has been done so far
        self.seconds_before: float | None = None  # spent before the first step, if that is not just the time so far
        self.reserved = 0.0  # seconds of the time limit that are kept for later work
        self.progress = Progress()
        self._parts: list[Run] = []
        self._planned_steps: int | None = None
        self._log: list[str] = []

    def resumed(self, recipe: R) -> R:
        """Return the settings to go on with. A run that has begun keeps those that it stored."""
        return recipe

    def earlier_result(self, recipe: TrainingRecipe) -> TrainedModel | None:
        """Return the model if an earlier attempt finished it, and refuse a folder that holds another run."""
        return None

    def start(self, recipe: TrainingRecipe, rows: TrainedRows | None) -> None:
        """Record what the run is, just before its first step."""
        if self.seconds_before is None:
            elapsed = self.runtime.gather(clock.now() - self.began)[0]
            self.seconds_before = elapsed if recipe.training.time_limit else 0

    def train(self, job: Job, recipe: TrainingRecipe, rows: TrainedRows | None = None) -> Metrics:
        """Train or resume, and return the evaluation of the weights that `job.model` then holds.

        `rows` are those that the model will then have been trained on.
        """
        self.start(recipe, rows)
        job = replace(job, seconds_before=(self.seconds_before or 0) + self.reserved, budget=self.budget)
        loop = Loop(job, recipe, self.runtime, self._checkpoints())
        self.progress, self._planned_steps, self._log = loop.progress, loop.plan.steps, loop.log.lines
        metrics = loop.run()
        self.workload = self.workload.model_copy(update={"steps": tuple(loop.progress.revisions)})
        return metrics

    def part(self, name: str) -> "Run":
        """Return a further run whose time counts in this one's. It has checkpoints if this one has."""
        self._parts.append(part := _Part(self.runtime, self._part_folder(name)))
        return part

    def result(
        self,
        model: LoadedModel,
        metrics: Mapping[str, float],
        recipe: TrainingRecipe,
        *,
        task: str,
        data: DataRecord,
        base_model: StrPath | None,
        reports: Reports | None = None,
    ) -> TrainedModel:
        """Move the model to the CPU, and return it with the record of this run."""
        self.runtime.place(model.module, device=torch.device("cpu"))
        progress, planned = self.progress, self._planned_steps
        libraries = {name: version(name) for name in ("torch", "transformers", "accelerate")}
        record = RunRecord(
            task=task,
            base_model=None if base_model is None else public_name(base_model),
            base_model_on_hub=base_model is not None and could_be_hub_id(base_model) and not Path(base_model).exists(),
            data=data,
            metrics=finite(metrics),
            command=[],
            parameters=sum(parameter.numel() for parameter in model.module.parameters()),
            steps=progress.step,
            planned_steps=planned if planned and progress.step < planned else None,
            examples=progress.examples,
            tokens=progress.tokens,
            seconds=(self.seconds_before or 0) + sum(run.progress.seconds for run in (self, *self._parts)),
            hardware=self.runtime.hardware,
            precision=self.runtime.precision,
            versions={"hf_bert_repro": __version__, "python": platform.python_version(), **libraries},
        )
        return TrainedModel(model, dict(metrics), record, recipe, reports, self._log)

    def _checkpoints(self) -> Checkpoints | None:
        return None

    def _part_folder(self, name: str) -> Path | None:
        return None


class _Part(Run):
    """A run within another. It needs no manifest, since the other's says whether the command is the same."""

    def __init__(self, runtime: Runtime, folder: Path | None) -> None:
        super().__init__(runtime)
        self._folder = folder

    def _checkpoints(self) -> Checkpoints | None:
        if self._folder is None:
            return None
        checkpoints = Checkpoints(self._folder / "checkpoints")
        with writing(self._folder):
            checkpoints.folder.mkdir(parents=True, exist_ok=True)
        return checkpoints
