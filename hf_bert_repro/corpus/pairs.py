"""Make the paper's sentence pairs (section 3.1), as a pure function of (seed, epoch, row).

Every window is first split into A and B at a sentence. Most windows then give one IsNext row. The rest are broken
into two NotNext rows, (A, a stand-in for B) and (a stand-in for A, B). So each epoch holds every token, the share of
NotNext is exact, and both labels have the same lengths. Short rows come on top, so they cost no coverage either.
"""

from fractions import Fraction
from typing import NamedTuple

import numpy as np

from hf_bert_repro.batch import Flags
from hf_bert_repro.corpus.draws import KeyedRandom
from hf_bert_repro.corpus.negatives import find_negatives
from hf_bert_repro.corpus.store import CorpusStore, Mark
from hf_bert_repro.corpus.windows import Positions, Span, Windows, marks_from
from hf_bert_repro.errors import UserError
from hf_bert_repro.recipe.corpus import ObjectiveSettings

_FINEST_RATE = 1000  # rates are kept as fractions with at most this denominator, so that row numbers are exact


class Segments(NamedTuple):
    """The places of each row's two segments in the store. Without next-sentence prediction, `b` is empty."""

    a: Span
    b: Span
    not_next: Flags


class Pairs:
    """The rows of one epoch. Rows map to slots (a broken slot has two rows), and slots to windows."""

    def __init__(
        self, store: CorpusStore, settings: ObjectiveSettings, *, max_length: int, seed: int, held_out: bool
    ) -> None:
        self._store, self._seed, self._paired = store, seed, settings.next_sentence
        if max_length < 5:
            raise UserError(f"A length of {max_length} has no room for [CLS] A [SEP] B [SEP]. Raise --max-length.")
        self._windows = Windows(store, max_length - (3 if self._paired else 2), held_out=held_out)
        not_next = settings.not_next_rate if self._paired else 0
        self._broken = Fraction(not_next / (2 - not_next)).limit_denominator(_FINEST_RATE)  # 1/3 for the paper's half
        self._full = Fraction(1 - settings.short_rate).limit_denominator(_FINEST_RATE)
        self._slots = -(-len(self._windows) // self._full)

    def __len__(self) -> int:
        return self._slots + ((self._slots - 1) * self._broken // 1 + 1 if self._broken else 0)

    def segments(self, rows: Positions, epochs: Positions) -> Segments:
        if len(rows) and not 0 <= rows.min() <= rows.max() < len(self):
            raise IndexError(f"Rows run from 0 to {len(self) - 1}, but {rows.min()} to {rows.max()} were asked for.")
        slots, loses_a, loses_b = self._slots_of(rows, epochs)
        draws = KeyedRandom(self._seed, epochs, slots)
        window, document = self._window_of(slots, epochs, draws)
        split = self._split(window, draws) if self._paired else window.end
        a_start, b_start, not_next = window.start.copy(), split.copy(), loses_a | loses_b
        if not_next.any():
            replaced = Span(np.where(loses_a, window.start, split), np.where(loses_a, split, window.end))
            stand_ins = find_negatives(
                self._store,
                self._windows,
                Span(replaced.start[not_next], replaced.end[not_next]),
                Span(document.start[not_next], document.end[not_next]),
                KeyedRandom(self._seed, epochs[not_next], rows[not_next]),
            )
            a_start[loses_a] = stand_ins[loses_a[not_next]]
            b_start[loses_b] = stand_ins[loses_b[not_next]]
        a, b = Span(a_start, a_start + split - window.start), Span(b_start, b_start + window.end - split)
        return Segments(a, b, not_next)

    def _slots_of(self, rows: Positions, epochs: Positions) -> tuple[Positions, Flags, Flags]:
        """Return each row's slot, whether its A is replaced, and whether its B is.

        Slots come in small sets, each with one broken slot. A set's last row is that slot's second one.
        """
        if not self._broken:
            return rows, np.zeros(len(rows), bool), np.zeros(len(rows), bool)
        broken, every = self._broken.as_integer_ratio()
        number = rows * broken // (broken + every)
        first, stop = -(-number * every // broken), np.minimum(-(-(number + 1) * every // broken), self._slots)
        chosen = first + KeyedRandom(self._seed, epochs, number).below("broken", stop - first)
        slots = rows - number
        return np.where(slots == stop, chosen, slots), slots == stop, slots == chosen

    def _window_of(self, slots: Positions, epochs: Positions, draws: KeyedRandom) -> tuple[Span, Span]:
        """Return each slot's window and the document that it lies in.

        Each window has one slot. The slots that are left over shorten a random window.
        """
        full, every = self._full.as_integer_ratio()
        numbers = slots * full // every
        short = (numbers == (slots - 1) * full // every) | (numbers >= len(self._windows))
        numbers = np.where(short, draws.below("window", len(self._windows)), numbers)
        window, document = self._windows.find(numbers, self._seed, epochs)
        # As in the paper, a short row takes whole sentences until it reaches its aim; a pair takes at least two.
        capacity = self._windows.capacity
        ends = marks_from(self._store, window.start + 1, capacity) >= Mark.SENTENCE.value  # [B, C]: after token i
        aim = 2 + draws.below("aim", capacity - 1)
        ends &= (ends.cumsum(axis=1) > self._paired) & (np.arange(1, capacity + 1) >= aim[:, None])
        end = np.where(short & ends.any(axis=1), window.start + 1 + ends.argmax(axis=1), window.end)
        return Span(window.start, np.minimum(end, window.end)), document

    def _split(self, window: Span, draws: KeyedRandom) -> Positions:
        """Return a random sentence start inside each window; failing that a word start, and failing that any token."""
        width = self._windows.capacity - 1
        rank = marks_from(self._store, window.start + 1, width) + draws.uniform("split", width)  # [B, C - 1]
        inside = np.arange(width) < (window.end - window.start - 1)[:, None]
        return window.start + 1 + np.where(inside, rank, -1).argmax(axis=1)
