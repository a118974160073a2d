"""The manifest: what a run was started with, how far it has come, and whether a later command is the same run."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ValidationError, model_validator

from hf_bert_repro.errors import UserError
from hf_bert_repro.io.files import digest
from hf_bert_repro.io.tables import Data, data_key
from hf_bert_repro.migrations.records import migrate_manifest
from hf_bert_repro.recipe.base import Overrides, flatten, with_overrides
from hf_bert_repro.recipe.finetune import DataSettings
from hf_bert_repro.recipe.training import TrainingRecipe
from hf_bert_repro.record import RunRecord
from hf_bert_repro.training.budget import Workload

R = TypeVar("R", bound=TrainingRecipe)

Inputs = Mapping[str, str]
"""Fingerprints of the contents of a run's data, models and recipe files, by the names that messages use."""

# These name files, whose contents are among the inputs. So the files may move, and their paths need not be kept.
PATH_KEYS = ("corpus.tokenizer", "corpus.add_words")


class FinishedStage(BaseModel):
    seconds: float
    workload: Workload | None = None  # None if that was not recorded


class Manifest(BaseModel):
    """The record that marks a folder as one job's own. It holds no text and, once the job is finished, no path."""

    version: Literal[2] = 2
    inputs: dict[str, str] = {}
    records_all_inputs: bool = True  # if not, an input that it lacks cannot be compared
    finished: bool = False

    def changed_inputs(self, inputs: Inputs) -> list[str]:
        """Return a line for each input that is not the one that the run began with."""
        keys = {**self.inputs, **inputs} if self.records_all_inputs else self.inputs
        return _changes(self.inputs, inputs, list(keys))

    def refuse(self, folder: Path, changes: Sequence[str], job: str = "run") -> None:
        """Raise an error that lists the `changes`, if there are any."""
        if changes:
            raise UserError(
                f"{folder} holds {'a finished' if self.finished else 'an unfinished'} {job} with other settings:\n  "
                + "\n  ".join(changes)
                + "\nRepeat its own command to resume it, or choose another --output."
            )


class RunManifest(Manifest):
    """The manifest of a job that ends in a model: one training run, or the stages of `adapt`."""

    # What the run was started with.
    recipe: dict[str, Any] = {}  # every setting, resolved
    asked: str | None = None  # a `settings_digest` of those that the user chose; None if that is unknown
    choices: dict[str, str] = {}  # what was chosen to suit the machine, and must not be chosen again
    may_take_bf16: bool = True  # on a CPU, under `training.precision: auto`
    may_compile: bool = True  # under `training.compile: auto`

    # How far it has come.
    workload: Workload = Workload()
    seconds_before: float | None = None  # spent before the first step
    stages: dict[str, FinishedStage] = {}
    cleared: bool = False  # whether its working files are gone

    # What it ended with.
    weights: str | None = None  # the SHA-256 of model.safetensors
    files: list[str] = []  # the names of all that it wrote
    record: RunRecord | None = None
    spare: dict[str, str] = {"teacher": "teacher"}  # the stages that go to the private folder, by their names there

    @model_validator(mode="before")
    @classmethod
    def _migrated(cls, stored: Any) -> Any:
        return migrate_manifest(stored) if isinstance(stored, dict) else stored

    def resumed(self, recipe: R, asked: Overrides) -> R:
        """Return `recipe` with this run's own value wherever the user left the choice to a default."""
        if self.asked not in (None, settings_digest(asked)):
            return recipe
        now = flatten(recipe.model_dump(mode="json"))
        chosen = {key: value for key, value in now.items() if key in asked or _is_free(key, recipe)}
        if now["training.compile"] == "auto" and not self.may_compile:
            chosen["training.compile"] = False
        with suppress(ValidationError):  # the user's choices do not go with the stored ones, so they are refused
            return type(recipe).model_validate(with_overrides(self.recipe, chosen))
        return recipe

    def changed_settings(self, recipe: TrainingRecipe) -> list[str]:
        """Return a line for each setting of `recipe` that would change what the run learns."""
        saved = self.recipe
        with suppress(ValidationError):  # gives keys that a later release added their defaults
            saved = type(recipe).model_validate(saved).model_dump(mode="json")
        before, now = flatten(saved), flatten(recipe.model_dump(mode="json"))
        return _changes(before, now, [key for key in before | now if not _is_free(key, recipe)])


def run_key(inputs: Sequence[Data | None], overrides: Overrides) -> str:
    """Return what tells one command's run from another's: its inputs' names, and the settings that it learns by."""
    free = (*TrainingRecipe.free_on_resume, "training.eval_every", "corpus.workers")
    learnt = sorted(item for item in overrides.items() if not item[0].startswith(free))
    return repr([[None if name is None else data_key(name) for name in inputs], learnt])


def settings_digest(asked: Overrides) -> str:
    return digest(run_key([], asked))


def resumed_data(today: DataSettings, stored: Mapping[str, Any] | None, asked: Overrides) -> DataSettings:
    """Return the settings with which a job of several runs reads its data: those that it stored, if it has begun."""
    if stored is None:
        return today
    chosen = {key: value for key, value in today.model_dump().items() if f"data.{key}" in asked}
    return DataSettings.model_validate({**stored, **chosen})


def _is_free(key: str, recipe: TrainingRecipe) -> bool:
    free = recipe.free_on_resume + PATH_KEYS + (() if recipe.training.keep_best else ("training.eval_every",))
    return key in free or key.partition(".")[0] in free


def _changes(before: Mapping[str, Any], now: Mapping[str, Any], keys: Sequence[str]) -> list[str]:
    changed = (key for key in keys if before.get(key) != now.get(key))
    return [f"{key}: was {_show(before.get(key))}, is now {_show(now.get(key))}" for key in changed]


def _show(value: Any) -> str:
    return "not set" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
