"""How a task meets one model and its tokenizer: examples to rows, the loss, and outputs back to predictions."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray
from tokenizers import AddedToken, Encoding

from hf_bert_repro.batch import IGNORED, Arrays, Batch
from hf_bert_repro.console import notice, warn
from hf_bert_repro.errors import UserError
from hf_bert_repro.recipe.finetune import HeadSettings
from hf_bert_repro.tasks.catalogue import Task
from hf_bert_repro.tasks.data.splits import Split
from hf_bert_repro.tasks.encoding.encoded import Encoded
from hf_bert_repro.tasks.encoding.legibility import Legibility, emoji_in
from hf_bert_repro.tasks.encoding.windows import slide
from hf_bert_repro.tasks.examples import Example, Prediction
from hf_bert_repro.tokenization.encoder import Pieces, Splitter
from hf_bert_repro.tokenization.template import Template
from hf_bert_repro.tokenization.tokenizer import WordPieces

if TYPE_CHECKING:
    import torch

Network: TypeAlias = "torch.nn.Module"
Tensor: TypeAlias = "torch.Tensor"
Outputs = Mapping[str, Sequence[NDArray[Any]]]
"""Each output of the model, with one array for each row."""

_INPUTS = ("input_ids", "token_type_ids", "attention_mask", "token_count")
_HIGH_UNKNOWN_RATE = 0.05
_MANY_LOST_WORDS = 0.01  # of the texts


T = TypeVar("T")


class Sample(Protocol):
    """Some training rows and a model, on every process of a run."""

    def read(self, readout: Any) -> Outputs:
        """What `readout.outputs(model, batch)` gives for each row."""

    def once(self, work: Callable[[], T]) -> T:
        """Work that one process does for all."""


class Head(ABC):
    model_class: ClassVar[str]
    last_layer = "classifier"
    output_names: tuple[str, ...] = ("logits",)  # in the order in which the model returns them
    default_length: int | None = None  # for a model that saved none; None for as long as the model allows
    top_k: int | None = None  # the most labels that a prediction ranks; None for all
    rescaled = False  # whether, until `finish_training`, the model's outputs are not in the data's units
    withholds = False  # whether a text that is blank, or that the vocabulary cannot spell, gets no prediction
    kept_outputs: Sequence[int] = ()  # those whose weights come from the model that training starts from
    added_pieces: Sequence[int] = ()  # ids that the tokenizer has gained, and the model must gain too
    _warned_of_emoji = False

    def __init__(
        self, tokenizer: WordPieces, settings: HeadSettings, labels: Sequence[str] = (), multi_label: bool = False
    ) -> None:
        self.tokenizer = tokenizer
        self.splitter, self.template = Splitter(tokenizer), Template.of(tokenizer)
        # Stands for a word that has no pieces. A tokenizer of bytes may have no [UNK].
        self.unknown = self.template.padding if tokenizer.unk_token_id is None else tokenizer.unk_token_id
        self._legibility = Legibility(self.splitter, tokenizer.unk_token_id)
        self.settings = settings
        self.labels = list(labels)
        self.label_ids = {name: number for number, name in enumerate(labels)}
        self.multi_label = multi_label

    @classmethod
    def suits(cls, config: Any) -> bool:
        """Whether a saved model of `model_class` is of this kind, where kinds share the class."""
        return True

    @classmethod
    def of_saved(cls, name: str, config: Any, tokenizer: WordPieces, settings: HeadSettings) -> Self:
        return cls(tokenizer, settings, label_names(config))

    @abstractmethod
    def encode(self, examples: Sequence[Any], *, training: bool = False, truncate: bool = False) -> Encoded:
        """Rows, with targets where the examples have labels. Long text gets windows.

        A task with one output for the whole text keeps only the first window with `truncate`, and otherwise goes by
        `task.long_text`.
        """

    @abstractmethod
    def decode(self, examples: Sequence[Any], encoded: Encoded, outputs: Outputs) -> list[Prediction]:
        """One prediction for each example."""

    def encode_split(self, split: Split, *, training: bool = False) -> Encoded:
        """Encode, and say what was lost. GLUE's dev sets are cut as in the paper, and other long text gets windows."""
        encoded = self.encode(split.examples, training=training, truncate=split.task.truncates)
        self.report(split, encoded, f"truncated to {self.settings.max_length} tokens")
        if not self.warn_of_emoji(split.examples) and (rate := encoded.share_of(self.unknown)) > _HIGH_UNKNOWN_RATE:
            warn(
                f"{rate:.0%} of the pieces of {split.location} are [UNK]. Use a model whose vocabulary suits the text."
            )
        if not training:
            warn_of_unreadable(sum(self.unreadable(split.examples)), f"{split.name} texts")
        return encoded

    def warn_of_emoji(self, examples: Sequence[Example]) -> bool:
        """Return whether emoji swallow the words of these examples, and say so the first time that they do."""
        lost = self._lost_to_emoji(examples) if self.withholds else []
        if lost and not self._warned_of_emoji:
            self._warned_of_emoji = True
            warn(
                f"In {len(lost):,} of {len(examples):,} texts, an emoji touches a word, as in {lost[0][:40]!r}. "
                "The vocabulary lacks the emoji, so the model reads both as one [UNK]. Put a space between them."
            )
        return bool(lost)

    def _lost_to_emoji(self, examples: Sequence[Example]) -> list[str]:
        """Return a word of each text that loses one to an emoji, if there are enough of them to matter."""
        lost = self._legibility.lost_to_emoji([example.prose for example in examples])
        return lost if len(lost) > _MANY_LOST_WORDS * len(examples) else []

    def add_emoji(self, train: Split) -> None:
        """Add the training rows' emoji to the tokenizer, if they would otherwise swallow the words that they touch.

        Stock tokenizers cut a text at added tokens, but do not keep any other rule that a saved BERT tokenizer states.
        """
        if not (self.tokenizer.is_fast and (lost := self._lost_to_emoji(train.examples))):
            return
        size, emoji = len(self.tokenizer), emoji_in(example.prose for example in train.examples)
        self.tokenizer.add_tokens([AddedToken(each, normalized=False) for each in emoji])
        self.added_pieces = range(size, len(self.tokenizer))
        self.splitter = Splitter(self.tokenizer)
        self._legibility = Legibility(self.splitter, self.tokenizer.unk_token_id)
        notice(f"Emoji touch words, as in {lost[0][:40]!r}, so the vocabulary gains the {len(emoji):,} of these rows.")

    def needed_texts(self, example: Example) -> Sequence[str]:
        """Return the texts that the model must each be able to read in order to predict."""
        return [example.prose]

    def unreadable(self, examples: Sequence[Example]) -> list[bool]:
        """Return whether each example gets no prediction because the vocabulary cannot spell it."""
        needed = [self.needed_texts(each) if self.withholds and not each.is_blank else () for each in examples]
        flat = [text for texts in needed for text in texts]
        verdicts = iter(self._legibility.unreadable(flat, self.settings.unknown_scripts))
        return [sum(islice(verdicts, len(texts))) > 0 for texts in needed]

    def withhold(self, examples: Sequence[Example], predictions: Sequence[Prediction]) -> tuple[list[Prediction], int]:
        """Return the predictions with those of blank and unreadable examples emptied, and the number unreadable."""
        if not self.withholds:
            return list(predictions), 0
        unreadable = self.unreadable(examples)
        rows = zip(examples, predictions, unreadable, strict=True)
        return [self.emptied(found) if lost or each.is_blank else found for each, found, lost in rows], sum(unreadable)

    def emptied(self, prediction: Prediction) -> Prediction:
        """Return a prediction with the same fields, and nothing in them."""
        return {name: type(value)() if isinstance(value, list | dict) else None for name, value in prediction.items()}

    def report(self, split: Split, encoded: Encoded, cut: str) -> None:
        windows = f" in {len(encoded):,} windows" * (len(encoded) != len(split.examples))
        notice(f"{split.name.capitalize()}: {len(split.examples):,} examples{windows}; {encoded.truncated:,} {cut}.")

    def check(self, example: Example) -> None:
        """Refuse an input that the model was not trained for."""
        if example.text_pair is not None:
            raise UserError("This model takes single texts, not pairs.")

    def start_training(self, train: Split) -> None:
        """Fit whatever the targets depend on, before they are encoded."""

    def start_weights(self, model: Any, sample: Sample) -> None:
        """Fit a new head to the encoder as it is, before training changes both. By default it stays random."""

    def finish_training(self, model: Any) -> None:
        """Leave the model so that any tool that loads it predicts as this head does."""

    def start_scoring(self, task: Task) -> None:
        """Settle whatever decoding needs in order to be scored on `task`."""

    def start_predicting(self, predict: Callable[[Sequence[Any]], list[Prediction]]) -> None:
        """Settle whatever decoding needs and only the model's own predictions can show."""

    def choose_decoding(self, split: Split, encoded: Encoded, outputs: Outputs) -> None:
        """Settle, on the first validation split, whatever comes before the predictions that `tune` sees."""

    def tune(self, splits: Sequence[Split], predictions: list[list[Prediction]]) -> list[list[Prediction]]:
        """Fit decoding to the first validation split, and return the predictions as they then are."""
        return predictions

    def unbiased_scores(self) -> dict[str, float]:
        """Return the scores that the last `tune` would have given on rows that it was not fitted to."""
        return {}

    def change_settings(self, **task_settings: Any) -> None:
        self.settings = self.settings.model_copy(update={"task": self.settings.task.model_copy(update=task_settings)})

    def model_config(self) -> dict[str, Any]:
        """Arguments of `from_pretrained` that size the head and name its outputs."""
        return named_outputs(self.labels)

    def target_count(self, batch: Batch) -> "int | Tensor":
        return len(batch["input_ids"])

    def loss(self, model: Network, batch: Batch) -> Tensor:
        """Summed over the batch's targets."""
        return model(**batch).loss * self.target_count(batch)

    def outputs(self, model: Network, batch: Batch) -> dict[str, Tensor]:
        result = model(**inputs(batch))
        return {name: getattr(result, name).float() for name in self.output_names}

    def graph_outputs(self, batch: Arrays, outputs: Arrays) -> Arrays:
        """`outputs` for an exported model, from all that its graph gives."""
        return {name: outputs[name] for name in self.output_names}

    def cells(self, prediction: Prediction) -> Prediction:
        """A prediction as the columns of a table, which are the same in every row."""
        return prediction

    def new_rows(self) -> Encoded:
        return Encoded(self.template, self.settings.max_length)

    def tokenise(self, texts: Sequence[str], *, offsets: bool = False) -> Iterator[Pieces | Encoding]:
        """Only with `offsets` are pieces traced to words and places."""
        return self.splitter.texts(texts, offsets=offsets)

    def add_passage(self, encoded: Encoded, owner: int, ids: list[int], labels: list[int] | None = None) -> None:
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


def label_names(config: Any) -> list[str]:
    return [str(name) for _, name in sorted(config.id2label.items())]


def named_outputs(names: Sequence[str], problem_type: str | None = None) -> dict[str, Any]:
    """All three fields are always set, so that none is left over from a base model's earlier task."""
    label2id = {name: number for number, name in enumerate(names)}
    return {"id2label": dict(enumerate(names)), "label2id": label2id, "problem_type": problem_type}


def inputs(batch: Batch) -> Batch:
    """A batch without its targets."""
    return {name: batch[name] for name in _INPUTS if name in batch}


def stitch(encoded: Encoded, rows: range, values: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """Undo `add_passage`: the value at each piece of a passage, from the window that owns the piece."""
    windows = [(values[row], encoded.windows[row]) for row in rows]
    return np.concatenate([value[1 + at.own_start - at.start : 1 + at.own_stop - at.start] for value, at in windows])


def rounded(value: Any) -> float:
    """Seven digits, which is all that float32 holds."""
    return float(f"{value:.7g}")


def all_rounded(shares: NDArray[np.floating]) -> list[float]:
    """`rounded` for many values from 0 to 1 at once."""
    shares = shares.astype(np.float64)  # a tiny value's scale overflows float32
    scales = 10.0 ** np.ceil(6 - np.log10(np.maximum(shares, 1e-300)))
    return (np.rint(shares * scales) / scales).tolist()
