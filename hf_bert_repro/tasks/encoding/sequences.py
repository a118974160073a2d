"""The base of the heads that read [CLS] (sections 4.1 and 4.4 of the paper)."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from typing import Any

import numpy as np

from hf_bert_repro.batch import Indices
from hf_bert_repro.console import notice
from hf_bert_repro.errors import UserError
from hf_bert_repro.tasks.data.splits import Split
from hf_bert_repro.tasks.encoding.encoded import Encoded
from hf_bert_repro.tasks.encoding.head import Head, Outputs
from hf_bert_repro.tasks.encoding.long_text import MOST_TEXTS, opening_says_more, ranking_score
from hf_bert_repro.tasks.encoding.windows import pair_window, windows_needed
from hf_bert_repro.tasks.examples import Example, Prediction

_MOST_TRAINED_WINDOWS = 64  # spread over one text, so that a book among notes does not become the training set


@dataclass
class _Text:
    """An example's pieces. Each of `seconds` makes a sequence with `first`."""

    first: list[int]
    seconds: list[list[int]]
    segments: int
    room: int

    @cached_property
    def windows(self) -> int:
        return max(windows_needed(len(self.first), len(second), self.room) for second in self.seconds)

    def window(self, index: int, count: int) -> list[list[list[int]]]:
        return [pair_window(self.first, second, self.room, index, count)[: self.segments] for second in self.seconds]


class SequenceHead(Head):
    """When a text is read in several windows, each learns the text's label, and their logits are pooled."""

    model_class = "BertForSequenceClassification"
    withholds = True
    _chooses_pooling = False
    _poolings: Mapping[str, np.ndarray] = {}  # the validation logits under each way that was chosen from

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

    def encode_split(self, split: Split, *, training: bool = False) -> Encoded:
        if training and self.settings.task.long_text == "auto":
            self.change_settings(long_text=self._choose_reading(split.examples))
            self._chooses_pooling = bool(self.labels) and self.settings.task.long_text != "start"
        return super().encode_split(split, training=training)

    def report(self, split: Split, encoded: Encoded, cut: str) -> None:
        windowed = len(encoded) > len(split.examples) and encoded.truncated
        super().report(split, encoded, f"limited to {_MOST_TRAINED_WINDOWS} windows" if windowed else cut)

    def encode(self, examples: Sequence[Example], *, training: bool = False, truncate: bool = False) -> Encoded:
        encoded, reading = self.new_rows(), self.settings.task.long_text
        only_start = truncate or reading == "start" or (training and reading is None)
        for number, (example, text) in enumerate(zip(examples, self._texts(examples), strict=True)):
            count = 1 if only_start else min(text.windows, _MOST_TRAINED_WINDOWS) if training else text.windows
            encoded.truncated += count < text.windows
            targets = {} if example.label is None else {"labels": self.target(example.label)}
            for index in range(count):
                encoded.add(number, *text.window(index, count), **targets)
        return encoded

    def choose_decoding(self, split: Split, encoded: Encoded, outputs: Outputs) -> None:
        """The mean suits evidence that is spread over a text, and the maximum evidence that is in one place."""
        if self._chooses_pooling and len(encoded) > len(split.examples):
            self._poolings = {way: np.array([*self.pooled(encoded, outputs, way)]) for way in ("mean", "max")}
            targets = np.array([self.target(gold) for gold in split.golds])
            self.change_settings(long_text=self._best_pooling(targets, np.arange(len(targets))))

    def _best_pooling(self, targets: np.ndarray, rows: Indices) -> str:
        return max(self._poolings, key=lambda way: ranking_score(list(self._poolings[way][rows]), list(targets[rows])))

    def decode(self, examples: Sequence[Example], encoded: Encoded, outputs: Outputs) -> list[Prediction]:
        pooled = self.pooled(encoded, outputs, self.settings.task.long_text)
        return [self.prediction(example, logits) for example, logits in zip(examples, pooled, strict=True)]

    def pooled(self, encoded: Encoded, outputs: Outputs, way: str | None) -> Iterator[np.ndarray]:
        for rows in encoded.rows_by_owner():
            logits = np.asarray(outputs["logits"][rows.start : rows.stop])  # [windows, outputs]
            if way == "max" and len(rows) > 1:
                if not self.multi_label and logits.shape[1] > 1:  # only the differences between rivals mean anything
                    logits = logits - logits.mean(1, keepdims=True)
                logits = logits.max(0, keepdims=True)
            yield logits[0].astype(np.float64) if len(logits) == 1 else logits.mean(0, dtype=np.float64)

    def _texts(self, examples: Sequence[Example]) -> Iterator[_Text]:
        encodings = self.tokenise([text for each in examples for text in (each.text, *self.second_texts(each))])
        for example in examples:
            first, seconds = next(encodings).ids, [next(encodings).ids for _ in self.second_texts(example)]
            segments = 2 if seconds else 1
            yield _Text(first, seconds or [[]], segments, self.settings.max_length - self.template.overhead(segments))

    def _choose_reading(self, examples: Sequence[Example]) -> str:
        """The whole text, unless its start is clearly the better guide."""
        order = np.random.default_rng(0).permutation(len(examples))[: 10 * MOST_TEXTS]
        sample = [examples[number] for number in order]
        pairs = zip(sample, self._texts(sample), strict=True)
        # Pieces alone say nothing about which of several choices is right.
        long = list(islice(((each, text) for each, text in pairs if text.windows > 1 == len(text.seconds)), MOST_TEXTS))
        openings = [list(chain(*text.window(0, 1)[0])) for _, text in long]
        wholes = [text.first + text.seconds[0] for _, text in long]
        if not opening_says_more(openings, wholes, [self.target(each.label) for each, _ in long]):
            return "mean"
        notice(
            f"The first {self.settings.max_length} tokens of the long texts predict their labels better than the whole "
            "does, so the model reads only those, in training and after. To overrule: --set task.long_text=mean."
        )
        return "start"
