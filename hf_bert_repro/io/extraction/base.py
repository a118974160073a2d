"""Define what the readers of documents return, and how they refuse a file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from hf_bert_repro.errors import UserError
from hf_bert_repro.io.encoding import NoText

MAX_MARKUP = 100_000_000  # bytes; a parser's tree takes many times as much memory


class Extracted(NamedTuple):
    """The visible text of a document, with a paragraph, a heading or a table's row on each line."""

    text: str
    title: str = ""  # from the file's metadata, so it is not part of the text
    page_starts: tuple[int, ...] = ()  # offsets in the text, for a format that has fixed pages
    problem: str | None = None  # says what part of the file could not be read


class Unreadable(NoText):
    """A document is scanned, encrypted, damaged or blank. It is named and counted, and the others are still read."""

    def __str__(self) -> str:
        return super().__str__().rstrip()  # the reason may hold its own remedy


@contextmanager
def failing_alone(path: Path) -> Iterator[None]:
    """Turn any refusal of this file into `Unreadable`, so that it does not stop the reading of other files."""
    try:
        yield
    except NoText:
        raise
    except UserError as error:
        raise Unreadable(path, str(error).removeprefix(str(path)).strip(",:. "), "") from None


def damaged(path: Path, kind: str) -> Unreadable:
    return Unreadable(path, f"is damaged, or is not a {kind} file", "Copy or download it again.")


def encrypted(path: Path) -> Unreadable:
    return Unreadable(path, "is encrypted, and needs a password", "Save a copy without the password.")


def check_size(path: Path, size: int) -> None:
    if size > MAX_MARKUP:
        raise Unreadable(path, f"holds more than the limit of {MAX_MARKUP:,} bytes of markup", "Split it into parts.")
