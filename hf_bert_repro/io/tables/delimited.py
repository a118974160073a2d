"""CSV and TSV, with the separator and the meaning of quote marks worked out from the file."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from hf_bert_repro.errors import UserError
from hf_bert_repro.io.files import MAX_LINE, TextFile, format_suffix

from .grid import SAMPLE_ROWS, Cells, GridTable, filled, named_header

_SEPARATORS = "\t;,|"  # a tie goes to the earlier, which is rarer in prose and in numbers
_SAMPLE = 1 << 20  # characters
_QUOTE_SAMPLE = 1 << 23
_QUOTED_CELL = re.compile(r'"[^"]*(?:""[^"]*)*"')
_EXCEL_HINT = re.compile(r'"?sep=(.)"?')


class DelimitedTable(GridTable):
    def __init__(self, file: TextFile) -> None:
        csv.field_size_limit(max(MAX_LINE, csv.field_size_limit()))  # the default refuses a long article
        self._file = file
        lines = file.head(_SAMPLE)[:SAMPLE_ROWS]
        hint = _EXCEL_HINT.fullmatch(lines[0])
        self._hinted = hint is not None
        default = "," if format_suffix(file.path) == ".csv" else "\t"
        self._separator = hint[1] if hint else _find_separator(lines, default)
        self._quoting = self._separator != "\t" or _tabs_are_quoted(file.head(_QUOTE_SAMPLE))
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


def _find_separator(lines: list[str], default: str) -> str:
    """The separator that gives a recognisable header, and the same number of cells in most rows."""

    def score(separator: str, rows: list[Cells]) -> float:
        index = named_header(rows)
        widths = Counter(len(cells) for cells in rows[index or 0 :] if filled(cells))
        if not widths:
            return 2  # nothing but this separator
        width = widths.most_common(1)[0][0] if index is None else len(rows[index])
        share = widths[width] / widths.total()
        if width == 1 or (index is None and share <= 0.5):
            return 0.1 * (separator == default) + (index is not None)
        return share + 2 * (index is not None)

    def best_score(separator: str) -> float:
        quoted = score(separator, list(_reader(lines, separator, skipinitialspace=True)))
        return max(quoted, score(separator, [line.split("\t") for line in lines])) if separator == "\t" else quoted

    return max(_SEPARATORS, key=best_score)


def _tabs_are_quoted(lines: list[str]) -> bool:
    """Whether quote marks wrap cells, as Excel and pandas write TSV, or are text, as in GLUE's files."""
    if not any('"' in line for line in lines):
        return True
    plain = [line.split("\t") for line in lines if line.strip()]
    index = named_header(plain[:SAMPLE_ROWS])
    width = Counter(map(len, plain)).most_common(1)[0][0] if index is None else len(plain[index])
    misfits_as_text = sum(len(cells) != width for cells in plain)

    reader, done, widths = _reader(lines, "\t", strict=True), 0, Counter[int]()
    while True:
        try:
            cells = next(reader)
        except StopIteration:
            break
        except csv.Error:
            cells = []
        if filled(cells):
            widths[len(cells)] += sum(1 for line in lines[done : reader.line_num] if line.strip())
        done = reader.line_num
    fitting = widths[width] if index is not None else max(widths.values(), default=0)
    misfits_as_quoted = len(plain) - fitting
    if misfits_as_text != misfits_as_quoted:
        return misfits_as_quoted < misfits_as_text
    # Both readings fit. A program that quotes cells would have left no quote mark bare.
    return all(_QUOTED_CELL.fullmatch(cell) for cells in plain for cell in cells if '"' in cell)
