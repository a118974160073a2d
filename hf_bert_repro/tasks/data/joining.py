"""Join predictions to the rows that they were made for."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import count
from pathlib import Path
from typing import Any

from hf_bert_repro.console import notice
from hf_bert_repro.io.tables import Table
from hf_bert_repro.io.tables.names import fold
from hf_bert_repro.tasks.examples import Prediction

Record = Mapping[str, Any]

PREFIX = "predicted_"


def own_table(table: Table | None, examples: int) -> Table | None:
    """Return the table that was read, if each of its rows gave one example. Nested files and files of words do not."""
    return table if table is not None and sum(1 for _ in table) == examples else None


def keeps_nesting(target: Path) -> bool:
    """Return whether the file takes a prediction as it is printed. The others take a head's `cells`."""
    return target.suffix.lower() == ".jsonl"


def join_predictions(
    rows: Iterable[Record], found: Iterable[Prediction], taken: Iterable[str]
) -> Iterator[dict[str, Any]]:
    """Yield each row with its prediction's fields. If any has the name of a `taken` column, all get a prefix."""
    columns, prefix = set(map(fold, taken)), None

    def is_free(prefix: str, names: Iterable[str]) -> bool:
        return columns.isdisjoint(fold(prefix + name) for name in names)

    renamed: dict[str, str] = {}
    for row, prediction in zip(rows, found, strict=True):
        if prefix is None:
            prefix = next(each for each in _prefixes() if is_free(each, prediction))
            if prefix:
                notice(f"The rows have columns of the same names, so the predictions' start with `{prefix}`.")
        for name in prediction.keys() - renamed.keys():  # a field may first appear in a later row
            renamed[name] = next(prefix + each + name for each in _prefixes() if is_free(prefix + each, [name]))
        yield {**row, **{renamed[name]: value for name, value in prediction.items()}}


def with_gaps(table: Table, rows: Iterable[Record]) -> Iterator[Record]:
    """Put back the subheadings and empty rows that reading skipped, so that a sheet's rows line up with the user's."""
    subheadings = iter(table.subheadings)
    for own, row in zip(table, rows, strict=True):
        yield from (next(subheadings, {}) for _ in range(own.where.after_gap))
        yield row


def _prefixes() -> Iterator[str]:
    yield from ("", PREFIX)
    yield from (f"predicted{number}_" for number in count(2))
