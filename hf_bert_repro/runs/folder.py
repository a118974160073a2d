"""A run's output folder: whose it is, who is using it now, and what it was started with."""

import json
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock
from pydantic import BaseModel, ValidationError

from hf_bert_repro.errors import UserError
from hf_bert_repro.io.disk import CLUTTER, read_record, taking, write_record, writing
from hf_bert_repro.recipe.base import flatten
from hf_bert_repro.recipe.training import TrainingRecipe
from hf_bert_repro.training.checkpoints import Checkpoints

_CLAIM, _CLAIM_DRAFT, _LOCK = "bert-repro.json", "bert-repro.json.new", "bert-repro.lock"
_MODEL_FILES = ("config.json", "model.safetensors", "README.md")


class Claim(BaseModel):
    """Marks a folder as a run's."""

    version: Literal[1] = 1
    recipe: dict[str, Any] = {}
    identity: dict[str, str] = {}
    finished: bool = False


class RunFolder:
    """For the main process only."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.checkpoints = Checkpoints(path / "checkpoints")
        self.claim_file = self.checkpoints.folder / _CLAIM
        self._lock = FileLock(self.checkpoints.folder / _LOCK)  # the system releases it when its process dies
        self._claim = Claim()
        self._existed = True

    def acquire(self) -> None:
        """Take the folder, unless it holds other work or another run is using it."""
        with taking(self.path, "run"):
            self._existed = self.path.exists()
            self._refuse_other_work()
            self.checkpoints.folder.mkdir(parents=True, exist_ok=True)
            self._lock.acquire(blocking=False)
        if not self.claim_file.exists():
            self._write(self._claim)
            return
        self._claim = read_record(Claim, self.claim_file)
        if not self.has_work() and (found := [name for name in _MODEL_FILES if (self.path / name).exists()]):
            raise self._occupied(found)

    def release(self) -> None:
        """Unlock the folder. If the run ended before it wrote anything, leave nothing behind."""
        if not self._lock.is_locked:
            return
        if self.path.is_dir() and not self._entries():
            shutil.rmtree(self.checkpoints.folder, ignore_errors=True)
            if not self._existed:
                with suppress(OSError):
                    self.path.rmdir()
        self._lock.release()

    def begin(self, recipe: TrainingRecipe, identity: Mapping[str, str]) -> bool:
        """Record what the run is, or check it against the one to be resumed. Return whether that one is finished."""
        if self.has_work() and (differences := self._differences(recipe, identity)):
            state = "a finished" if self._claim.finished else "an unfinished"
            raise UserError(
                f"{self.path} holds {state} run with other settings:\n  " + "\n  ".join(differences) + "\n"
                "Repeat its own command to resume it, or choose another --output."
            )
        finished = self._claim.finished and (self.path / "model.safetensors").exists()
        values = recipe.model_dump(mode="json")
        if not finished or values["card"] != self._claim.recipe.get("card"):
            self._write(Claim(recipe=values, identity=dict(identity), finished=finished))
            with writing(self.path / "recipe.yaml"):
                (self.path / "recipe.yaml").write_text(recipe.to_yaml(), encoding="utf-8")
        return finished

    def mark_finished(self) -> None:
        self._write(self._claim.model_copy(update={"finished": True}))
        self.checkpoints.prune(keep=1)

    @property
    def identity(self) -> dict[str, str]:
        """As the last `begin` in this folder recorded it."""
        return self._claim.identity

    def has_work(self) -> bool:
        """Whether there is anything to resume, or to lose by starting with other settings."""
        return self._claim.finished or any(self.checkpoints.folder.glob("*step-*"))

    def _entries(self) -> list[str]:
        """What the folder holds, beside the files that claiming it makes."""
        names = [path.name for path in self.path.iterdir() if path != self.checkpoints.folder or not path.is_dir()]
        inner = {path.name for path in self.checkpoints.folder.glob("*")} - {_CLAIM, _CLAIM_DRAFT, _LOCK}
        return sorted({*names, *(f"checkpoints/{name}" for name in inner)} - CLUTTER)

    def _refuse_other_work(self) -> None:
        if self.path.is_file():
            raise UserError(f"{self.path} is a file. --output takes a folder.")
        if self.path.exists() and not self.claim_file.exists() and (entries := self._entries()):
            raise self._occupied(entries)

    def _occupied(self, entries: list[str]) -> UserError:
        listed = ", ".join(entries[:3]) + (", …" if len(entries) > 3 else "")
        return UserError(f"{self.path} already holds other work ({listed}). Choose a new or empty folder as --output.")

    def _differences(self, recipe: TrainingRecipe, identity: Mapping[str, str]) -> list[str]:
        saved = self._claim.recipe
        with suppress(ValidationError):  # gives keys that a later release added their defaults
            saved = type(recipe).model_validate(saved).model_dump(mode="json")
        before = flatten(saved) | self._claim.identity
        now = flatten(recipe.model_dump(mode="json")) | dict(identity)
        free = recipe.free_on_resume + (() if recipe.training.keep_best else ("training.eval_every",))
        return [
            f"{key}: was {_show(before.get(key))}, is now {_show(now.get(key))}"
            for key in {**before, **now}
            if key not in free and key.partition(".")[0] not in free and before.get(key) != now.get(key)
        ]

    def _write(self, claim: Claim) -> None:
        write_record(claim, self.claim_file, self.checkpoints.folder / _CLAIM_DRAFT)
        self._claim = claim


def _show(value: Any) -> str:
    return "not set" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
