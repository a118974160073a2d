"""Cut a text into passages like those that a tagger was trained on, since it misses entities in others."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from itertools import pairwise

from hf_bert_repro.corpus.sentences import split_sentences
from hf_bert_repro.tasks.tags.sentence import Sentence

_SAMPLE_ROWS = 1000
# Below these shares, rows that seem to hold several sentences are the splitter's mistakes. It makes more of them in
# lists of words, where a space comes before each full stop.
_MANY_TEXTS, _MANY_WORD_LISTS = 0.03, 0.1
# A short name with no vowel, as Pkwy. or Mfg., or a usual abbreviation in addresses and the names of firms.
_ABBREVIATION = re.compile(
    r"\b([A-Z][b-df-hj-np-tv-z]{1,4}|Ave|Apt|Assn|Assoc|Bros|Cir|Co|Corp|Dept|Expy|Hosp|Inc|Inst|Intl|Ste|Univ) ?\.$"
)


def row_words(rows: Sequence[Sentence]) -> tuple[int, int]:
    """Return the words in a passage of a long text, or 0 for a sentence, and the most words that are read whole.

    After training on rows of several sentences, the most leaves room for a text that is longer than any of them.
    After training on texts of one sentence, a text as short as they are is whole, whatever full stops it has.
    """
    sample = rows[:: 1 + len(rows) // _SAMPLE_ROWS]
    several = sum(len(passage_bounds(*row.laid_out(), (0, 0))) > 2 for row in sample) / len(sample)
    lengths = sorted(len(row.tokens) for row in rows)
    are_texts = rows[0].source is not None
    if several > (_MANY_TEXTS if are_texts else _MANY_WORD_LISTS):
        return lengths[len(lengths) // 2], lengths[-1] * 3 // 2
    return 0, lengths[len(lengths) * 19 // 20] if are_texts else 0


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
