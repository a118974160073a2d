"""Read JSON one value at a time, so that a huge array needs no more memory than JSON Lines.

The standard decoder does all the parsing, and this module adds line numbers and limits on size. The streaming parsers
ijson and json-stream give no line numbers, and they alter or refuse half an emoji. ijson also refuses NaN.
"""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from hf_bert_repro.errors import UserError
from hf_bert_repro.io.notices import tell_once
from hf_bert_repro.io.places import Place

MAX_DEPTH = 100
MAX_VALUE = 500_000_000  # characters
MAX_PARTS = 10_000_000  # commas and brackets in one value; two characters can take 70 bytes once parsed
_LONGEST_TOKEN = 16  # characters; no literal or escape, such as -Infinity or \ud83d\ude00, is longer

_decode = json.JSONDecoder(strict=False).raw_decode  # a tab typed inside a string can mean only one thing
_BETWEEN = re.compile(r"[\s,]*")
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
_SURROGATE = re.compile("[\ud800-\udfff]")
_TOO_DEEP = f"nests deeper than the limit of {MAX_DEPTH} levels. Flatten it."


def single_value(blocks: Iterator[str], name: str) -> Any:
    """Return the one JSON value in the text, and refuse anything after it."""
    (_, _, value), *more = islice(records(blocks, name, open_arrays=False), 2)
    if more:
        raise UserError(f"{more[0][0]} goes on after the end of the JSON value. One value is expected.")
    return value


def records(
    blocks: Iterator[str], name: str, line: int = 1, *, open_arrays: bool = True
) -> Iterator[tuple[Place, int | None, Any]]:
    """Yield (place, line, value) for values that follow each other. Those that stand in an array have no line."""
    text, end, last_line = "", 0, line
    in_array, count = False, 0
    while True:
        start = _BETWEEN.match(text, end).end()  # type: ignore[union-attr]
        line, end = line + text.count("\n", end, start), start
        if open_arrays and text.startswith("]" if in_array else "[", start):
            in_array, count, end = not in_array, 0, start + 1
            continue
        where = f"{name}, line {line}"
        try:
            value, end = _decode(text, start)
        except json.JSONDecodeError as error:
            ran_out = error.msg.startswith("Unterminated") or error.pos > len(text) - _LONGEST_TOKEN
            if ran_out and (longer := _grown(text[start:], blocks, where)):
                text, end = longer, 0
                continue
            if start == len(text) and not in_array:
                return
            last = line + text.count("\n", start, min(error.pos, len(text.rstrip())))
            cause = error.msg.removesuffix(" at").removesuffix(" starting")
            if last != line:
                cause += f" in the value that starts on line {line}"
            remedy = "Repair it, and check that the file is not cut short" if ran_out else "Repair it"
            raise UserError(f"{name}, line {last} is not valid JSON ({cause}). {remedy}.") from None
        except RecursionError:
            raise UserError(f"{where} {_TOO_DEEP}") from None
        except ValueError:
            raise UserError(f"{where} holds a number too long to read. Quote it.") from None
        value, count = _checked(value, text[start:end], name, where), count + 1
        if in_array:
            yield Place(f"{where}, record {count}"), None, value
        else:
            yield Place(where, after_gap=line > last_line + 1), line, value
        last_line = line = line + text.count("\n", start, end)


def checked_lines(blocks: Iterator[str], name: str, line: int) -> Iterator[str]:
    """Hold back each line until it is known to be within the limit, since an array is parsed an item at a time."""
    held, parts = [], 0
    for block in blocks:
        held.append(block)
        if (parts := parts + _parts(block.partition("\n")[0])) > MAX_PARTS:
            raise UserError(
                f"{name}, line {line} is past the limit of {MAX_PARTS:,} commas and opening brackets. "
                "Divide it into records, one a line."
            )
        if "\n" in block:
            yield from held
            held, parts, line = [], _parts(block.rpartition("\n")[2]), line + block.count("\n")
    yield from held


def _grown(text: str, blocks: Iterator[str], where: str) -> str | None:
    """Return `text` with more blocks after it, or None at the end of the file.

    The text grows fourfold, so that parsing a long value again and again takes linear time in all.
    """
    pieces, length, parts = [text], len(text), _parts(text)
    if length > MAX_VALUE or parts > MAX_PARTS:
        limit = f"{MAX_VALUE:,} characters" if length > MAX_VALUE else f"{MAX_PARTS:,} commas and opening brackets"
        raise UserError(f"{where} starts a JSON value past the limit of {limit}. Divide it into records, one a line.")
    while length <= min(4 * len(text), MAX_VALUE) and parts <= MAX_PARTS and (block := next(blocks, None)) is not None:
        pieces.append(block)
        length, parts = length + len(block), parts + _parts(block)
    return "".join(pieces) if length > len(text) else None


def _parts(text: str) -> int:
    return sum(map(text.count, ",[{"))


def _checked(value: Any, source: str, name: str, where: str) -> Any:
    """Return the value that was parsed from `source` with any broken characters replaced. Refuse deep nesting."""
    if source.count("[") + source.count("{") > MAX_DEPTH and _is_too_deep(value):
        raise UserError(f"{where} {_TOO_DEEP}")
    if not _SURROGATE_ESCAPE.search(source):
        return value
    # Half an emoji, left where a text was cut, is legal JSON, but no tokenizer or UTF-8 file can take it.
    mended, halves = _SURROGATE.subn("\ufffd", json.dumps(value, ensure_ascii=False))
    if halves:
        tell_once(name, "broken characters", f"{name} holds halves of surrogate pairs; each is read as U+FFFD.")
    return json.loads(mended) if halves else value


def _is_too_deep(value: object) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(MAX_DEPTH):
        children = (child for parent in level for child in (parent.values() if isinstance(parent, dict) else parent))
        level = [child for child in children if isinstance(child, dict | list)]
    return bool(level)
