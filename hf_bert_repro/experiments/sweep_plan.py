"""Plan what a sweep will run, and on what data. All of it can be checked before any model exists."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from hf_bert_repro.errors import UserError
from hf_bert_repro.experiments.submission import read_test_sets
from hf_bert_repro.finetuning.preparation import data_size, fitted_recipe, training_rows
from hf_bert_repro.inference.stored import StoredModel
from hf_bert_repro.locate import StrPath
from hf_bert_repro.recipe.base import Overrides, flatten, read_recipe
from hf_bert_repro.recipe.finetune import FinetuneRecipe, resolve_recipe
from hf_bert_repro.recipe.grid import Axes, Setting, make_grid
from hf_bert_repro.recipe.training import flag_overrides
from hf_bert_repro.runs.manifest import resumed_data
from hf_bert_repro.tasks.catalogue import Task, squeeze
from hf_bert_repro.tasks.data.splits import Split
from hf_bert_repro.tasks.encoding.head import label_names
from hf_bert_repro.tasks.training_data import TrainingData, TrainingFiles, read_training_data

if TYPE_CHECKING:
    from transformers import PreTrainedConfig


@dataclass(frozen=True)
class SweepJob:
    """The files and settings that the runs of a sweep share."""

    files: TrainingFiles
    recipe: StrPath | None
    changes: Overrides

    @cached_property
    def given(self) -> dict[str, Any]:
        """Return every setting that the user fixed."""
        return {**(flatten(read_recipe(self.recipe, "finetune")) if self.recipe else {}), **self.changes}

    def grid(self, task: Task, config: PreTrainedConfig, axes: Axes = ((), (), ())) -> list[Setting]:
        """Return the settings to try for a model of this configuration, each checked against it."""
        facts = {"width": config.hidden_size, "glue": task.family == "glue", "benchmark": task.is_benchmark}
        grid = make_grid(axes, given=self.given, **facts)
        for setting in grid:
            fitted_recipe(task, self.recipe, self.overrides(setting, seed=0), config)
        return grid

    def overrides(self, setting: Setting, seed: int) -> Overrides:
        return flag_overrides(**setting._asdict(), seed=seed, overrides=self.changes)

    def recipes(self, data: TrainingData, base: StoredModel, grid: Sequence[Setting]) -> list[FinetuneRecipe]:
        """Return what `finetune` would train with at each setting, under today's defaults."""
        task, draft = data.task, fitted_recipe(data.task, self.recipe, self.changes, base.config)
        head = data.head(base.tokenizer(), draft, label_names(base.config)).fitted_to_labels(data.train)
        _, rows = training_rows(head, data, draft)
        size = data_size(data, rows.values())
        recipes = (fitted_recipe(task, self.recipe, self.overrides(each, 0), base.config, size) for each in grid)
        return [recipe.model_copy(update={"data": data.settings}) for recipe in recipes]

    def read(self, task: Task, stored: Mapping[str, Any] | None = None) -> TrainingData:
        """Read the task's data. `stored` has the settings with which a sweep that has begun read it."""
        today = resolve_recipe(task.recipe, self.recipe, self.changes).data
        data = read_training_data(task, self.files, resumed_data(today, stored, self.given))
        if not data.validation:
            raise UserError(f"A sweep selects on validation data, and {task.name} has none. Give --validation.")
        return data

    def test_sets(self, tasks: Iterable[str]) -> dict[str, Split]:
        """Return the test sets of the leaderboard's submission, if `tasks` asks for the whole of GLUE."""
        if "glue" not in map(squeeze, tasks):
            return {}
        return read_test_sets(self.files.data, resolve_recipe("glue", self.recipe, self.changes).data)
