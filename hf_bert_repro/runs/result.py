"""Define what training returns: a model with its scores, which can be written as a model folder."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol, Self

from hf_bert_repro.checkpoint.loading import quiet_transformers
from hf_bert_repro.checkpoint.trained_length import input_limit
from hf_bert_repro.errors import UserError
from hf_bert_repro.hub.contents import RECIPE_FILE
from hf_bert_repro.inference.encoder import open_encoder
from hf_bert_repro.inference.loaded import LoadedModel
from hf_bert_repro.inference.stored import StoredModel
from hf_bert_repro.recipe.base import flatten, with_overrides
from hf_bert_repro.recipe.training import TrainingRecipe
from hf_bert_repro.record import RunRecord
from hf_bert_repro.runs.manifest import PATH_KEYS
from hf_bert_repro.tokenization.tokenizer import save_tokenizer
from hf_bert_repro.training.curves import draw_curves
from hf_bert_repro.training.log import LOG_FILE

METRICS_FILE = "metrics.json"


@dataclass(frozen=True)
class RunResult:
    """A finished run. `folder` is a model folder, and `metrics` is what its `metrics.json` holds.

    It stands for its folder wherever a model or a path is wanted. Like a `Path`, it can be hashed, and `str` gives the
    folder.
    """

    folder: Path
    metrics: dict[str, float] = field(hash=False)

    def __fspath__(self) -> str:
        return str(self.folder)

    def __str__(self) -> str:
        return str(self.folder)


class Reports(Protocol):
    def write(self, folder: Path) -> None:
        """Write the validation predictions, and the tables and plots that are made from them."""


@dataclass
class TrainedModel:
    """A model and what its training recorded. One that is read back from its folder has only the first three."""

    model: StoredModel
    metrics: dict[str, float]
    record: RunRecord
    recipe: TrainingRecipe | None = None
    reports: Reports | None = None
    log: Sequence[str] = ()  # the lines of log.jsonl, if the run had no folder to write them to

    @classmethod
    def load(cls, folder: Path) -> Self:
        try:
            scores = json.loads((folder / METRICS_FILE).read_bytes())
        except (OSError, ValueError) as error:
            raise UserError(f"{folder / METRICS_FILE} cannot be read ({error}).") from error
        metrics = {name: math.nan if value is None else value for name, value in scores.items()}
        return cls(open_encoder(folder), metrics, RunRecord.require(folder))

    def write(self, folder: Path, log: Path | None = None) -> None:
        """Fill an empty folder with the model, its scores and its plots. `log` is the file that its run logged to."""
        model = self.model
        assert isinstance(model, LoadedModel)
        save_model(model, folder)
        if (rows := model.trained_rows()) is not None:
            rows.save(folder)
        if self.recipe is not None:
            (folder / RECIPE_FILE).write_text(without_paths(self.recipe).to_yaml(), encoding="utf-8")
        self.record.save(folder)
        write_metrics(folder, self.metrics)
        if log is None:
            (log := folder / LOG_FILE).write_text("".join(self.log), encoding="utf-8")
        draw_curves(log, folder / "curves.png")
        if self.reports is not None:
            self.reports.write(folder)


def save_model(model: LoadedModel, folder: Path) -> None:
    """Write the weights, the configuration, the tokenizer and any scope."""
    with quiet_transformers():
        model.module.save_pretrained(folder)
    save_tokenizer(model.tokenizer(), folder, input_limit(model.config))
    if model.scope:
        model.scope.save(folder)


def write_metrics(folder: Path, metrics: Mapping[str, float]) -> None:
    scores = {name: value if math.isfinite(value) else None for name, value in metrics.items()}
    (folder / METRICS_FILE).write_text(json.dumps(scores, indent=2) + "\n", encoding="utf-8")


def without_paths(recipe: TrainingRecipe) -> TrainingRecipe:
    """Return the recipe with each absolute path cut to its last part, since a path tells whose machine it was."""
    values = recipe.model_dump(mode="json")
    paths = {key: Path(value) for key, value in flatten(values).items() if key in PATH_KEYS and value}
    cut = {key: path.name for key, path in paths.items() if path.is_absolute()}
    return type(recipe).model_validate(with_overrides(values, cut))
