"""Read CSV and TSV files."""

import csv
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

from hf_bert_repro.errors import UserError
from hf_bert_repro.io.files import MAX_LINE, TextFile, format_suffix
from hf_bert_repro.io.formula_guard import GUARD, unguard
from hf_bert_repro.io.notices import tell_once

from .dialects import USUAL, Dialect, find_dialect
from .grid import Cells, GridTable

_SAMPLE = 1 << 23  # characters; the first quote mark can come late
_EXCEL_HINT = re.compile(r'"?sep=(.)"?')


class DelimitedTable(GridTable):
    def __init__(self, file: TextFile) -> None:
        self.file = file
        lines = file.head(_SAMPLE)
        self.names_separator = _EXCEL_HINT.fullmatch(lines[0]) is not None
        self._dialect = dialect_of(file, lines)
        separator, quote, escaped, _ = self._dialect
        if quote and len((with_returns := replace(file, keeps_returns=True)).head(1 << 16)) > 1:
            self.file = with_returns
        # Leading spaces are text, and answer offsets count them, unless the first row shows them to be padding.
        first = next((line for line in lines if separator in line), "")
        self._padded = first.count(separator) == first.count(separator + " ") > 0
        self.width_remedy = (
            f"Add the missing cell, or put double quotes around text that holds {separator!r} or a line break."
        )
        oddities = {
            f"{separator!r} between cells": separator not in USUAL and not self.names_separator,
            "single quotes around cells": quote == "'",
            "a backslash before each quote mark in a cell": escaped,
        }
        if odd := " and ".join(what for what, found in oddities.items() if found):
            tell_once(file.path, "an unusual dialect", f"{file.path} is read as having {odd}.")
        super().__init__(str(file.path))

    def _grid(self) -> Iterator[tuple[int, Cells]]:
        for number, cells in self._written_grid():
            yield number, list(map(unguard, cells)) if GUARD in "".join(cells) else cells

    def _written_grid(self) -> Iterator[tuple[int, Cells]]:
        lines = islice(self._lines(), self.names_separator, None)
        number = first = 1 + self.names_separator
        if not self._dialect.quote:
            yield from enumerate(self._dialect.rows(lines), first)
            return
        reader = self._dialect.reader(lines, strict=True, skipinitialspace=self._padded)
        try:
            for cells in reader:
                yield number, cells
                number = first + reader.line_num
        except csv.Error as error:
            if "field limit" in str(error):
                raise UserError(
                    f"{self.name}, line {number} starts a cell longer than the limit of {csv.field_size_limit():,} "
                    "characters. Divide its text among several rows."
                ) from None
            raise UserError(
                f"{self.name}, line {number} has a quoted cell that does not end properly ({error}). Put the whole "
                'cell in double quotes, write each quote inside it as "", and check that the file is not cut short.'
            ) from None

    def _lines(self) -> Iterator[str]:
        """Yield the lines. One that ends in a lone carriage return keeps it, since in a quoted cell it is text."""
        for line in self.file.lines():
            *parts, last = line.split("\r")
            for part in parts:
                yield part + "\r"
            yield last

    def describe(self) -> dict[str, Any]:
        return {
            "format": "tsv" if self._dialect.separator == "\t" else "csv",
            "encoding": self.file.found_encoding or "utf-8",
            "separator": self._dialect.separator,
            "quoting": self._dialect.quote is not None,
            **super().describe(),
        }


def dialect_of(file: TextFile, lines: list[str]) -> Dialect:
    """Return the dialect that the file's first `lines` and its suffix show."""
    csv.field_size_limit(max(MAX_LINE, csv.field_size_limit()))  # the default refuses a long article
    hint = _EXCEL_HINT.fullmatch(lines[0])
    return find_dialect(lines, "," if format_suffix(file.path) == ".csv" else "\t", hint[1] if hint else None)
