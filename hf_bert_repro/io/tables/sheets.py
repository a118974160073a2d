"""Choose the sheet of a workbook that holds the data."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from hf_bert_repro.errors import UserError
from hf_bert_repro.io.encoding import NoText
from hf_bert_repro.io.notices import tell_once

from .grid import Cells, filled, named_header
from .names import TEXTUAL, fold

_LEGENDS = {"legend", "key", "codebook", "datadictionary", "readme", "about", "说明", "說明", "图例", "圖例"}
# A sheet with one of these names holds the data only if no other is longer.
_ASIDES = {"notes", "summary", "instructions", "guidelines", "codes", "glossary", "definitions", "lookup", "lists"}


def named_sheet(names: Sequence[str], wanted: str, path: Path) -> str:
    """Return the sheet that --sheet means: by its name in any case or spacing, or by its number from 1."""
    matches = [name for name in names if name == wanted] or [name for name in names if fold(name) == fold(wanted)]
    matches = matches or [name for number, name in enumerate(names, 1) if str(number) == wanted]
    if len(matches) != 1:
        raise UserError(f"{path} has no sheet {wanted!r}. Its sheets are: {', '.join(names)}.")
    return matches[0]


def choose_sheet(samples: Mapping[str, Sequence[Cells]], path: Path) -> str:
    """Return the only sheet with data, given the first rows of each. Legends, notes and totals are not data."""
    if not samples:
        raise NoText(path, "is empty", "Check that it was saved in full.")
    if len(samples) == 1:
        return next(iter(samples))
    sizes = {name: sum(1 for cells in rows if filled(cells)) for name, rows in samples.items()}
    tables = [name for name, rows in samples.items() if _is_table(rows)]
    candidates = [
        name
        for name in tables or samples
        if not any(_explains(samples[name], samples[other]) for other in samples if other != name)
        and fold(name) not in _LEGENDS
        and (fold(name) not in _ASIDES or tables == [name] or sizes[name] == max(sizes.values()))
    ]
    headed = [name for name in candidates if named_header(samples[name]) is not None]
    if len(headed) == 1 and all(sizes[name] < sizes[headed[0]] for name in candidates if name not in headed):
        candidates = headed
    if len(candidates) != 1:
        raise UserError(
            f"{path} has several sheets with data ({', '.join(map(repr, samples))}). "
            "Name the one to read with --sheet, or save it as a file of its own."
        )
    others = ", ".join(repr(name) for name in samples if name != candidates[0])
    tell_once(path, "several sheets", f"{path}: reading the sheet {candidates[0]!r}, not {others}. See --sheet.")
    return candidates[0]


def _is_table(rows: Sequence[Cells]) -> bool:
    return named_header(rows) is not None or sum(filled(cells) > 1 for cells in rows) > 1


def _explains(legend: Sequence[Cells], data: Sequence[Cells]) -> bool:
    """Return whether the first sheet lists, once each, the labels that the second uses many times or as columns."""
    if not TEXTUAL.isdisjoint(map(fold, legend[0])):
        return False
    headings = {fold(cell) for cell in next((cells for cells in data if filled(cells) > 1), [])}
    repeated = [set(column[1:]) for column in _columns(data) if len(set(column[1:])) <= len(column[1:]) / 2]
    for column in _columns(legend):
        listed = set(column)
        if len(listed) == len(column) > 2 and len(legend) < len(data):
            if any(len(labels & listed) > max(1, 0.8 * len(labels)) for labels in repeated):
                return True
            if headings >= set(column[1:]):
                return True
    return False


def _columns(rows: Sequence[Cells]) -> list[list[str]]:
    """Return the filled cells of each column that is not just numbers."""
    columns = ([fold(cell) for cell in cells if cell.strip()] for cells in zip(*rows, strict=True))
    return [column for column in columns if not all(map(str.isdecimal, column[1:]))]
