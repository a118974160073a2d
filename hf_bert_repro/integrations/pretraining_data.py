"""Supply pre-training data for `transformers.Trainer` or a plain `DataLoader`, from the code that our own loop uses."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from transformers import BertTokenizer, TrainerCallback

from hf_bert_repro.console import warn
from hf_bert_repro.corpus.pretraining import PretrainingExamples
from hf_bert_repro.corpus.store import CorpusStore
from hf_bert_repro.errors import UserError
from hf_bert_repro.locate import StrPath
from hf_bert_repro.recipe.base import Overrides, read_section
from hf_bert_repro.recipe.corpus import ObjectiveSettings

_UNSET = -1


class _Row(NamedTuple):
    """A reference to one example.

    The collator builds a whole batch at once, which is many times quicker than by row.
    """

    examples: PretrainingExamples
    row: int
    epoch: int


class PretrainingDataset(torch.utils.data.Dataset):
    """The masked sentence pairs of a corpus that `prepare` wrote. `PretrainingCollator` turns its items into tensors.

    Pairs and masks are new in each epoch, and the same after a resume. To tell the data set the epoch, give Trainer
    `callbacks=[dataset.callback()]`, or call `set_epoch` in your own loop. With `held_out`, they never change.
    `overrides` sets any `objective.*` recipe field, such as `{"objective.whole_word": True}`.
    """

    def __init__(
        self,
        corpus: StrPath,
        *,
        max_length: int = 128,
        held_out: bool = False,
        seed: int = 0,
        overrides: Overrides | None = None,
    ) -> None:
        settings = read_section(ObjectiveSettings, "objective", overrides or {}, "The objective settings")
        if settings.left_to_right:  # under Trainer nothing would stop a model from seeing the tokens that it predicts
            raise UserError("objective.left_to_right is for `pretrain`, which makes the model that goes with it.")
        self._store = CorpusStore(corpus)
        self._examples = PretrainingExamples(self._store, settings, max_length=max_length, seed=seed, held_out=held_out)
        # Shared, so that persistent data-loader workers see it change.
        self._epoch = torch.tensor(0 if held_out else _UNSET).share_memory_()

    @property
    def tokenizer(self) -> BertTokenizer:
        """Return the tokenizer that the corpus was prepared with. Its length is the model's `vocab_size`."""
        return self._store.tokenizer

    def __len__(self) -> int:
        return len(self._examples)

    def __getitem__(self, index: int) -> Any:
        return _Row(self._examples, range(len(self))[index], int(self._epoch))

    def set_epoch(self, epoch: int) -> None:
        """Choose the pairs and masks of this epoch, counted from 0."""
        self._epoch.fill_(epoch)

    def callback(self) -> TrainerCallback:
        """Return a callback that calls `set_epoch`, which Trainer omits on several devices and after a resume."""
        return _EpochCallback(self)


class _EpochCallback(TrainerCallback):
    def __init__(self, dataset: PretrainingDataset) -> None:
        self._dataset = dataset

    def on_epoch_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._dataset.set_epoch(int(state.epoch or 0))


class PretrainingCollator:
    """A collator that builds a batch for `BertForPreTraining` from items of a `PretrainingDataset`.

    With `fixed_shape`, every batch is padded to `max_length`, as XLA and `torch.compile` prefer.
    Stock BERT takes the same batches, and ignores `masked_positions`.
    """

    def __init__(self, *, fixed_shape: bool = False) -> None:
        self._fixed_shape = fixed_shape
        self._warned = False

    def __call__(self, items: Sequence[Any]) -> dict[str, torch.Tensor]:
        if not all(isinstance(item, _Row) and item.examples is items[0].examples for item in items):
            raise TypeError("PretrainingCollator takes the items of one PretrainingDataset.")
        rows, epochs = np.array([(item.row, item.epoch) for item in items]).T
        if (epochs == _UNSET).any() and not self._warned:
            self._warned = True
            warn(
                "The data set was not told the epoch, so its masks will repeat. "
                "Give Trainer `callbacks=[dataset.callback()]`, or call `dataset.set_epoch(epoch)`."
            )
        batch = items[0].examples.batch(rows, epochs.clip(min=0), fixed_shape=self._fixed_shape)
        del batch["token_count"]  # DataParallel would hand each device the whole batch's count
        return batch
