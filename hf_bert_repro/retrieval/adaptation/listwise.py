"""Train on rankings: for each query, match a teacher's distribution over the passages (ListNet; Cao et al., 2007).

The teacher is a whole search. It adds BM25 and any other encoder to the model's own scores, and mixes each passage's
score with its neighbours'. Judgements, where there are any, take most of a query's distribution.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import softmax
from torch.nn import functional

from hf_bert_repro.batch import Batch, Indices
from hf_bert_repro.retrieval.adaptation.bag_model import BagModel
from hf_bert_repro.retrieval.adaptation.features import Encodings
from hf_bert_repro.retrieval.adaptation.training_texts import TrainingTexts
from hf_bert_repro.retrieval.lexical import BM25
from hf_bert_repro.retrieval.ranking import Scores, Vectors, nearest, standard_scores

_LEXICAL_WEIGHT, _SMOOTHING = 0.25, 0.5
_TEACHER_TEMPERATURE, _TEMPERATURE = 0.7, 0.05  # of standard scores, and of cosines
_JUDGED_SHARE = 0.8
_KEPT = 64  # the passages of each query whose probabilities are kept; the others share the rest evenly
_BEST, _DRAWN = 8, 3  # for each query, a batch has so many passages that are drawn from its best, and one at random
_MOST_REPEATS = 4  # of a judged query in one epoch
_QUERIES_AT_ONCE = 256


class Targets(NamedTuple):
    passages: NDArray[np.intp]  # [queries, kept], best first
    probabilities: Scores  # [queries, kept]
    others: Scores  # [queries], the probability of each other passage
    sections: NDArray[np.intp]  # [queries], where a crop came from, which is too easy to be ranked; otherwise -1

    def take(self, rows: NDArray[np.intp]) -> "Targets":
        return Targets(self.passages[rows], self.probabilities[rows], self.others[rows], self.sections[rows])


def teacher_targets(model: BagModel, texts: TrainingTexts, found: Encodings, trust: float) -> Targets:
    """Return the targets of all the training queries. `trust` is the weight of another teacher's scores, if any."""
    rows = texts.rows[: len(found.passages.pooled)]
    queries = [query.text for query in texts.train[: found.train]] + [crop for _, crop in found.crops]
    sources = np.array([-1] * found.train + [rows[row].section for row, _ in found.crops], np.intp)
    sections, by_id = np.array([row.section for row in rows]), _rows_by_id(texts, len(rows))
    passages, asked = model.vectors(found.passages), model.vectors(found.queries)
    bm25, neighbours = BM25.of(row.text for row in rows), nearest(passages)
    own, other = _smoothed(passages, neighbours), _smoothed(found.passages.teacher, neighbours)  # scores are linear
    kept, weight = min(_KEPT, len(rows)), _LEXICAL_WEIGHT * found.passages.fullness()
    best, probabilities = np.empty((len(queries), kept), np.intp), np.empty((len(queries), kept), np.float32)
    for first in range(0, len(queries), _QUERIES_AT_ONCE):
        block = slice(first, first + _QUERIES_AT_ONCE)
        cosines = zip(asked[block] @ own.T, found.queries.teacher[block] @ other.T, strict=True)
        for number, (dense, taught) in enumerate(cosines, first):
            lexical = _smoothed(bm25.scores(queries[number]), neighbours)
            scores = standard_scores(dense) + standard_scores(lexical, weight) + standard_scores(taught, trust)
            scores = standard_scores(scores, 1 / _TEACHER_TEMPERATURE)
            shares = softmax(np.where(sections == sources[number], -1e4, scores))
            if number < found.train:
                shares = _with_judgements(shares, texts.train[number].grades, by_id)
            chosen = np.argpartition(shares, -kept)[-kept:]
            best[number] = chosen = chosen[np.argsort(-shares[chosen])]
            probabilities[number] = shares[chosen]
    others = np.maximum(1 - probabilities.sum(axis=1), 0) / max(1, len(rows) - kept)
    return Targets(best, probabilities, others, sources)


def _smoothed(values: Vectors, neighbours: NDArray[np.intp]) -> Vectors:
    return values + _SMOOTHING / neighbours.shape[1] * sum(values[column] for column in neighbours.T)


def _rows_by_id(texts: TrainingTexts, count: int) -> dict[str, list[int]]:
    rows: dict[str, list[int]] = {}
    for number, row in enumerate(texts.rows[:count]):
        rows.setdefault(texts.ids[row.document], []).append(number)
    return rows


def _with_judgements(shares: Scores, grades: dict[str, int], by_id: dict[str, list[int]]) -> Scores:
    """Give most of the probability to the relevant documents, each at the passage that the teacher likes best."""
    gains = np.zeros_like(shares)
    for id, grade in grades.items():
        if grade > 0 and (rows := by_id.get(id)):
            gains[rows[shares[rows].argmax()]] = grade
    return (1 - _JUDGED_SHARE) * shares + _JUDGED_SHARE * gains / gains.sum() if gains.any() else shares


@dataclass(frozen=True)
class Rankings:
    """The training examples. A batch is some queries, and a list of passages that they all rank."""

    model: BagModel
    found: Encodings
    targets: Targets
    sections: NDArray[np.intp]  # of each passage
    seed: int

    def __len__(self) -> int:
        return len(self.found.crops) + self._repeats * self.found.train

    @property
    def _repeats(self) -> int:
        return int(np.clip(len(self.found.crops) // max(1, self.found.train), 1, _MOST_REPEATS))

    def batch(self, rows: Indices, epochs: Indices, *, fixed_shape: bool) -> Batch:
        rng, count = np.random.default_rng([self.seed, int(rows[0]), int(epochs[0])]), len(self.found.queries.pooled)
        queries = np.where(rows < count, rows, (rows - count) % max(1, self.found.train))
        best, probabilities, others, sources = self.targets.take(queries)
        drawn = np.take_along_axis(best, rng.integers(min(_BEST, best.shape[1]), size=(len(rows), _DRAWN)), axis=1)
        listed = np.unique(
            np.concatenate([best[:, 0], drawn.ravel(), rng.integers(len(self.sections), size=len(rows))])
        )
        places = np.full(len(self.sections), len(listed))
        places[listed] = np.arange(len(listed))
        targets = np.repeat(others[:, None], len(listed) + 1, axis=1)  # the last column takes the unlisted passages
        np.put_along_axis(targets, places[best], probabilities, axis=1)
        is_source = self.sections[listed] == sources[:, None]  # [queries, listed]
        targets = np.where(is_source, 0, targets[:, :-1])
        targets /= np.maximum(targets.sum(axis=1, keepdims=True), 1e-30)
        texts = self.found.queries.take(queries), self.found.passages.take(listed)
        batch = self.model.inputs(texts[0].followed_by(texts[1]))
        batch |= {"targets": torch.from_numpy(targets), "is_source": torch.from_numpy(is_source)}
        return batch | {"token_count": len(batch["ids"])}


class ListwiseLoss:
    splittable = False

    def counts(self, batch: Batch) -> dict[str, int]:
        return {"ranking": len(batch["targets"])}

    def losses(self, model: torch.nn.Module, batch: Batch) -> dict[str, torch.Tensor]:
        vectors, count = model(batch["pooled"], batch["ids"], batch["starts"], batch["gains"]), len(batch["targets"])
        logits = (vectors[:count] @ vectors[count:].T).float() / _TEMPERATURE  # [queries, listed]
        logits = logits.masked_fill(batch["is_source"], -1e4)
        return {"ranking": functional.cross_entropy(logits, batch["targets"], reduction="sum")}
