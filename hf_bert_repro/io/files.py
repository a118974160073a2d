"""Turn a file into text: decompress, decode and normalise line ends, a block at a time."""

import bz2
import codecs
import gzip
import io
import lzma
import os
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from hf_bert_repro.errors import UserError
from hf_bert_repro.io import json_text
from hf_bert_repro.io.encoding import NoText, guess_encoding, opening_encoding
from hf_bert_repro.io.notices import tell_once
from hf_bert_repro.locate import StrPath

MAX_LINE = 100_000_000  # characters
_BLOCK = 1 << 18  # bytes
_COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz")
# Known by their first bytes, because browsers unpack downloads and keep the name.
_DECOMPRESSORS: dict[tuple[bytes, ...], Callable[..., Any]] = {
    (b"\x1f\x8b",): gzip.open,
    tuple(b"BZh%d%s" % (level, mark) for level in range(1, 10) for mark in (b"1AY&", b"\x17rE8")): bz2.open,
    (b"\xfd7zXZ\x00",): lzma.open,
}


def read_lines(path: StrPath, *, encoding: str | None = None) -> Iterator[str]:
    """Stream a text file's lines, without their ends. A file with no text in it is refused."""
    return TextFile(Path(path).expanduser(), encoding).lines()


def read_json(path: StrPath, *, encoding: str | None = None) -> Any:
    """Read a file that holds one JSON value."""
    return json_text.single_value(TextFile(Path(path).expanduser(), encoding).blocks(), str(path))


def format_suffix(path: Path) -> str:
    """The suffix that says what a file holds: `.csv` for `Data.CSV.gz`."""
    return (path.with_suffix("") if path.suffix.lower() in _COMPRESSED_SUFFIXES else path).suffix.lower()


def printable(name: StrPath) -> str:
    """A file's name as JSON can hold it. An archive from another locale unpacks to names that are not UTF-8."""
    return os.fspath(name).encode(errors="surrogateescape").decode(errors="replace")


@contextmanager
def open_bytes(path: Path) -> Iterator[io.BufferedReader]:
    """Open a file as it lies on disk. Failures, also while it is read, become messages."""
    try:
        with path.open("rb") as file:
            yield file
    except FileNotFoundError:
        raise UserError(f"There is no file {path}. Check the path.") from None
    except IsADirectoryError:
        raise UserError(f"{path} is a folder. Name a file in it.") from None
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        if isinstance(error, OSError) and error.strerror:
            raise UserError(f"{path} cannot be read: {error.strerror}.") from None
        raise UserError(f"{path} is cut short or damaged ({error}). Copy or download it again.") from None


def first_bytes(path: Path) -> bytes:
    """Enough of a file on disk to know its signature."""
    with open_bytes(path) as file:
        return file.read(8)


def decompressor(signature: bytes) -> Callable[..., Any] | None:
    return next((opener for marks, opener in _DECOMPRESSORS.items() if signature.startswith(marks)), None)


@dataclass
class TextFile:
    """A text file, or the bytes from `start` to `end` of an uncompressed one. Every read starts afresh.

    The encoding is settled at the first byte that is not ASCII, however late it comes, so one pass is enough.
    """

    path: Path
    encoding: str | None = None  # as the user gave it
    start: int = 0
    end: int | None = None
    first_line: int = 1
    found_encoding: str | None = field(default=None, init=False, compare=False)  # None while all has been ASCII

    def blocks(self) -> Iterator[str]:
        """The text in pieces of any length, with every line end as a line feed and no byte-order mark."""
        newlines = io.IncrementalNewlineDecoder(None, translate=True)
        blank, line_start = self.end is None, True
        for text, last in self._decoded():
            text = newlines.decode(text, last)
            if text:
                # Joined files have marks on later lines too. Inside a line it is text, which offsets count.
                text = (text.removeprefix("\ufeff") if line_start else text).replace("\n\ufeff", "\n")
                line_start = text.endswith("\n")
            if last:
                text = text.removesuffix("\x1a")  # DOS's end-of-file mark
            blank = blank and not text.strip()
            yield text
        if blank:
            raise NoText(self.path, "is empty", "Check that it was saved or copied in full.")

    def lines(self) -> Iterator[str]:
        number, pieces, length = self.first_line, [], 0
        for block in self.blocks():
            lines = block.split("\n")
            pieces.append(lines[0])
            length += len(lines[0])
            if length > MAX_LINE:
                raise UserError(
                    f"{self.path}, line {number} is longer than the limit of {MAX_LINE:,} characters. "
                    "Break it into shorter lines."
                )
            if len(lines) > 1:
                lines[0] = "".join(pieces)
                pieces = [lines.pop()]
                number, length = number + len(lines), len(pieces[0])
                yield from lines
        if length:
            yield "".join(pieces)

    def head(self, characters: int) -> list[str]:
        """The lines within the first so many characters. A cut line is dropped, unless it is the only one."""
        pieces, length = [], 0
        for block in self.blocks():
            pieces.append(block)
            length += len(block)
            if length > characters:
                text = "".join(pieces)[:characters]
                whole = text.rpartition("\n")[0]
                return (whole if whole.strip() else text).split("\n")
        return "".join(pieces).removesuffix("\n").split("\n")

    def _decoded(self) -> Iterator[tuple[str, bool]]:
        chunks = self._chunks()
        chunk = next(chunks, b"")
        encoding = opening_encoding(chunk, self.path, self.encoding) if self.start == 0 else self.encoding
        decoder, line = None, self.first_line
        while chunk:
            following = next(chunks, b"")
            if encoding is None and not chunk.isascii():
                encoding = guess_encoding(chunk + following, self.path)
                if encoding != "utf-8":
                    message = f"{self.path} is not UTF-8; reading it as {encoding}. If that is wrong, pass --encoding."
                    tell_once(self.path, "a guessed encoding", message)
            if encoding and decoder is None:
                self.found_encoding, decoder = encoding, codecs.getincrementaldecoder(encoding)()
            try:
                text = decoder.decode(chunk, not following) if decoder else chunk.decode("ascii")
            except UnicodeError as error:
                if isinstance(error, UnicodeDecodeError):
                    line += error.object[: error.start].decode(encoding or "ascii", "replace").count("\n")
                raise UserError(
                    f"{self.path}, line {line} is not valid {encoding}: the file is cut short, damaged or in another "
                    "encoding. Repair the line, or name the encoding with --encoding (such as cp1252, big5 or gb18030)."
                ) from None
            line += text.count("\n")
            yield text, not following
            chunk = following

    def _chunks(self) -> Iterator[bytes]:
        with open_bytes(self.path) as raw, ExitStack() as stack:
            file: IO[bytes] = raw
            if self.start:
                raw.seek(self.start)
            elif opener := decompressor(raw.peek(8)):  # peeking, unlike seeking back, also works on a pipe
                file = stack.enter_context(opener(raw))
            while chunk := file.read(_BLOCK if self.end is None else min(_BLOCK, self.end - raw.tell())):
                yield chunk
