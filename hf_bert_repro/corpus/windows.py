"""Number the row-sized windows that cover one part of a store, without a table of them.

Neighbouring windows overlap a little. That lets a window start at a sentence and still be full, and it makes their
number depend on the documents' lengths alone, so window w can be found by arithmetic.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hf_bert_repro.corpus.draws import KeyedRandom
from hf_bert_repro.corpus.store import CorpusStore, Mark

Positions = NDArray[np.int64]

ROOM_FOR_NEGATIVES = 6  # a stretch of this many windows always has a distant place for a NotNext segment
_BLOCK = 128  # documents to an entry of the index
_SCAN = _BLOCK * 2048


class Span(NamedTuple):
    """Token positions [start, end) in the store, one pair for each row."""

    start: Positions
    end: Positions


class Windows:
    """The windows of the training part, or of the held-out part. Each lies in one document and has 2 tokens or more."""

    def __init__(self, store: CorpusStore, capacity: int, *, held_out: bool) -> None:
        groups = store.manifest.groups
        own = [group for group in groups if group.held_out == held_out]
        self._first = sum(group.documents for group in groups if group.held_out < held_out)
        self._stop = self._first + sum(group.documents for group in own)
        self._store = store
        self.script_edges = int(store.documents[self._first]) + np.cumsum([0, *(group.tokens for group in own)])
        self.capacity = min(capacity, sum(group.tokens for group in own) // ROOM_FOR_NEGATIVES)
        self._stride = self.capacity - self.capacity // 8
        per_block = [np.zeros(1, np.int64)]
        for first in range(self._first, self._stop, _SCAN):
            counts = self._counts(store.document_lengths(first, min(first + _SCAN, self._stop)))
            per_block.append(np.add.reduceat(counts, np.arange(0, len(counts), _BLOCK)))
        self._index = np.concatenate(per_block).cumsum()  # windows before each block of documents

    def __len__(self) -> int:
        return int(self._index[-1])

    def find(self, numbers: Positions, seed: int, epochs: Positions) -> tuple[Span, Span]:
        """Return these windows, and the documents that they lie in. Each epoch shifts a document's windows."""
        document, place = self._locate(numbers)
        length = document.end - document.start
        count = self._counts(length)
        spare = np.where(count > 1, count * self._stride - length, 0)
        shift = KeyedRandom(seed, epochs, document.start).below("shift", spare + 1)
        # Window i answers for the i-th stride of its document, so it may start anywhere that keeps this in view.
        duty = place * self._stride - shift
        earliest = (np.minimum(duty + self._stride, length) - self.capacity).clip(min=0)
        latest = duty.clip(0, length - 2)
        marks = marks_from(self._store, document.start + earliest, self.capacity)  # [B, C]
        allowed = np.arange(self.capacity) <= (latest - earliest)[:, None]
        start = document.start + earliest + (np.minimum(marks, Mark.SENTENCE) * allowed).argmax(axis=1)
        return Span(start, np.minimum(start + self.capacity, document.end)), document

    def _counts(self, lengths: Positions) -> Positions:
        return np.where(lengths <= self.capacity, lengths > 0, -(-lengths // self._stride))

    def _locate(self, numbers: Positions) -> tuple[Span, Positions]:
        """Return each window's document, and its place among that document's windows."""
        block = np.searchsorted(self._index, numbers, side="right") - 1
        members = (self._first + block * _BLOCK)[:, None] + np.arange(_BLOCK + 1)
        offsets = self._store.documents[np.minimum(members, self._stop)]  # [B, _BLOCK + 1]
        counts = self._counts(np.diff(offsets))
        ends = self._index[block, None] + counts.cumsum(axis=1)
        rows, member = np.arange(len(numbers)), (ends > numbers[:, None]).argmax(axis=1)
        place = numbers - ends[rows, member] + counts[rows, member]
        return Span(offsets[rows, member], offsets[rows, member + 1]), place


def marks_from(store: CorpusStore, starts: Positions, width: int) -> NDArray[np.uint8]:
    """Return `width` marks from each start, as [B, width]. Past the end of the store, the closing mark repeats."""
    return store.marks.take(starts[:, None] + np.arange(width), mode="clip")
