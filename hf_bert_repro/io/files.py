"""Turn a file into text: decompress, decode and normalise line ends, a block at a time."""

import codecs
import hashlib
import io
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

from xopen import xopen

from hf_bert_repro.errors import UserError
from hf_bert_repro.io import json_text
from hf_bert_repro.io.encoding import NoText, encoding_of
from hf_bert_repro.io.notices import tell_once
from hf_bert_repro.locate import StrPath

MAX_LINE = 100_000_000  # characters
_BLOCK = 1 << 18  # bytes
_COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz", ".zst")


def read_lines(path: StrPath, *, encoding: str | None = None) -> Iterator[str]:
    """Stream a text file's lines, without their ends. A file with no text in it is refused."""
    return TextFile(Path(path).expanduser(), encoding).lines()


def read_json(path: StrPath, *, encoding: str | None = None) -> Any:
    """Read a file that holds one JSON value."""
    return json_text.single_value(TextFile(Path(path).expanduser(), encoding).blocks(), str(path))


def format_suffix(path: Path) -> str:
    """Return the suffix that names a file's format, such as `.csv` for `Data.CSV.gz`."""
    return (path.with_suffix("") if path.suffix.lower() in _COMPRESSED_SUFFIXES else path).suffix.lower()


def printable(name: StrPath) -> str:
    """Return a file's name as valid Unicode. An archive from another locale unpacks to names that are not UTF-8."""
    return os.fspath(name).encode(errors="surrogateescape").decode(errors="replace")


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


def list_folder(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir())
    except OSError as error:
        raise UserError(f"{folder} cannot be read: {error.strerror}.") from None


@contextmanager
def open_bytes(path: Path, *, unpack: bool = False) -> Iterator[BinaryIO]:
    """Open a file, and decompress it if `unpack` is set. A failure to open or read it becomes a `UserError`."""
    try:
        # Without a name xopen goes by the content, as it must: browsers unpack downloads and keep the name.
        with path.open("rb", buffering=0) as named, open(named.fileno(), "rb", closefd=False) as file:
            yield xopen(file, "rb", threads=0) if unpack else file
    except FileNotFoundError:
        raise UserError(f"There is no file {path}. Check the path.") from None
    except IsADirectoryError:
        raise UserError(f"{path} is a folder. Name a file in it.") from None
    except Exception as error:  # each decompressor raises its own kinds
        if isinstance(error, OSError) and error.strerror:
            raise UserError(f"{path} cannot be read: {error.strerror}.") from None
        raise UserError(f"{path} is cut short or damaged ({error}). Copy or download it again.") from None


@dataclass
class TextFile:
    """A reader of a text file, or of the bytes from `start` to `end` of an uncompressed one. Every read starts afresh.

    The encoding is settled at the first byte that is not ASCII, however late it comes, so one pass is enough.
    """

    path: Path
    encoding: str | None = None  # as the user gave it
    start: int = 0
    end: int | None = None
    first_line: int = 1
    keeps_returns: bool = False  # whether a carriage return with no line feed after it is text, and ends no line
    found_encoding: str | None = field(default=None, init=False, compare=False)  # None while all has been ASCII

    def blocks(self) -> Iterator[str]:
        """Yield the text in pieces of any length, with every line end as a line feed and no byte-order mark."""
        newlines = io.IncrementalNewlineDecoder(None, translate=not self.keeps_returns)
        blank, line_start = self.end is None, True
        for text, last in self._decoded():
            text = newlines.decode(text, last).replace("\r\n", "\n")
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

    def blocks_of_lines(self) -> Iterator[str]:
        """Yield the text in blocks, holding each back until its first line is known to end within the limit."""
        number, held, length = self.first_line, [], 0
        for block in self.blocks():
            held.append(block)
            length += len(block) if (end := block.find("\n")) < 0 else end
            if length > MAX_LINE:
                raise UserError(
                    f"{self.path}, line {number} is longer than the limit of {MAX_LINE:,} characters. "
                    "Break it into shorter lines."
                )
            if end >= 0:
                yield from held
                number, held, length = number + block.count("\n"), [], len(block) - block.rfind("\n") - 1
        yield from held

    def lines(self) -> Iterator[str]:
        pieces = []
        for block in self.blocks_of_lines():
            lines = block.split("\n")
            pieces.append(lines[0])
            if len(lines) > 1:
                lines[0] = "".join(pieces)
                pieces = [lines.pop()]
                yield from lines
        if any(pieces):
            yield "".join(pieces)

    def head(self, characters: int) -> list[str]:
        """Return the lines within the first `characters`. A cut line is dropped, unless it is the only one."""
        pieces, length = [], 0
        for block in self.blocks():
            pieces.append(block)
            length += len(block)
            if length > characters:
                text = "".join(pieces)[:characters]
                whole = text.rpartition("\n")[0]
                return (whole if whole.strip() else text).split("\n")
        return "".join(pieces).removesuffix("\n").split("\n")

    def is_compressed(self) -> bool:
        with open_bytes(self.path, unpack=True) as file:
            return not isinstance(getattr(file, "raw", None), io.FileIO)

    def chunks(self, *, unpack: bool = False) -> Iterator[bytes]:
        with open_bytes(self.path, unpack=unpack) as file:
            if self.start:
                file.seek(self.start)
            while chunk := file.read(_BLOCK if self.end is None else min(_BLOCK, self.end - file.tell())):
                yield chunk

    def _decoded(self) -> Iterator[tuple[str, bool]]:
        chunks = self.chunks(unpack=self.end is None)
        chunk = opening = next(chunks, b"")
        if chunk.startswith(b"version https://git-lfs"):
            raise UserError(f"{self.path} is a Git LFS pointer, not the data. Run `git lfs pull`.")
        if chunk.startswith(b"{\\rtf"):
            raise NoText(self.path, "is an RTF document, not text", "Export its text first.")
        encoding = self.found_encoding if self.end is None else self.encoding  # a part is told its file's
        decoder, line = None, self.first_line
        while chunk:
            following = next(chunks, b"")
            if encoding is None and (chunk is opening or not chunk.isascii()):
                encoding = encoding_of(chunk + following, self.path, self.encoding)
                if encoding and not self.encoding and not encoding.startswith("utf"):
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
