"""Compare an adapted encoder with its start and with BM25, and say what the comparison shows."""

from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from hf_bert_repro.console import notice
from hf_bert_repro.embedding.documents import Document
from hf_bert_repro.embedding.encoder import TextEncoder
from hf_bert_repro.retrieval.adaptation.training_texts import TrainingTexts
from hf_bert_repro.retrieval.evaluation import run_queries, score_run
from hf_bert_repro.retrieval.judgements import Query
from hf_bert_repro.retrieval.lexical import BM25
from hf_bert_repro.retrieval.metrics import MAIN_METRIC, QueryScores, lead, summarise
from hf_bert_repro.retrieval.ranking import Method, Queries, Ranker, Vectors, trust_in

_SHOWN = {MAIN_METRIC: "nDCG@10", "recall@100": "recall@100", "mrr@10": "MRR@10"}


class Scored(NamedTuple):
    """Each query's scores with one encoder: by its vectors alone, and by `search`."""

    alone: list[QueryScores]
    fused: list[QueryScores]

    @property
    def main(self) -> float:
        return summarise(self.alone)[MAIN_METRIC]


@dataclass(frozen=True)
class Check:
    """A search of the first passages of the training texts, with those checked queries that have an answer there."""

    queries: list[Query]
    numbers: list[int]  # of those queries, among all the checked ones
    order: NDArray[np.intp]  # the passages by document
    starts: NDArray[np.intp]
    documents: list[Document]
    lexical: tuple[BM25, BM25]
    is_judged: bool
    total: int  # the passages of the whole collection

    @classmethod
    def of(cls, texts: TrainingTexts, passages: int, queries: int) -> Self:
        ids = [texts.checked_id(row) for row in texts.rows[:passages]]
        order = sorted(range(passages), key=ids.__getitem__)
        groups = [(id, [texts.rows[row].text for row in own]) for id, own in groupby(order, ids.__getitem__)]
        documents = [Document(id, " ".join(own)) for id, own in groups]
        by_passage = BM25.of(text for _, own in groups for text in own)
        by_document = by_passage if len(groups) == passages else BM25.of(each.text for each in documents)
        asked = dict(enumerate(texts.check[:queries]))
        if passages < len(texts.rows):
            held = set(ids)
            own = {n: {id: grade for id, grade in query.grades.items() if id in held} for n, query in asked.items()}
            asked = {n: Query(query.id, query.text, own[n]) for n, query in asked.items() if any(own[n].values())}
        starts = np.cumsum([0, *(len(own) for _, own in groups[:-1])])
        lexical, total = (by_passage, by_document), len(texts.rows)
        return cls(
            list(asked.values()), list(asked), np.array(order), starts, documents, lexical, texts.is_judged, total
        )

    def score(self, encoder: TextEncoder, passages: Vectors, queries: Vectors) -> Scored:
        """Score the unit vectors of the first passages and of the first checked queries."""
        texts = [query.text for query in self.queries]
        asked = Queries(texts, queries[self.numbers], trust_in(encoder, texts))
        return Scored(*(self._scores(passages[self.order], asked, method) for method in ("encoder", "hybrid")))

    def report(
        self, start: Scored, adapted: Scored, name: str, is_kept: bool, teacher: Scored | None = None
    ) -> dict[str, float]:
        """Show the table, and return the metrics of the result. That is the start unless the adapted one `is_kept`."""
        count, texts = len(self.queries), [query.text for query in self.queries]
        nothing = Queries(texts, np.zeros((count, 1), np.float32), [0] * count)
        bm25 = self._scores(np.zeros((len(self.order), 1), np.float32), nothing, "bm25")
        rows = {
            "BM25": bm25,
            f"Start: {name}{'' if is_kept else ' (kept)'}": start.alone,
            f"Adapted encoder{' (kept)' if is_kept else ''}": adapted.alone,
            "search, with the start": start.fused,
            "search, with the adapted encoder": adapted.fused,
        }
        if teacher:
            rows["The encoder that taught it"] = teacher.alone
        asked = "judged queries" if self.is_judged else "held-out sentences"
        among = f"{len(self.order):,}" + ("" if len(self.order) == self.total else f" of the {self.total:,}")
        notice(f"\nOn {count:,} {asked}, over {among} passages:\n{_table(rows)}")
        low, high = lead(adapted.alone, start.alone)
        notice(f"Adapting changed the encoder's nDCG@10 by {100 * low:+.1f} to {100 * high:+.1f} (95% interval).")
        if self.is_judged:
            notice("These queries also chose between the two encoders, which flatters the one that is kept a little.")
        else:
            notice(
                "Nobody judged these: each sentence was cut from a passage before training, and counts as a query "
                "for the rest of it. The table can show that the encoder has learnt your documents' words, and was "
                "not damaged. It cannot show how well real queries are answered, and it favours matching words, so "
                "BM25 looks strong. To measure that, give some real queries and their documents as --validation."
            )
        result = adapted if is_kept else start
        metrics = summarise(result.fused, intervals=True) | summarise(result.alone, "encoder/", intervals=True)
        metrics |= summarise(start.fused, "start/") | summarise(start.alone, "start/encoder/")
        metrics |= summarise(bm25, "baseline/bm25/") | {"queries": count, "check/passages": len(self.order)}
        return metrics if self.is_judged else metrics | {"check/sentences": count}

    def _scores(self, passages: Vectors, asked: Queries, method: Method) -> list[QueryScores]:
        ranker = Ranker([each.id for each in self.documents], self.starts, passages, *self.lexical)
        return score_run(run_queries(ranker, asked, self.queries, self.documents, method), self.queries)


def _table(rows: dict[str, list[QueryScores]]) -> str:
    width = max(map(len, rows))
    lines = [" " * width + "".join(f"{title:>12}" for title in _SHOWN.values())]
    for title, queries in rows.items():
        means = summarise(queries)
        lines.append(title.ljust(width) + "".join(f"{100 * means[name]:12.1f}" for name in _SHOWN))
    return "\n".join(f"  {line}" for line in lines)
