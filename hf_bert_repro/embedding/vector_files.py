"""Write vectors a text at a time, so that memory stays flat for any number of texts."""

import json
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import IO

import numpy as np

from hf_bert_repro.tasks.examples import Prediction

ROWS_FILE, OFFSETS_FILE = ".rows.jsonl", ".offsets.npy"  # the endings of the files that go with a .npy

_GROUP_VALUES = 2_000_000  # numbers and characters in one of Parquet's row groups


def whole_texts(parts: Iterable[Prediction]) -> Iterator[Prediction]:
    """Join what a `FeatureHead` gave for the parts of each text. A part also has its `id`, `text` and `start`."""
    own: list[Prediction] = []
    for part in parts:
        if own and not part["start"]:
            yield _joined(own)
            own = []
        own.append(part)
    if own:
        yield _joined(own)


def _joined(parts: list[Prediction]) -> Prediction:
    first, vectors = parts[0], np.concatenate([part["vectors"] for part in parts])
    row = ({} if first["id"] is None else {"id": first["id"]}) | {"text": "".join(part["text"] for part in parts)}
    row |= first.get("passage", {})
    if "weight" in first:
        return row | {"vector": np.average(vectors, 0, [part["weight"] for part in parts]).astype(np.float32)}
    lists = {name: [value for part in parts for value in part[name]] for name in ("tokens", "offsets")}
    return row | lists | {"vectors": vectors}


def _write_npy(path: Path, features: Iterator[Prediction], width: int, by_token: bool) -> None:
    """A writer of one float32 matrix, with the rest of each row in a file beside it.

    With a vector for each token, it also writes which rows belong to each text.
    """

    def write_header(file: IO[bytes], rows: int) -> None:
        # NumPy pads a header so that its first dimension can grow in place.
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": (rows, width)})

    sizes = []
    with path.open("wb") as file, path.with_suffix(ROWS_FILE).open("w", encoding="utf-8") as rows:
        write_header(file, 0)
        for feature in features:
            vectors = feature.pop("vectors") if by_token else feature.pop("vector")[None]
            file.write(vectors.astype("<f4").tobytes())
            rows.write(json.dumps(feature, ensure_ascii=False) + "\n")
            sizes.append(len(vectors))
        file.seek(0)
        write_header(file, sum(sizes))
    if by_token:
        np.save(path.with_suffix(OFFSETS_FILE), np.cumsum([0, *sizes]))


def _write_parquet(path: Path, features: Iterator[Prediction], width: int, by_token: bool) -> None:
    import pyarrow as pa
    from pyarrow.parquet import ParquetWriter

    vector = pa.list_(pa.float32(), width)
    tokens = {"tokens": pa.list_(pa.string()), "offsets": pa.list_(pa.list_(pa.int32())), "vectors": pa.list_(vector)}
    fields = {"id": pa.string(), "text": pa.string()}
    first = list(islice(features, 1))
    if first and "file" in first[0]:
        fields |= {"file": pa.string(), "start": pa.int64(), "end": pa.int64(), "page": pa.int32()}
    schema = pa.schema(fields | (tokens if by_token else {"vector": vector}))
    with ParquetWriter(path, schema) as writer:
        group, size = [], 0
        for row in chain(first, features):
            group.append(row | {"vectors": list(row["vectors"])} if by_token else row)
            size += len(row["text"]) + (row["vectors"].size if by_token else width)
            if size >= _GROUP_VALUES:
                writer.write_table(pa.Table.from_pylist(group, schema))
                group, size = [], 0
        if group:
            writer.write_table(pa.Table.from_pylist(group, schema))


def _write_jsonl(path: Path, features: Iterator[Prediction], width: int, by_token: bool) -> None:
    name = "vectors" if by_token else "vector"
    with path.open("w", encoding="utf-8") as file:
        for feature in features:
            values = feature[name].astype(np.float64).round(7).tolist()
            file.write(json.dumps(feature | {name: values}, ensure_ascii=False) + "\n")


WRITERS: dict[str, Callable[[Path, Iterator[Prediction], int, bool], None]] = {
    ".npy": _write_npy,
    ".parquet": _write_parquet,
    ".jsonl": _write_jsonl,
}


def files_beside(path: Path, *, by_token: bool) -> list[Path]:
    """Return the other files that are written with this one."""
    if path.suffix.lower() != ".npy":
        return []
    return [path.with_suffix(ending) for ending in ((ROWS_FILE, OFFSETS_FILE) if by_token else (ROWS_FILE,))]
