"""The base of the heads that read [CLS] (sections 4.1 and 4.4 of the paper)."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from hf_bert_repro.errors import UserError
from hf_bert_repro.tasks.encoded import Encoded
from hf_bert_repro.tasks.examples import Example, Prediction
from hf_bert_repro.tasks.head import Head, Outputs
from hf_bert_repro.tasks.windows import pair_window, windows_needed


class SequenceHead(Head):
    """When a text takes several windows, their logits are averaged."""

    model_class = "BertForSequenceClassification"

    @abstractmethod
    def prediction(self, example: Any, logits: np.ndarray) -> Prediction: ...

    def target(self, label: Any) -> Any:
        return label

    def second_texts(self, example: Any) -> Sequence[str]:
        """Each of these makes a sequence with the example's text. With none, the text stands alone."""
        return () if example.text_pair is None else (example.text_pair,)

    def wants_pairs(self) -> bool | None:
        """A model from elsewhere does not say."""
        return self.settings.data.pair_column is not None if self.settings.name else None

    def check(self, example: Example) -> None:
        if self.wants_pairs() and example.text_pair is None:
            raise UserError(
                "This model was trained on pairs. Give the second text with --pair-column or, to predict, --pair."
            )
        if self.wants_pairs() is False and example.text_pair is not None:
            raise UserError(
                "This model was trained on single texts. Give one at a time, or name one with --text-column."
            )

    def encode(self, examples: Sequence[Example], *, training: bool = False, truncate: bool = False) -> Encoded:
        encoded = self.new_rows()
        encodings = self.tokenise([text for each in examples for text in (each.text, *self.second_texts(each))])
        for number, example in enumerate(examples):
            first, seconds = next(encodings).ids, [next(encodings).ids for _ in self.second_texts(example)]
            segments, seconds = (2, seconds) if seconds else (1, [[]])
            room = self.settings.max_length - self.template.overhead(segments)
            count = max(windows_needed(len(first), len(second), room) for second in seconds)
            if count > 1 and (training or truncate):
                encoded.truncated += 1
                count = 1
            targets = {} if example.label is None else {"labels": self.target(example.label)}
            for index in range(count):
                sequences = (pair_window(first, second, room, index, count)[:segments] for second in seconds)
                encoded.add(number, *sequences, **targets)
        return encoded

    def decode(self, examples: Sequence[Example], encoded: Encoded, outputs: Outputs) -> list[Prediction]:
        return [
            self.prediction(example, np.asarray(outputs["logits"][rows.start : rows.stop]).mean(0, dtype=np.float64))
            for example, rows in zip(examples, encoded.rows_by_owner(), strict=True)
        ]
