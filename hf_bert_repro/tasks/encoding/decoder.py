"""Define the half of a head that turns a model's outputs into predictions."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self, SupportsFloat

import numpy as np
from numpy.typing import NDArray

from hf_bert_repro.tasks.catalogue import Task
from hf_bert_repro.tasks.encoding.encoded import Encoded
from hf_bert_repro.tasks.examples import Example, Prediction
from hf_bert_repro.tasks.metrics.unseen import UnseenRows

Outputs = Mapping[str, Sequence[NDArray[Any]]]
"""This maps the name of each of the model's outputs to one array for each row."""

Predict = Callable[[Sequence[Example]], list[Prediction]]


@dataclass(frozen=True)
class ValidationOutputs:
    """A model's outputs for every example of a validation split. `rows` says which examples count in the score."""

    rows: UnseenRows
    encoded: Encoded
    outputs: Outputs


@dataclass(frozen=True, kw_only=True)
class OutputDecoder(ABC):
    """A decoder from a model's outputs to predictions.

    The same outputs always give the same predictions. A method that tunes something returns a new decoder.
    """

    top_k: int | None = None  # the most labels that a prediction ranks; None for all

    @abstractmethod
    def decode(self, examples: Sequence[Any], encoded: Encoded, outputs: Outputs) -> list[Prediction]:
        """Return one prediction for each example."""

    def emptied(self, prediction: Prediction) -> Prediction:
        """Return what a text that the model cannot read gets in place of this prediction."""
        return without_values(prediction)

    def cells(self, prediction: Prediction) -> Prediction:
        """Return a prediction as the columns of a table, which are the same in every row."""
        return prediction

    def for_task(self, task: Task) -> Self:
        """Return a copy that decodes as `task` is scored."""
        return self

    def probed(self, predict: Predict) -> Self:
        """Return a copy that knows whatever a saved model does not state, and only its predictions show."""
        return self

    def tuned(self, validation: ValidationOutputs) -> Self:
        """Return a copy whose decoding is fitted to these outputs. Any earlier tuning is replaced."""
        return self

    def cross_fitted_predictions(self, validation: ValidationOutputs) -> list[Prediction]:
        """Return each counted row as decoded by a rule that is tuned on the others, or nothing if no rule is tuned."""
        return []


def without_values(prediction: Prediction) -> Prediction:
    """Return a prediction with the same fields, and nothing in them."""
    return {name: type(value)() if isinstance(value, list | dict) else None for name, value in prediction.items()}


def stitch(encoded: Encoded, rows: range, values: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """Return the value at each piece of a passage, from the window that owns the piece."""
    windows = [(values[row], encoded.windows[row]) for row in rows]
    return np.concatenate([value[1 + at.own_start - at.start : 1 + at.own_stop - at.start] for value, at in windows])


def rounded(value: SupportsFloat) -> float:
    """Round to seven digits, which is all that float32 holds."""
    return float(f"{value:.7g}")


def all_rounded(shares: NDArray[np.floating]) -> list[Any]:
    """Round many values from 0 to 1 at once, as `rounded` does. A matrix gives a list of lists."""
    shares = shares.astype(np.float64)  # a tiny value's scale overflows float32
    scales = 10.0 ** np.ceil(6 - np.log10(np.maximum(shares, 1e-300)))
    return (np.rint(shares * scales) / scales).tolist()
