"""Calibrate confidences with one temperature, which is fitted on held-out rows (Guo et al., 2017)."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from hf_bert_repro.tasks.data.splits import Split
from hf_bert_repro.tasks.encoding.decoder import ValidationOutputs
from hf_bert_repro.tasks.encoding.head import LogitHead, Network
from hf_bert_repro.tasks.examples import Prediction

FEWEST_EXAMPLES = 20  # with fewer, a fit says more about those rows than about the model
_WIDEST = 50.0  # the most that logits are multiplied or divided by


@dataclass(frozen=True, kw_only=True)
class Calibrated(LogitHead):
    """A head whose probabilities come from its last layer's logits, which a temperature can be folded into."""

    temperature: float = 1.0

    @abstractmethod
    def from_logits(self, example: Any, logits: np.ndarray) -> Prediction:
        """Return the prediction for logits that are already divided by the temperature."""

    @abstractmethod
    def decisions(self, example: Any, logits: np.ndarray) -> tuple[np.ndarray, Sequence[int]]:
        """Return the example's logits as [decisions, options], and the right option of each: negative for none."""

    def prediction(self, example: Any, logits: np.ndarray) -> Prediction:
        return self.from_logits(example, logits if self.temperature == 1 else logits / self.temperature)

    def tuned(self, validation: ValidationOutputs) -> Self:
        head, rows = super().tuned(validation), validation.rows
        if not self._calibrates_on(rows.split):
            return head
        logits = rows.select(list(head.logits(rows.whole.examples, validation.encoded, validation.outputs)))
        temperature = fit_temperature(list(map(self.decisions, rows.split.examples, logits)))
        calibrated = [each / temperature for each in logits]
        return replace(head, temperature=temperature)._with_decision_rule(rows.split, calibrated)

    def fold_into(self, model: Network) -> None:
        for values in model.get_submodule(self.last_layer).parameters():
            values.detach().div_(self.temperature)

    def unfold_from(self, model: Network) -> None:
        """Undo `fold_into`, so that a finished network can be trained further."""
        for values in model.get_submodule(self.last_layer).parameters():
            values.detach().mul_(self.temperature)

    def _calibrates_on(self, split: Split) -> bool:
        return self.settings.task.calibrate and len(split.examples) >= FEWEST_EXAMPLES

    def _with_decision_rule(self, split: Split, logits: list[np.ndarray]) -> Self:
        """Return a copy in which whatever else turns calibrated logits into a prediction is fitted to these."""
        return self


def fit_temperature(examples: Sequence[tuple[np.ndarray, Sequence[int]]]) -> float:
    """Return the temperature under which the right options are likeliest, given each example's `decisions`."""
    width = max(logits.shape[1] for logits, _ in examples)  # questions may differ in their number of choices
    padded = [np.pad(own, [(0, 0), (0, width - own.shape[1])], constant_values=-np.inf) for own, _ in examples]
    right = np.array([option for _, options in examples for option in options], dtype=np.int64)
    logits, right = np.concatenate(padded, dtype=np.float64)[right >= 0], right[right >= 0]
    if not len(right):
        return 1.0
    # As in Platt's scaling, n decisions without a mistake are no proof of more than (n + 1) / (n + 2).
    chosen, real = logits[np.arange(len(right)), right], np.isfinite(logits)
    others = (np.where(real, logits, 0).sum(axis=1) - chosen) / np.maximum(real.sum(axis=1) - 1, 1)
    return likeliest_temperature(logits, np.mean(chosen + (others - chosen) / (len(right) + 2)))


def likeliest_temperature(logits: np.ndarray, expected: float) -> float:
    """Return the temperature for `logits` [decisions, options], where the right option's is `expected` on average."""
    from scipy.optimize import minimize_scalar
    from scipy.special import logsumexp

    def loss(log_scale: float) -> float:
        return logsumexp(logits * math.exp(log_scale), axis=1).mean() - expected * math.exp(log_scale)

    return math.exp(-minimize_scalar(loss, bounds=(-math.log(_WIDEST), math.log(_WIDEST)), method="bounded").x)
