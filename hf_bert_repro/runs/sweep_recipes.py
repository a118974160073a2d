"""The recipe of each of a sweep's runs. One table must not mix the defaults of two releases."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from hf_bert_repro.locate import read_settings
from hf_bert_repro.recipe.base import flatten, validate, with_overrides
from hf_bert_repro.recipe.finetune import FinetuneRecipe
from hf_bert_repro.runs.stored import StoredModel
from hf_bert_repro.runs.sweep_plan import SweepJob
from hf_bert_repro.runs.sweep_record import SweepRecord, Trial
from hf_bert_repro.tasks.catalogue import find_task

Recipes = dict[str, dict[str, Any]]  # by a trial's group


def settle_recipes(
    job: SweepJob, record: SweepRecord, folder: Path, waiting: Sequence[Trial], bases: Mapping[str, StoredModel]
) -> Recipes:
    """The record's recipes, and one for each waiting trial that has none.

    That is today's, but for whatever has changed since an earlier run of its task stored its own.
    """
    trials = [each for each in (*record.trials, *waiting) if each.model in bases]
    stored = {each.group: read_settings(path) for each in trials if (path := _begun(folder, each, record))}
    stored |= record.recipes
    recipes = dict(stored)
    for task in dict.fromkeys(each.task for each in waiting if each.group not in stored):
        groups = {each.group: each for each in trials if each.task == task}
        today = _todays(job, list(groups.values()), bases)
        earlier = [each for each in groups.values() if each.group in stored]
        for trial in (each for each in groups.values() if each.group not in stored):
            kept = {}
            if nearest := min(earlier, key=lambda each: _distance(each, trial), default=None):
                then, now = learnt_settings(stored[nearest.group]), learnt_settings(today[nearest.group])
                kept = {key: value for key, value in then.items() if now[key] != value}
            recipes[trial.group] = with_overrides(
                with_overrides(today[trial.group], kept), job.overrides(trial.setting, 0)
            )
    return recipes


def learnt_settings(recipe: Mapping[str, Any]) -> dict[str, Any]:
    """All keys but the seed and those that a resume may change. One that was added since has its neutral value."""
    values = flatten(validate(FinetuneRecipe, recipe, "The sweep's stored recipe").model_dump(mode="json"))
    free = ("training.seed", *FinetuneRecipe.free_on_resume)
    return {key: value for key, value in values.items() if not key.startswith(free)}


def _begun(folder: Path, trial: Trial, record: SweepRecord) -> Path | None:
    """The recipe.yaml of a run that has finished or has a checkpoint."""
    path = folder / trial.folder / "recipe.yaml"
    return path if path.is_file() and (trial in record.trials or any(path.parent.glob("checkpoints/step-*"))) else None


def _distance(first: Trial, second: Trial) -> tuple[bool, bool]:
    """Defaults depend on the model's size, and the number of epochs on the batch size."""
    return first.model != second.model, first.setting.batch_size != second.setting.batch_size


def _todays(job: SweepJob, trials: Sequence[Trial], bases: Mapping[str, StoredModel]) -> Recipes:
    """For trials of one task."""
    recipes: Recipes = {}
    for label in dict.fromkeys(each.model for each in trials):
        own = [each for each in trials if each.model == label]
        found = job.recipes(find_task(own[0].task), bases[label], [each.setting for each in own])
        recipes |= {each.group: recipe.model_dump(mode="json") for each, recipe in zip(own, found, strict=True)}
    return recipes
