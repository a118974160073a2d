"""CSV and TSV."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from hf_bert_repro.errors import UserError
from hf_bert_repro.io.files import MAX_LINE, TextFile, format_suffix

from .grid import SAMPLE_ROWS, Cells, GridTable, filled, named_header

_SEPARATORS = "\t;,|"
_SAMPLE = 1 << 23  # characters; the first quote mark can come late
_QUOTED_CELL = re.compile(r'"[^"]*(?:""[^"]*)*"')
_EXCEL_HINT = re.compile(r'"?sep=(.)"?')


class DelimitedTable(GridTable):
    def __init__(self, file: TextFile) -> None:
        csv.field_size_limit(max(MAX_LINE, csv.field_size_limit()))  # the default refuses a long article
        self._file = file
        lines = file.head(_SAMPLE)
        hint = _EXCEL_HINT.fullmatch(lines[0])
        self._hinted = hint is not None
        default = "," if format_suffix(file.path) == ".csv" else "\t"
        self._separator = hint[1] if hint else _find_separator(lines[:SAMPLE_ROWS], default)
        self._quoting = self._separator != "\t" or _tabs_are_quoted(lines)
        # Leading spaces are text, and answer offsets count them, unless the first row shows them to be padding.
        first = next((line for line in lines if self._separator in line), "")
        self._padded = first.count(self._separator) == first.count(self._separator + " ") > 0
        self.width_remedy = (
            f"Add the missing cell, or put double quotes around text that holds {self._separator!r} or a line break."
        )
        super().__init__(str(file.path))

    def _grid(self) -> Iterator[tuple[int, Cells]]:
        lines = islice(self._file.lines(), self._hinted, None)
        number = first = 1 + self._hinted
        if not self._quoting:
            yield from enumerate((line.split(self._separator) for line in lines), first)
            return
        reader = _reader(lines, self._separator, strict=True, skipinitialspace=self._padded)
        try:
            for cells in reader:
                yield number, cells
                number = first + reader.line_num
        except csv.Error as error:
            raise UserError(
                f"{self.name}, line {number} has a quoted cell that does not end properly ({error}). Put the whole "
                'cell in double quotes, write each quote inside it as "", and check that the file is not cut short.'
            ) from None

    def describe(self) -> dict[str, Any]:
        return {
            "format": "tsv" if self._separator == "\t" else "csv",
            "encoding": self._file.found_encoding or "utf-8",
            "separator": self._separator,
            "quoting": self._quoting,
            **super().describe(),
        }


def _reader(lines: Iterable[str], separator: str, **options: Any) -> Any:
    return csv.reader((line + "\n" for line in lines), delimiter=separator, **options)


def _widths(rows: Iterable[Cells]) -> Counter[int]:
    return Counter(len(cells) for cells in rows if filled(cells))


def _find_separator(lines: list[str], default: str) -> str:
    """The one between the names in a header that we know. Without such a header, CleverCSV finds it."""
    grids = {separator: list(_reader(lines, separator, skipinitialspace=True)) for separator in _SEPARATORS}
    widths = {each: filled(rows[index]) for each, rows in grids.items() if (index := named_header(rows)) is not None}
    if widths:
        return max(widths, key=lambda each: (widths[each], each == default))

    from clevercsv import Detector

    # It would take any comma in a lone column of prose for a separator, and it refuses NUL.
    counts = {each: _widths(rows) for each, rows in grids.items()}
    candidates = [each for each, c in counts.items() if any(width > 1 and n > c.total() / 2 for width, n in c.items())]
    found = Detector().detect("\n".join(lines[:50])[: 1 << 16].replace("\0", " "), delimiters=candidates or [default])
    return (found and found.delimiter) or next(iter(candidates), default)


def _tabs_are_quoted(lines: list[str]) -> bool:
    """Whether quote marks wrap cells, as Excel and pandas write TSV, or are text, as in GLUE's files.

    CleverCSV is not asked, because on prose it mistakes each for the other, and the rows then change without a word.
    """
    # A program that quotes cells leaves no quote mark bare, but may put a tab or a line break between two.
    if all(_QUOTED_CELL.fullmatch(cell) for line in lines if '"' in line for cell in line.split("\t") if '"' in cell):
        return True
    quoted, plain = _widths(_reader(lines, "\t")), _widths(line.split("\t") for line in lines)
    return quoted.total() - max(quoted.values(), default=0) < plain.total() - max(plain.values())  # the misfits
