"""Read rows that the caller holds in memory, without ever importing pandas or `datasets`."""

import hashlib
import json
import re
import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from hf_bert_repro.errors import UserError

from .arrow import arrow_records, class_names
from .base import NumberedTable

_FRAMES = {"DataFrame": "pandas", "Series": "pandas", "Dataset": "datasets"}


def container(data: object) -> str | None:
    """Return the name of the container if `data` is rows in memory, or None. A list counts if it holds mappings."""
    if isinstance(data, list | tuple):
        return "list" if data and isinstance(data[0], Mapping) else None
    frames = (name for name, module in _FRAMES.items() if isinstance(data, getattr(sys.modules.get(module), name, ())))
    return next(frames, None)


class MemoryTable(NumberedTable):
    """A table of the caller's rows, which it never changes. A frame's index is ignored, and rows count from 1."""

    format = "memory"

    def __init__(self, data: Any) -> None:
        if not (kind := container(data)) or not len(data):
            raise UserError(
                f"This {type(data).__name__} holds no rows to read. Give a path, a pandas DataFrame or Series, "
                'a datasets.Dataset, or a list of mappings such as {"text": "..."}.'
            )
        super().__init__(f"{kind} of {len(data):,} {'row' if len(data) == 1 else 'rows'}")
        self.count = len(data)
        if kind == "Dataset":
            keys, self.class_names = data.column_names, class_names(data.features.to_dict())
        elif kind == "list":
            if stray := next((number for number, row in enumerate(data, 1) if not isinstance(row, Mapping)), None):
                raise UserError(f'{self.name}, row {stray} is not a mapping such as {{"text": "..."}}.')
            keys = dict.fromkeys(key for row in data for key in row)
        else:
            data = data.to_frame(data.name if isinstance(data.name, str) else "text") if kind == "Series" else data
            keys = data.columns
        self._kind, self._data, self._keys, self.columns = kind, data, list(keys), list(map(str, keys))
        if twice := [column for column, count in Counter(self.columns).items() if count > 1]:
            raise UserError(f"{self.name} has two columns named {twice[0]!r}. Rename or remove one of them.")

    def __str__(self) -> str:
        return self.name

    @cached_property
    def fingerprint(self) -> str:
        """Return a digest of the content, which is the same in every process and for every kind of container."""
        digest = hashlib.sha256(json.dumps([self.columns, self.class_names]).encode())
        for record in self._records(self.columns):
            text = json.dumps(
                [*record.values()], sort_keys=True, default=lambda cell: re.sub(r" at 0x\w+", "", str(cell))
            )
            digest.update(text.encode())
        return digest.hexdigest()

    def _records(self, columns: list[str]) -> Iterator[dict[str, Any]]:
        keys = [self._keys[self.columns.index(column)] for column in columns]
        if self._kind in ("DataFrame", "Series"):
            rows: Iterator[Any] = zip(*(self._data[key] for key in keys), strict=True)
        else:
            records = arrow_records(self._data, keys) if self._kind == "Dataset" else self._data
            rows = ([record.get(key) for key in keys] for record in records)
        return (dict(zip(columns, map(_plain, cells), strict=True)) for cells in rows)


def _plain(value: Any) -> Any:
    """Return a cell in the types that JSON would have given it."""
    if hasattr(value, "tolist"):  # numpy's scalars and arrays, and tensors
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return list(map(_plain, value if isinstance(value, Sequence) else sorted(value, key=str)))
    return None if is_missing(value) else value


def is_missing(value: object) -> bool:
    """Return whether the value is None, NaN, or one of pandas' missing values."""
    return value != value if isinstance(value, float) else type(value).__name__ in ("NoneType", "NAType", "NaTType")
