"""Fit fine-tuning's defaults to the model and the data. Each rule returns overrides of the paper's recipe."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

WIDEST_MINIATURE = 512

# The paper's rates are for width 768 and up. Narrower models need more; these come from the miniatures' search grid.
_RATE_BY_WIDTH = ((128, 3e-4), (256, 1e-4), (WIDEST_MINIATURE, 5e-5))
_MINIATURE_EPOCHS = 4
# Three epochs of a few hundred rows end before the model has learnt them.
_FEWEST_STEPS, _MOST_EPOCHS = 200, 20
_SHORT_RUN = 1000  # steps: the memory of Adam's second moment


class ModelSize(NamedTuple):
    width: int = 768
    layers: int = 12
    positions: int = 512


class DataSize(NamedTuple):
    rows: int  # the rows that the model sees; a document may make one row, or thousands
    examples: int
    pairs: bool = False
    benchmark: bool = False
    longest: int = 0  # tokens in the longest row


def for_model(model: ModelSize) -> dict[str, Any]:
    rate = next((rate for widest, rate in _RATE_BY_WIDTH if model.width <= widest), None)
    return {"optimizer.lr": rate, "training.epochs": _MINIATURE_EPOCHS} if rate else {}


def for_documents(model: ModelSize, paper: Mapping[str, Any]) -> dict[str, Any]:
    """Turn off document context for a small model, which tags a sentence worse among its neighbours than alone.

    `paper` is the task's recipe.
    """
    packs = paper.get("task", {}).get("document_context")
    return {"task.document_context": False} if packs and model.width <= WIDEST_MINIATURE else {}


def for_data(model: ModelSize, data: DataSize, paper: Mapping[str, Any]) -> dict[str, Any]:
    """Return the overrides that suit the data's size. `paper` is the `training` section of the task's recipe."""
    if data.benchmark:
        # Bias correction makes the steps of a short run several times smaller than those that gave the paper's scores.
        # Deeper models keep it, because they often collapse without.
        short = paper["epochs"] * data.rows < _SHORT_RUN * paper["batch_size"]
        like_base = model.width > WIDEST_MINIATURE and model.layers <= 12
        return {"optimizer.bias_correction": False, "optimizer.lr": 2e-5} if short and like_base else {}
    # Where a row packs several examples, a batch has as many fewer rows, so that the steps do not fall.
    batch_size = max(1, round(paper["batch_size"] * min(1, data.rows / data.examples)))
    settings: dict[str, Any] = {"head.start": "fitted", "training.batch_size": batch_size}
    if model.width <= WIDEST_MINIATURE and not data.pairs:  # a high rate undoes what a model knows about comparing
        smaller = 768 * 12 / (model.width * max(model.layers, 1))  # than Base
        settings["optimizer.lr"] = float(f"{min(5e-5 * smaller**0.75, 1e-3):.2g}")
    return settings


def enough_epochs(model: ModelSize, data: DataSize, batch_size: int, *, tuned: bool) -> int:
    """Return the epochs that a small data set needs in order to get enough steps.

    With the `tuned` defaults, the narrowest models, which learn slowly, take twice the steps on single texts.
    """
    steps = _FEWEST_STEPS * (2 if tuned and model.width <= 256 and not data.pairs else 1)
    return min(math.ceil(steps * min(batch_size, data.rows) / data.rows), _MOST_EPOCHS)
