"""Hold rows on disk before they are written, because the last one may bring a new column or a new type."""

import json
import math
import pickle
from base64 import b64encode
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date, time, timedelta
from decimal import Decimal
from typing import IO, Any, Generic, TypeVar

from hf_bert_repro.io.tables.memory import is_missing

T = TypeVar("T")
Record = dict[str, Any]

_BATCH_BYTES = 1 << 21
_KEPT = (int, bytes, Decimal, date, time, timedelta, type(None))


class Spool(Generic[T]):
    """A file that stores `items`, from which they can be read many times, one pass at a time.

    The file must have no name, so that nobody else can write the pickles that are read from it.
    """

    def __init__(self, file: IO[bytes], items: Iterable[T]) -> None:
        self._file, self.count = file, 0
        for item in items:
            pickle.dump(item, file)
            self.count += 1
        self.size = file.tell()  # in bytes

    def __iter__(self) -> Iterator[T]:
        self._file.seek(0)
        return (pickle.load(self._file) for _ in range(self.count))


class Rows(Spool[Record]):
    def __init__(self, file: IO[bytes], rows: Iterable[Mapping[str, Any]], columns: Sequence[str]) -> None:
        seen = dict.fromkeys(columns)

        def noted(row: Record) -> Record:
            seen.update(row)
            return row

        super().__init__(file, map(noted, map(as_cell, rows)))
        self.columns = list(seen)

    def batches(self) -> Iterator[list[Record]]:
        batch, start = [], 0
        for row in self:
            batch.append(row)
            if self._file.tell() - start > _BATCH_BYTES:
                yield batch
                batch, start = [], self._file.tell()
        if batch:
            yield batch


def as_text(value: object) -> str:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=as_text)
    if isinstance(value, bytes):
        return b64encode(value).decode()
    return "" if value is None else str(value)


def as_cell(value: Any) -> Any:
    """Return the value as one of the types that every writer knows."""
    if isinstance(value, str):
        if not value.isascii():  # half of a surrogate pair, which JSON can spell, has no form in UTF-8
            return value.encode(errors="backslashreplace").decode()
        return value
    if isinstance(value, float):
        return None if math.isnan(value) else float(value)
    if hasattr(value, "tolist"):  # NumPy's scalars and arrays
        return as_cell(value.tolist())
    if isinstance(value, Mapping):
        return {as_cell(str(key)): as_cell(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(as_cell, value))
    if is_missing(value):
        return None
    return value if isinstance(value, _KEPT) else str(value)
