"""Compare baselines, teacher and students by score, size and speed, in the table and plot with which `adapt` ends."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from hf_bert_repro.devices.runtime import Runtime
from hf_bert_repro.hub.scores import STAGE_TITLES
from hf_bert_repro.inference.running import Inference, in_chunks
from hf_bert_repro.runs.output import TEACHER
from hf_bert_repro.runs.result import TrainedModel
from hf_bert_repro.tasks.data.splits import Split

_TIMED_EXAMPLES, _TIMED_CHARACTERS = 128, 8000  # at most; a few seconds for Base on a CPU


class ModelSummary(NamedTuple):
    score: float | None  # None with no held-out rows
    parameters: int
    examples_per_second: float
    examples: int | None  # that the score is of
    loss: float | None = None  # the points that it is estimated to lose against the teacher


def summarise(trained: TrainedModel, split: Split, metric: str, runtime: Runtime) -> ModelSummary:
    """Time the model on a sample of the split, and return that with its score and size."""
    network, head = trained.model.finetuned()
    inference, examples = Inference(network, head, runtime), split.examples
    examples = examples[:: max(1, len(examples) // _TIMED_EXAMPLES)]
    examples = next(in_chunks(examples, _TIMED_CHARACTERS, overhead=0))[:_TIMED_EXAMPLES]
    inference.run(examples[:1])
    began = time.perf_counter()
    inference.run(examples)
    speed = runtime.gather(len(examples) / (time.perf_counter() - began))[0]
    return ModelSummary(
        trained.metrics.get(metric), network.num_parameters(), speed, int(trained.metrics.get("examples", 0)) or None
    )


def as_table(models: Mapping[str, ModelSummary], baselines: Mapping[str, float], metric: str, chosen: str) -> str:
    """Return the table as text. The scores are shown as they are given."""
    scored = f"{rows:,}" if (rows := models[TEACHER].examples) else ""
    table = [("", metric, "rows", "against teacher", "parameters", "examples/s")]
    table += [(f"Baseline: {name}", f"{score:.1f}", scored, "", "", "") for name, score in baselines.items()]
    for name, (score, parameters, speed, examples, loss) in models.items():
        title = f"{STAGE_TITLES[name]} (kept)" if name == chosen else STAGE_TITLES[name]
        scores = ("", "") if score is None else (f"{score:.1f}", f"{examples:,}")
        table.append(
            (title, *scores, "" if loss is None else f"{-loss:+.1f}", f"{parameters / 1e6:.1f}M", f"{speed:,.0f}")
        )
    columns = [column for column in zip(*table, strict=True) if any(column[1:])]
    first, *widths = (max(map(len, column)) for column in columns)
    lines = ([title.ljust(first), *map(str.rjust, cells, widths)] for title, *cells in zip(*columns, strict=True))
    return "\n".join("  " + "  ".join(line).rstrip() for line in lines)


def draw(
    path: Path, models: Mapping[str, ModelSummary], baselines: Mapping[str, float], metric: str, chosen: str
) -> None:
    from matplotlib.figure import Figure

    titles = [*(f"Baseline: {name}" for name in baselines), *(STAGE_TITLES[name] for name in models)]
    colours = ["0.75"] * len(baselines) + ["C1" if name == chosen else "C0" for name in models]
    absent = [None] * len(baselines)
    panels = {
        f"Held-out {metric}": [*baselines.values(), *(each.score for each in models.values())],
        "Million parameters": [*absent, *(each.parameters / 1e6 for each in models.values())],
        "Examples a second": [*absent, *(each.examples_per_second for each in models.values())],
    }
    panels = {title: values for title, values in panels.items() if any(value is not None for value in values)}
    figure = Figure(figsize=(10, 1 + 0.45 * len(titles)), layout="constrained")
    for axes, (title, values) in zip(figure.subplots(1, len(panels), sharey=True), panels.items(), strict=True):
        bars = axes.barh(titles, [value or 0 for value in values], color=colours)
        axes.bar_label(bars, ["" if value is None else f"{value:,.{int(value < 100)}f}" for value in values], padding=3)
        axes.set(title=title, xticks=[], xmargin=0.2, ylim=(len(titles) - 0.5, -0.5))
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(path, dpi=100, metadata={"Software": None})
