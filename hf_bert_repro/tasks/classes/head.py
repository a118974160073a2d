"""Predict the likeliest class of a text or, where several may apply, each class that reaches its threshold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, Self

import numpy as np
from scipy.special import expit

from hf_bert_repro.batch import Arrays, Batch, Indices
from hf_bert_repro.checkpoint.scope import IN_SCOPE, SCORE, Scope
from hf_bert_repro.recipe.finetune import HeadSettings
from hf_bert_repro.tasks.classes.thresholds import choose_thresholds
from hf_bert_repro.tasks.data.splits import Split
from hf_bert_repro.tasks.encoding.calibration import Calibrated
from hf_bert_repro.tasks.encoding.decoder import Outputs, ValidationOutputs, all_rounded
from hf_bert_repro.tasks.encoding.encoded import Encoded
from hf_bert_repro.tasks.encoding.head import Network, Sample, SavedConfig, Tensor, inputs, label_names, named_outputs
from hf_bert_repro.tasks.encoding.sequences import SequenceHead, best_pooling
from hf_bert_repro.tasks.encoding.vocabulary import Vocabulary
from hf_bert_repro.tasks.examples import Prediction, Text
from hf_bert_repro.tasks.metrics.cross_fitting import cross_fitted_predictions

SCOPE_VECTORS = "scope_vectors"
_MULTI_LABEL = "multi_label_classification"
_SCOPE_DECIMALS = 6
_LOGITS_AT_ONCE = 1 << 15  # few enough to stay in the cache


@dataclass(frozen=True, kw_only=True)
class ClassHead(Calibrated, SequenceHead):
    scope: Scope | None = None  # for a network in torch. An export's graph holds its own.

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

    def cross_fitted_predictions(self, validation: ValidationOutputs) -> list[Prediction]:
        """Cross-fit the thresholds and the pooling of windows. A temperature alone changes no label."""
        rows, split = validation.rows, validation.rows.split
        has_thresholds, poolings = self.multi_label and self._calibrates_on(split), self._poolings(validation)
        if not (has_thresholds or poolings):
            return []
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

        return cross_fitted_predictions(split, decide)

    def _thresholds(self) -> np.ndarray:
        """Return the saved thresholds, unless another tool has since given the model other labels."""
        saved = self.settings.thresholds
        return np.array(saved) if len(saved) == len(self.labels) else np.full(len(self.labels), 0.5)

    def with_scope(self, scope: Scope | None) -> Self:
        return replace(self, scope=scope)

    def outputs(self, model: Network, batch: Batch) -> dict[str, Tensor]:
        if self.scope is None:
            return super().outputs(model, batch)
        return scoped_outputs(model, batch, len(self.scope.means))

    def graph_outputs(self, batch: Arrays, outputs: Arrays) -> Arrays:
        return outputs  # the logits and, if the model has a scope, its score

    def decode(self, examples: Sequence[Any], encoded: Encoded, outputs: Outputs) -> list[Prediction]:
        logits, scores = outputs.get("logits", ()), self._scope_scores(outputs)
        if len(encoded) > len(examples):
            logits = list(self.logits(examples, encoded, outputs))
            if scores is not None:  # a long text goes by its first window, as those that the scope was fitted to did
                scores = scores[np.unique(encoded.owners, return_index=True)[1]]
        predictions, step = [], max(1, _LOGITS_AT_ONCE // len(self.labels))
        for start in range(0, len(examples), step):
            block = np.array(logits[start : start + step], float) / self.temperature
            predictions += self._from_all_logits(block, None if scores is None else scores[start : start + step])
        return predictions

    def _scope_scores(self, outputs: Outputs) -> np.ndarray | None:
        """Return each row's score, which a graph gives and a network in torch leaves to the head."""
        if self.scope and SCOPE_VECTORS in outputs:
            return self.scope.scores(np.asarray(outputs[SCOPE_VECTORS]), np.asarray(outputs["logits"])).astype(float)
        return np.array(outputs[SCORE], float) if SCORE in outputs else None

    def from_logits(self, example: Text, logits: np.ndarray) -> Prediction:
        return self._from_all_logits(logits[None], None)[0]

    def _from_all_logits(self, logits: np.ndarray, scope_scores: np.ndarray | None) -> list[Prediction]:
        """Return the predictions for `logits` [texts, labels]. Python for each text would outlast a small model."""
        names, rows = np.array(self.labels, dtype=object), np.arange(len(logits))[:, None]
        only_best = self.top_k == 1 and not self.multi_label
        order = logits.argmax(axis=1)[:, None] if only_best else (-logits).argsort(axis=1, kind="stable")
        if self.multi_label:
            shares = expit(logits[rows, order])
        else:
            powers = np.exp(logits - logits[rows, order[:, :1]])
            shares = powers[rows, order] / powers.sum(axis=1, keepdims=True)
        scores: list[float] | list[None] = [None] * len(logits)
        inside: list[bool] | list[None] = [None] * len(logits)
        if scope_scores is not None:
            scope_scores = scope_scores.round(_SCOPE_DECIMALS) + 0.0  # which leaves no -0.0
            scores, inside = scope_scores.tolist(), (scope_scores >= 0).tolist()
        best, best_shares = names[order[:, 0]].tolist(), all_rounded(shares[:, 0])
        if only_best:
            rankings = [{name: share} for name, share in zip(best, best_shares, strict=True)]
        else:
            ranked = names[order[:, : self.top_k]].tolist(), all_rounded(shares[:, : self.top_k])
            rankings = list(map(dict, map(zip, *ranked)))
        if self.multi_label:
            reached = shares >= self._thresholds()[order]
            return [
                {"labels": names[own[kept]].tolist(), "probabilities": ranking, SCORE: score, IN_SCOPE: is_inside}
                for own, kept, ranking, score, is_inside in zip(order, reached, rankings, scores, inside, strict=True)
            ]
        return [
            {"label": name, "score": share, "probabilities": ranking, SCORE: score, IN_SCOPE: is_inside}
            for name, share, ranking, score, is_inside in zip(best, best_shares, rankings, scores, inside, strict=True)
        ]

    def cells(self, prediction: Prediction) -> Prediction:
        """Spread the ranking over `label_2`, `score_2` and so on. With several labels a row, it starts at 1."""
        cells = dict(prediction)
        scope = {name: cells.pop(name, None) for name in (SCORE, IN_SCOPE)}
        ranking = cells.pop("probabilities").items() or [(None, None)] * len(self.labels[: self.top_k])
        for rank, (name, share) in enumerate(ranking, 1):
            if rank > 1 or self.multi_label:
                cells |= {f"label_{rank}": name, f"score_{rank}": share}
        return cells | scope


def scoped_outputs(model: Network, batch: Batch, parts: int) -> dict[str, Tensor]:
    """Return a BERT classifier's logits, and the vectors [batch, parts, width] that its scope is judged by."""
    import torch

    from hf_bert_repro.model.bert_repro_variants import last_positions

    bert, ids, mask = model.get_submodule("bert"), batch["input_ids"], batch["attention_mask"]
    reads = last_positions(mask, ids) if bert.left_to_right else ids.new_zeros(len(ids), 1)
    encoded = bert(**inputs(batch), _reads=reads)
    vectors = [encoded.last_hidden_state[:, 0].float()]
    if parts > 1:
        embedded = bert.get_submodule("embeddings")(ids, batch["token_type_ids"]).float()  # [batch, length, width]
        vectors.append((embedded * mask[..., None]).sum(1) / mask.sum(1, keepdim=True))
    logits = model.get_submodule("classifier")(encoded.pooler_output)
    return {"logits": logits.float(), SCOPE_VECTORS: torch.stack(vectors, 1)}
