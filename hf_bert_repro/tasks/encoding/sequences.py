"""Define the base of the heads that read [CLS] (sections 4.1 and 4.4 of the paper)."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice
from typing import Any, Self

import numpy as np

from hf_bert_repro.console import notice
from hf_bert_repro.errors import UserError
from hf_bert_repro.tasks.data.splits import Split
from hf_bert_repro.tasks.encoding.decoder import Outputs, ValidationOutputs
from hf_bert_repro.tasks.encoding.encoded import Encoded
from hf_bert_repro.tasks.encoding.head import LogitHead
from hf_bert_repro.tasks.encoding.long_text import MOST_TEXTS, opening_says_more, ranking_score
from hf_bert_repro.tasks.encoding.windows import pair_window, windows_needed
from hf_bert_repro.tasks.examples import Example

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


@dataclass(frozen=True, kw_only=True)
class SequenceHead(LogitHead):
    """A head for whole texts. When a text has several windows, each learns its label, and their logits are pooled."""

    model_class = "BertForSequenceClassification"
    withholds = True

    tunes_pooling: bool = False  # whether validation chooses how the windows' logits are pooled

    def target(self, label: Any) -> Any:
        return label

    def second_texts(self, example: Any) -> Sequence[str]:
        """Return the texts that each make a sequence with the example's text. With none, the text stands alone."""
        return () if example.text_pair is None else (example.text_pair,)

    def wants_pairs(self) -> bool | None:
        """Return whether the model was trained on pairs, or None for a model from elsewhere, which does not say."""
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

    def doubtful(self, examples: Sequence[Example]) -> Sequence[int]:
        if not self.vocabulary.legibility.spells_ascii or self._has_second_texts(examples):
            return super().doubtful(examples)
        return [place for place, each in enumerate(examples) if not (each.text.isascii() and each.text[:1].isalnum())]

    def fitted_to_texts(self, train: Split) -> Self:
        if self.settings.task.long_text != "auto":
            return self
        reading = self._choose_reading(train.examples)
        tunes_pooling = bool(self.labels) and reading != "start"
        return replace(self.with_task_settings(long_text=reading), tunes_pooling=tunes_pooling)

    def _report(self, split: Split, encoded: Encoded, cut: str) -> None:
        windowed = len(encoded) > len(split.examples) and encoded.truncated
        super()._report(split, encoded, f"limited to {_MOST_TRAINED_WINDOWS} windows" if windowed else cut)

    def encode(self, examples: Sequence[Example], *, training: bool = False, truncate: bool = False) -> Encoded:
        encoded, reading = self._new_rows(), self.settings.task.long_text
        only_start = truncate or reading == "start" or (training and reading is None)
        if not self._has_second_texts(examples):
            self._add_single_texts(encoded, examples, 1 if only_start else _MOST_TRAINED_WINDOWS if training else None)
            return encoded
        for number, (example, text) in enumerate(zip(examples, self._texts(examples), strict=True)):
            count = 1 if only_start else min(text.windows, _MOST_TRAINED_WINDOWS) if training else text.windows
            encoded.truncated += count < text.windows
            targets = {} if example.label is None else {"labels": self.target(example.label)}
            for index in range(count):
                encoded.add(number, *text.window(index, count), **targets)
        return encoded

    def _has_second_texts(self, examples: Sequence[Example]) -> bool:
        return any(map(self.second_texts, examples[:1])) or any(each.text_pair is not None for each in examples)

    def _add_single_texts(self, encoded: Encoded, examples: Sequence[Example], most_windows: int | None) -> None:
        """Add the windows of texts that stand alone, with no Python for each window."""
        ids, lengths = self.vocabulary.words.ids([example.text for example in examples])
        room = self.settings.max_length - self.vocabulary.template.overhead(1)
        needed = np.maximum(-(-lengths // room), 1)
        counts, kept = np.minimum(needed, most_windows or needed), np.minimum(lengths, room)
        owners = np.repeat(np.arange(len(examples)), counts)
        numbers = np.arange(len(owners)) - (counts.cumsum() - counts)[owners]  # of each window in its text
        starts = (lengths.cumsum() - lengths)[owners] + (lengths - kept)[owners] * numbers // np.maximum(counts - 1, 1)[
            owners
        ]
        encoded.truncated = int(np.count_nonzero(counts < needed))
        labels = [self.target(example.label) for example in examples if example.label is not None]
        targets = {"labels": [labels[owner] for owner in owners.tolist()]} if 0 < len(labels) == len(examples) else {}
        encoded.add_texts(owners, ids, starts, kept[owners], **targets)

    def logits(self, examples: Sequence[Any], encoded: Encoded, outputs: Outputs) -> Iterator[np.ndarray]:
        return self._pooled(encoded, outputs, self.settings.task.long_text)

    def tuned(self, validation: ValidationOutputs) -> Self:
        """Choose the pooling. The mean suits evidence that is spread over a text, and the maximum that in one place."""
        if not (poolings := self._poolings(validation)):
            return self
        return self.with_task_settings(long_text=best_pooling(poolings, self._targets(validation.rows.whole)))

    def _poolings(self, validation: ValidationOutputs) -> dict[str, list[np.ndarray]]:
        """Return every example's logits under each pooling, or nothing if there is no choice to make."""
        encoded = validation.encoded
        if not self.tunes_pooling or len(encoded) <= len(validation.rows.whole.examples):
            return {}
        return {way: list(self._pooled(encoded, validation.outputs, way)) for way in ("mean", "max")}

    def _targets(self, split: Split) -> np.ndarray:
        return np.array(list(map(self.target, split.golds)))

    def _pooled(self, encoded: Encoded, outputs: Outputs, way: str | None) -> Iterator[np.ndarray]:
        for rows in encoded.rows_by_owner():
            logits = np.asarray(outputs["logits"][rows.start : rows.stop])  # [windows, outputs]
            if way == "max" and len(rows) > 1:
                if not self.multi_label and logits.shape[1] > 1:  # only the differences between rivals mean anything
                    logits = logits - logits.mean(1, keepdims=True)
                logits = logits.max(0, keepdims=True)
            yield logits[0].astype(np.float64) if len(logits) == 1 else logits.mean(0, dtype=np.float64)

    def _texts(self, examples: Sequence[Example]) -> Iterator[_Text]:
        encodings = self._tokenise([text for each in examples for text in (each.text, *self.second_texts(each))])
        for example in examples:
            first, seconds = next(encodings).ids, [next(encodings).ids for _ in self.second_texts(example)]
            segments = 2 if seconds else 1
            yield _Text(
                first, seconds or [[]], segments, self.settings.max_length - self.vocabulary.template.overhead(segments)
            )

    def _choose_reading(self, examples: Sequence[Example]) -> str:
        """Return `mean`, which reads the whole text, unless the start is clearly the better guide to the label."""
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


def best_pooling(poolings: Mapping[str, Sequence[np.ndarray]], targets: np.ndarray) -> str:
    """Return the name of the pooling whose logits rank the targets best, and the first one if they tie."""
    return max(poolings, key=lambda way: ranking_score(poolings[way], list(targets)))
