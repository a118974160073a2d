"""JSON from a stream of text, one value at a time, so that a huge array needs no more memory than JSON Lines.

The standard decoder does the parsing. ijson gives no line numbers, refuses the NaN that pandas' users write, and turns
half an emoji into `?` without a word.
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
MAX_PARTS = 10_000_000  # of one value; two characters in the file can take 70 bytes once they are parsed

_decode = json.JSONDecoder(strict=False).raw_decode  # a tab typed inside a string can mean only one thing
_BETWEEN = re.compile(r"[\s,]*")
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
_SURROGATE = re.compile("[\ud800-\udfff]")
_TOO_DEEP = f"nests deeper than the limit of {MAX_DEPTH} levels. Flatten it."


def single_value(blocks: Iterator[str], name: str) -> Any:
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
            ran_out = error.msg.startswith("Unterminated") or error.pos > len(text) - 16
            if ran_out and (longer := _grown(text[start:], blocks, where)):
                text, end = longer, 0
                continue
            if start == len(text) and not in_array:
                return
            last = line + text.count("\n", start, min(error.pos, len(text.rstrip())))
            cause = error.msg.removesuffix(" at").removesuffix(" starting")
            cause += f" in the value that starts on line {line}" * (last != line)
            remedy = "Repair it" + ", and check that the file is not cut short" * ran_out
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
    """Four times as much, so that parsing a long value again and again takes linear time in all. None at the end."""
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
    level = [value] if source.count("[") + source.count("{") > MAX_DEPTH and not isinstance(value, str) else []
    for _ in range(MAX_DEPTH if level else 0):
        children = (child for parent in level for child in (parent.values() if isinstance(parent, dict) else parent))
        level = [child for child in children if isinstance(child, dict | list)]
    if level:
        raise UserError(f"{where} {_TOO_DEEP}")
    if not _SURROGATE_ESCAPE.search(source):
        return value
    # Half an emoji, left where a text was cut, is legal JSON, but no tokenizer or UTF-8 file can take it.
    mended, halves = _SURROGATE.subn("\ufffd", json.dumps(value, ensure_ascii=False))
    if halves:
        tell_once(name, "broken characters", f"{name} holds halves of surrogate pairs; each is read as U+FFFD.")
    return json.loads(mended) if halves else value
