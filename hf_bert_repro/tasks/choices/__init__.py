"""This kind of task picks the best of several endings or answers to a text, as in SWAG (section 4.4 of the paper)."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import mode
from typing import Any

import numpy as np
from scipy.special import softmax

from hf_bert_repro.batch import Batch
from hf_bert_repro.errors import UserError
from hf_bert_repro.io.tables import Origin, Row, Table
from hf_bert_repro.tasks.choices.read import Choices, read_choices
from hf_bert_repro.tasks.choices.review import ChoiceReviewer
from hf_bert_repro.tasks.classes.score import score_classes
from hf_bert_repro.tasks.data.inputs import Fields, by_row
from hf_bert_repro.tasks.data.predictions import align, read_saved
from hf_bert_repro.tasks.data.reading import Reading, name_of
from hf_bert_repro.tasks.data.splits import Split
from hf_bert_repro.tasks.encoding.calibration import Calibrated
from hf_bert_repro.tasks.encoding.decoder import Outputs, rounded
from hf_bert_repro.tasks.encoding.encoded import Encoded
from hf_bert_repro.tasks.encoding.head import Network, Tensor, inputs, named_outputs
from hf_bert_repro.tasks.encoding.sequences import SequenceHead
from hf_bert_repro.tasks.examples import Example, Prediction
from hf_bert_repro.tasks.kind import Kind
from hf_bert_repro.tasks.metrics.baselines import TRIVIAL, Baseline


@dataclass(frozen=True)
class ChoiceHead(Calibrated, SequenceHead):
    model_class = "BertForMultipleChoice"

    def model_config(self) -> dict[str, Any]:
        return named_outputs(["score"])

    def _new_rows(self) -> Encoded:
        return Encoded(self.vocabulary.template, self.settings.max_length, choices=True)

    def second_texts(self, example: Choices) -> Sequence[str]:
        return example.choices

    def _needed_texts(self, example: Any) -> Sequence[str]:
        return [" ".join([example.text, *example.choices])]

    def loss(self, model: Network, batch: Batch) -> Tensor:
        from torch.nn.functional import cross_entropy

        filler = batch["attention_mask"][..., 1] == 0  # [batch, choices]
        logits = model(**inputs(batch)).logits.float().masked_fill(filler, -math.inf)
        return cross_entropy(logits, batch["labels"], reduction="sum")

    def logits(self, examples: Sequence[Choices], encoded: Encoded, outputs: Outputs) -> Iterator[np.ndarray]:
        rows = zip(encoded.owners, outputs["logits"], strict=True)
        real = [logits[: len(examples[owner].choices)] for owner, logits in rows]
        return super().logits(examples, encoded, {"logits": real})

    def decisions(self, example: Any, logits: np.ndarray) -> tuple[np.ndarray, Sequence[int]]:
        return logits[None], [example.label]

    def from_logits(self, example: Choices, logits: np.ndarray) -> Prediction:
        best, shares = int(logits.argmax()), [rounded(share) for share in softmax(logits)]
        return {"label": best, "choice": example.choices[best], "score": shares[best], "probabilities": shares}


class MultipleChoice(Kind):
    head = ChoiceHead
    reviewer = ChoiceReviewer
    reads_pairs = False
    read = staticmethod(read_choices)

    def read_inputs(self, source: Origin, reading: Reading) -> Iterator[Example]:
        return by_row(read_choices(source, reading), source, reading)

    def example_of(self, fields: Fields) -> Choices:
        if not fields.names >= {"text", "choices"}:
            raise UserError(
                "This model picks among choices. Give a text and --choice for each, or a file of them with --input."
            )
        return Choices(fields.text("text"), tuple(fields.texts("choices", fewest=2)), id=fields.id)

    def describe(self, split: Split) -> dict[str, Any]:
        return {"most_choices": max(len(example.choices) for example in split.examples)}

    def baselines(self) -> dict[str, Baseline]:
        return {TRIVIAL: _commonest_place}

    def score(self, split: Split, predictions: Sequence[Prediction]) -> dict[str, float]:
        return {"accuracy": score_classes(self.predicted(predictions), split.golds)["accuracy"]}

    def read_predictions(self, source: Origin, split: Split) -> list[Prediction]:
        return align(read_saved(source, self.field, _saved_choice), split.examples, source)


def _commonest_place(train: Split, examples: Sequence[Choices]) -> list[Prediction]:
    place = mode(train.golds)
    return [{"label": min(place, len(example.choices) - 1)} for example in examples]


def _saved_choice(table: Table, row: Row, column: str) -> int | None:
    if (name := name_of(row.values[column], row.where)) is None:  # as for a text that a model cannot read
        return None
    if not name.isdecimal():
        raise UserError(f"{row.where}: the prediction should be a choice's number, counted from 0.")
    return int(name)
