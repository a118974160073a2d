"""Find how a text file divides its lines into cells: the separator, and the way that cells are quoted.

CleverCSV finds the separator where no known column name shows it. It is not asked about quote marks. It is too slow for
more than the first lines, while the first quote mark can come after thousands, and it takes those in prose for quoting.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from .grid import SAMPLE_ROWS, Cells, filled, named_header

if TYPE_CHECKING:
    from _csv import Reader

USUAL = ("\t", ";", ",", "|")
_QUOTED_CELL = re.compile(r'"[^"]*(?:""[^"]*)*"')
_SYMBOLS = re.compile(r"[@#^~|:!_+$=]{2,}|[@#^~]")  # these can stand in for a separator, as in @, ||| or _!_


class Dialect(NamedTuple):
    separator: str
    quote: str | None = '"'  # None where quote marks are text
    escaped: bool = False  # whether a quote mark in a cell follows a backslash, instead of being doubled
    label_at: int | None = None  # 0 or -1, where a line is one label and a text that may hold the separator

    def reader(self, lines: Iterable[str], *, strict: bool = False, skipinitialspace: bool = False) -> "Reader":
        if self.escaped:  # any other backslash, as in C:\new, is text
            lone = re.compile(rf"(\\[\\{self.quote}{re.escape(self.separator)}])|\\")
            lines = (lone.sub(lambda match: match[1] or "\\\\", line) for line in lines)
        return csv.reader(
            (line if line.endswith("\r") else line + "\n" for line in lines),
            delimiter=self.separator,
            quotechar=self.quote,
            escapechar="\\" if self.escaped else None,
            strict=strict,
            skipinitialspace=skipinitialspace,
        )

    def rows(self, lines: Iterable[str], *, skipinitialspace: bool = False) -> Iterator[Cells]:
        if self.quote:
            return self.reader(lines, skipinitialspace=skipinitialspace)
        most = -1 if self.label_at is None else 1
        return ((line.rsplit if self.label_at else line.split)(self.separator, most) for line in lines)


def find_dialect(lines: list[str], default: str, separator: str | None = None) -> Dialect:
    """Return the dialect of these lines. `default` is the separator that the file's suffix suggests."""
    sample = lines[:SAMPLE_ROWS]
    if separator is None:
        grids = {each: list(Dialect(each).rows(sample, skipinitialspace=True)) for each in USUAL}
        widths = {each: filled(rows[at]) for each, rows in grids.items() if (at := named_header(rows)) is not None}
        if widths:
            separator = max(widths, key=lambda each: (widths[each], each == default))
        else:
            separator = _detected_separator(sample, grids, default)
        if widths.get(separator, 1) == 1 and (unusual := _label_separator(sample, separator, grids[separator])):
            return unusual
    if separator == "\t":
        return Dialect(separator, '"' if _tabs_are_quoted(lines) else None)
    return _quoting(lines, separator)


def are_labels(cells: Cells) -> bool:
    """Return whether the cells look like labels: they are short and not all alike, but some come again."""
    return 1 < len(set(cells)) < len(cells) and all(0 < len(cell.split()) <= 3 for cell in cells)


def _widths(rows: Iterable[Cells]) -> Counter[int]:
    return Counter(len(cells) for cells in rows if filled(cells))


def _detected_separator(lines: list[str], grids: dict[str, list[Cells]], default: str) -> str:
    """Return CleverCSV's choice among the separators that divide most rows alike."""
    from clevercsv import Detector

    # Given every separator, it would take a comma in a lone column of prose for one. It refuses NUL.
    counts = {each: _widths(rows) for each, rows in grids.items()}
    candidates = [each for each, c in counts.items() if any(width > 1 and n > c.total() / 2 for width, n in c.items())]
    found = Detector().detect("\n".join(lines[:50])[: 1 << 16].replace("\0", " "), delimiters=candidates or [default])
    return found.delimiter if found and found.delimiter else next(iter(candidates), default)


def _label_separator(lines: list[str], usual: str, usual_rows: list[Cells]) -> Dialect | None:
    """Return a dialect if some symbols set a label apart on every line, as the @ of Financial PhraseBank does."""
    lines, widths = [line for line in lines if line.strip()], _widths(usual_rows)
    for symbols in dict.fromkeys(_SYMBOLS.findall(lines[0][:10_000] + " " + lines[0][-100:]) if lines else ()):
        counts = {line.count(symbols) for line in lines}
        if 0 in counts:
            continue
        for side in (-1, 0):
            dialect = Dialect(symbols, None, label_at=None if len(counts) == 1 else side)
            labels = [cells[side] for cells in dialect.rows(lines)]
            # A file that the usual separator divides has such symbols in a column: FOOD#PRICE, or an address.
            ends = [line.split(usual)[side] for line in lines]
            divided = usual not in symbols and min(widths) > 1 and (len(widths) == 1 or are_labels(ends))
            in_a_cell = divided and sum(len(end.split()) <= 3 for end in ends) > len(ends) / 2
            sorted_by_label = len(lines) > 100 and len(set(labels)) == 1 and labels[0].strip().isalnum()
            if not in_a_cell and (are_labels(labels) or sorted_by_label) and not any(usual in each for each in labels):
                return dialect._replace(label_at=side) if counts == {1} else dialect
    return None


def _quoting(lines: list[str], separator: str) -> Dialect:
    """Return RFC 4180's quoting, unless the file shows single quotes or backslashes and its rows fit those better."""
    edge = rf"(?:^|{re.escape(separator)} ?)"
    wrapped = re.compile(rf"{edge}'.*'(?:{re.escape(separator)}|$)")
    single = sum(1 for line in lines[:10_000] if "'" in line and wrapped.search(line[:2000] + line[-2000:]))
    quotes = ['"', "'"] if single else ['"']
    if single > 0.9 * min(len(lines), 10_000) and not any(re.search(f'{edge}"', line) for line in lines[:100]):
        quotes.reverse()  # every row has them, so they are not text, even where no cell needs them
    dialects = [
        Dialect(separator, quote, escaped)
        for quote in quotes
        for escaped in (False, True)
        if not escaped or any(f"\\{quote}" in line for line in lines)
    ]
    return min(dialects, key=lambda dialect: _misfits(dialect, lines)) if len(dialects) > 1 else dialects[0]


def _misfits(dialect: Dialect, lines: list[str]) -> int:
    """Count the rows of an odd width, and the lines from the first one that cannot be read."""
    reader, widths, read = dialect.reader(lines, strict=True, skipinitialspace=True), Counter[int](), 0
    with suppress(csv.Error):
        for cells in reader:
            widths[len(cells)] += bool(cells)
            read = reader.line_num
    return widths.total() - max(widths.values(), default=0) + len(lines) - read


def _tabs_are_quoted(lines: list[str]) -> bool:
    """Return whether quote marks wrap cells, as Excel and pandas write TSV. In GLUE's files they are text."""
    # A program that quotes cells leaves no quote mark bare, but may put a tab or a line break between two.
    if all(_QUOTED_CELL.fullmatch(cell) for line in lines if '"' in line for cell in line.split("\t") if '"' in cell):
        return True
    quoted, plain = (_widths(Dialect("\t", quote).rows(lines)) for quote in ('"', None))
    return quoted.total() - max(quoted.values(), default=0) < plain.total() - max(plain.values())  # the misfits
