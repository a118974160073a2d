"""Write CSV and TSV files that Excel opens as it opened the input, and in which it runs nothing."""

import codecs
import csv
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Self

from hf_bert_repro.io.files import format_suffix
from hf_bert_repro.io.formula_guard import guard
from hf_bert_repro.io.tables.delimited import DelimitedTable
from hf_bert_repro.io.tables.dialects import USUAL
from hf_bert_repro.io.tables.grid import SAMPLE_ROWS
from hf_bert_repro.io.tables.numbers import possible_values

from .spool import Rows, as_text


@dataclass(frozen=True)
class DelimitedWriter:
    separator: str
    encoding: str | None = None  # None is UTF-8, with a byte-order mark unless every cell is ASCII
    names_separator: bool = False  # whether the first line is Excel's `sep=;`
    decimal_mark: str = "."
    title: tuple[list[str], ...] = ()  # rows to write above the header

    def like(self, table: DelimitedTable) -> Self:
        """Return a writer with the conventions of `table`, unless the output's name asks for the other format."""
        facts = table.describe()
        separator, encoding = facts["separator"], None
        is_tsv_input = separator == "\t" and format_suffix(table.file.path) != ".csv"
        if separator not in USUAL or is_tsv_input != (self.separator == "\t"):
            return self
        # After a `sep=` line Excel ignores UTF-8's mark, so a file that had a code page cannot become UTF-8.
        if facts["encoding"].startswith("utf-16") or (table.names_separator and facts["encoding"] != "utf-8"):
            encoding = "utf-16"
        elif next(table.file.chunks(unpack=True)).startswith(codecs.BOM_UTF8):
            encoding = "utf-8-sig"
        decimal_mark = "," if separator != "," and _has_decimal_commas(table) else "."
        return type(self)(separator, encoding, table.names_separator, decimal_mark)

    def __call__(self, path: Path, rows: Rows) -> None:
        with path.open("w", encoding=self.encoding or self._unmarked_if_ascii(rows), newline="") as file:
            if self.names_separator:
                file.write(f"sep={self.separator}\r\n")
            writer = csv.writer(file, delimiter=self.separator)
            writer.writerows(map(self._cell, cells) for cells in (*self.title, rows.columns))
            writer.writerows([self._cell(row.get(column)) for column in rows.columns] for row in rows)

    def _cell(self, value: object) -> str:
        text = as_text(value)
        return guard(text.replace(".", self.decimal_mark) if isinstance(value, float) else text)

    def _unmarked_if_ascii(self, rows: Rows) -> str:
        """Return the encoding. Excel takes UTF-8 without the mark for a code page, and ASCII is the same in all."""
        values = chain(*self.title, rows.columns, (value for row in rows for value in row.values()))
        return "utf-8" if all(self._cell(value).isascii() for value in values) else "utf-8-sig"


def _has_decimal_commas(table: DelimitedTable) -> bool:
    """Return whether more cells are numbers only with a decimal comma, as 4,50 is, than only with a point."""
    cells = (cell for row in islice(table, SAMPLE_ROWS) for cell in row.values.values())
    readings = [list(possible_values(cell)) for cell in cells if len(cell) < 30]
    return readings.count([","]) > readings.count(["."])
