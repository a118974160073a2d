"""Parse JSON from a stream of text, one value at a time, so that a huge array needs no more memory than JSON Lines."""

import json
import re
from collections.abc import Iterator
from typing import Any

from hf_bert_repro.errors import UserError
from hf_bert_repro.io.notices import tell_once

MAX_DEPTH = 100
MAX_VALUE = 500_000_000  # characters

_DECODER = json.JSONDecoder(strict=False)  # a tab typed inside a string can mean only one thing
_VISIBLE = re.compile(r"\S")
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
_SURROGATE = re.compile("[\ud800-\udfff]")


def single_value(blocks: Iterator[str], name: str) -> Any:
    scanner = _Scanner(blocks, name, 1)
    scanner.peek()
    value = scanner.value()
    if scanner.peek():
        raise UserError(f"{name}, line {scanner.line} goes on after the end of the JSON value. One value is expected.")
    return value


def records(blocks: Iterator[str], name: str, first_line: int = 1) -> Iterator[tuple[int, int | None, Any]]:
    """Yield (line, place in its array or None, value) for values that follow each other or stand in an array."""
    scanner = _Scanner(blocks, name, first_line)
    while opening := scanner.peek():
        if opening != "[":
            yield scanner.line, None, scanner.value()
            scanner.skip(",")
            continue
        scanner.skip("[")
        place = 0
        while not scanner.skip("]"):
            if not scanner.peek():
                raise UserError(f"{name} is cut short: its array is never closed. Copy or download it again.")
            place += 1
            yield scanner.line, place, scanner.value()
            scanner.skip(",")


class _Scanner:
    def __init__(self, blocks: Iterator[str], name: str, line: int) -> None:
        self.blocks, self.name, self.line = blocks, name, line
        self.text, self.position = "", 0

    def peek(self) -> str:
        """Move to the next visible character and return it, or "" at the end."""
        while not (match := _VISIBLE.search(self.text, self.position)):
            self._move(len(self.text))
            if not self._read_more():
                return ""
        self._move(match.start())
        return match.group()

    def skip(self, character: str) -> bool:
        if found := self.peek() == character:
            self.position += 1
        return found

    def value(self) -> Any:
        while True:
            try:
                value, end = _DECODER.raw_decode(self.text, self.position)
                break
            except json.JSONDecodeError as error:
                ran_out = error.msg.startswith("Unterminated") or error.pos > len(self.text) - 16
                if not (ran_out and self._read_more()):
                    raise self._invalid(error, ran_out) from None
            except RecursionError:
                raise self._too_deep() from None
            except ValueError:
                raise UserError(f"{self.name}, line {self.line} holds a number too long to read. Quote it.") from None
        source = self.text[self.position : end]
        if source.count("[") + source.count("{") > MAX_DEPTH and _deeper_than(value, MAX_DEPTH):
            raise self._too_deep()
        if _SURROGATE_ESCAPE.search(source):
            # Half an emoji, left where a text was cut, is legal JSON, but no tokenizer or UTF-8 file can take it.
            mended, count = _SURROGATE.subn("\ufffd", json.dumps(value, ensure_ascii=False))
            if count:
                message = f"{self.name} holds halves of surrogate pairs; each is read as U+FFFD."
                tell_once(self.name, "broken characters", message)
                value = json.loads(mended)
        self._move(end)
        return value

    def _move(self, position: int) -> None:
        self.line += self.text.count("\n", self.position, position)
        self.position = position

    def _read_more(self) -> bool:
        """Grow the unread text fourfold, so that parsing a long value again and again takes linear time in all."""
        unread = len(self.text) - self.position
        if unread > MAX_VALUE:
            raise UserError(
                f"{self.name}, line {self.line} starts a JSON value longer than the limit of {MAX_VALUE:,} characters. "
                "Save the data as JSON Lines, a record a line."
            )
        pieces, added = [self.text[self.position :]], 0
        for block in self.blocks:
            pieces.append(block)
            added += len(block)
            if added > min(3 * unread, MAX_VALUE - unread):
                break
        if added:
            self.text, self.position = "".join(pieces), 0
        return added > 0

    def _invalid(self, error: json.JSONDecodeError, ran_out: bool) -> UserError:
        last = self.line + self.text.count("\n", self.position, min(error.pos, len(self.text.rstrip())))
        start = "" if last == self.line else f" in the value that starts on line {self.line}"
        return UserError(
            f"{self.name}, line {last} is not valid JSON ({error.msg.removesuffix(' at').removesuffix(' starting')}"
            f"{start}). " + ("Repair it, and check that the file is not cut short." if ran_out else "Repair it.")
        )

    def _too_deep(self) -> UserError:
        return UserError(
            f"{self.name}, line {self.line} nests deeper than the limit of {MAX_DEPTH} levels. Flatten it."
        )


def _deeper_than(value: Any, limit: int) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(limit):
        children = (child for parent in level for child in (parent.values() if isinstance(parent, dict) else parent))
        if not (level := [child for child in children if isinstance(child, dict | list)]):
            return False
    return True
