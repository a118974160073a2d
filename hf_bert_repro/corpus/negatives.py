"""Find unrelated text that has the shape of the segment it replaces, so that only meaning tells NotNext from IsNext."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hf_bert_repro.corpus.draws import KeyedRandom
from hf_bert_repro.corpus.store import CorpusStore, Mark
from hf_bert_repro.corpus.windows import ROOM_FOR_NEGATIVES, Positions, Span, Windows, marks_from

_SEARCHED = 4096  # about 150 sentences, which nearly always hold a run of the exact length


def find_negatives(
    store: CorpusStore, windows: Windows, replaced: Span, document: Span, draws: KeyedRandom
) -> Positions:
    """Return the start of a stand-in for each replaced segment, from another document in the same script.

    It has exactly the same length. Near a random place, we prefer one that also lies inside one document, and that
    starts and ends as the segment does: at a document's edge, between sentences, between words or inside a word.
    """
    length = replaced.end - replaced.start
    place, allowed = _random_places(windows, replaced, document, draws)
    first = np.maximum(np.minimum(place - _SEARCHED // 2, allowed.end - _SEARCHED), allowed.start)
    rows, steps = np.arange(len(length)), np.arange(_SEARCHED, dtype=np.int16)

    marks = marks_from(store, first, _SEARCHED + windows.capacity)  # [N, S + C]
    documents = (marks == Mark.DOCUMENT.value).cumsum(axis=1, dtype=np.int16)
    inside = documents[:, :_SEARCHED] == sliding_window_view(documents, _SEARCHED, axis=1)[rows, length - 1]
    score = 1 + 8 * inside.view(np.uint8)  # [N, S]
    opening, closing = marks[:, :_SEARCHED], sliding_window_view(marks, _SEARCHED, axis=1)[rows, length]
    for found, edge in ((opening, replaced.start), (closing, replaced.end)):
        wanted = store.marks[edge][:, None]
        score += 2 * ((found >= Mark.SENTENCE.value) == (wanted >= Mark.SENTENCE.value)).view(np.uint8)
        score += found == wanted
    score *= steps < np.minimum(allowed.end - first, _SEARCHED).astype(np.int16)[:, None]

    nearness = _SEARCHED - np.abs(steps - (place - first).astype(np.int16)[:, None])
    return first + (nearness * (score == score.max(axis=1, keepdims=True))).argmax(axis=1)


def _random_places(windows: Windows, replaced: Span, document: Span, draws: KeyedRandom) -> tuple[Positions, Span]:
    """Return a uniform draw from the permitted starts, and the unbroken range of them that it falls in."""
    edges = windows.script_edges
    group = np.searchsorted(edges, replaced.start, side="right")
    # A script with too little text to supply its own negatives takes them from the whole part.
    enough = edges[group] - edges[group - 1] >= ROOM_FOR_NEGATIVES * windows.capacity
    pool = Span(np.where(enough, edges[group - 1], edges[0]), np.where(enough, edges[group], edges[-1]))
    # A document that is most of the pool must supply its own, from more than a quarter of the pool away.
    size = pool.end - pool.start
    reach = np.where(2 * (document.end - document.start) > size, size // 4, size)
    barred = Span(np.maximum(document.start, replaced.start - reach), np.minimum(document.end, replaced.end + reach))

    length = replaced.end - replaced.start
    before = (barred.start - pool.start - length + 1).clip(min=0)
    after = (pool.end - barred.end - length + 1).clip(min=0)
    draw = draws.below("negative", before + after)
    early = draw < before
    start = np.where(early, pool.start, barred.end)
    return start + np.where(early, draw, draw - before), Span(start, start + np.where(early, before, after))
