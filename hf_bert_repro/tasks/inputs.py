"""What `predict` and `embed` take: a file in any of the tasks' formats, lines of text, or Python values."""

import io
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from hf_bert_repro.console import warn
from hf_bert_repro.errors import UserError
from hf_bert_repro.io.files import TextFile
from hf_bert_repro.io.tables import table_format
from hf_bert_repro.locate import StrPath
from hf_bert_repro.tasks.catalogue import Task, squeeze
from hf_bert_repro.tasks.columns import PAIRS, TEXTS, WORD_COLUMNS
from hf_bert_repro.tasks.examples import Example
from hf_bert_repro.tasks.reading import Reading, name_of, text_of

Item = str | Sequence[str] | Mapping[str, Any]
"""A text, a pair of texts, or a mapping with the fields that `inspect --rows` prints."""

_HEADER_NAMES = {squeeze(name) for name in (*TEXTS, *WORD_COLUMNS, *(name for pair in PAIRS for name in pair))}


class Fields:
    """One `Item`, for a kind to make an example of. `pair` names the two parts of a pair."""

    def __init__(self, item: Item, where: str, pair: tuple[str, str]) -> None:
        if isinstance(item, str):
            item = {"text": item}
        elif isinstance(item, Sequence) and len(item) == 2:
            item = dict(zip(pair, item, strict=True))
        if not isinstance(item, Mapping):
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


def read_inputs(path: StrPath, reading: Reading) -> Iterator[Example]:
    """Stream a file's examples. Plain text gives one for each line, even an empty one, so that outputs line up."""
    if str(path) == "-":
        if reading.given.text_column or reading.given.pair_column:
            raise UserError("Standard input is read as a text a line, so it has no columns. Name the table's file.")
        return from_items(_standard_input(reading.given.encoding), reading.task)
    return reading.task.kind.read_inputs(TextFile(Path(path).expanduser(), reading.given.encoding), reading)


def as_items(texts: Any) -> Iterable[Item]:
    """One input or many, in any container: a list, a generator, an array or a column of a data frame."""
    if isinstance(texts, str | Mapping):
        return [texts]
    if isinstance(texts, os.PathLike):
        raise UserError(f"`texts` takes the texts themselves. To read the file {texts}, pass it as `input`.")
    if hasattr(texts, "columns"):  # iterating over it would give the names of its columns
        raise UserError('`texts` is a whole table. Pass one column, as in table["text"], or its rows as mappings.')
    return texts if isinstance(texts, Iterable) or hasattr(texts, "__getitem__") else [texts]


def from_items(items: Iterable[Item], task: Task) -> Iterator[Example]:
    for number, item in enumerate(items, 1):
        yield task.kind.example_of(Fields(item, f"Input {number}", task.kind.pair_fields))


def by_row(read: Callable[[Path, Reading], Iterator[Example]], path: Path, reading: Reading) -> Iterator[Example]:
    """Without ids, outputs are matched to rows by their order, so the user must hear of rows that have none."""
    has_ids = True
    for example in read(path, reading):
        has_ids = has_ids and example.id is not None
        yield example
    skipped = reading.details.get("rows_skipped", {})
    if not has_ids and (count := skipped.get("empty", 0) + skipped.get("repeated header", 0)):
        warn(f"Rows of {path} that are empty or repeat the header have no output: {count:,}. An `id` column is copied.")


def holds_lines(file: TextFile, reading: Reading) -> bool:
    """Whether a file is a text a line. A .txt file may be a table, as Excel's "Unicode text" is."""
    if table_format(file) is not None or reading.given.text_column:
        return False
    cells = file.head(4096)[0].split("\t")
    return len(cells) < 2 or not any(squeeze(cell) in _HEADER_NAMES for cell in cells)


def _standard_input(encoding: str | None) -> Iterator[str]:
    try:
        # A byte that does not decode is then reported with its line, by `text_of`.
        lines = io.TextIOWrapper(sys.stdin.buffer, encoding or "utf-8-sig", errors="surrogateescape")
    except LookupError:
        raise UserError(f"There is no encoding {encoding!r}. Name one such as cp1252, big5 or gb18030.") from None
    try:
        yield from (line.removesuffix("\n") for line in lines)
    finally:
        lines.detach()  # or it would close the caller's stdin
