"""`sweep.json`: a sweep's settings and finished runs, and which of them keep their weights."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import BaseModel

from hf_bert_repro.errors import UserError
from hf_bert_repro.io.disk import remove
from hf_bert_repro.recipe.grid import Setting
from hf_bert_repro.runs.folder import Owner, RunFolder

SWEEP = Owner("sweep", record="sweep.json", lock=".sweep.lock")


class Trial(BaseModel):
    """One fine-tuning run."""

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
        """Names the runs that differ only in their seed."""
        return f"{self.task}/{self.model}/{self.setting}"

    @property
    def folder(self) -> str:
        return f"{self.group}_seed{self.seed}"


class SweepRecord(BaseModel):
    version: Literal[1] = 1
    identity: dict[str, str] = {}  # fingerprints of what the runs share
    trials: list[Trial] = []
    # The first release stored neither of these.
    grids: dict[str, list[Setting]] = {}  # by task, model and the values that were asked for
    recipes: dict[str, dict[str, Any]] = {}  # by group, whether or not any of its runs has begun

    def best(self, task: str, model: str) -> Trial | None:
        """The run whose weights are kept. Of equals, the first."""
        scored = [each for each in self.trials if (each.task, each.model) == (task, model) and each.score is not None]
        return max(scored, key=lambda each: each.score or 0, default=None)


def open_record(folder: RunFolder, identity: Mapping[str, str]) -> SweepRecord:
    """A sweep may gain tasks, models, settings and seeds, but those that it has cannot change."""
    record = folder.read_record(SweepRecord) or SweepRecord()
    if not record.trials and not any(folder.path.glob("*/*/*/checkpoints/step-*")):
        record = SweepRecord()  # there is no work to stay true to
    require_same(folder, record, identity)
    record.identity |= identity
    save_record(folder, record)
    return record


def require_same(folder: RunFolder, record: SweepRecord, identity: Mapping[str, str]) -> None:
    if changed := [key for key, value in identity.items() if record.identity.get(key, value) != value]:
        raise UserError(
            f"{folder.path} holds a sweep that differs in: {', '.join(changed)}. "
            "Repeat its own command, with the files as they were, to resume it, or choose another --output."
        )


def save_record(folder: RunFolder, record: SweepRecord) -> None:
    """Also drops the weights that are not the best. The record goes first, so a kill never loses the best."""
    folder.write_record(record)
    for trial in record.trials:
        if (stage := folder.path / trial.folder).resolve().is_relative_to(folder.path.resolve()):
            remove(stage / "checkpoints")
            if trial is not record.best(trial.task, trial.model):
                remove(stage / "model.safetensors")
