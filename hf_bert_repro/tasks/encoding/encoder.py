"""Define the half of a head that turns examples into a model's rows and targets."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any, ClassVar, Self

import numpy as np
from tokenizers import Encoding

from hf_bert_repro.batch import IGNORED
from hf_bert_repro.console import notice, warn
from hf_bert_repro.errors import UserError
from hf_bert_repro.recipe.finetune import HeadSettings
from hf_bert_repro.tasks.data.splits import Split
from hf_bert_repro.tasks.encoding.encoded import Encoded
from hf_bert_repro.tasks.encoding.legibility import emoji_in
from hf_bert_repro.tasks.encoding.vocabulary import Vocabulary
from hf_bert_repro.tasks.encoding.windows import slide
from hf_bert_repro.tasks.examples import Example
from hf_bert_repro.tokenization.encoder import Pieces
from hf_bert_repro.tokenization.tokenizer import WordPieces

_HIGH_UNKNOWN_RATE = 0.05
_MANY_LOST_WORDS = 0.01  # the share of the texts that counts as many


@dataclass(frozen=True)
class ExampleEncoder(ABC):
    """An encoder from examples to a model's rows and targets.

    The same examples always give the same rows. A method that fits or changes something returns a new encoder.
    """

    withholds: ClassVar[bool] = False  # whether a text that is blank or that it cannot spell gets no prediction

    vocabulary: Vocabulary
    settings: HeadSettings
    labels: tuple[str, ...] = ()
    multi_label: bool = False

    @property
    def tokenizer(self) -> WordPieces:
        return self.vocabulary.tokenizer

    @cached_property
    def _label_ids(self) -> Mapping[str, int]:
        return {name: number for number, name in enumerate(self.labels)}

    def label_id(self, name: str) -> int:
        """Return the label's output, or IGNORED: a validation file may hold a label that training lacks."""
        return self._label_ids.get(name, IGNORED)

    def with_settings(self, **changes: object) -> Self:
        """Return a copy with other values for these fields of `settings`."""
        return replace(self, settings=self.settings.model_copy(update=changes))

    def with_task_settings(self, **changes: object) -> Self:
        """Return a copy with other values for these fields of `settings.task`."""
        return self.with_settings(task=self.settings.task.model_copy(update=changes))

    def fitted_to_labels(self, train: Split) -> Self:
        """Return a copy whose targets suit the training labels. Only our own loop can train a model for it."""
        return self

    def fitted_to_texts(self, train: Split) -> Self:
        """Return a copy that cuts texts into passages and windows in the way that suits the training rows."""
        return self

    def with_emoji_of(self, train: Split) -> Self:
        """Return a copy that knows the training rows' emoji, if they would swallow the words that they touch.

        Stock tokenizers cut a text at added tokens, but do not keep any other rule that a saved BERT tokenizer states.
        """
        if not (self.tokenizer.is_fast and (lost := self._lost_to_emoji(train.examples))):
            return self
        emoji = emoji_in(example.prose for example in train.examples)
        notice(f"Emoji touch words, as in {lost[0][:40]!r}, so the vocabulary gains the {len(emoji):,} of these rows.")
        return replace(self, vocabulary=self.vocabulary.with_tokens(emoji))

    def check(self, example: Example) -> None:
        """Refuse an input that the model was not trained for."""
        if example.text_pair is not None:
            raise UserError("This model takes single texts, not pairs.")

    @abstractmethod
    def encode(self, examples: Sequence[Any], *, training: bool = False, truncate: bool = False) -> Encoded:
        """Return the rows, with targets where the examples have labels. Long text gets windows.

        A task with one output for the whole text keeps only the first window with `truncate`, and otherwise goes by
        `task.long_text`.
        """

    def encode_split(self, split: Split, *, training: bool = False) -> Encoded:
        """Encode, and say what was lost. GLUE's dev sets are cut as in the paper, and other long text gets windows."""
        encoded = self.encode(split.examples, training=training, truncate=split.task.truncates)
        self._report(split, encoded, f"truncated to {self.settings.max_length} tokens")
        loses_words = self.warn_of_emoji(split.examples, f"{split.name} texts")
        if not loses_words and (rate := encoded.share_of(self.vocabulary.unknown)) > _HIGH_UNKNOWN_RATE:
            warn(
                f"{rate:.0%} of the pieces of {split.location} are [UNK]. Use a model whose vocabulary suits the text."
            )
        if not training:
            warn_of_unreadable(sum(self.unreadable(split.examples)), f"{split.name} texts")
        return encoded

    def doubtful(self, examples: Sequence[Example]) -> Sequence[int]:
        """Return the places of the examples that may be blank or unreadable. The others need no closer look."""
        return range(len(examples))

    def unreadable(self, examples: Sequence[Example]) -> list[bool]:
        """Return whether each example gets no prediction because the vocabulary cannot spell it."""
        needed = [self._needed_texts(each) if self.withholds and not each.is_blank else () for each in examples]
        flat = [text for texts in needed for text in texts]
        verdicts = iter(self.vocabulary.legibility.unreadable(flat, self.settings.unknown_scripts))
        return [sum(islice(verdicts, len(texts))) > 0 for texts in needed]

    def warn_of_emoji(self, examples: Sequence[Example], what: str = "texts") -> bool:
        """Return whether emoji swallow the words of these examples, and warn if they do."""
        lost = self._lost_to_emoji(examples) if self.withholds else []
        if lost:
            warn(
                f"In {len(lost):,} of {len(examples):,} {what}, an emoji touches a word, as in {lost[0][:40]!r}. "
                "The vocabulary lacks the emoji, so the model reads both as one [UNK]. Put a space between them."
            )
        return bool(lost)

    def _lost_to_emoji(self, examples: Sequence[Example]) -> list[str]:
        """Return a word of each text that loses one to an emoji, if there are enough of them to matter."""
        lost = self.vocabulary.legibility.lost_to_emoji([examples[place].prose for place in self.doubtful(examples)])
        return lost if len(lost) > _MANY_LOST_WORDS * len(examples) else []

    def _needed_texts(self, example: Example) -> Sequence[str]:
        """Return the texts that the model must each be able to read in order to predict."""
        return [example.prose]

    def _report(self, split: Split, encoded: Encoded, cut: str) -> None:
        """Say how many rows the split gave. `cut` says what was done to the examples that were too long."""
        windows = "" if len(encoded) == len(split.examples) else f" in {len(encoded):,} windows"
        notice(f"{split.name.capitalize()}: {len(split.examples):,} examples{windows}; {encoded.truncated:,} {cut}.")

    def _new_rows(self) -> Encoded:
        return Encoded(self.vocabulary.template, self.settings.max_length)

    def _tokenise(self, texts: Sequence[str], *, offsets: bool = False) -> Iterator[Pieces | Encoding]:
        """Yield each text's pieces. They are traced to words and places only with `offsets`."""
        return self.vocabulary.splitter.texts(texts, offsets=offsets)

    def _add_passage(self, encoded: Encoded, owner: int, ids: list[int], labels: list[int] | None = None) -> None:
        """Add the windows of a text that has an output at every piece. Each label is used in exactly one of them."""
        room = self.settings.max_length - 2
        for window in slide(len(ids), room, step=room):
            targets = {}
            if labels is not None:
                padding = (1 + window.own_start - window.start, 1 + window.stop - window.own_stop)
                owned = np.array(labels[window.own_start : window.own_stop], dtype=np.int32)
                targets["labels"] = np.pad(owned, padding, constant_values=IGNORED)
            encoded.add(owner, [ids[window.start : window.stop]], window=window, **targets)


def warn_of_unreadable(count: int, what: str = "texts") -> None:
    if count:
        warn(
            f"The model cannot read {count:,} of the {what}, and gives those no prediction. Its vocabulary lacks their "
            "script or their emoji. For such text, fine-tune a model that knows it, such as a multilingual one."
        )
