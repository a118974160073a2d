"""Heads that read [CLS]: classes, a number, or the best of several choices (sections 4.1 and 4.4 of the paper).

When a text takes several windows, their logits are averaged.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import expit, softmax

from hf_bert_repro.batch import IGNORED, Batch
from hf_bert_repro.tasks.encoded import Encoded
from hf_bert_repro.tasks.examples import Choices, Prediction, Text
from hf_bert_repro.tasks.heads.base import Head, Outputs, inputs, named_outputs, rounded
from hf_bert_repro.tasks.windows import pair_window, windows_needed


class ClassHead(Head):
    model_class = "BertForSequenceClassification"

    def model_config(self) -> dict[str, Any]:
        problem = "multi_label_classification" if self.multi_label else "single_label_classification"
        return named_outputs(self.labels, problem)

    def encode(self, examples: Sequence[Text], *, training: bool = False, truncate: bool = False) -> Encoded:
        encoded = self.new_rows()
        firsts = self.tokenise([example.text for example in examples])
        seconds = self.tokenise([example.text_pair for example in examples if example.text_pair is not None])
        for number, (example, encoding) in enumerate(zip(examples, firsts, strict=True)):
            segments = 1 if example.text_pair is None else 2
            first, second = encoding.ids, next(seconds).ids if segments == 2 else []
            room = self.settings.max_length - 1 - segments
            count = windows_needed(len(first), len(second), room)
            if count > 1 and (training or truncate):
                encoded.truncated += 1
                count = 1
            targets = {} if example.label is None else {"labels": self._target(example.label)}
            for index in range(count):
                encoded.add(number, pair_window(first, second, room, index, count)[:segments], **targets)
        return encoded

    def decode(self, examples: Sequence[Text], encoded: Encoded, outputs: Outputs) -> list[Prediction]:
        return [self._prediction(logits) for logits in _mean_logits(encoded, outputs)]

    def _target(self, label: Any) -> Any:
        if self.multi_label:
            return np.array([name in label for name in self.labels], dtype=np.float32)
        return self.label_ids.get(label, IGNORED)  # a validation file may hold a label that training lacks

    def _prediction(self, logits: NDArray[Any]) -> Prediction:
        probabilities = expit(logits) if self.multi_label else softmax(logits)
        ranked = {self.labels[i]: rounded(probabilities[i]) for i in np.argsort(-logits, kind="stable")}
        if self.multi_label:
            return {"labels": [name for name, share in ranked.items() if share >= 0.5], "probabilities": ranked}
        label, share = next(iter(ranked.items()))
        return {"label": label, "score": share, "probabilities": ranked}


class ValueHead(ClassHead):
    """Regression. A new head cannot reach prices or years in a few epochs, so it may learn standard scores instead."""

    mean, spread = 0.0, 1.0

    def model_config(self) -> dict[str, Any]:
        return named_outputs(["value"], "regression")

    def standardise(self, examples: Sequence[Text]) -> None:
        values = np.array([example.label for example in examples])
        self.mean, self.spread = float(values.mean()), float(values.std()) or 1.0

    def restore_units(self, classifier: torch.nn.Linear) -> None:
        """Fold the scale into the last layer, so that any tool that loads the model gets the data's units."""
        with torch.no_grad():
            classifier.weight.mul_(self.spread)
            classifier.bias.mul_(self.spread).add_(self.mean)
        self.mean, self.spread = 0.0, 1.0

    def _target(self, label: float) -> float:
        return (label - self.mean) / self.spread

    def _prediction(self, logits: NDArray[Any]) -> Prediction:
        return {"value": rounded(logits[0] * self.spread + self.mean)}


class ChoiceHead(Head):
    model_class = "BertForMultipleChoice"

    def model_config(self) -> dict[str, Any]:
        return named_outputs(["score"])

    def encode(self, examples: Sequence[Choices], *, training: bool = False, truncate: bool = False) -> Encoded:
        encoded = self.new_rows(choices=True)
        room = self.settings.max_length - 3
        encodings = self.tokenise([text for example in examples for text in (example.text, *example.choices)])
        for number, example in enumerate(examples):
            first, *choices = (next(encodings).ids for _ in range(1 + len(example.choices)))
            count = max(windows_needed(len(first), len(choice), room) for choice in choices)
            if count > 1 and (training or truncate):
                encoded.truncated += 1
                count = 1
            targets: dict[str, Any] = {} if example.label is None else {"labels": example.label}
            for index in range(count):
                encoded.add(number, *(pair_window(first, choice, room, index, count) for choice in choices), **targets)
        return encoded

    def losses(self, model: torch.nn.Module, batch: Batch) -> dict[str, torch.Tensor]:
        filler = batch["attention_mask"][..., 1] == 0  # [batch, choices]
        logits = model(**inputs(batch)).logits.float().masked_fill(filler, -torch.inf)
        return {"task": torch.nn.functional.cross_entropy(logits, batch["labels"], reduction="sum")}

    def decode(self, examples: Sequence[Choices], encoded: Encoded, outputs: Outputs) -> list[Prediction]:
        real = [
            logits[: len(examples[owner].choices)]
            for owner, logits in zip(encoded.owners, outputs["logits"], strict=True)
        ]
        predictions = []
        for example, logits in zip(examples, _mean_logits(encoded, {"logits": real}), strict=True):
            best, shares = int(logits.argmax()), [rounded(share) for share in softmax(logits)]
            predictions.append(
                {"label": best, "choice": example.choices[best], "score": shares[best], "probabilities": shares}
            )
        return predictions


def _mean_logits(encoded: Encoded, outputs: Outputs) -> Iterator[NDArray[np.float64]]:
    for rows in encoded.rows_by_owner():
        yield np.mean(outputs["logits"][rows.start : rows.stop], axis=0, dtype=np.float64)
