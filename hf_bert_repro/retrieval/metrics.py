"""Score rankings against graded judgements, exactly as trec_eval does."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import stdtrit

from hf_bert_repro.tasks.metrics.intervals import Interval, share_interval

MAIN_METRIC = "ndcg@10"
DEPTH = 100  # no metric reads a ranking further

Grades = Mapping[str, int]  # by document id; a grade of 1 or more is relevant
QueryScores = dict[str, float]


def score_ranking(ranking: Sequence[str], grades: Grades) -> QueryScores:
    """Return one query's scores for its documents' ids, best first. The gain of a document is its grade."""
    gains = [max(0, grades.get(id, 0)) for id in ranking[:DEPTH]]
    best = sorted((grade for grade in grades.values() if grade > 0), reverse=True)
    ranks = [rank for rank, gain in enumerate(gains, 1) if gain]
    return {
        MAIN_METRIC: _discounted(gains[:10]) / _discounted(best[:10]) if best else 0.0,
        "recall@10": sum(rank <= 10 for rank in ranks) / max(1, len(best)),
        "recall@100": len(ranks) / max(1, len(best)),
        "mrr@10": 1 / ranks[0] if ranks and ranks[0] <= 10 else 0.0,
    }


def summarise(queries: Sequence[QueryScores], prefix: str = "", *, intervals: bool = False) -> dict[str, float]:
    """Return the mean of each score over the queries and, if asked, its 95% interval over the choice of queries."""
    summary = {}
    for name in queries[0]:
        values = [query[name] for query in queries]
        summary[prefix + name] = float(np.mean(values))
        if intervals:
            low, high = share_interval(values)
            summary |= {f"{prefix}interval/{name}/low": low, f"{prefix}interval/{name}/high": high}
    return summary


def lead(first: Sequence[QueryScores], second: Sequence[QueryScores]) -> Interval:
    """Return the 95% interval of the first search's lead in the main metric, from the same queries (a paired t)."""
    leads = [one[MAIN_METRIC] - other[MAIN_METRIC] for one, other in zip(first, second, strict=True)]
    if len(leads) < 2:
        return -1.0, 1.0
    mean, margin = np.mean(leads), stdtrit(len(leads) - 1, 0.975) * np.std(leads, ddof=1) / math.sqrt(len(leads))
    return max(-1.0, float(mean - margin)), min(1.0, float(mean + margin))


def _discounted(gains: Sequence[int]) -> float:
    return sum(gain / math.log2(rank + 1) for rank, gain in enumerate(gains, 1))
