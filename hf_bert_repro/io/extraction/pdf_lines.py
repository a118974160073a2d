"""Join the printed lines of a PDF into paragraphs, so that no word or sentence is broken where a line ended."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from .characters import UNSPACED

_WIDE = re.compile(f"[{UNSPACED}]")
_HAN = "\u3400-\u9fff"
# Justified headings and cells of tables have a space after each character.
_LETTER_SPACING = re.compile(f"(?<=(?<![^ ])[{_HAN}]) (?=[{_HAN}](?![^ ]))")
_BULLET = re.compile(r"[•●○■□▪◆◇▶►※*–—-] |[•●■◆※]|[一二三四五六七八九十\d]+、|[（(][一二三四五六七八九十]+[)）]")
_ITEM_NUMBER = re.compile(r"\(?(\d{1,2}|[a-z]|[ivx]+)[.)](?=[^\da-zA-Z])|\[\d+\] ")  # or the end of "see Table 3."
_SECTION = re.compile(r"\d+(\.\d+)*\.? [A-Z]")
_CLOSING = tuple("，。、；：！？）」』】》〉,.;:!?)")
_CHINESE_END = re.compile("[。！？：][」』”）]*$")
_SENTENCE_END = re.compile(r"""[.!?:]["'”’)\]]*$""")
_WORD = re.compile(r"[^\W_]+(?:-[^\W_]+)*")
_PAGE_NUMBER = re.compile(r"[-– ]*\d{1,4}[-– ]*|(Page )?\d+( (of|/) \d+)?|第 ?\d+ ?[頁页]([，, /]*共 ?\d+ ?[頁页])?")
_EDGE = 2  # so many lines at each end of a page may be its header or footer
_NEIGHBOURS = 3  # so many lines on each side show the width of a column
_FULL = 0.8  # the share of that width that a line fills if it was wrapped, since letters differ in width
_FULL_AT_STOP = 0.95  # the same for a line that ends a sentence, and so may well end its paragraph
_NARROWEST = 32  # columns; shorter lines of words are taken for a list


class _Line(NamedTuple):
    text: str
    page: int
    width: int  # in columns, of which a Chinese character takes two


def join_pages(pages: Sequence[str]) -> tuple[str, tuple[int, ...]]:
    """Return the text with a paragraph on each line, and the offset at which each page starts.

    A header or footer that interrupts a paragraph is put after it.
    """
    lines, margins = _split_margins([_lines_of(text, page) for page, text in enumerate(pages)])
    hyphens = _Hyphens(lines)
    parts: list[str] = []
    starts: list[int] = []
    size, waiting = 0, []

    def add(text: str, page: int) -> None:
        nonlocal size
        starts.extend([size] * (page + 1 - len(starts)))
        parts.append(text)
        size += len(text)

    is_open = False  # whether the last line's paragraph goes on
    for number in range(len(lines) + 1):
        waiting += margins[number]
        if not is_open:
            for margin in waiting:
                add(f"{margin.text}\n", margin.page)
            waiting.clear()
        if number < len(lines):
            is_open = _continues(lines, number)
            line = lines[number]
            add(_before(line.text, lines[number + 1].text, hyphens) if is_open else f"{line.text}\n", line.page)
    add("", len(pages) - 1)
    text = "".join(parts).removesuffix("\n")
    return text, tuple(min(start, len(text)) for start in starts)


def _lines_of(page_text: str, page: int) -> list[_Line]:
    lines = []
    for words in filter(None, map(str.split, page_text.split("\n"))):
        text = " ".join(words)
        lines.append(_Line(_LETTER_SPACING.sub("", text), page, len(text) + len(_WIDE.findall(text))))
    return lines


def _split_margins(pages: list[list[_Line]]) -> tuple[list[_Line], defaultdict[int, list[_Line]]]:
    """Return the lines of the body, and the headers and footers by the number of the line that follows them."""

    def pattern(line: _Line) -> str:
        return re.sub(r"\d+", "0", line.text)

    counts = Counter(each for lines in pages for each in set(map(pattern, lines[:_EDGE] + lines[-_EDGE:])))
    least = 2 if len(pages) < 6 else 3
    body: list[_Line] = []
    margins = defaultdict(list)
    for lines in pages:
        for number, line in enumerate(lines):
            at_edge = not _EDGE <= number < len(lines) - _EDGE
            above_number = number == 0 and len(lines) > 2 and _PAGE_NUMBER.fullmatch(lines[1].text)
            if at_edge and (counts[pattern(line)] >= least or _PAGE_NUMBER.fullmatch(line.text) or above_number):
                margins[len(body)].append(line)
            else:
                body.append(line)
    return body, margins


def _continues(lines: list[_Line], number: int) -> bool:
    """Return whether the line after this one belongs to the same paragraph."""
    if number + 1 == len(lines) or lines[number + 1].page > lines[number].page + 1:
        return False
    line, following = lines[number], lines[number + 1].text
    if _broken_word(line.text, following) or (following.startswith(_CLOSING) and not following[1:2].isdigit()):
        return True
    if _BULLET.match(following) or _CHINESE_END.search(line.text):
        return False
    if _ITEM_NUMBER.match(following):
        if not line.text[-1].isalpha():
            return False
    elif line.text.endswith((",", "，", "、")) or (following[0].islower() and not _SENTENCE_END.search(line.text)):
        return True
    if sum(map(str.isalpha, line.text)) < len(line.text) / 2 and not line.text[-1].isalpha():  # a row of figures
        return False
    column = max(each.width for each in lines[max(number - _NEIGHBOURS, 0) : number + _NEIGHBOURS + 1])
    if _WIDE.match(following):
        return "，" in line.text or line.width >= _FULL * column
    needed = line.width + len(following.split()[0][:12])  # for the next word to have fitted
    if _SENTENCE_END.search(line.text):
        begins_anew = lines[number + 1].page > line.page or _SECTION.match(following)
        return not begins_anew and line.width >= _NARROWEST and needed >= _FULL_AT_STOP * column
    return line.width >= _NARROWEST and needed >= _FULL * column


def _broken_word(line: str, following: str) -> tuple[str, str] | None:
    """Return the two halves of a word that has a hyphen at the end of the line."""
    if not line.endswith("-") or not line[-2:-1].isalnum() or not (second := _WORD.match(following)):
        return None
    return _WORD.findall(line)[-1], second[0]


class _Hyphens:
    """The evidence in a document for whether a hyphen at a line's end belongs to its word, as in `long-term`."""

    def __init__(self, lines: list[_Line]) -> None:
        broken = list(filter(None, (_broken_word(one.text, other.text) for one, other in pairwise(lines))))
        self._words = Counter(_WORD.findall(" ".join(line.text for line in lines).lower()) if broken else ())
        self._words.subtract(half.lower() for halves in broken for half in halves)
        verdicts = Counter(self._evidence(*halves) for halves in broken)
        self._usually_kept = verdicts[True] > verdicts[False]  # word processors break lines only at real hyphens

    def is_kept(self, first: str, second: str) -> bool:
        verdict = self._evidence(first, second)
        return self._usually_kept if verdict is None else verdict

    def _evidence(self, first: str, second: str) -> bool | None:
        words, one, other = self._words, first.lower(), second.lower()
        if words[one + other] or words[f"{one}-{other}"]:
            return words[f"{one}-{other}"] > words[one + other]
        if not (first[-1].isalpha() and second[0].isalpha()) or (first[-1].islower() and second[0].isupper()):
            return True
        if min(len(one), len(other)) > 3 and words[one] > 0 and words[other] > 0:
            return True
        return None


def _before(line: str, following: str, hyphens: _Hyphens) -> str:
    """Return a line as it stands before the rest of its paragraph: with a space, with none, or without its hyphen."""
    if halves := _broken_word(line, following):
        return line if hyphens.is_kept(*halves) else line[:-1]
    is_unspaced = _WIDE.match(line[-1]) or _WIDE.match(following) or following.startswith(_CLOSING)
    return line if is_unspaced else f"{line} "
