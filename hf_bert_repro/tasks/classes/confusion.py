"""The confusion matrix, as counts and as a picture."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

_MOST_CLASSES_DRAWN = 30
_LONGEST_NAME = 28


def write_confusion(stem: Path, labels: Sequence[str], gold: Sequence[str], found: Sequence[str]) -> None:
    """`stem.json` has the counts, by true and then by predicted label. `stem.png` draws the commonest."""
    pairs = Counter(zip(gold, found, strict=True))
    names = list(dict.fromkeys([*labels, *gold]))
    counts: dict[str, dict[str, int]] = {name: {} for name in names}
    for (true, predicted), count in pairs.most_common():
        counts[true][predicted] = count
    stem.with_suffix(".json").write_text(json.dumps(counts, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")
    commonest = set(sorted(names, key=lambda name: -sum(counts[name].values()))[:_MOST_CLASSES_DRAWN])
    drawn = {number: name for number, name in enumerate(names) if name in commonest}
    matrix = np.array([[pairs[true, predicted] for predicted in drawn.values()] for true in drawn.values()])
    title = f"Validation, {len(gold):,} examples" + f" (the {len(drawn)} commonest labels)" * (len(drawn) < len(names))
    _draw(matrix, drawn, title).savefig(
        stem.with_suffix(".png"), dpi=110, bbox_inches="tight", metadata={"Software": None}
    )


def _draw(matrix: np.ndarray, names: dict[int, str], title: str) -> Any:
    from matplotlib.figure import Figure

    side = 3 + 0.35 * len(names)
    figure = Figure(figsize=(side, side))
    axes = figure.subplots()
    shares = matrix / np.maximum(matrix.sum(axis=1, keepdims=True), 1)  # by row, or a rare class would not show
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), count in np.ndenumerate(matrix):
        if count or len(names) <= 10:
            colour = "white" if shares[row, column] > 0.55 else "black"
            axes.text(
                column, row, f"{count:,}", ha="center", va="center", color=colour, size=10 if len(names) < 8 else 7
            )
    font, missing = _font_for(names.values())
    ticks = [f"label {number}" if missing & set(name) else _shortened(name) for number, name in names.items()]
    style: dict[str, Any] = {"parse_math": False, "fontfamily": font}
    axes.set_xticks(range(len(names)), ticks, rotation=40, ha="right", rotation_mode="anchor", **style)
    axes.set_yticks(range(len(names)), ticks, **style)
    note = "\n(no font draws some names; numbers follow confusion.json, from 0)" * bool(missing)
    axes.set(xlabel=f"Predicted{note}", ylabel="True", title=title)
    return figure


def _shortened(name: str) -> str:
    name = " ".join(name.split())
    return name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 1]}…"


def _font_for(names: Iterable[str]) -> tuple[list[str], set[str]]:
    """Installed fonts that between them draw the names, and the characters that none has."""
    from matplotlib import font_manager

    missing, families = {character for name in names for character in name if not character.isspace()}, []
    fonts = sorted(font_manager.fontManager.ttflist, key=lambda font: (font.name != "DejaVu Sans", font.name))
    for font in fonts:
        if missing and font.style == "normal" and not font.name.startswith("Last Resort"):  # which draws only boxes
            try:
                drawn = missing & set(map(chr, font_manager.get_font(font.fname).get_charmap()))
            except (OSError, RuntimeError):  # uninstalled since matplotlib listed it
                continue
            families += [font.name] * bool(drawn)
            missing -= drawn
    return families or ["DejaVu Sans"], missing
