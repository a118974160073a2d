"""Read and write `sweep.json`, which holds a sweep's settings and finished runs and says which keep their weights."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, RootModel, ValidationError

from hf_bert_repro.errors import UserError
from hf_bert_repro.io.disk import remove
from hf_bert_repro.migrations.records import migrate_sweep
from hf_bert_repro.recipe.finetune import DataSettings
from hf_bert_repro.recipe.grid import Setting
from hf_bert_repro.runs.folder import Owner, RunFolder
from hf_bert_repro.runs.manifest import Inputs, Manifest

SWEEP = Owner("sweep", record="sweep.json", lock=".sweep.lock")


class Trial(BaseModel):
    """A single fine-tuning run of a sweep, with its result."""

    task: str
    model: str
    setting: Setting
    seed: int
    score: float | None = None  # the task's main metric; None if the run diverged
    metrics: dict[str, float] = {}
    collapsed: bool = False  # it diverged, or predicts the same for every example
    seconds: float = 0

    @property
    def group(self) -> str:
        """Return the name that is shared by the runs that differ only in their seed."""
        return f"{self.task}/{self.model}/{self.setting}"

    @property
    def folder(self) -> str:
        return f"{self.group}_seed{self.seed}"


class SweepRecord(Manifest):
    """The record of a sweep. It may gain tasks, models, settings and seeds, but those that it has cannot change."""

    trials: list[Trial] = Field(default_factory=list)
    # The grids are keyed by task, model and the values that were asked for.
    grids: dict[str, list[Setting]] = Field(default_factory=dict)
    # The recipes are keyed by group, whether or not any of a group's runs has begun.
    recipes: dict[str, dict[str, Any]] = Field(default_factory=dict)
    # These are the settings with which each task's data is read.
    data: dict[str, dict[str, Any]] = Field(default_factory=dict)

    def stored_data(self, task: str) -> dict[str, Any] | None:
        """Return the settings with which the task's data was read, or None for a task that is new."""
        return self.data.get(task, {}) if f"the data of {task}" in self.inputs else None

    def extend(self, folder: Path, inputs: Inputs, data: Mapping[str, DataSettings]) -> None:
        """Add the inputs that are new, and refuse any that has changed."""
        known = {key: value for key, value in inputs.items() if key in self.inputs}
        self.refuse(folder, self.changed_inputs(self.inputs | known), "sweep")
        self.inputs |= inputs
        self.data |= {task: settings.model_dump(mode="json") for task, settings in data.items()}

    def best(self, task: str, model: str) -> Trial | None:
        """Return the run whose weights are kept. Of equals, that is the first."""
        scored = [each for each in self.trials if (each.task, each.model) == (task, model) and each.score is not None]
        return max(scored, key=lambda each: each.score or 0, default=None)


def open_record(folder: RunFolder) -> SweepRecord:
    """Return the folder's record, or a new one if the folder has no work to stay true to."""
    stored = folder.read_record(RootModel[dict[str, Any]])
    try:
        record = SweepRecord.model_validate(migrate_sweep(stored.root, folder.path)) if stored else SweepRecord()
    except ValidationError:
        raise UserError(
            f"{folder.path / 'sweep.json'} is damaged, or comes from a newer release of hf_bert_repro. "
            "Upgrade, or choose another --output."
        ) from None
    begun = (path for pattern in ("checkpoints/step-*", "run.json") for path in folder.path.glob(f"*/*/*/{pattern}"))
    return record if record.trials or any(begun) else SweepRecord()


def save_record(folder: RunFolder, record: SweepRecord) -> None:
    """Write the record, and then drop the weights that are not the best, so that a kill never loses the best."""
    folder.write_record(record)
    for trial in record.trials:
        if (stage := folder.path / trial.folder).resolve().is_relative_to(folder.path.resolve()):
            remove(stage / "checkpoints")
            if trial is not record.best(trial.task, trial.model):
                remove(stage / "model.safetensors")
