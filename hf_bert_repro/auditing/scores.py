"""Score the model on the rows that it has not seen, and the baselines on the same rows."""

from dataclasses import replace
from typing import Any

from hf_bert_repro.auditing.rows import AuditedRows
from hf_bert_repro.tasks.data.splits import Split
from hf_bert_repro.tasks.kind import kind_of
from hf_bert_repro.tasks.metrics.baselines import score_baselines
from hf_bert_repro.tasks.metrics.review import Section


def review_scores(rows: AuditedRows, train: Split | None) -> tuple[dict[str, float], Section]:
    """Return the metrics, under the keys of a run's metrics.json, and the table of scores."""
    split, found = rows.unseen.split, rows.unseen.select(rows.predictions)
    metric, kind = split.main_metric, kind_of(split.task)
    metrics, intervals = split.score(found), kind.intervals(split, found)
    low, high = intervals[metric]
    names = [name for name in metrics if "/" not in name and not name.startswith(("examples", "best_"))]
    plain = [name for name in names if name in kind.final_metrics]

    def row(
        title: str, scores: dict[str, float], count: int, interval: tuple[float, float] | None = None
    ) -> dict[str, Any]:
        shares = {name: scores.get(name) for name in names}
        shares |= {n: v * kind.to_percent / 100 for n, v in shares.items() if v is not None and n not in plain}
        return {"method": title, "rows": count, metric: shares.pop(metric), "interval": interval, **shares}

    count, interval = len(found), (low * kind.to_percent / 100, high * kind.to_percent / 100)
    table = [row("model", metrics, count, interval)]
    for name, ends in intervals.items():
        metrics[f"interval/{name}/low"], metrics[f"interval/{name}/high"] = ends
    metrics |= rows.unseen.metrics()
    baselines, source = _baselines(rows, split, train)
    for name, scores in baselines.items():
        table.append(row(f"{name} baseline", scores, count))
        metrics |= {f"baseline/{name}/{key}": scores[key] for key in names if key in scores}
    if count < len(rows.predictions):
        overall = rows.split.score(rows.predictions)
        table.append(row("model, with the rows that it was trained on", overall, len(rows.predictions)))
        metrics |= {f"all/{key}": overall[key] for key in (*names, "examples") if key in overall}
    note = f"The 95% interval of {metric} covers the choice of rows. {source if baselines else ''}"
    return metrics, Section("Scores", note, table, "scores.csv", plain)


def _baselines(rows: AuditedRows, scored: Split, train: Split | None) -> tuple[dict[str, dict[str, float]], str]:
    scored, trained = replace(scored, name="validation"), rows.trained_examples()
    if train is None and len(rows.split.examples) / 2 < len(trained) < len(rows.split.examples):
        train = replace(rows.split, examples=trained)  # this is the training file
    if train is not None:
        return score_baselines(train, [scored]), f"The baselines learnt from {len(train.examples):,} training rows."
    folds = {name: rows.out_of_fold(name) for name in kind_of(scored.task).baselines()}
    scores = {name: scored.score(rows.unseen.select(found)) for name, found in folds.items() if found}
    return scores, "The baselines learnt from these rows, out of fold. With --train they learn from the model's own."
