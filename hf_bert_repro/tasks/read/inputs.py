"""What `predict` and `embed` take: a file in any of the tasks' formats, lines of text, or Python values."""

import io
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from hf_bert_repro.console import warn
from hf_bert_repro.errors import UserError
from hf_bert_repro.io.files import TextFile, format_suffix
from hf_bert_repro.io.tables import table_format
from hf_bert_repro.locate import StrPath
from hf_bert_repro.tasks.catalogue import Kind, squeeze
from hf_bert_repro.tasks.examples import Choices, Example, Question, Sentence, Text
from hf_bert_repro.tasks.read import READERS
from hf_bert_repro.tasks.read.columns import PAIRS, TEXTS
from hf_bert_repro.tasks.read.reading import Reading, name_of, text_of
from hf_bert_repro.tasks.read.sentences import WORD_COLUMNS, holds_words
from hf_bert_repro.tasks.tags import OUTSIDE

Item = str | Sequence[str] | Mapping[str, Any]
"""A text, a pair of texts, or a mapping with the fields that `inspect --rows` prints."""

_HEADER_NAMES = {squeeze(name) for name in (*TEXTS, *WORD_COLUMNS, *(name for pair in PAIRS for name in pair))}
_NEEDS = {
    "answers": "This model answers questions. Give --question and --context, or a file of them with --input.",
    "choices": "This model picks among choices. Give a text and --choice for each, or a file of them with --input.",
}


def read_inputs(path: StrPath, reading: Reading) -> Iterator[Example]:
    """Stream a file's examples. Plain text gives one for each line, even an empty one, so that outputs line up."""
    kind = reading.task.kind
    if str(path) == "-":
        if reading.given.text_column or reading.given.pair_column:
            raise UserError("Standard input is read as a text a line, so it has no columns. Name the table's file.")
        return from_items(_standard_input(reading.given.encoding), kind)
    file = TextFile(Path(path).expanduser(), reading.given.encoding)
    if kind in _NEEDS:
        return _by_row(kind, file.path, reading)
    form = table_format(file)
    if kind == "tags" and form in (None, "delimited") and _is_conll(file):
        return READERS["tags"](file.path, reading)
    if form is None and not reading.given.text_column and not _has_header(file):
        return (Text(line) for line in file.lines())
    if kind == "tags" and holds_words(reading.open(file.path), reading):
        return READERS["tags"](file.path, reading)
    return _by_row("classes", file.path, reading)


def as_items(texts: Any) -> Iterable[Item]:
    """One input or many, in any container: a list, a generator, an array or a column of a data frame."""
    if isinstance(texts, str | Mapping):
        return [texts]
    if isinstance(texts, os.PathLike):
        raise UserError(f"`texts` takes the texts themselves. To read the file {texts}, pass it as `input`.")
    if hasattr(texts, "columns"):  # iterating over it would give the names of its columns
        raise UserError('`texts` is a whole table. Pass one column, as in table["text"], or its rows as mappings.')
    return texts if isinstance(texts, Iterable) or hasattr(texts, "__getitem__") else [texts]


def from_items(items: Iterable[Item], kind: Kind) -> Iterator[Example]:
    for number, item in enumerate(items, 1):
        yield _example(item, kind, f"Input {number}")


def _by_row(kind: Kind, path: Path, reading: Reading) -> Iterator[Example]:
    """Without ids, outputs are matched to rows by their order, so the user must hear of rows that have none."""
    has_ids = True
    for example in READERS[kind](path, reading):
        has_ids = has_ids and example.id is not None
        yield example
    skipped = reading.details.get("rows_skipped", {})
    if not has_ids and (count := skipped.get("empty", 0) + skipped.get("repeated header", 0)):
        warn(f"Rows of {path} that are empty or repeat the header have no output: {count:,}. An `id` column is copied.")


def _example(item: Item, kind: Kind, where: str) -> Example:
    if isinstance(item, str):
        item = {"text": item}
    elif isinstance(item, Sequence) and len(item) == 2:
        item = dict(zip(("question", "context") if kind == "answers" else ("text", "text_pair"), item, strict=True))
    if not isinstance(item, Mapping):
        raise UserError(f"{where} is not a text, a pair of texts or a mapping.")
    fields = {name: value for name, value in item.items() if value is not None}
    if kind in _NEEDS and not fields.keys() >= ({"question", "context"} if kind == "answers" else {"text", "choices"}):
        raise UserError(_NEEDS[kind])
    if kind not in _NEEDS and (extra := fields.keys() & {"question", "choices"}):
        raise UserError(f"This model takes plain text, and was not fine-tuned to use `{extra.pop()}`.")

    def text(name: str) -> str:
        return text_of(fields.get(name), where, name)

    def texts(name: str) -> list[str]:
        if isinstance(fields[name], str) or len(fields[name]) < (2 if name == "choices" else 0):
            raise UserError(f"{where}: `{name}` should be a list of two or more texts.")
        return [text_of(each, where, name) for each in fields[name]]

    name = name_of(fields.get("id"), where)
    if kind == "answers":
        return Question(text("question"), text("context"), id=name)
    if kind == "choices":
        return Choices(text("text"), tuple(texts("choices")), id=name)
    if kind == "tags" and "tokens" in fields:
        return Sentence(texts("tokens"), id=name)
    return Text(text("text"), text("text_pair") if "text_pair" in fields else None, id=name)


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


def _has_header(file: TextFile) -> bool:
    """Whether a .txt file is a table, as Excel's "Unicode text" is."""
    cells = file.head(4096)[0].split("\t")
    return len(cells) > 1 and any(squeeze(cell) in _HEADER_NAMES for cell in cells)


def _is_conll(file: TextFile) -> bool:
    if format_suffix(file.path) in (".conll", ".conllu", ".iob", ".iob2", ".bio"):
        return True
    ends = [line.split()[-1] for line in file.head(4096) if len(line.split()) > 1]
    return sum(end == OUTSIDE or bool(re.match(r"[BIESM]-", end)) for end in ends) > len(ends) / 2
