"""Tables that arrive as Arrow batches: Parquet files and Hub data sets. Their libraries load on first use."""

import hashlib
import json
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from hf_bert_repro.errors import UserError
from hf_bert_repro.io.files import format_suffix
from hf_bert_repro.locate import StrPath, could_be_hub_id

from .base import Row, Table

_BATCH = 256  # rows; few, because a row may be a book
_FILE_SUFFIXES = {".txt", ".md", ".csv", ".tsv", ".json", ".jsonl", ".parquet", ".xlsx", ".conll"}


class ArrowTable(Table):
    @abstractmethod
    def _batches(self, columns: list[str]) -> Iterator[Any]: ...

    @abstractmethod
    def _explained(self) -> AbstractContextManager[None]:
        """Turn the library's failures into messages."""

    def __iter__(self) -> Iterator[Row]:
        return self._rows(self.columns)

    def cells(self, column: str) -> Iterator[tuple[str, Any]]:
        return ((row.where, row.values[column]) for row in self._rows([column]))

    def _rows(self, columns: list[str]) -> Iterator[Row]:
        with self._explained():
            records = (values for batch in self._batches(columns) for values in batch.to_pylist())
            for number, values in enumerate(records, 1):
                yield Row(f"{self.name}, row {number}", values)


class ParquetTable(ArrowTable):
    def __init__(self, path: Path) -> None:
        super().__init__(str(path))
        with self._explained(), self._open() as file:
            schema = file.schema_arrow
            stored = json.loads((schema.metadata or {}).get(b"huggingface", b"{}"))
            self.class_names = _class_names(stored.get("info", {}).get("features", {}))
        self.columns = [name for name in schema.names if not name.startswith("__index_level_")]  # pandas' row index

    def describe(self) -> dict[str, Any]:
        return {"format": "parquet"}

    def _open(self) -> Any:
        from pyarrow.parquet import ParquetFile

        return ParquetFile(self.name, buffer_size=1 << 20, pre_buffer=False)  # or a whole row group is held at once

    def _batches(self, columns: list[str]) -> Iterator[Any]:
        with self._open() as file:
            yield from file.iter_batches(_BATCH, columns=columns, use_threads=False)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        from pyarrow import ArrowException

        try:
            yield
        except (ArrowException, OSError, ValueError) as error:
            raise UserError(
                f"{self.name} is not a whole Parquet file ({_cause(error)}). Copy or download it again."
            ) from None


class HubTable(ArrowTable):
    """One split, streamed. `datasets` 4 and later run no code from a data set."""

    def __init__(self, hub_id: str, config: str | None, split: str) -> None:
        import datasets

        super().__init__(f"{hub_id} ({', '.join(filter(None, [config, split]))})")
        with self._explained():
            builder = datasets.load_dataset_builder(hub_id, config)
            splits = builder.as_streaming_dataset()
            if split not in splits:
                raise UserError(f"{hub_id} has no split {split!r}. It has: {', '.join(map(str, splits))}.")
            self._stream = splits[split]
            features = self._stream.features
            self.columns = list(features or next(iter(self._stream), ()))
            self.class_names = _class_names(features.to_dict()) if features else {}
            files = (builder.config.data_files or {}).get(split, [])
        # On the Hub, each file's address holds the commit that it belongs to.
        self.fingerprint = hashlib.sha256(json.dumps([self.name, *map(str, files)]).encode()).hexdigest()

    def describe(self) -> dict[str, Any]:
        return {"format": "hub"}

    def _batches(self, columns: list[str]) -> Iterator[Any]:
        return self._stream.select_columns(columns).with_format("arrow").iter(_BATCH)

    def _explained(self) -> AbstractContextManager[None]:
        return _asking_hub(self.name)


def parse_hub_name(name: StrPath) -> tuple[str, str | None, str | None]:
    """The parts of `owner/name[:config[:split]]`, for a name that is not on disk. A mistyped path is refused."""
    hub_id, config, split, *_ = *str(name).split(":", 2), "", ""
    is_hub_id = isinstance(name, str) and "/" in hub_id and could_be_hub_id(hub_id)
    if not is_hub_id or format_suffix(Path(hub_id)) in _FILE_SUFFIXES:
        raise UserError(f"There is no file or folder {name}. Check the path, or name a Hub data set as owner/name.")
    return hub_id, config or None, split or None


def hub_splits(hub_id: str, config: str | None) -> list[str]:
    import datasets

    with _asking_hub(hub_id):
        return datasets.get_dataset_split_names(hub_id, config)


@contextmanager
def _asking_hub(name: str) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # from datasets, the Hub client, fsspec, Arrow or an HTTP library
        if str(error).startswith("Config name is missing"):
            choices = _cause(error).partition("Example")[0]
            raise UserError(f"{name}: {choices}Name it as owner/name:config.") from None
        raise UserError(
            f"{name} is not on disk, and could not be read from the Hub as a data set ({_cause(error)}). "
            "Check the name and the connection; for a private data set, run `hf auth login`."
        ) from error


def _cause(error: Exception) -> str:
    return " ".join(str(error).split())[:400] or type(error).__name__


def _class_names(features: dict[str, Any]) -> dict[str, list[str]]:
    """The names behind each ClassLabel column, from features in the form that `datasets` stores."""
    found = {}
    for column, feature in features.items():
        while isinstance(feature, list) or "feature" in feature:
            feature = feature[0] if isinstance(feature, list) else feature["feature"]
        if feature.get("_type") == "ClassLabel" and feature.get("names"):
            found[column] = [str(name) for name in feature["names"]]
    return found
