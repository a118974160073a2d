"""Predict a number for a text.

A new head cannot reach prices or years in a few epochs, so it learns standard scores.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from hf_bert_repro.errors import UserError
from hf_bert_repro.recipe.finetune import HeadSettings
from hf_bert_repro.tasks.data.splits import Split
from hf_bert_repro.tasks.encoding.decoder import rounded
from hf_bert_repro.tasks.encoding.head import Network, Sample, SavedConfig, label_names, named_outputs
from hf_bert_repro.tasks.encoding.sequences import SequenceHead
from hf_bert_repro.tasks.encoding.vocabulary import Vocabulary
from hf_bert_repro.tasks.examples import Prediction, Text


@dataclass(frozen=True, kw_only=True)
class NumberHead(SequenceHead):
    standardises: bool = False  # GLUE's scores are learnt as they are
    mean: float = 0.0
    spread: float = 1.0

    @classmethod
    def suits(cls, config: SavedConfig) -> bool:
        lone_output = config.num_labels == 1 and config.problem_type != "multi_label_classification"
        return lone_output or config.problem_type == "regression"

    @classmethod
    def of_saved(cls, name: str, config: SavedConfig, vocabulary: Vocabulary, settings: HeadSettings) -> Self:
        if len(label_names(config)) > 1:
            raise UserError(f"{name} predicts several numbers at once, which is not supported.")
        return super().of_saved(name, config, vocabulary, settings)

    @property
    def rescaled(self) -> bool:
        return self.standardises

    def model_config(self) -> dict[str, Any]:
        return named_outputs(["value"], "regression")

    def fitted_to_labels(self, train: Split) -> Self:
        if not train.task.standardises:
            return self
        mean, spread = float(np.mean(train.golds)), float(np.std(train.golds)) or 1.0
        return replace(self, standardises=True, mean=mean, spread=spread)

    def initialise(self, model: Network, sample: Sample, kept: Sequence[int]) -> None:
        from hf_bert_repro.tasks.encoding.probes import start_pooled

        start_pooled(model, sample)

    def fold_into(self, model: Network) -> None:
        """Fold the mean and the spread into the last layer."""
        if self.standardises:
            model.get_parameter(f"{self.last_layer}.weight").detach().mul_(self.spread)
            model.get_parameter(f"{self.last_layer}.bias").detach().mul_(self.spread).add_(self.mean)

    def unfold_from(self, model: Network) -> None:
        """Undo `fold_into`, so that a finished network can go on learning standard scores."""
        model.get_parameter(f"{self.last_layer}.weight").detach().div_(self.spread)
        model.get_parameter(f"{self.last_layer}.bias").detach().sub_(self.mean).div_(self.spread)

    def target(self, label: Any) -> Any:
        return (label - self.mean) / self.spread

    def prediction(self, example: Text, logits: np.ndarray) -> Prediction:
        return {"value": rounded(logits[0] * self.spread + self.mean)}
