"""Define the recipe of `reproduce`: models to pre-train, and the sweeps that use them."""

from collections.abc import Sequence
from typing import Annotated, Any, Self

from pydantic import Field, PositiveInt, model_validator

from hf_bert_repro.errors import UserError
from hf_bert_repro.recipe.base import Recipe, Section, flatten
from hf_bert_repro.recipe.pretrain import load_recipe

_Name = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9_-]{0,79}$")]  # it names a folder


class Experiment(Section):
    about: str = ""
    models: tuple[_Name, ...] = Field(min_length=1)  # the others are compared with the first
    tasks: tuple[str, ...] = Field(min_length=1)
    recipe: str | None = None


class ReproduceRecipe(Recipe):
    models: dict[_Name, str] = Field(min_length=1)  # each one's pre-training recipe
    experiments: dict[_Name, Experiment] = Field(default_factory=dict)
    seeds: PositiveInt = 3
    width_divisor: PositiveInt = 1  # narrows every model, and keeps its layers and heads
    pretrain: dict[str, Any] = Field(default_factory=dict)  # overrides of every model's recipe
    finetune: dict[str, Any] = Field(default_factory=dict)  # overrides of every experiment's recipe

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        if both := self.models.keys() & self.experiments.keys():
            raise ValueError(f"{min(both)} names both a model and an experiment")
        for name, experiment in self.experiments.items():
            if unknown := set(experiment.models) - self.models.keys():
                raise ValueError(f"the experiment {name} uses {min(unknown)}, which is not among the models")
        return self

    def pretraining_changes(self, model: str) -> dict[str, Any]:
        changes = flatten(self.pretrain)
        if self.width_divisor > 1:
            sizes = load_recipe(self.models[model], changes).model.architecture()
            changes |= {
                f"model.{key}": sizes[key] // self.width_divisor for key in ("hidden_size", "intermediate_size")
            }
            changes["model.num_attention_heads"] = sizes["num_attention_heads"]
        return changes

    def select(self, only: Sequence[str]) -> tuple[list[str], dict[str, Experiment]]:
        """Return the models and experiments that `only` names, and the models that those need. No names selects all."""
        known = [*self.models, *self.experiments]
        if unknown := [name for name in only if name not in known]:
            raise UserError(
                f"--only {unknown[0]} is neither a model nor an experiment. Choose from: {', '.join(known)}."
            )
        experiments = {name: each for name, each in self.experiments.items() if name in (only or known)}
        needed = {*(only or known), *(model for each in experiments.values() for model in each.models)}
        return [name for name in self.models if name in needed], experiments
