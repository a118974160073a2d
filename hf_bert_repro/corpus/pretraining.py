"""Build pre-training batches on demand from a prepared corpus."""

import numpy as np
import torch

from hf_bert_repro.batch import IGNORED, Batch, Indices
from hf_bert_repro.corpus.draws import KeyedRandom
from hf_bert_repro.corpus.masking import Masker
from hf_bert_repro.corpus.pairs import Pairs, Segments
from hf_bert_repro.corpus.store import CorpusStore
from hf_bert_repro.recipe.corpus import ObjectiveSettings


class PretrainingExamples:
    """A data set of masked sentence pairs. Each epoch has new pairs and masks, but held-out examples never change."""

    def __init__(
        self, store: CorpusStore, settings: ObjectiveSettings, *, max_length: int, seed: int, held_out: bool = False
    ) -> None:
        tokenizer = store.tokenizer
        self._store, self._max_length, self._seed, self._held_out = store, max_length, seed, held_out
        self._paired = settings.next_sentence
        self._pairs = Pairs(store, settings, max_length=max_length, seed=seed, held_out=held_out)
        self.masker = Masker(tokenizer, settings)
        self._cls, self._sep, self._pad = tokenizer.cls_token_id, tokenizer.sep_token_id, tokenizer.pad_token_id

    def __len__(self) -> int:
        return len(self._pairs)

    def batch(self, rows: Indices, epochs: Indices, *, fixed_shape: bool, same_text: bool = False) -> Batch:
        """Build a masked batch. With `same_text`, every epoch has the pairs of the first, under its own masks."""
        rows = np.asarray(rows, np.int64)
        epochs = np.zeros_like(rows) if self._held_out else np.asarray(epochs, np.int64)
        segments = self._pairs.segments(rows, np.zeros_like(rows) if same_text else epochs)
        b_column = segments.a.end - segments.a.start + 2
        lengths = b_column + (segments.b.end - segments.b.start + 1) * self._paired
        columns = np.arange(self._max_length if fixed_shape else lengths.max(initial=1))
        real, in_b = columns < lengths[:, None], columns >= b_column[:, None]  # [B, L]

        ids = np.where(real, self._gather(segments, b_column, lengths, columns), self._pad)
        inputs, labels, reads = self.targets(ids, lengths, KeyedRandom(self._seed, epochs, rows))
        arrays = {
            "input_ids": inputs,
            "token_type_ids": real & in_b,
            "attention_mask": real,
            "labels": labels,
            "masked_positions": reads,
        }
        if self._paired:
            arrays["next_sentence_label"] = segments.not_next
        batch: Batch = {name: torch.from_numpy(array.astype(np.int64, copy=False)) for name, array in arrays.items()}
        return batch | {"token_count": int(lengths.sum())}

    def targets(self, ids: Indices, lengths: Indices, draws: KeyedRandom) -> tuple[Indices, Indices, Indices]:
        """Return the inputs and labels [B, L] for these rows, and the positions [B, reads] that hold the labels."""
        inputs, labels = self.masker(ids, lengths, draws)
        return inputs, labels, _positions(labels != IGNORED, int(self.masker.target_count(ids.shape[1])))

    def _gather(self, segments: Segments, b_column: Indices, lengths: Indices, columns: Indices) -> Indices:
        """Return the ids of [CLS] A [SEP] B [SEP] for each row, followed by whatever comes next in the store."""
        in_b = columns >= b_column[:, None]
        origin = np.where(in_b, (segments.b.start - b_column)[:, None], segments.a.start[:, None] - 1)
        ids = self._store.tokens.take(origin + columns, mode="clip").astype(np.int64)
        rows = np.arange(len(ids))
        ids[:, 0] = self._cls
        ids[rows, b_column - 1] = ids[rows, lengths - 1] = self._sep
        return ids


def _positions(targets: np.ndarray, slots: int) -> Indices:
    """Return each row's target columns in order, padded with zeros to [B, slots]."""
    rows, columns = targets.nonzero()
    positions = np.zeros((len(targets), slots), np.int64)
    positions[rows, targets.cumsum(axis=1)[rows, columns] - 1] = columns
    return positions
