"""Rows on their way to a file. They wait on disk, because the last one may bring a new column or a new type."""

import json
import math
import pickle
from base64 import b64encode
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date, time, timedelta
from decimal import Decimal
from typing import IO, Any

Record = dict[str, Any]

_BATCH_BYTES = 1 << 21
_KEPT = (int, bytes, Decimal, date, time, timedelta, type(None))


class Spool:
    """Takes `rows` once, and gives them any number of times. `file` has no name, so nobody else writes its pickles."""

    def __init__(self, file: IO[bytes], rows: Iterable[Mapping[str, Any]], columns: Sequence[str]) -> None:
        self._file, self.count = file, 0
        seen = dict.fromkeys(columns)
        for row in map(_cell, rows):
            seen |= row
            pickle.dump(row, file)
            self.count += 1
        self.columns = list(seen)

    def __iter__(self) -> Iterator[Record]:
        self._file.seek(0)
        return (pickle.load(self._file) for _ in range(self.count))

    def batches(self) -> Iterator[list[Record]]:
        batch, start = [], 0
        for row in self:
            batch.append(row)
            if self._file.tell() - start > _BATCH_BYTES:
                yield batch
                batch, start = [], self._file.tell()
        if batch:
            yield batch


def as_text(value: Any) -> str:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=as_text)
    if isinstance(value, bytes):
        return b64encode(value).decode()
    return "" if value is None else str(value)


def _cell(value: Any) -> Any:
    """One of the types that every writer knows."""
    if isinstance(value, str):
        if not value.isascii():  # half of a surrogate pair, which JSON can spell, has no form in UTF-8
            return value.encode(errors="backslashreplace").decode()
        return value
    if hasattr(value, "tolist"):  # NumPy's scalars and arrays
        return _cell(value.tolist())
    if isinstance(value, float):
        return None if math.isnan(value) else value
    if isinstance(value, Mapping):
        return {_cell(str(key)): _cell(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_cell, value))
    return value if isinstance(value, _KEPT) else str(value)
