"""Read the inputs of `predict` and `embed`: a table in any of the tasks' formats, lines of text, or Python values."""

import io
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Protocol

from hf_bert_repro.console import warn
from hf_bert_repro.errors import UserError
from hf_bert_repro.io.encoding import known_encoding
from hf_bert_repro.io.tables import Data, Origin, local_origin
from hf_bert_repro.io.tables.memory import MemoryTable, is_missing
from hf_bert_repro.tasks.catalogue import Task, find_kind
from hf_bert_repro.tasks.data.reading import Reading, name_of, text_of
from hf_bert_repro.tasks.examples import Example, Text

Item = str | Sequence[str] | Mapping[str, Any]
"""An item is a text, a pair of texts, or a mapping with the fields that `inspect --rows` prints."""


class Fields:
    """The fields of one `Item`, from which a kind makes an example. `pair` names the two parts of a pair."""

    def __init__(self, item: Item, where: str, pair: tuple[str, str]) -> None:
        if isinstance(item, str):
            item = {"text": item}
        elif isinstance(item, Sequence) and len(item) == 2:
            item = dict(zip(pair, item, strict=True))
        elif not isinstance(item, Mapping):
            raise UserError(f"{where} is not a text, a pair of texts or a mapping.")
        self._values, self._where = {name: value for name, value in item.items() if value is not None}, where
        self.names = self._values.keys()
        self.id = name_of(self._values.get("id"), where)

    def text(self, name: str) -> str:
        return text_of(self._values.get(name), self._where, name)

    def texts(self, name: str, fewest: int = 0) -> list[str]:
        if isinstance(self._values[name], str) or len(self._values[name]) < fewest:
            raise UserError(f"{self._where}: `{name}` should be a list of two or more texts.")
        return [text_of(each, self._where, name) for each in self._values[name]]

    def require_plain(self) -> None:
        if extra := self.names & {"question", "choices"}:
            raise UserError(f"This model takes plain text, and was not fine-tuned to use `{extra.pop()}`.")


class InputKind(Protocol):
    """The part of `Kind` that is needed to make examples of `predict`'s inputs. `Kind` documents each member."""

    pair_fields: tuple[str, str]

    def read_inputs(self, source: Origin, reading: Reading) -> Iterator[Example]: ...
    def example_of(self, fields: Fields) -> Example: ...


def _kind(task: Task) -> InputKind:
    return find_kind(task.kind_name)


def read_inputs(data: Data, reading: Reading) -> Iterator[Example]:
    """Stream a file's examples. Plain text gives one for each line, even an empty one, so that outputs line up."""
    if isinstance(data, str | os.PathLike) and str(data) == "-":
        if reading.options.given.text_column or reading.options.given.pair_column:
            raise UserError("Standard input is read as a text a line, so it has no columns. Name the table's file.")
        return from_items(_standard_input(reading.options.given.encoding), reading.options.task)
    return _kind(reading.options.task).read_inputs(local_origin(data), reading)


def as_items(texts: Any) -> Iterable[Item]:
    """Return the items of one input, or of many in a list, a generator, an array or a column of a data frame."""
    if isinstance(texts, str | Mapping):
        return [texts]
    if isinstance(texts, os.PathLike):
        raise UserError(f"`texts` takes the texts themselves. To read the file {texts}, pass it as `input`.")
    if hasattr(texts, "columns"):  # iterating over it would give the names of its columns
        raise UserError('`texts` is a whole table. Pass it as `input`, or pass one column, as in table["text"].')
    return texts if isinstance(texts, Iterable) or hasattr(texts, "__getitem__") else [texts]


def from_items(items: Iterable[Item], task: Task) -> Iterator[Example]:
    for number, item in enumerate(items, 1):
        yield _kind(task).example_of(Fields(item, f"Input {number}", _kind(task).pair_fields))


def from_rows(items: Iterable[Item], reading: Reading) -> Iterator[tuple[Mapping[str, Any] | None, Example]]:
    """Make examples as `from_items` does, but let a mapping be a row of the table that the model was trained on.

    Each example comes after its mapping, if it had one.
    """
    kind, settings = (
        _kind(reading.options.task),
        reading.options.given if reading.options.given.text_column else reading.options.known,
    )
    columns = tuple(filter(None, (settings.text_column, settings.pair_column)))
    own_names = columns and columns != kind.pair_fields[: len(columns)]
    standard = (kind.pair_fields[0], "tokens")  # with no columns on record, any other row is read as a table's

    def is_row(item: Mapping[str, Any]) -> bool:
        if settings.more_text_columns:
            return not item.keys().isdisjoint([settings.text_column, *settings.more_text_columns])
        return bool(own_names) and item.keys() >= {*columns} if columns else item.keys().isdisjoint(standard)

    makes_texts = False  # whether the kind has been seen to make a plain `Text` of a string
    for number, item in enumerate(items, 1):
        if makes_texts and type(item) is str and item.isascii():  # most inputs, which need no check
            yield None, Text(item)
            continue
        where = f"Input {number}"
        if isinstance(item, str) or not isinstance(item, Mapping):
            example = kind.example_of(Fields("" if is_missing(item) else item, where, kind.pair_fields))
            makes_texts = makes_texts or (isinstance(item, str) and example == Text(item))
            yield None, example
        elif is_row(item):
            table = MemoryTable([item])
            table.name = where
            yield from ((item, example) for example in kind.read_inputs(table, reading.branch()))
        else:
            blanks = {name: "" for name in columns or kind.pair_fields[:1] if name in item and is_missing(item[name])}
            yield item, kind.example_of(Fields({**item, **blanks}, where, kind.pair_fields))


def by_row(examples: Iterator[Example], source: Origin, reading: Reading) -> Iterator[Example]:
    """Pass the examples on, and warn of skipped rows, since outputs without ids are matched to rows by order."""
    has_ids = True
    for example in examples:
        has_ids = has_ids and example.id is not None
        yield example
    skipped = reading.found.details.get("rows_skipped", {})
    if not has_ids and (count := skipped.get("empty", 0) + skipped.get("repeated header", 0)):
        warn(f"Rows of {source} that are empty or repeat the header have no output: {count:,}. Any `id` is copied.")


def _standard_input(encoding: str | None) -> Iterator[str]:
    codec = known_encoding(encoding or "utf-8")
    # A byte that does not decode is then reported with its line, by `text_of`.
    lines = io.TextIOWrapper(sys.stdin.buffer, "utf-8-sig" if codec == "utf-8" else codec, errors="surrogateescape")
    try:
        yield from (line.removesuffix("\n") for line in lines)
    finally:
        lines.detach()  # or it would close the caller's stdin
