"""Read labels that have a column each, in which a row has a mark: x, a tick, 1 or 0, Yes or No."""

from collections.abc import Callable, Sequence
from typing import Any

from hf_bert_repro.errors import UserError
from hf_bert_repro.io.tables import Row, Table
from hf_bert_repro.io.tables.base import is_filled

_TICKS = {*"✓✔☑✅√"}
_CROSSES = {*"x×✗✘☒❌"}
_YES = {"1", "1.0", "true", "yes", "y", "checked", "ja", "oui", "sí", "wahr", "vrai", *"是●•*ｘ", *_TICKS}
_NO = {"0", "0.0", "false", "no", "n", "unchecked", "nein", "non", "falsch", "faux", *"否☐-–"}


def _spelling(cell: Any) -> str:
    return str(cell).strip().casefold().removesuffix("\ufe0f")


def is_mark(cell: Any) -> bool:
    return any(_spelling(cell) in marks for marks in (_YES, _NO, _CROSSES))


def holds_marks(table: Table, column: str) -> bool:
    return all(map(is_mark, table.filled(column)))


def marks_every_row(table: Table, column: str) -> bool:
    """Return whether no row lacks the mark, as in a column that says that each row was checked."""
    return len(table.filled(column)) > 9 and all(_spelling(cell) in _YES for _, cell in table.cells(column))


def read_marks(table: Table, columns: Sequence[str]) -> Callable[[Row], tuple[str, ...] | None]:
    """Return the way to read a row's labels. A row whose cells are all blank has not been labelled."""
    has_ticks = any(_spelling(cell) in _TICKS for column in columns for cell in table.filled(column))
    yes = _YES if has_ticks else _YES | _CROSSES  # beside ticks, a cross means no

    def labels_of(row: Row) -> tuple[str, ...] | None:
        cells = {column: row.values[column] for column in columns if is_filled(row.values[column])}
        for column, cell in cells.items():
            if not is_mark(cell):
                raise UserError(
                    f"{row.where}: {column} should be 0 or 1, Yes or No, or x or blank, but is {repr(cell)[:60]}."
                )
        return tuple(column for column, cell in cells.items() if _spelling(cell) in yes) if cells else None

    return labels_of
