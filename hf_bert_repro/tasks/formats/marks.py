"""Read labels that have a column each, in which a row has a mark: x, a tick, 1 or 0, Yes or No."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from hf_bert_repro.errors import UserError
from hf_bert_repro.io.tables import Row, Table
from hf_bert_repro.io.tables.base import is_filled

_TICKS = {*"✓✔☑✅√○◯〇"}
_CROSSES = {*"x×✗✘☒❌"}
_YES = {"1", "1.0", "true", "yes", "y", "checked", "ja", "oui", "sí", "sim", "wahr", "vrai", "да", "はい"}
_YES |= {*"是有●•*ｘ", *_TICKS}
_NO = {"0", "0.0", "false", "no", "n", "unchecked", "nein", "nee", "non", "não", "falsch", "faux", "нет", "いいえ"}
_NO |= {*"否无無☐-–"}


def _spelling(cell: Any) -> str:
    return str(cell).strip().casefold().removesuffix("\ufe0f")


def is_mark(cell: Any) -> bool:
    return any(_spelling(cell) in marks for marks in (_YES, _NO, _CROSSES))


def holds_marks(table: Table, column: str) -> bool:
    return all(map(is_mark, table.filled(column)))


def spellings_in(table: Table, column: str) -> frozenset[str]:
    return frozenset(map(_spelling, table.filled(column)))


def marked_columns(table: Table, columns: Sequence[str]) -> list[str]:
    """Return the columns of marks. Any value is a mark if several columns hold nothing else beside their blanks."""
    sparse = {column: spellings_in(table, column) for column in columns if _is_sparse(table, column)}
    shared = {spellings for spellings, count in Counter(sparse.values()).items() if count > 1}
    return [column for column in columns if holds_marks(table, column) or sparse.get(column) in shared]


def _is_sparse(table: Table, column: str) -> bool:
    return len(spellings_in(table, column)) == 1 and not all(is_filled(cell) for _, cell in table.cells(column))


def marks_every_row(table: Table, column: str) -> bool:
    """Return whether no row lacks the mark, as in a column that says that each row was checked."""
    return len(table.filled(column)) > 9 and all(_spelling(cell) in _YES for _, cell in table.cells(column))


def read_marks(table: Table, columns: Sequence[str]) -> Callable[[Row], tuple[str, ...] | None]:
    """Return the way to read a row's labels. A row whose cells are all blank has not been labelled."""
    spellings = {spelling for column in columns for spelling in spellings_in(table, column)}
    yes = _YES | _CROSSES if spellings.isdisjoint(_TICKS) else _YES  # beside ticks, a cross means no
    if len(spellings) == 1:
        yes = yes | (spellings - _NO)

    def labels_of(row: Row) -> tuple[str, ...] | None:
        cells = {column: row.values[column] for column in columns if is_filled(row.values[column])}
        for column, cell in cells.items():
            if not is_mark(cell) and _spelling(cell) not in yes:
                raise UserError(
                    f"{row.where}: {column} should be 0 or 1, Yes or No, or x or blank, but is {repr(cell)[:60]}."
                )
        return tuple(column for column, cell in cells.items() if _spelling(cell) in yes) if cells else None

    return labels_of
