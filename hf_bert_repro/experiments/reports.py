"""Report each model's best setting in a sweep, its spread over seeds, and its difference from the first model."""

from __future__ import annotations

import json
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import TYPE_CHECKING, Any

from scipy import stats

from hf_bert_repro.experiments.published import published
from hf_bert_repro.experiments.sweep_record import SweepRecord, Trial
from hf_bert_repro.io.disk import write_text
from hf_bert_repro.recipe.grid import Setting
from hf_bert_repro.recipe.reproduce import ReproduceRecipe
from hf_bert_repro.record import RunRecord
from hf_bert_repro.tasks.catalogue import TASKS, Task
from hf_bert_repro.tasks.kind import kind_of

if TYPE_CHECKING:
    from transformers import PreTrainedConfig

Row = dict[str, Any]

_NOTES = (
    "Scores are out of 100. Settings were chosen on the dev data that scores them, which flatters them a little.",
    "Spreads are over seeds alone. Published figures are for Google's model of that size, on the whole set.",
)


def summarise(task: Task, metric: str, trials: Sequence[Trial], record: SweepRecord, config: PreTrainedConfig) -> Row:
    """Summarise one model's trials on one task. The best setting has the fewest diverged runs, then the best mean."""
    by_setting: dict[Setting, list[Trial]] = defaultdict(list)
    for trial in trials:
        if trial.score is not None:
            by_setting[trial.setting].append(trial)
    means = {setting: fmean(run.metrics[metric] for run in runs) for setting, runs in by_setting.items()}
    setting = max(means, key=lambda each: (len(by_setting[each]), means[each]), default=None)
    runs, best = [] if setting is None else by_setting[setting], record.best(task.name, trials[0].model)

    size = {"layers": config.num_hidden_layers, "width": config.hidden_size}
    scores = {}
    for name in dict.fromkeys([metric, *task.metrics, "exact_match", "accuracy_mismatched"]):
        if values := {str(run.seed): run.metrics[name] for run in runs if name in run.metrics}:
            figure = published(task.name, name, **size)
            scores[name] = {
                "mean": fmean(values.values()),
                "deviation": stdev(values.values()) if len(values) > 1 else None,
                "by_seed": values,
                "published": {"score": figure[0] / _percent(task.name), "set": figure[1]} if figure else None,
            }
    return {
        "task": task.name,
        "model": trials[0].model,
        "metric": metric,
        "setting": setting._asdict() if setting else None,
        "scores": scores,
        "runs": len(trials),
        "collapsed": [trial.folder for trial in trials if trial.collapsed],
        "best_run": best.folder if best else None,
    }


def compare(first: Row, other: Row) -> Row | None:
    """Return the mean of `other`'s scores minus `first`'s, with Student's 95% interval.

    The scores are paired by seed, since a seed fixes the order of the examples.
    """
    before, after = (row["scores"].get(row["metric"], {}).get("by_seed", {}) for row in (first, other))
    if not (differences := [after[seed] - before[seed] for seed in before if seed in after]):
        return None
    mean, count, interval = fmean(differences), len(differences), None
    if count > 1:
        margin = float(stats.t.ppf(0.975, count - 1)) * stdev(differences) / count**0.5
        interval = [mean - margin, mean + margin]
    verdict = "not clear" if not interval or interval[0] <= 0 <= interval[1] else "better" if mean > 0 else "worse"
    names = {key: other[key] for key in ("task", "metric", "model")} | {"against": first["model"]}
    return names | {"difference": mean, "interval": interval, "seeds": count, "verdict": verdict}


def write_results(folder: Path, results: Mapping[str, Any], markdown: str) -> None:
    write_text(folder / "results.json", json.dumps(results, indent=1) + "\n")
    write_text(folder / "results.md", markdown)


def as_markdown(results: Mapping[str, Any]) -> str:
    best = [f"- `{row['best_run']}`" for row in results["results"] if row["best_run"]]
    return "\n".join([*_tables(results), "", *_NOTES, "", "Best weights:", "", *best]) + "\n"


def _tables(results: Mapping[str, Any]) -> list[str]:
    """Return the lines of the Markdown tables of scores and comparisons.

    Models go by labels that hold only letters, digits and `._-`, so a code span keeps them text.
    """
    dev = "Dev: mean ± deviation (seeds)"
    lines = _header("Task", "Model", "Best setting", "Metric", dev, "Published", "Collapsed runs")
    for row in results["results"]:
        scale, collapsed = _percent(row["task"]), f"{len(row['collapsed'])} of {row['runs']}"
        start = f"| {row['task']} | `{row['model']}` |"
        if not row["scores"]:
            lines.append(f"{start} | {row['metric']} | every run diverged | | {collapsed} |")
        for name, score in row["scores"].items():
            spread = "" if score["deviation"] is None else f" ± {scale * score['deviation']:.1f}"
            known = f"{scale * figure['score']:.1f} ({figure['set']})" if (figure := score["published"]) else ""
            found = f"{scale * score['mean']:.1f}{spread} ({len(score['by_seed'])})"
            lines.append(f"{start} `{Setting(**row['setting'])}` | {name} | {found} | {known} | {collapsed} |")
    if results["comparisons"]:
        lines += ["", *_header("Task", "Model", "Against", "Difference", "95% interval", "The model is")]
    for row in results["comparisons"]:
        scale = _percent(row["task"])
        interval = " to ".join(f"{scale * end:+.1f}" for end in row["interval"] or ()) or "needs two seeds"
        verdict = "not clearly different" if row["verdict"] == "not clear" else row["verdict"]
        lines.append(
            f"| {row['task']} | `{row['model']}` | `{row['against']}` | {scale * row['difference']:+.1f} | "
            f"{interval} | {verdict} |"
        )
    return lines


def write_paper_report(folder: Path, plan: ReproduceRecipe) -> dict[str, Any]:
    """Write `reproduce`'s report of every model's held-out scores and every sweep, whichever job ran them."""
    records = {name: RunRecord.load(folder / "models" / name) for name in plan.models}
    paths = {name: folder / "experiments" / name / "results.json" for name in plan.experiments}
    results = {
        "version": 1,
        "models": {name: record.metrics if record else None for name, record in records.items()},
        "experiments": {name: json.loads(path.read_bytes()) if path.exists() else None for name, path in paths.items()},
    }
    write_results(folder, results, _paper_markdown(results, plan))
    return results


def _paper_markdown(results: Mapping[str, Any], plan: ReproduceRecipe) -> str:
    lines = ["# Results", "", *_NOTES, "", "## Pre-training", ""]
    lines += _header("Model", "Held-out loss", "Perplexity", "NSP accuracy")
    for name, metrics in results["models"].items():
        if metrics is None:
            lines.append(f"| `{name}` | Not run | | |")
            continue
        order = f"{100 * metrics['nsp_accuracy']:.1f}" if "nsp_accuracy" in metrics else ""
        lines.append(f"| `{name}` | {metrics['mlm_loss']:.3f} | {math.exp(metrics['mlm_loss']):,.2f} | {order} |")
    for name, found in results["experiments"].items():
        tables = _tables(found) if found else ["Not run."]
        lines += ["", f"## {name}", "", plan.experiments[name].about, "", *tables]
    return "\n".join(lines) + "\n"


def _header(*names: str) -> list[str]:
    return [f"| {' | '.join(names)} |", "|---" * len(names) + "|"]


def _percent(task: str) -> int:
    return kind_of(TASKS[task]).to_percent
