"""Settle the recipe of each of a sweep's runs, so that one table never mixes the defaults of two releases."""

from collections.abc import Mapping, Sequence
from typing import Any

from hf_bert_repro.experiments.sweep_plan import SweepJob
from hf_bert_repro.experiments.sweep_record import SweepRecord, Trial
from hf_bert_repro.inference.stored import StoredModel
from hf_bert_repro.recipe.base import flatten, validate, with_overrides
from hf_bert_repro.recipe.finetune import FinetuneRecipe
from hf_bert_repro.tasks.training_data import TrainingData

Recipes = dict[str, dict[str, Any]]  # by a trial's group


def settle_recipes(
    job: SweepJob,
    record: SweepRecord,
    waiting: Sequence[Trial],
    bases: Mapping[str, StoredModel],
    data: Mapping[str, TrainingData],
) -> Recipes:
    """Return the record's recipes, and one for each waiting trial that has none.

    A new recipe has the current defaults, except those that have changed since an earlier run of its task stored its
    own.
    """
    trials, stored = [each for each in (*record.trials, *waiting) if each.model in bases], record.recipes
    recipes = dict(stored)
    for task in dict.fromkeys(each.task for each in waiting if each.group not in stored):
        groups = {each.group: each for each in trials if each.task == task}
        today = _current_recipes(job, data[task], list(groups.values()), bases)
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
    """Return all keys but the seed and those that a resume may change. A key that it lacks has its default."""
    values = flatten(validate(FinetuneRecipe, recipe, "The sweep's stored recipe").model_dump(mode="json"))
    free = ("training.seed", *FinetuneRecipe.free_on_resume)
    return {key: value for key, value in values.items() if not key.startswith(free)}


def _distance(first: Trial, second: Trial) -> tuple[bool, bool]:
    """Return a sort key that is lowest for the trial whose defaults are most like those of the other.

    Defaults depend on the model's size, and the number of epochs on the batch size.
    """
    return first.model != second.model, first.setting.batch_size != second.setting.batch_size


def _current_recipes(
    job: SweepJob, data: TrainingData, trials: Sequence[Trial], bases: Mapping[str, StoredModel]
) -> Recipes:
    """Return the recipes that trials of one task would have under today's defaults."""
    recipes: Recipes = {}
    for label in dict.fromkeys(each.model for each in trials):
        own = [each for each in trials if each.model == label]
        found = job.recipes(data, bases[label], [each.setting for each in own])
        recipes |= {each.group: recipe.model_dump(mode="json") for each, recipe in zip(own, found, strict=True)}
    return recipes
