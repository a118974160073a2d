"""The tables of `reproduce`: every model's held-out scores, and every experiment's sweep."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hf_bert_repro.recipe.reproduce import ReproduceRecipe
from hf_bert_repro.record import RunRecord
from hf_bert_repro.runs.sweep_report import NOTES, as_tables, write_results


def write_report(folder: Path, plan: ReproduceRecipe) -> dict[str, Any]:
    """Of all that the folder holds, whichever job ran it."""
    records = {name: RunRecord.load(folder / "models" / name) for name in plan.models}
    paths = {name: folder / "experiments" / name / "results.json" for name in plan.experiments}
    results = {
        "version": 1,
        "models": {name: record and record.metrics for name, record in records.items()},
        "experiments": {name: json.loads(path.read_bytes()) if path.exists() else None for name, path in paths.items()},
    }
    write_results(folder, results, _as_markdown(results, plan))
    return results


def _as_markdown(results: Mapping[str, Any], plan: ReproduceRecipe) -> str:
    lines = ["# Results", "", *NOTES, "", "## Pre-training", ""]
    lines += ["| Model | Held-out loss | Perplexity | NSP accuracy |", "|---|---|---|---|"]
    for name, metrics in results["models"].items():
        if metrics is None:
            lines.append(f"| `{name}` | Not run | | |")
            continue
        order = f"{100 * metrics['nsp_accuracy']:.1f}" if "nsp_accuracy" in metrics else ""
        lines.append(f"| `{name}` | {metrics['mlm_loss']:.3f} | {math.exp(metrics['mlm_loss']):,.2f} | {order} |")
    for name, found in results["experiments"].items():
        tables = as_tables(found) if found else ["Not run."]
        lines += ["", f"## {name}", "", plan.experiments[name].about, "", *tables]
    return "\n".join(lines) + "\n"
