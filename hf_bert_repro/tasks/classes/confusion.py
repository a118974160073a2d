"""Write the confusion matrix, as counts and as a picture."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_CLASSES_DRAWN = 20
_LONGEST_NAME = 40


def write_confusion(stem: Path, labels: Sequence[str], gold: Sequence[str], found: Sequence[str]) -> None:
    """Write the counts to `stem.json`, by true and then predicted label, and draw the most confused in `stem.png`."""
    pairs = Counter(zip(gold, found, strict=True))
    names = list(dict.fromkeys([*labels, *gold]))
    counts: dict[str, dict[str, int]] = {name: {} for name in names}
    for (true, predicted), count in pairs.most_common():
        counts[true][predicted] = count
    stem.with_suffix(".json").write_text(json.dumps(counts, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")
    chosen = names if len(names) <= _MOST_CLASSES_DRAWN else _most_confused(pairs, names)
    drawn = {names.index(name): name for name in chosen}
    matrix = np.array([[pairs[true, predicted] for predicted in chosen] for true in chosen])
    title = f"{len(gold):,} examples"
    if len(chosen) < len(names):
        title += f": the {len(chosen)} most confused of {len(names):,} labels"
        matrix = np.column_stack([matrix, [sum(counts[name].values()) for name in chosen] - matrix.sum(axis=1)])
    _draw(matrix, drawn, title).savefig(
        stem.with_suffix(".png"), dpi=110, bbox_inches="tight", metadata={"Software": None}
    )


def _most_confused(pairs: Counter[tuple[str, str]], names: list[str]) -> list[str]:
    """Return the labels to draw, ordered so that those that are taken for each other stand together."""
    both_ways: Counter[tuple[str, ...]] = Counter()
    for (true, predicted), count in pairs.items():
        if true != predicted:
            both_ways[tuple(sorted((true, predicted)))] += count
    chosen: list[str] = []
    for pair, _ in both_ways.most_common():
        if len(chosen) + len(new := [name for name in pair if name not in chosen]) <= _MOST_CLASSES_DRAWN:
            place = next((chosen.index(name) + 1 for name in pair if name in chosen), len(chosen))
            chosen[place:place] = new
    return list(dict.fromkeys([*chosen, *names]))[:_MOST_CLASSES_DRAWN]


def _draw(matrix: np.ndarray, names: dict[int, str], title: str) -> Figure:
    from matplotlib.figure import Figure

    side = 3 + 0.35 * len(names)
    figure = Figure(figsize=(side, side))
    axes = figure.subplots()
    shares = matrix / np.maximum(matrix.sum(axis=1, keepdims=True), 1)  # by row, or a rare class would not show
    # Errors have a colour and a scale of their own, or they would be pale beside the diagonal.
    right = np.eye(len(matrix), matrix.shape[1]) > 0
    shares = np.where(right, shares, shares / max(shares[~right].max(initial=0), 0.25))
    axes.imshow(np.where(right, shares, -shares), cmap="RdBu", vmin=-1.2, vmax=1.2)
    for (row, column), count in np.ndenumerate(matrix):
        if count or len(names) <= 10:
            colour = "white" if shares[row, column] > 0.7 else "black"
            axes.text(
                column, row, f"{count:,}", ha="center", va="center", color=colour, size=10 if len(names) < 8 else 8
            )
    font, missing = _font_for(names.values())
    ticks = [f"label {number}" if missing & set(name) else _shortened(name) for number, name in names.items()]
    style: dict[str, Any] = {"parse_math": False, "fontfamily": font}
    columns = [*ticks, "(any other)"][: matrix.shape[1]]
    axes.set_xticks(range(len(columns)), columns, rotation=40, ha="right", rotation_mode="anchor", **style)
    axes.set_yticks(range(len(names)), ticks, **style)
    note = "\n(no font draws some names; numbers follow confusion.json, from 0)" if missing else ""
    axes.set(xlabel=f"Predicted{note}", ylabel="True", title=title)
    return figure


def _shortened(name: str) -> str:
    name = " ".join(name.split())
    half = _LONGEST_NAME // 2  # long names often differ only at their ends
    return name if len(name) <= _LONGEST_NAME else f"{name[: half - 1]}…{name[-half:]}"


def _font_for(names: Iterable[str]) -> tuple[list[str], set[str]]:
    """Return installed fonts that between them draw the names, and the characters that none has."""
    from matplotlib import font_manager

    missing, families = {character for name in names for character in name if not character.isspace()}, []
    if not all(map(str.isascii, missing)):  # matplotlib lists the fonts once, and misses those installed since
        for path in set(font_manager.findSystemFonts()) - {font.fname for font in font_manager.fontManager.ttflist}:
            with suppress(OSError, RuntimeError):  # it cannot read every kind
                font_manager.fontManager.addfont(path)
    fonts = sorted(font_manager.fontManager.ttflist, key=lambda font: (font.name != "DejaVu Sans", font.name))
    for font in fonts:
        if missing and font.style == "normal" and not font.name.startswith("Last Resort"):  # which draws only boxes
            try:
                drawn = missing & set(map(chr, font_manager.get_font(font.fname).get_charmap()))
            except (OSError, RuntimeError):  # uninstalled since matplotlib listed it
                continue
            if drawn:
                families.append(font.name)
            missing -= drawn
    return families or ["DejaVu Sans"], missing
