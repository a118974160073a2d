"""Tables that arrive as Arrow batches: Parquet files and Hub data sets. Their libraries load on first use."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from hf_bert_repro.errors import UserError
from hf_bert_repro.io.files import digest

from .base import NumberedTable

_BATCH = 256  # rows; few, because a row may be a book


class HubSplit(NamedTuple):
    hub_id: str
    config: str | None
    split: str  # empty where the user named none

    def __str__(self) -> str:
        return ":".join(filter(None, self))


class ParquetTable(NumberedTable):
    format = "parquet"

    def __init__(self, path: Path) -> None:
        super().__init__(str(path))
        with self._opened() as file:
            schema = file.schema_arrow
            stored = json.loads((schema.metadata or {}).get(b"huggingface", b"{}"))
            self.class_names = class_names(stored.get("info", {}).get("features", {}))
        self.columns = [name for name in schema.names if not name.startswith("__index_level_")]  # pandas' row index

    def _records(self, columns: list[str]) -> Iterator[dict[str, Any]]:
        with self._opened() as file:
            for batch in file.iter_batches(_BATCH, columns=columns, use_threads=False):
                yield from batch.to_pylist()

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        from pyarrow import ArrowException, parquet

        try:  # with its default buffers, a whole row group would be held at once
            with parquet.ParquetFile(self.name, buffer_size=1 << 20, pre_buffer=False) as file:
                yield file
        except (ArrowException, OSError, ValueError) as error:
            raise UserError(
                f"{self.name} is not a whole Parquet file ({_cause(error)}). Copy or download it again."
            ) from None


class HubTable(NumberedTable):
    """One split, streamed. `datasets` 4 and later run no code from a data set."""

    format = "hub"

    def __init__(self, origin: HubSplit) -> None:
        import datasets

        hub_id, config, split = origin
        super().__init__(f"{hub_id} ({', '.join(filter(None, [config, split]))})")
        with _asking_hub(self.name):
            builder = datasets.load_dataset_builder(hub_id, config)
            splits = builder.as_streaming_dataset()
            if split not in splits:
                raise UserError(f"{hub_id} has no split {split!r}. It has: {', '.join(map(str, splits))}.")
            self._stream = splits[split]
            features = self._stream.features
            self.columns = list(features or next(iter(self._stream), ()))
            self.class_names = class_names(features.to_dict()) if features else {}
            files = (builder.config.data_files or {}).get(split, [])
        # On the Hub, each file's address holds the commit that it belongs to.
        self.fingerprint = digest([self.name, *map(str, files)])

    def _records(self, columns: list[str]) -> Iterator[dict[str, Any]]:
        with _asking_hub(self.name):
            yield from arrow_records(self._stream, columns)


def arrow_records(dataset: Any, columns: list[str]) -> Iterator[dict[str, Any]]:
    """The rows of a data set as they are stored, whatever format is set on it."""
    for batch in dataset.with_format("arrow").select_columns(columns).iter(_BATCH):
        yield from batch.to_pylist()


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


def class_names(features: dict[str, Any]) -> dict[str, list[str]]:
    """The names behind each ClassLabel column, from features in the form that `datasets` stores."""
    found = {}
    for column, feature in features.items():
        while isinstance(feature, list) or "feature" in feature:
            feature = feature[0] if isinstance(feature, list) else feature["feature"]
        if feature.get("_type") == "ClassLabel" and feature.get("names"):
            found[column] = [str(name) for name in feature["names"]]
    return found
