"""Write Parquet files. A column has the one type that holds all of its values, or else is text."""

from pathlib import Path
from typing import Any

from .spool import Rows, as_text


def write_parquet(path: Path, spool: Rows) -> None:
    import pyarrow as pa
    from pyarrow import parquet

    types = _find_types(spool)
    schema = pa.schema([(column, types.get(column, pa.string())) for column in spool.columns])
    with parquet.ParquetWriter(path, schema) as writer:
        for batch in spool.batches():
            cells = {column: [_typed(row.get(column), column in types) for row in batch] for column in spool.columns}
            writer.write_table(pa.table(cells, schema))


def _typed(value: object, has_type: bool) -> object:
    return value if has_type or value is None else as_text(value)


def _find_types(spool: Rows) -> dict[str, Any]:
    """Return the Arrow type of each column that has one. A second pass finds values that widening would round."""
    import pyarrow as pa

    types = dict.fromkeys(spool.columns, pa.null())
    for widening in (True, False):
        for batch in spool.batches():
            for column, known in list(types.items()):
                try:
                    found = pa.array([row.get(column) for row in batch], None if widening else known).type
                    both = [pa.schema([(column, each)]) for each in (known, found)]
                    types[column] = pa.unify_schemas(both, promote_options="permissive").field(0).type
                except (pa.ArrowException, OverflowError, TypeError):
                    del types[column]
    return {column: kind for column, kind in types.items() if "struct<>" not in str(kind)}  # Parquet has no such type
