"""Read JSON Lines, JSON arrays, and the other shapes in which programs save a table as JSON."""

import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from hf_bert_repro.errors import UserError
from hf_bert_repro.io import json_text
from hf_bert_repro.io.encoding import NoText
from hf_bert_repro.io.files import TextFile, format_suffix
from hf_bert_repro.io.notices import tell_once
from hf_bert_repro.io.places import Place

from .base import Row, Table
from .names import COMMON, fold

_SAMPLE_ROWS = 1000
_WRAPPERS = {"data", "rows", "records", "items", "examples", "results"}
_ARRAY_LINES = re.compile(r'\s*\[ *["\d-].*\],? *\n\s*\[')  # each is a row, where a lone array would be the table

_Record = tuple[Place, int | None, Any]  # where it stands, its line if it is alone on one, and its value


class JsonTable(Table):
    """The columns are the keys of the first 1,000 records. A record that lacks one holds None there.

    A record may also be an array of cells. The columns then go by number, unless the first array names them.
    """

    def __init__(self, file: TextFile, columns: list[str] | None = None) -> None:
        super().__init__(str(file.path))
        self.file = file
        self.line_delimited = False  # known once the first records have been read
        self._nulls = 0
        self._is_lines = format_suffix(file.path) in (".jsonl", ".ndjson")
        self._open_arrays = not _ARRAY_LINES.match("\n".join(file.head(1 << 20)))
        self.columns = columns or self._find_columns()

    def __iter__(self) -> Iterator[Row]:
        blank = dict.fromkeys(self.columns)
        by_fold = {fold(column): column for column in self.columns}
        for where, record in self._records():
            if record.keys() != blank.keys():
                record = blank | {key if key in blank else by_fold.get(fold(key), key): v for key, v in record.items()}
            yield Row(where, record)

    def describe(self) -> dict[str, Any]:
        facts = {"format": "jsonl" if self.line_delimited else "json", "encoding": self.file.found_encoding or "utf-8"}
        return facts | ({"rows_skipped": {"empty": self._nulls}} if self._nulls else {})

    def _find_columns(self) -> list[str]:
        columns: dict[str, str] = {}
        for _, record in islice(self._records(), _SAMPLE_ROWS):
            # Another spelling of an earlier key is the same column, unless one record holds both.
            columns |= {
                key: fold(key)
                for key in record
                if key not in columns and not any(f == fold(key) and c not in record for c, f in columns.items())
            }
            if len(columns) > 1000:
                raise NoText(self.name, "has over 1,000 different keys", "Save it as JSON Lines, a record a line.")
        if not columns:
            raise NoText(self.name, "holds no records", "Check that it was saved in full.")
        return list(columns)

    def _records(self) -> Iterator[tuple[Place, dict[str, Any]]]:
        blocks = self.file.blocks()
        if self._is_lines:
            blocks = json_text.checked_lines(self.file.blocks_of_lines(), self.name, self.file.first_line)
        values = json_text.records(blocks, self.name, self.file.first_line, open_arrays=self._open_arrays)
        first = list(islice(values, 2))
        lines = [line for _, line, _ in first if line]
        self.line_delimited = len(lines) == 2 and lines[1] == lines[0] + 1 and self._open_arrays
        alone = len(first) == len(lines) == 1 and self.file.end is None
        if alone and not self._is_lines and (rows := _unwrap(first[0][2])):
            first = [(Place(f"{self.name}, record {number}"), None, row) for number, row in enumerate(rows, 1)]
        names, values = None, self._without_nulls(chain(first, values))
        first = list(islice(values, 1))
        if first and isinstance(cells := first[0][2], list):
            self.has_header = all(isinstance(cell, str) for cell in cells) and len(COMMON & {*map(fold, cells)}) > 1
            names = first.pop(0)[2] if self.has_header else [str(place) for place in range(1, len(cells) + 1)]
        for where, _, value in chain(first, values):
            if names:
                if not isinstance(value, list) or len(value) != len(names):
                    raise UserError(f"{where} is not an array of {len(names)} cells, as the first record is.")
                value = dict(zip(names, value, strict=True))
            elif isinstance(value, str):
                value = {"text": value}
            if not isinstance(value, dict):
                raise UserError(f'{where} is not a JSON object. Each record should look like {{"text": "..."}}.')
            yield where, value

    def _without_nulls(self, records: Iterator[_Record]) -> Iterator[_Record]:
        """Skip and count each null, which annotation tools write for a text that was passed over."""
        nulls = []
        for record in records:
            if record[2] is None:
                nulls.append(record[0])
            else:
                yield record
        self._nulls = len(nulls)
        if nulls:
            message = f"Records that are null, which are skipped: {len(nulls):,}. The first is at {nulls[0]}."
            tell_once(self.name, "null records", message)


def _unwrap(value: Any) -> list[Any] | None:
    """Return the rows inside an object that stands for a whole table, or None if it is one record."""
    if not isinstance(value, dict) or not value:
        return None
    parts = list(value.values())
    names, data = value.get("columns"), value.get("data")
    if isinstance(names, list) and isinstance(data, list):  # pandas' "split"
        fits = all(isinstance(row, list) and len(row) == len(names) for row in data)
        return [dict(zip(map(str, names), row, strict=True)) for row in data] if fits else None
    lists = {key: part for key, part in value.items() if isinstance(part, list) and part}
    for key, part in lists.items():
        first: Any = next((each for each in part if each is not None), None)
        if (len(value) == 1 or fold(key) in _WRAPPERS) and type(first) is dict:
            return part
        # Arrays of a text and its labels. One record's own list of lists holds offsets or words instead.
        is_row = type(first) is list and len(first) > 1 and type(first[0]) is str
        if is_row and (len(value) == 1 or fold(key) in _WRAPPERS or type(first[1]) is dict):
            return part
    if all(isinstance(part, dict) for part in parts):
        if all(key.isdigit() for key in parts[0]):  # pandas' default: {column: {index: cell}}
            indices = dict.fromkeys(chain.from_iterable(parts))
            return [{column: cells.get(index) for column, cells in value.items()} for index in indices]
        return parts  # {id: record}
    tagged_sentence = any(fold(key) in ("tokens", "words") and type(part[0]) is str for key, part in lists.items())
    if all(isinstance(part, list) and len(part) == len(parts[0]) for part in parts) and not tagged_sentence:
        return [dict(zip(value, cells, strict=True)) for cells in zip(*parts, strict=True)]
    return None
