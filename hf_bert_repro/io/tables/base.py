"""Define what every table offers, whatever its format."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from hf_bert_repro.errors import UserError
from hf_bert_repro.io.places import Place

from .names import fold
from .numbers import decimal_mark, parse_number

_SAMPLE = 200


def is_filled(cell: object) -> bool:
    return bool(cell.strip()) if isinstance(cell, str) else cell is not None and cell == cell


class Row(NamedTuple):
    where: Place
    values: dict[str, Any]  # has every column; cells of text files and spreadsheets are always str


class Table(ABC):
    """A table's rows can be streamed any number of times. A row that cannot be read is an error, never skipped."""

    columns: list[str]
    has_header = True

    def __init__(self, name: str) -> None:
        self.name = name
        self.class_names: dict[str, list[str]] = {}
        self.annotated: list[str] = []  # the columns that an annotation tool filled in
        self.unlabelled: set[str] = set()  # the places of rows so far that the source itself marks as having no label
        self.subheadings: list[dict[str, str]] = []  # the rows under the names in a survey's header
        self._decimal_marks: dict[str, str | None] = {}
        self._filled: dict[str, list[Any]] | None = None

    @abstractmethod
    def __iter__(self) -> Iterator[Row]: ...

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """Return the facts of how the table is read. Counts of skipped rows are complete after one pass."""

    def cells(self, column: str) -> Iterator[tuple[Place, Any]]:
        """Yield the place and the value of each cell in a column."""
        return ((row.where, row.values[column]) for row in self)

    def sample(self, column: str, count: int = _SAMPLE) -> list[Any]:
        return [value for _, value in islice(self.cells(column), count)]

    def filled(self, column: str) -> list[Any]:
        """Return a column's first cells that are not blank, however far down they are."""
        if self._filled is None:  # one pass serves all columns
            found: dict[str, list[Any]] = {name: [] for name in self.columns}
            wanting = list(self.columns)
            for row in self:
                for name in wanting:
                    if is_filled(row.values[name]):
                        found[name].append(row.values[name])
                if not (wanting := [name for name in wanting if len(found[name]) < _SAMPLE]):
                    break
            self._filled = found
        return self._filled[column]

    def find(self, *names: str) -> str | None:
        """Return the column for the first of `names` that the table has, whatever its case and spacing."""
        for name in names:
            if name in self.columns:
                return name
            matches = [column for column in self.columns if fold(column) == fold(name)]
            if len(matches) > 1:
                raise UserError(f"{self.name} has columns {matches[0]!r} and {matches[1]!r}. Rename one of them.")
            if matches:
                return matches[0]
        return None

    def require(self, name: str) -> str:
        if (column := self.find(name)) is None:
            raise UserError(f"{self.name} has no column {name!r}. Its columns are: {', '.join(self.columns)}.")
        return column

    def number(self, row: Row, column: str) -> float:
        """Return a cell as a number. The rest of its column settles whether 1,234 is about one or about a thousand."""
        if column not in self._decimal_marks:
            self._decimal_marks[column] = decimal_mark(self.sample(column, 10_000))
        return parse_number(row.values[column], row.where, decimal=self._decimal_marks[column])


class NumberedTable(Table):
    """Rows in such a table are known by their number, and a column can be read without the others."""

    format: str

    @abstractmethod
    def _records(self, columns: list[str]) -> Iterator[dict[str, Any]]: ...

    def __iter__(self) -> Iterator[Row]:
        return self._rows(self.columns)

    def describe(self) -> dict[str, Any]:
        return {"format": self.format}

    def cells(self, column: str) -> Iterator[tuple[Place, Any]]:
        return ((row.where, row.values[column]) for row in self._rows([column]))

    def _rows(self, columns: list[str]) -> Iterator[Row]:
        for number, values in enumerate(self._records(columns), 1):
            yield Row(Place(f"{self.name}, row {number}"), values)
