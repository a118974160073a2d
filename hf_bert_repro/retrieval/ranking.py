"""Rank documents by their passages' vectors, by BM25, or by both together."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hf_bert_repro.checkpoint.sentence_encoder import SHORTEST_NORM
from hf_bert_repro.embedding.encoder import TextEncoder
from hf_bert_repro.embedding.pooling import SentenceHead
from hf_bert_repro.retrieval.lexical import BM25, unspaced_share

Vectors = NDArray[np.float32]
Scores = NDArray[np.float32]
Method = Literal["hybrid", "encoder", "bm25"]

# BM25's weight beside the encoder's 1 runs between these, as its best document stands further above its fifth.
_LEAST_LEXICAL, _MOST_LEXICAL = 0.25, 1.0
_WEAK_TRUST = 0.25
_POOL, _NEIGHBOURS, _SMOOTHING = 100, 5, 0.5
_SCORES_AT_ONCE = 2**24


class Queries(NamedTuple):
    texts: Sequence[str]
    vectors: Vectors  # of unit length
    trust: Sequence[float]  # the weight of the encoder's score for each, from 0 to 1


class Ranking(NamedTuple):
    """The best documents for one query, in order, each with its score and the row of its best passage."""

    documents: list[int]
    scores: list[float]
    passages: list[int]


def unit_length(vectors: NDArray[np.floating]) -> Vectors:
    lengths = np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), SHORTEST_NORM)
    return (vectors / lengths).astype(np.float32, copy=False)


def trust_in(encoder: TextEncoder, queries: Sequence[str]) -> list[float]:
    """Return how far the encoder's score counts for each query.

    It counts less if the encoder was not trained to compare texts, or if its vocabulary lacks the query's characters.
    It also counts less in Chinese and the like, where pairs of characters already match the forms of a word.
    """
    most = 1.0 if isinstance(encoder.head, SentenceHead) else _WEAK_TRUST
    trust = []
    for query, encoding in zip(queries, encoder.head.vocabulary.splitter.texts(queries), strict=True):
        known = 1 - encoding.ids.count(encoder.head.vocabulary.unknown) / max(1, len(encoding.ids))
        by_script = max(_WEAK_TRUST, 1 - 2 * unspaced_share(query))
        trust.append(min(most, by_script) * known**4)
    return trust


@dataclass(frozen=True)
class Ranker:
    """An exact search. Document `i` has the passages from `starts[i]` up to the next document's, and at least one."""

    ids: Sequence[str]
    starts: NDArray[np.intp]
    vectors: Vectors  # [passages, width], of unit length
    by_passage: BM25
    by_document: BM25

    def rank(self, queries: Queries, depth: int, method: Method = "hybrid") -> Iterator[Ranking]:
        """Yield each query's `depth` best documents. Ties go by id, in descending order, as in trec_eval."""
        step = max(1, _SCORES_AT_ONCE // len(self.vectors))
        for first in range(0, len(queries.texts), step):
            own = slice(first, first + step)
            cosines = queries.vectors[own] @ self.vectors.T  # [queries, passages]
            for text, trust, dense in zip(queries.texts[own], queries.trust[own], cosines, strict=True):
                if method == "hybrid":
                    yield self._hybrid(text, trust, dense, depth)
                elif method == "encoder":
                    yield self._ranking(self._best(dense), dense, depth)
                else:
                    scores = self.by_document.scores(text)
                    yield self._ranking(scores, self.by_passage.scores(text), min(depth, _matches(scores)))

    def _hybrid(self, text: str, trust: float, dense: Scores, depth: int) -> Ranking:
        """Rank by a weighted sum of standard scores, each mixed with the scores of the most similar documents."""
        passages = self.by_passage.scores(text)
        lexical = passages if self.by_document is self.by_passage else self.by_document.scores(text)
        weight = _LEAST_LEXICAL + (_MOST_LEXICAL - _LEAST_LEXICAL) * _lead(lexical) ** 2
        by_passage = standard_scores(dense, trust) + standard_scores(passages, weight)
        if self.by_document is self.by_passage:
            scores = by_passage
        else:  # the terms may be spread over a document, or all lie in one passage of a long one
            scores = standard_scores(self._best(dense), trust) + standard_scores(lexical, weight / 2)
            scores += standard_scores(self._best(passages), weight / 2)
        if len(scores) > _POOL:  # in a smaller collection, the nearest documents need not be alike
            pool = np.argpartition(scores, -_POOL)[-_POOL:]
            vectors = self.vectors[self._best_passages(pool, by_passage)]
            share = _SMOOTHING * trust**2
            scores = scores.copy()
            scores[pool] = (scores[pool] + share * scores[pool][nearest(vectors)].mean(axis=1)) / (1 + share)
        return self._ranking(scores, by_passage, depth if trust else min(depth, _matches(lexical)))

    def _ranking(self, scores: Scores, by_passage: Scores, depth: int) -> Ranking:
        if not (depth := min(depth, len(scores))):
            return Ranking([], [], [])
        best = np.flatnonzero(scores >= np.partition(scores, -depth)[-depth])
        best = best[np.lexsort((self._id_ranks[best], scores[best]))[::-1][:depth]]
        return Ranking(best.tolist(), scores[best].tolist(), self._best_passages(best, by_passage))

    def _best(self, by_passage: Scores) -> Scores:
        """Return each document's highest score."""
        if len(by_passage) == len(self.starts):
            return by_passage
        best = by_passage[self.starts]
        np.maximum.at(best, self._owners, by_passage)
        return best

    def _best_passages(self, documents: NDArray[np.intp], by_passage: Scores) -> list[int]:
        spans = zip(self.starts[documents].tolist(), self._ends[documents].tolist(), strict=True)
        return [start if end == start + 1 else start + int(by_passage[start:end].argmax()) for start, end in spans]

    @cached_property
    def _ends(self) -> NDArray[np.intp]:
        return np.append(self.starts[1:], len(self.vectors))

    @cached_property
    def _owners(self) -> NDArray[np.intp]:
        return np.repeat(np.arange(len(self.starts)), self._ends - self.starts)

    @cached_property
    def _id_ranks(self) -> NDArray[np.intp]:
        return np.argsort(sorted(range(len(self.ids)), key=self.ids.__getitem__))


def nearest(vectors: Vectors, count: int = _NEIGHBOURS) -> NDArray[np.intp]:
    """Return the [vectors, count] rows of each vector's nearest others."""
    found, step = [], max(1, _SCORES_AT_ONCE // len(vectors))
    for first in range(0, len(vectors), step):
        cosines = vectors[first : first + step] @ vectors.T
        np.fill_diagonal(cosines[:, first:], -2)
        found.append(np.argpartition(cosines, -count, axis=1)[:, -count:])
    return np.concatenate(found)


def standard_scores(scores: Scores, weight: float = 1) -> Scores:
    """Return the scores with a mean of 0 and a standard deviation of `weight`. Equal scores all become 0."""
    centred = scores - scores.mean()
    spread = float(np.sqrt(centred @ centred / len(scores)))
    centred *= weight / spread if spread > 1e-6 else 0
    return centred


def _matches(scores: Scores) -> int:
    return int(np.count_nonzero(scores))


def _lead(scores: Scores) -> float:
    """Return the share of the best score by which the fifth best falls short of it."""
    if not (best := float(scores.max())):
        return 0.0
    return 1 - float(np.partition(scores, -5)[-5] if len(scores) >= 5 else scores.min()) / best
