"""Predict the likeliest class of a text or, where several may apply, each class that reaches its threshold."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, Self

import numpy as np
from scipy.special import expit

from hf_bert_repro.batch import Indices
from hf_bert_repro.recipe.finetune import HeadSettings
from hf_bert_repro.tasks.classes.thresholds import choose_thresholds
from hf_bert_repro.tasks.data.splits import Split
from hf_bert_repro.tasks.encoding.calibration import Calibrated
from hf_bert_repro.tasks.encoding.decoder import ValidationOutputs, all_rounded
from hf_bert_repro.tasks.encoding.head import Network, Sample, SavedConfig, label_names, named_outputs
from hf_bert_repro.tasks.encoding.sequences import SequenceHead, best_pooling
from hf_bert_repro.tasks.encoding.vocabulary import Vocabulary
from hf_bert_repro.tasks.examples import Prediction, Text
from hf_bert_repro.tasks.metrics.cross_fitting import cross_fitted_scores

_MULTI_LABEL = "multi_label_classification"


@dataclass(frozen=True)
class ClassHead(Calibrated, SequenceHead):
    @classmethod
    def suits(cls, config: SavedConfig) -> bool:
        return config.problem_type == _MULTI_LABEL or (config.problem_type != "regression" and config.num_labels != 1)

    @classmethod
    def of_saved(cls, name: str, config: SavedConfig, vocabulary: Vocabulary, settings: HeadSettings) -> Self:
        return cls(vocabulary, settings, label_names(config), multi_label=config.problem_type == _MULTI_LABEL)

    def model_config(self) -> dict[str, Any]:
        return named_outputs(self.labels, _MULTI_LABEL if self.multi_label else "single_label_classification")

    def initialise(self, model: Network, sample: Sample, kept: Sequence[int]) -> None:
        from hf_bert_repro.tasks.encoding.probes import start_pooled

        start_pooled(model, sample, kept)

    def target(self, label: Any) -> Any:
        if self.multi_label:
            return np.array([name in label for name in self.labels], dtype=np.float32)
        return self.label_id(label)

    def decisions(self, example: Text, logits: np.ndarray) -> tuple[np.ndarray, Sequence[int]]:
        if self.multi_label:  # each label against a logit of 0
            return np.stack([np.zeros_like(logits), logits], axis=1), self.target(example.label).astype(int).tolist()
        return logits[None], [self.target(example.label)]

    def _with_decision_rule(self, split: Split, logits: list[np.ndarray]) -> Self:
        if not self.multi_label:
            return self
        return self.with_settings(thresholds=choose_thresholds(np.array(logits), self._targets(split) > 0))

    def cross_fitted_scores(self, validation: ValidationOutputs) -> dict[str, float]:
        """Cross-fit the thresholds and the pooling of windows. A temperature alone changes no label."""
        rows, split = validation.rows, validation.rows.split
        has_thresholds, poolings = self.multi_label and self._calibrates_on(split), self._poolings(validation)
        if not (has_thresholds or poolings):
            return {}
        if not poolings:
            poolings = {"fixed": list(self.logits(rows.whole.examples, validation.encoded, validation.outputs))}
        counted = {way: np.array(rows.select(logits)) for way, logits in poolings.items()}  # each [examples, labels]
        targets, temperature = self._targets(split), self.tuned(validation).temperature

        def decide(tuning: Indices, held_out: Indices) -> list[Prediction]:
            way = best_pooling({way: list(logits[tuning]) for way, logits in counted.items()}, targets[tuning])
            logits = counted[way] / temperature
            found: list[Prediction]
            if self.multi_label:
                least = np.array(choose_thresholds(logits[tuning], targets[tuning] > 0)) if has_thresholds else 0.5
                found = [{"labels": list(compress(self.labels, row))} for row in expit(logits[held_out]) >= least]
            else:
                found = [{"label": self.labels[number]} for number in logits[held_out].argmax(axis=1)]
            return self._withheld([split.examples[row] for row in held_out], found)

        return cross_fitted_scores(split, decide)

    def _thresholds(self) -> np.ndarray:
        """Return the saved thresholds, unless another tool has since given the model other labels."""
        saved = self.settings.thresholds
        return np.array(saved) if len(saved) == len(self.labels) else np.full(len(self.labels), 0.5)

    def from_logits(self, example: Text, logits: np.ndarray) -> Prediction:
        order = (-logits).argsort(kind="stable")
        if self.multi_label:
            probabilities = expit(logits[order])
        else:  # SciPy's softmax alone would take half as long as a tiny model
            probabilities = np.exp(logits[order] - logits[order[0]])
            probabilities /= probabilities.sum()
        names = [self.labels[number] for number in order[: self.top_k].tolist()]
        ranked = dict(zip(names, all_rounded(probabilities[: self.top_k]), strict=True))
        if self.multi_label:
            reached = order[probabilities >= self._thresholds()[order]]
            return {"labels": [self.labels[number] for number in reached], "probabilities": ranked}
        return {"label": names[0], "score": ranked[names[0]], "probabilities": ranked}

    def cells(self, prediction: Prediction) -> Prediction:
        """Spread the ranking over `label_2`, `score_2` and so on. With several labels a row, it starts at 1."""
        cells = dict(prediction)
        ranking = cells.pop("probabilities").items() or [(None, None)] * len(self.labels[: self.top_k])
        for rank, (name, share) in enumerate(ranking, 1):
            if rank > 1 or self.multi_label:
                cells |= {f"label_{rank}": name, f"score_{rank}": share}
        return cells
