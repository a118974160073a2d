"""The table and the plot with which `adapt` ends: baselines, teacher and students, by score, size and speed."""

from collections.abc import Mapping
from pathlib import Path

from hf_bert_repro.runs.adaptation import TITLES, Standing


def as_table(models: Mapping[str, Standing], baselines: Mapping[str, float], metric: str, chosen: str) -> str:
    """Scores are as they are to be shown."""
    rows = [("", metric, "parameters", "examples/s")]
    rows += [(f"Baseline: {name}", f"{score:.1f}", "", "") for name, score in baselines.items()]
    for name, (score, parameters, speed) in models.items():
        title = TITLES[name] + " (kept)" * (name == chosen)
        rows.append((title, "" if score is None else f"{score:.1f}", f"{parameters / 1e6:.1f}M", f"{speed:,.0f}"))
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = ([title.ljust(first), *map(str.rjust, cells, widths)] for title, *cells in rows)
    return "\n".join("  " + "  ".join(line).rstrip() for line in lines)


def draw(path: Path, models: Mapping[str, Standing], baselines: Mapping[str, float], metric: str, chosen: str) -> None:
    from matplotlib.figure import Figure

    titles = [*(f"Baseline: {name}" for name in baselines), *(TITLES[name] for name in models)]
    colours = ["0.75"] * len(baselines) + ["C1" if name == chosen else "C0" for name in models]
    absent = [None] * len(baselines)
    panels = {
        f"Held-out {metric}": [*baselines.values(), *(each.score for each in models.values())],
        "Million parameters": [*absent, *(each.parameters / 1e6 for each in models.values())],
        "Examples a second": [*absent, *(each.examples_per_second for each in models.values())],
    }
    figure = Figure(figsize=(10, 1 + 0.45 * len(titles)), layout="constrained")
    for axes, (title, values) in zip(figure.subplots(1, 3, sharey=True), panels.items(), strict=True):
        bars = axes.barh(titles, [value or 0 for value in values], color=colours)
        axes.bar_label(bars, ["" if value is None else f"{value:,.{int(value < 100)}f}" for value in values], padding=3)
        axes.set(title=title, xticks=[], xmargin=0.2, ylim=(len(titles) - 0.5, -0.5))
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(path, dpi=100, metadata={"Software": None})
