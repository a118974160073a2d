"""What a training run was started with, and whether a later command is the same run."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ValidationError

from hf_bert_repro.io.tables import Data, data_key
from hf_bert_repro.recipe.base import Overrides, flatten, with_overrides
from hf_bert_repro.recipe.training import TrainingRecipe

R = TypeVar("R", bound=TrainingRecipe)


class Claim(BaseModel):
    """The record that marks a folder as a training run's."""

    version: Literal[1] = 1
    recipe: dict[str, Any] = {}
    asked: str | None = None  # a `run_key` of the settings that the user chose; the first release did not store it
    identity: dict[str, str] = {}
    finished: bool = False

    def resumed(self, recipe: R, asked: Overrides) -> R:
        """`recipe`, with this run's own value wherever the user left the choice to defaults, which releases change."""
        if self.asked not in (None, run_key([], asked)):
            return recipe
        now = flatten(recipe.model_dump(mode="json"))
        chosen = {key: value for key, value in now.items() if key in asked or _is_free(key, recipe)}
        if now["training.compile"] == "auto" and flatten(self.recipe).get("training.compile") is False:
            del chosen["training.compile"]  # the first release's default; only `true` overrules it
        with suppress(ValidationError):  # the user's choices do not go with the stored ones, so they are refused
            return type(recipe).model_validate(with_overrides(self.recipe, chosen))
        return recipe

    def differences(self, recipe: TrainingRecipe, identity: Mapping[str, str]) -> list[str]:
        saved = self.recipe
        with suppress(ValidationError):  # gives keys that a later release added their defaults
            saved = type(recipe).model_validate(saved).model_dump(mode="json")
        before, now = flatten(saved) | self.identity, flatten(recipe.model_dump(mode="json")) | dict(identity)
        return [
            f"{key}: was {_show(before.get(key))}, is now {_show(now.get(key))}"
            for key in {**before, **now}
            if not _is_free(key, recipe) and before.get(key) != now.get(key)
        ]


def run_key(inputs: Sequence[Data | None], overrides: Overrides) -> str:
    """What tells one command's run from another's: its inputs, and the settings that a resume may not change."""
    free = (*TrainingRecipe.free_on_resume, "training.eval_every", "corpus.workers")
    learnt = sorted(item for item in overrides.items() if not item[0].startswith(free))
    return repr([[None if name is None else data_key(name) for name in inputs], learnt])


def _is_free(key: str, recipe: TrainingRecipe) -> bool:
    free = recipe.free_on_resume + (() if recipe.training.keep_best else ("training.eval_every",))
    return key in free or key.partition(".")[0] in free


def _show(value: Any) -> str:
    return "not set" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
