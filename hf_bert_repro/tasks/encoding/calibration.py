"""Confidences that mean what they say: one temperature, fitted on held-out rows (Guo et al., 2017)."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from hf_bert_repro.tasks.catalogue import Task
from hf_bert_repro.tasks.data.splits import Split
from hf_bert_repro.tasks.encoding.head import Head
from hf_bert_repro.tasks.examples import Prediction

FEWEST_EXAMPLES = 20  # with fewer, a fit says more about those rows than about the model
_WIDEST = 50.0  # the most that logits are multiplied or divided by


class _Decoded(Prediction):
    """A prediction that can be made again at another temperature."""

    source: Any
    logits: np.ndarray


class Calibrated(Head):
    """A head whose probabilities come from its last layer's logits, which a temperature can be folded into."""

    temperature = 1.0
    _scoring = False

    @abstractmethod
    def from_logits(self, source: Any, logits: np.ndarray) -> Prediction: ...

    @abstractmethod
    def decisions(self, example: Any, logits: np.ndarray) -> tuple[np.ndarray, Sequence[int]]:
        """The example's logits as [decisions, options], and the right option of each: negative if there is none."""

    def tune_decoding(self, split: Split, logits: list[np.ndarray]) -> None:
        """Fit whatever else turns calibrated logits into a prediction."""

    def prediction(self, source: Any, logits: np.ndarray) -> Prediction:
        if not self._scoring:
            return self.from_logits(source, logits if self.temperature == 1 else logits / self.temperature)
        decoded = _Decoded(self.from_logits(source, logits / self.temperature))
        decoded.source, decoded.logits = source, logits
        return decoded

    def start_scoring(self, task: Task) -> None:
        self._scoring = self.settings.task.calibrate

    def tune(self, splits: Sequence[Split], predictions: list[list[Prediction]]) -> list[list[Prediction]]:
        if not self._scoring or len(splits[0].examples) < FEWEST_EXAMPLES:
            return predictions
        decoded = cast(list[list[_Decoded]], predictions)
        logits = [each.logits for each in decoded[0]]
        self.temperature = fit_temperature(list(map(self.decisions, splits[0].examples, logits)))
        self.tune_decoding(splits[0], [each / self.temperature for each in logits])
        return [[self.prediction(each.source, each.logits) for each in found] for found in decoded]

    def finish_training(self, model: Any) -> None:
        for values in model.get_submodule(self.last_layer).parameters():
            values.detach().div_(self.temperature)
        self.temperature = 1.0


def fit_temperature(examples: Sequence[tuple[np.ndarray, Sequence[int]]]) -> float:
    """The one under which the right options are likeliest, given each example's `decisions`."""
    from scipy.optimize import minimize_scalar
    from scipy.special import logsumexp

    width = max(logits.shape[1] for logits, _ in examples)  # questions may differ in their number of choices
    padded = [np.pad(own, [(0, 0), (0, width - own.shape[1])], constant_values=-np.inf) for own, _ in examples]
    right = np.array([option for _, options in examples for option in options], dtype=np.int64)
    logits, right = np.concatenate(padded, dtype=np.float64)[right >= 0], right[right >= 0]
    if not len(right):
        return 1.0
    # As in Platt's scaling, n decisions without a mistake are no proof of more than (n + 1) / (n + 2).
    chosen, real = logits[np.arange(len(right)), right], np.isfinite(logits)
    others = (np.where(real, logits, 0).sum(axis=1) - chosen) / np.maximum(real.sum(axis=1) - 1, 1)
    expected = np.mean(chosen + (others - chosen) / (len(right) + 2))

    def loss(log_scale: float) -> float:
        return logsumexp(logits * math.exp(log_scale), axis=1).mean() - expected * math.exp(log_scale)

    return math.exp(-minimize_scalar(loss, bounds=(-math.log(_WIDEST), math.log(_WIDEST)), method="bounded").x)
