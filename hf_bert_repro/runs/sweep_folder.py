"""A sweep's output folder: the record of its finished runs, and which of them keep their weights."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from filelock import FileLock
from pydantic import BaseModel

from hf_bert_repro.errors import UserError
from hf_bert_repro.io.disk import CLUTTER, read_record, taking, write_record, writing
from hf_bert_repro.recipe.grid import Setting

_RECORD, _DRAFT, _LOCK = "sweep.json", ".sweep.json.new", ".sweep.lock"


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
    def folder(self) -> str:
        return f"{self.task}/{self.model}/{self.setting}_seed{self.seed}"


class SweepRecord(BaseModel):
    version: Literal[1] = 1
    identity: dict[str, str] = {}  # fingerprints of what the runs share
    trials: list[Trial] = []

    def best(self, task: str, model: str) -> Trial | None:
        """The run whose weights are kept. Of equals, the first."""
        scored = [each for each in self.trials if (each.task, each.model) == (task, model) and each.score is not None]
        return max(scored, key=lambda each: each.score or 0, default=None)


class SweepFolder:
    """For the main process only."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = FileLock(path / _LOCK)
        self._record = SweepRecord()

    def acquire(self, identity: Mapping[str, str]) -> SweepRecord:
        """Take the folder. A sweep may gain tasks, models, settings and seeds, but those that it has cannot change."""
        with taking(self.path, "sweep"):
            self.path.mkdir(parents=True, exist_ok=True)
            names = {path.name for path in self.path.iterdir()} - {_DRAFT, _LOCK, *CLUTTER}
            if names and _RECORD not in names:
                raise UserError(f"{self.path} already holds other work ({min(names)}). Choose another --output.")
            self._lock.acquire(blocking=False)
            if (self.path / _RECORD).exists():
                self._record = read_record(SweepRecord, self.path / _RECORD)
        earlier = self._record.identity if self._record.trials else {}
        if changed := [key for key, value in identity.items() if earlier.get(key, value) != value]:
            raise UserError(
                f"{self.path} holds a sweep that differs in: {', '.join(changed)}. "
                "Repeat its own command to resume it, or choose another --output."
            )
        self._record.identity = {**earlier, **identity}
        return self._save()

    def add(self, trial: Trial) -> SweepRecord:
        self._record.trials.append(trial)
        return self._save()

    def release(self) -> None:
        self._lock.release()

    def _save(self) -> SweepRecord:
        """The record goes first, so a kill can leave spare weights but never lose the best."""
        record = self._record
        write_record(record, self.path / _RECORD, self.path / _DRAFT)
        with writing(self.path):
            for trial in record.trials:
                if (folder := self.path / trial.folder).resolve().is_relative_to(self.path.resolve()):
                    shutil.rmtree(folder / "checkpoints", ignore_errors=True)
                    if trial is not record.best(trial.task, trial.model):
                        (folder / "model.safetensors").unlink(missing_ok=True)
        return record
