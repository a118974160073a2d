"""Read Parquet and Arrow files in batches. pyarrow is imported on first use."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hf_bert_repro.errors import UserError

from .base import NumberedTable

_BATCH = 256  # rows; few, because a row may be a book


class ParquetTable(NumberedTable):
    format = "parquet"

    def __init__(self, path: Path) -> None:
        super().__init__(str(path))
        with self._opened() as file:
            schema = self._schema(file)
            stored = json.loads((schema.metadata or {}).get(b"huggingface", b"{}"))
            self.class_names = class_names(stored.get("info", {}).get("features", {}))
        self.columns = [name for name in schema.names if not name.startswith("__index_level_")]  # pandas' row index

    def _records(self, columns: list[str]) -> Iterator[dict[str, Any]]:
        with self._opened() as file:
            for batch in self._batches(file, columns):
                yield from batch.to_pylist()

    def _schema(self, file: Any) -> Any:
        return file.schema_arrow

    def _batches(self, file: Any, columns: list[str]) -> Iterator[Any]:
        return file.iter_batches(_BATCH, columns=columns, use_threads=False)

    def _open(self) -> Any:
        from pyarrow import parquet

        # With its default buffers, a whole row group would be held at once.
        return parquet.ParquetFile(self.name, buffer_size=1 << 20, pre_buffer=False)

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        from pyarrow import ArrowException

        try:
            with self._open() as file:
                yield file
        except (ArrowException, OSError, ValueError) as error:
            raise UserError(
                f"{self.name} is not a whole {self.format.title()} file ({cause_of(error)}). Copy or download it again."
            ) from None


class ArrowTable(ParquetTable):
    """A table in a Feather file, or in a stream that `datasets` saved."""

    format = "arrow"

    def _schema(self, file: Any) -> Any:
        return file.schema

    def _batches(self, file: Any, columns: list[str]) -> Iterator[Any]:
        is_stream = not hasattr(file, "get_batch")
        for batch in file if is_stream else map(file.get_batch, range(file.num_record_batches)):
            yield from (batch.select(columns).slice(start, _BATCH) for start in range(0, len(batch), _BATCH))

    def _open(self) -> Any:
        from pyarrow import ipc, memory_map

        file = memory_map(self.name)
        return (ipc.open_file if file.read_at(6, 0) == b"ARROW1" else ipc.open_stream)(file)


def saved_files(folder: Path) -> list[Path]:
    """Return the Arrow files of a folder that `save_to_disk` wrote, without the caches of later steps."""
    if not all((folder / name).is_file() for name in ("state.json", "dataset_info.json")):
        return []
    return sorted(path for path in folder.glob("*.arrow") if not path.name.startswith("cache-"))


def arrow_records(dataset: Any, columns: list[str]) -> Iterator[dict[str, Any]]:
    """Yield the rows of a data set as they are stored, whatever format is set on it."""
    for batch in dataset.with_format("arrow").select_columns(columns).iter(_BATCH):
        yield from batch.to_pylist()


def cause_of(error: Exception) -> str:
    return " ".join(str(error).split())[:400] or type(error).__name__


def class_names(features: dict[str, Any]) -> dict[str, list[str]]:
    """Return the class names of each ClassLabel column, from features in the form that `datasets` stores."""
    found = {}
    for column, feature in features.items():
        while isinstance(feature, list) or "feature" in feature:
            feature = feature[0] if isinstance(feature, list) else feature["feature"]
        if feature.get("_type") == "ClassLabel" and feature.get("names"):
            found[column] = [str(name) for name in feature["names"]]
    return found
