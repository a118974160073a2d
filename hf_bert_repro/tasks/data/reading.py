"""Define what the readers share: the options, a record of what was found, and cells as text and names."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol, TypeVar

from hf_bert_repro.console import notice, some, warn
from hf_bert_repro.errors import UserError
from hf_bert_repro.io.files import TextFile
from hf_bert_repro.io.tables import Origin, Row, Table, open_table, table_format
from hf_bert_repro.io.tables.delimited import dialect_of
from hf_bert_repro.io.tables.dialects import USUAL, are_labels
from hf_bert_repro.io.tables.memory import MemoryTable, is_missing
from hf_bert_repro.io.tables.names import IDS
from hf_bert_repro.io.tables.numbers import possible_values
from hf_bert_repro.recipe.finetune import DataSettings
from hf_bert_repro.tasks.catalogue import Task, find_kind
from hf_bert_repro.tasks.examples import Example
from hf_bert_repro.tasks.formats.annotations import flattened
from hf_bert_repro.tasks.formats.own_predictions import WithoutColumns, prediction_columns

E = TypeVar("E", bound=Example)

_PROBLEMS_SHOWN = 5
_NO_LABEL = "Rows with no label, which are left out"


class TableKind(Protocol):
    """The part of `Kind` that is needed to choose a table's columns."""

    field: str
    reads_pairs: bool


@dataclass(frozen=True)
class ReadOptions:
    """The options for reading a task's files. They are checked when made, and any number of passes can share them."""

    task: Task
    given: DataSettings = field(default_factory=DataSettings)  # by the user, so the columns must exist
    known: DataSettings = field(default_factory=DataSettings)  # from training, and used if the columns exist
    labelled: bool = True  # False to pass over any labels
    missing_is_blank: bool = False  # a text that is missing, as pandas reads an empty cell, is otherwise an error

    @property
    def kind(self) -> TableKind:
        return find_kind(self.task.kind_name)

    def __post_init__(self) -> None:
        task, given = self.task, self.given
        if len(given.label_columns) > 1 and not task.allows_several_labels:
            raise UserError(f"{task.name} takes one label column. Only classify can take several.")
        if given.label_separator and not task.allows_several_labels:
            raise UserError(f"{task.name} takes no --label-separator. Only classify has several labels to a row.")
        if given.pair_column and not self.kind.reads_pairs:
            raise UserError(f"{task.name} reads one column of text. Leave out --pair-column.")

    def named(self, table: Table, given: Sequence[str | None], known: Sequence[str | None]) -> list[str]:
        """Return the columns that the user named, or else those that training read if this table has them all."""
        if any(given):
            return [table.require(name) for name in given if name]
        found = [table.find(name) for name in known if name] if table.has_header else []
        columns = [column for column in found if column and not is_row_index(table, column)]
        return columns if len(columns) == len(found) else []

    def text(self, value: Any, where: str, what: str) -> str:
        return "" if self.missing_is_blank and is_missing(value) else text_of(value, where, what)

    def plain_text(self, source: Origin, *, columnar: bool = False) -> TextFile | None:
        """Return the source as a text file, unless it is a table."""
        if not isinstance(source, Path):
            return None
        given, known, file = self.given, self.known, TextFile(source, self.given.encoding)
        columns = given.text_column or known.text_column, given.label_columns or known.label_columns
        is_table = table_format(file, *columns, columnar=columnar) or (not columnar and self._is_as_in_training(file))
        return None if is_table else file

    def _is_as_in_training(self, file: TextFile) -> bool:
        """Return whether a file has the columns of a training table with no header. Commas in prose do not count."""
        known = [name for name in (self.known.text_column, self.known.pair_column, *self.known.label_columns) if name]
        if not self.known.label_columns or not all(map(str.isdecimal, known)):
            return False
        dialect = dialect_of(file, lines := file.head(1 << 16))
        rows = [cells for cells in dialect.rows(lines) if any(map(str.strip, cells))]
        labels = [cells[int(known[-1]) - 1] for cells in rows if len(cells) >= max(map(int, known))]
        if dialect.separator == "\t" or dialect.separator not in USUAL:
            return sum(1 for cells in rows if len(cells) > 1 and cells[0].strip()) > 0.9 * len(rows)
        numbers = all(map(possible_values, labels))
        return len(labels) > 0.9 * len(rows) and (numbers or are_labels(labels))


@dataclass
class Findings:
    """The facts that one pass over a split found, besides its examples. The readers fill them in as they go."""

    table: Table | None = None  # the last that was opened, with all its columns
    predicted: list[str] = field(default_factory=list)  # its columns that hold our predictions, and are not read
    told: set[str] = field(default_factory=set)
    places: dict[int, str] | None = None  # if it is given, it gets each example's place, by the example's `id()`
    used: dict[str, Any] = field(default_factory=dict)  # the columns that were read, by their field in DataSettings
    details: dict[str, Any] = field(default_factory=dict)
    label_order: list[str] = field(default_factory=list)  # where the file itself numbers its labels
    listed: bool = False  # whether the file had room for several labels a row, though no row has them
    typed_labels: bool = False  # whether a label that looks like a number is one to the user
    oddities: Counter[str] = field(default_factory=Counter)
    first_oddity: dict[str, tuple[str, str]] = field(default_factory=dict)  # what it is in words, and where

    def note(self, oddity: str, what: str, where: str) -> None:
        """Count something that the user should hear of, but that stops nothing."""
        self.oddities[oddity] += 1
        self.first_oddity.setdefault(oddity, (what, where))

    def note_if_empty(self, where: str, *texts: str) -> None:
        if not all(text.strip() for text in texts):
            self.note("empty_texts", "Rows with an empty text, which are kept", where)


@dataclass(frozen=True)
class Reading:
    """A single pass over a split. It reads as `options` say, and records what it finds in `found`."""

    options: ReadOptions
    found: Findings = field(default_factory=Findings)

    def branch(self, options: ReadOptions | None = None) -> "Reading":
        """Return a pass over one part of the input. It shares this one's counts and notices, but has its own table."""
        return Reading(options or self.options, replace(self.found))

    def column(self, table: Table, role: str) -> str | None:
        """Return the column that is named for one field of `DataSettings`, and record it for the model to remember."""
        given, known = (getattr(settings, role) for settings in (self.options.given, self.options.known))
        several = role == "label_columns"
        columns = self.options.named(table, given, known) if several else self.options.named(table, [given], [known])
        if not columns:
            return None
        self.found.used[role] = columns if several else columns[0]
        return columns[0]

    def open(self, source: Origin) -> Table:
        """Return the source's table without the columns of our own predictions, unless the user names them."""
        given = self.options.given
        table = open_table(source, encoding=given.encoding, sheet=given.sheet)
        table = flattened(table, labelled=self.options.labelled and given.combine)
        named = [given.text_column, given.pair_column, *given.more_text_columns, *given.label_columns]
        asked = {table.find(name) for name in named if name}
        predicted = [column for column in prediction_columns(table) if column not in asked]
        self.found.table, self.found.predicted = table, predicted
        return WithoutColumns(table, predicted) if predicted else table

    def tell(self, table: Table, message: str, *, warning: bool = False) -> None:
        """Say something about a table's columns, once for all the shards or files that are read alike."""
        is_one_row = isinstance(self.found.table, MemoryTable) and self.found.table.count == 1
        if message not in self.found.told and not is_one_row:
            self.found.told.add(message)
            (warn if warning else notice)(f"{table.name}: {message}")

    def convert(
        self, rows: Iterable[Row], example_of: Callable[[Row], E], table: Table | None, lack: str = _NO_LABEL
    ) -> Iterator[E]:
        """Stream the rows' examples. After a bad row nothing more comes, and the error names the other bad rows too.

        Rows with no label are counted under the words `lack`, unless no row has one.
        """
        if self.options.given.more_text_columns and not self.found.used.get("more_text_columns"):
            raise UserError(f"{self.options.task.name} cannot join columns of text. Give --text-column once.")
        unlabelled: list[str] = []
        problems, any_label = [], False
        for number, row in enumerate(rows):
            if number == 0 and table is not None:  # some readers choose their columns only now
                self._announce(table)
            try:
                example = example_of(row)
            except UserError as error:
                problems.append(str(error))
                continue
            if example.gold is not None:
                any_label = True
            elif self.options.labelled:
                unlabelled.append(row.where)
            if self.found.places is not None:
                self.found.places[id(example)] = row.where
            if not problems:
                yield example
        if any_label:  # with none at all, it is a test file
            for where in unlabelled:
                self.found.note("unlabelled", lack, where)
        if problems:
            if (more := len(problems) - _PROBLEMS_SHOWN) > 0:
                problems[_PROBLEMS_SHOWN:] = [f"There are {more:,} more."]
            raise UserError("\n".join(problems))
        if table is not None:
            self.found.details |= table.describe()

    def _announce(self, table: Table) -> None:
        """Say which columns are read, except where there was no choice."""
        options = self.options
        chosen = self.found.details | self.found.used
        roles = [chosen.get("text_column"), *chosen.get("more_text_columns", ()), chosen.get("pair_column")]
        texts = [column for column in roles if column]
        labels = list(chosen.get("label_columns", ())) if options.labelled else []
        is_benchmark = (
            options.labelled
            and options.task.is_benchmark
            and not (options.given.text_column or options.given.label_columns)
        )
        is_official = is_benchmark and (options.task.label_columns or {*labels} <= {"label", "answers"})
        is_plain = isinstance(table, MemoryTable) and (len(table.columns) == 1 or {*table.columns} == {"text", "label"})
        if not texts or is_official or is_plain:
            return
        message = f"reading text from {_columns(texts)}"
        if chosen.get("more_text_columns"):
            message += " (joined)"
        if labels:
            message += f", and labels from {_columns(labels)}"
        ids = [table.find(*IDS), *texts, *labels]
        unread = [column for column in table.columns if column not in ids and not is_row_index(table, column)]
        if options.labelled and unread:
            message += f". Not read: {some(list(map(repr, unread)))}"
        if options.labelled and self.found.predicted:
            message += f". A model's predictions, in {_columns(self.found.predicted)}, are not read"
        self.tell(table, f"{message}.")


def _columns(names: Sequence[str]) -> str:
    quoted = list(map(repr, names))
    return (
        f"column {quoted[0]}" if len(names) == 1 else f"columns {some(quoted, 8, ' and ' if len(names) == 2 else ', ')}"
    )


def is_row_index(table: Table, column: str) -> bool:
    """Return whether a column is the row index that pandas writes: a first column that the header does not name."""
    return table.has_header and column == table.columns[0] == "1"


def text_of(value: Any, where: str, what: str) -> str:
    """Return a cell as text, exactly as it is written."""
    if isinstance(value, int | float) and value == value:
        return str(value)
    if not isinstance(value, str):
        state = f"is a {type(value).__name__}, not text" if isinstance(value, list | dict | bytes) else "is missing"
        raise UserError(f"{where}: the {what} {state}. Correct it, or remove the row.")
    try:
        value.encode()
    except UnicodeEncodeError:
        raise UserError(f"{where}: the {what} is not valid Unicode. Save it as UTF-8.") from None
    return value


def name_of(value: Any, where: str, class_names: list[str] | None = None) -> str | None:
    """Return a label or an id as a name, so that `01` is not `1`. An empty cell and the Hub's -1 give None."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if class_names and isinstance(value, int):
        if value >= len(class_names):
            raise UserError(f"{where}: label {value} is beyond the {len(class_names)} classes that the file names.")
        return class_names[value] if value >= 0 else None
    if value is None or value != value:
        return None
    return text_of(value if isinstance(value, list | dict) else str(value), where, "label").strip() or None


def id_of(row: Row, column: str | None) -> str | None:
    return name_of(row.values[column], row.where) if column else None
