"""Cut a text into passages like those that a tagger was trained on, since it misses entities in others."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from itertools import pairwise
from statistics import median_high

from hf_bert_repro.corpus.sentences import split_sentences
from hf_bert_repro.tasks.tags.sentence import Sentence

_SAMPLE_ROWS = 1000
_MANY_ROWS = 0.1  # below this share, rows that seem to hold several sentences are the splitter's mistakes
# A short name with no vowel, as Pkwy. or Mfg., or a usual abbreviation in addresses and the names of firms.
_ABBREVIATION = re.compile(
    r"\b([A-Z][b-df-hj-np-tv-z]{1,4}|Ave|Apt|Assn|Assoc|Bros|Cir|Co|Corp|Dept|Expy|Hosp|Inc|Inst|Intl|Ste|Univ) ?\.$"
)


def row_words(rows: Sequence[Sentence]) -> tuple[int, int]:
    """Return the usual and the most words of a passage, or zeros if the training rows are single sentences.

    Texts are never taken for sentences: users predict on texts like those that they annotated. The most leaves room
    for a text that is longer than any in training.
    """
    if rows[0].source is None:
        sample = rows[:: 1 + len(rows) // _SAMPLE_ROWS]
        if sum(len(passage_bounds(*row.laid_out(), (0, 0))) > 2 for row in sample) <= _MANY_ROWS * len(sample):
            return 0, 0
    lengths = [len(row.tokens) for row in rows]
    return median_high(lengths), max(lengths) * 3 // 2


def passage_bounds(text: str, words: Sequence[tuple[int, int]], sizes: tuple[int, int]) -> list[int]:
    """Return the number of the first word of each passage, and then the count of words. `sizes` is `row_words`."""
    usual, most = sizes
    if len(words) <= most:
        return [0, len(words)]
    bounds = [0]
    for start, stop in pairwise([*_sentence_starts(text, words), len(words)]):
        if start and (start + stop) / 2 - bounds[-1] > usual:
            bounds.append(start)
    return [*bounds, len(words)]


def _sentence_starts(text: str, words: Sequence[tuple[int, int]]) -> list[int]:
    starts = [start for start, _ in words]
    cuts, position, previous = {0}, 0, ""
    for sentence in split_sentences(text):
        if (found := text.find(sentence, position)) >= 0:
            if not _ABBREVIATION.search(previous[-10:]):
                cuts.add(bisect_left(starts, found))
            position = found + len(sentence)
        previous = sentence
    return sorted(cuts - {len(words)})
