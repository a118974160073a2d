"""What every table offers, whatever its format."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from hf_bert_repro.errors import UserError

from .numbers import decimal_mark, parse_number


class Row(NamedTuple):
    where: str  # such as "a.csv, line 3"
    values: dict[str, Any]  # has every column; cells of text files and spreadsheets are always str


def fold(name: str) -> str:
    """A column's name without case, spaces, hyphens or underscores."""
    return "".join(name.casefold().replace("_", " ").replace("-", " ").split())


class Table(ABC):
    """Rows that can be streamed any number of times. A row that cannot be read is an error, never skipped."""

    columns: list[str]
    has_header = True

    def __init__(self, name: str) -> None:
        self.name = name
        self.class_names: dict[str, list[str]] = {}
        self._decimal_marks: dict[str, str | None] = {}

    @abstractmethod
    def __iter__(self) -> Iterator[Row]: ...

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """How the table is read. Counts of skipped rows are complete after one pass."""

    def cells(self, column: str) -> Iterator[tuple[str, Any]]:
        """(where, value) down one column."""
        return ((row.where, row.values[column]) for row in self)

    def find(self, *names: str) -> str | None:
        """The column that the first fitting name means, whatever its case and spacing."""
        for name in names:
            if name in self.columns:
                return name
            matches = [column for column in self.columns if fold(column) == fold(name)]
            if len(matches) > 1:
                raise UserError(f"{self.name} has columns {matches[0]!r} and {matches[1]!r}. Rename one of them.")
            if matches:
                return matches[0]
        return None

    def number(self, row: Row, column: str) -> float:
        """A cell as a number. The rest of its column settles whether 1,234 is about one or about a thousand."""
        if column not in self._decimal_marks:
            self._decimal_marks[column] = decimal_mark(value for _, value in islice(self.cells(column), 10_000))
        return parse_number(row.values[column], row.where, decimal=self._decimal_marks[column])
