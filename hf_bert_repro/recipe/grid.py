"""Make the grid of settings that a sweep tries."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from hf_bert_repro.recipe.base import Overrides
from hf_bert_repro.recipe.finetune_defaults import WIDEST_MINIATURE

Axes = tuple[Sequence[float], Sequence[int], Sequence[float]]  # the values asked for each field of a `Setting`

_GLUE_RATES = (5e-5, 4e-5, 3e-5, 2e-5)  # section 4.1
_RATES, _BATCH_SIZES, _EPOCHS = (5e-5, 3e-5, 2e-5), (16, 32), (2, 3, 4)  # appendix A.3
_MINIATURE_RATES = (3e-4, 1e-4, 5e-5, 3e-5)


class Setting(NamedTuple):
    """One point of a sweep's grid. None leaves a value to the recipe."""

    lr: float | None
    batch_size: int | None
    epochs: float | None

    def __str__(self) -> str:
        named = zip(("lr", "batch", "epochs"), self, strict=True)
        return "_".join(f"{name}{value:.12g}" for name, value in named if value is not None) or "recipe"


def make_grid(axes: Axes, *, given: Overrides, width: int, glue: bool, benchmark: bool) -> list[Setting]:
    """Return every combination of the axes' values.

    An empty axis stands for the paper's values, unless the user's recipe has `given` one.
    """

    def values(asked: Sequence, paper: Sequence, *keys: str) -> list:
        return list(dict.fromkeys(asked or (() if any(map(given.get, keys)) else paper))) or [None]

    lr, batch_size, epochs = axes
    miniature = width <= WIDEST_MINIATURE
    wide_grid = not (glue or miniature)
    lengths = ("training.epochs", "training.steps", "training.time_budget")
    combinations = product(
        values(lr, _MINIATURE_RATES if miniature else _GLUE_RATES if glue else _RATES, "optimizer.lr"),
        values(batch_size, _BATCH_SIZES if wide_grid else (), "training.batch_size"),
        values(epochs, _EPOCHS if wide_grid and benchmark else (), *lengths),  # a few hundred rows need more
    )
    return [Setting(*each) for each in combinations]
