"""Draw the losses, evaluations, learning rate and speed of `log.jsonl` in `curves.png`."""

from __future__ import annotations

import json
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Series = dict[str, list[tuple[int, float]]]

_MOST_POINTS = 400
_MOST_SCORES = 6
_ROUND_STEPS = [1, 2, 5, 10]


def draw_curves(log: Path, target: Path) -> None:
    from matplotlib.figure import Figure  # without pyplot, which would choose a backend for the user's process
    from matplotlib.ticker import EngFormatter, MaxNLocator

    series = _read(log)
    held_out = {name: points for name, points in series.items() if name.startswith("eval/")}
    losses = {name: points for name, points in series.items() if name.endswith("loss")}
    if any(name.startswith("train/") and name != "train/loss" for name in losses):
        del losses["train/loss"]  # the sum of the terms, which are drawn
    # Counts, such as `examples`, are whole numbers.
    scores = [name for name, points in held_out.items() if name not in losses and isinstance(points[0][1], float)]
    panels = {
        "Loss": losses,
        "Held-out scores": {name: series[name] for name in scores[:_MOST_SCORES]},
        "Learning rate": {name: points for name, points in series.items() if name == "train/lr"},
        "Tokens a second": {name: points for name, points in series.items() if name == "train/tokens_per_second"},
    }

    # A single evaluation is a dot and no curve, and metrics.json has it.
    if all(len(points) == 1 for points in panels["Held-out scores"].values()):
        del panels["Held-out scores"]
    if not (panels := {title: lines for title, lines in panels.items() if lines}):
        return

    rows, columns = (2, 2) if len(panels) == 4 else (1, len(panels))
    figure = Figure(figsize=(10, 3.25 * rows))
    figure.subplots_adjust(left=0.07, right=0.98, top=1 - 0.1 / rows, bottom=0.16 / rows, hspace=0.35, wspace=0.28)
    for axes, (title, lines) in zip(figure.subplots(rows, columns, squeeze=False).flat, panels.items(), strict=True):
        axes.set_title(title, loc="left", y=1)
        _plot(axes, lines, legend=title in ("Loss", "Held-out scores"))
        axes.xaxis.set_major_locator(MaxNLocator(6, steps=_ROUND_STEPS, integer=True))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.yaxis.set_major_locator(MaxNLocator(6, steps=_ROUND_STEPS))
        axes.set(xlabel="step", xlim=(0, None))
        low, high = axes.dataLim.intervaly
        headroom = 1.35 if axes.get_legend() else 1.08
        axes.set_ylim(1.08 * min(0, low), headroom * high if high > 0 else 1)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
    figure.savefig(target, dpi=100, metadata={"Software": None})


def _plot(axes: Axes, lines: Series, *, legend: bool) -> None:
    colours: dict[str, str] = {}  # a loss has one colour, in training and held out
    handles, labels = [], []
    for name, points in lines.items():
        kind, _, metric = name.partition("/")
        colour = colours.setdefault(metric, f"C{len(colours)}")
        groups = np.array_split(np.array(points, dtype=float), min(len(points), _MOST_POINTS))
        steps, values = np.array([group.mean(axis=0) for group in groups]).T
        if kind == "eval":
            handles += axes.plot(steps, values, "o--", color=colour, markersize=4, linewidth=1)
        else:
            handles += axes.plot(steps, values, "." if len(steps) == 1 else "-", color=colour, alpha=0.7)
        labels.append(f"{metric}, held out" if kind == "eval" and metric.endswith("loss") else metric)
    if legend:
        for text in axes.legend(
            handles, labels, loc="upper right", ncols=2 if len(labels) > 3 else 1, frameon=False, fontsize="small"
        ).get_texts():
            text.set_parse_math(False)  # a metric may be named after a user's label


def _read(log: Path) -> Series:
    series: Series = defaultdict(list)
    with log.open("rb") as lines:
        for line in lines:
            try:
                row = json.loads(line)
            except ValueError:  # cut short by a full disk; the picture can do without it
                continue
            for name, value in row.items():
                if "/" in name:
                    series[name].append((row["step"], value))
    return dict(series)
