"""Work out how a file counts its offsets, by checking each way of counting against the file's texts."""

import html
import re
import unicodedata
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate, islice
from typing import NamedTuple

import regex

from hf_bert_repro.tasks.words import WORD

_SAMPLE_TEXTS = 200  # For each unit, this many texts are sampled of those in which it is not simply a character.
_SAMPLE_SPANS = 20  # the spans that are sampled from each text
_FEWEST_GAINS = 3  # fewer may be slips of the mouse
# More gains are needed where only the edges of words tell, since some way of counting may meet those by chance.
_FEWEST_BY_EDGES = 5
_LONGEST_SHIFT = 20
_PAUSES = frozenset(",;:，。、；：！？")  # no entity starts or ends with one
# In these scripts an entity may end after any letter: they have no spaces, or join their particles to the word.
_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]")

CHARACTERS, UTF16, TOKENS, WORDS = "characters", "UTF-16 units, as in a browser", "the row's tokens", "words"


def _utf16_width(character: str) -> int:
    return 1 + (character > "\uffff")


# These give the width of each character of a text, in each unit that is not a word.
_WIDTHS: dict[str, Callable[[str], Iterable[int]]] = {
    UTF16: lambda text: map(_utf16_width, text),
    "characters, with a Windows line end (CRLF) as one": lambda text: (each != "\r" for each in text),
    "characters, with each line end as two (CRLF)": lambda text: (1 + (each == "\n") for each in text),
    "UTF-16 units, with a Windows line end (CRLF) as one": lambda text: (
        _utf16_width(each) * (each != "\r") for each in text
    ),
    "bytes of UTF-8": lambda text: (len(each.encode()) for each in text),
}
# These give the form that a text may have had when its offsets were counted.
_FORMS: dict[str, Callable[[str], str]] = {
    "characters, with an HTML escape such as &amp; as one": html.unescape,
    "characters, with &, < and > as HTML escapes": partial(html.escape, quote=False),
    "characters, with a letter and its accents as one (NFC)": partial(unicodedata.normalize, "NFC"),
    "characters, with accents apart from their letters (NFD)": partial(unicodedata.normalize, "NFD"),
    "characters in Unicode's compatibility form (NFKC)": partial(unicodedata.normalize, "NFKC"),
}
_PIECE = regex.compile(r"&#?\w+;|\X")
_UNITS = (CHARACTERS, *_WIDTHS, *_FORMS)


def _widths(text: str, unit: str) -> Iterator[int]:
    """Yield each character's width. A piece that changes has all of it at its end, so that no offset falls inside."""
    if unit in _WIDTHS:
        yield from _WIDTHS[unit](text)
        return
    for piece in _PIECE.findall(text):
        changed = _FORMS[unit](piece)
        yield from [1] * len(piece) if changed == piece else [0] * (len(piece) - 1) + [len(changed)]


class Span(NamedTuple):
    start: int
    end: int | None  # None where the file gives only the start and the quote
    type: str = ""
    quote: str | None = None  # the span's text, as the file records it


class Counting(NamedTuple):
    """A way to write offsets. The default is Python's."""

    unit: str = CHARACTERS
    first: int = 0
    inclusive: bool = False

    def __str__(self) -> str:
        parts = [f"count {self.unit}"] if self.unit != CHARACTERS else []
        if self.first == 1:
            parts.append("start from 1")
        elif self.first:
            parts.append(f"are {abs(self.first)} too {'high' if self.first > 0 else 'low'}")
        if self.inclusive:
            parts.append("have inclusive ends")
        return " and ".join(parts) or "count characters"


# Simpler ways come first, and win a tie.
_COUNTINGS = [
    Counting(unit, first, inclusive)
    for unit in (*_UNITS, TOKENS, WORDS)
    for first in (0, 1)
    for inclusive in (False, True)
]


@dataclass
class Ruler:
    """A text whose offsets can be converted to characters from any unit."""

    text: str
    tokens: Sequence[tuple[int, int]] = ()  # the places of the file's own words, if it gives them

    def __post_init__(self) -> None:
        self._positions: dict[str, list[int]] = {}

    @cached_property
    def _edges(self) -> set[int]:
        if self.tokens:
            return {edge for token in self.tokens for edge in token}
        parts = (*WORD.finditer(self.text), *_UNSPACED.finditer(self.text))
        return {edge for part in parts for edge in part.span()}

    @cached_property
    def _words(self) -> list[tuple[int, int]]:
        return [word.span() for word in re.finditer(r"\S+", self.text)]

    def has_own(self, unit: str) -> bool:
        """Return whether offsets in this unit can differ from those in characters."""
        if unit in _WIDTHS:
            special = set() if self.text.isascii() and "\n" not in self.text else set(self.text)
            return any(width != 1 for width in _WIDTHS[unit]("".join(special)))
        if unit in _FORMS:
            return _FORMS[unit](self.text) != self.text
        return unit != TOKENS or bool(self.tokens)

    def place(self, span: Span, counting: Counting) -> tuple[int, int] | None:
        """Return the span's start and exclusive end in characters, or None if it does not lie in the text."""
        start = span.start - counting.first
        end = start + 1 if span.end is None else span.end - counting.first + counting.inclusive
        if not 0 <= start <= end:
            return None
        if counting.unit in (TOKENS, WORDS):
            words = self.tokens if counting.unit == TOKENS else self._words
            if not start < end <= len(words):
                return None
            start, end = words[start][0], words[end - 1][1]
        elif counting.unit != CHARACTERS:
            if counting.unit not in self._positions:
                self._positions[counting.unit] = list(accumulate(_widths(self.text, counting.unit), initial=0))
            start, end = (bisect_left(self._positions[counting.unit], offset) for offset in (start, end))
        if span.end is None:
            end = start + len(span.quote or "")
        return (start, end) if end <= len(self.text) else None

    def fits(self, span: Span, counting: Counting, *, padded: bool = False) -> bool:
        """Return whether the span covers its quote or, lacking one, whole words. `padded` allows spaces around them."""
        if (place := self.place(span, counting)) is None:
            return False
        covered = self.text[place[0] : place[1]]
        if not (inner := covered.strip()) or (inner != covered and not padded):
            return False
        if span.quote:
            return "".join(inner.split()) == "".join(span.quote.split())
        start = self.text.index(inner, place[0])
        return self._edges.issuperset((start, start + len(inner))) and _PAUSES.isdisjoint((inner[0], inner[-1]))


Annotated = tuple[Ruler, Sequence[Span]]


class Verdict(NamedTuple):
    counting: Counting  # how the offsets are read
    doubt: Counting | None = None  # another way that many of them suggest, though it is not proved
    cuts_words: bool = False  # whether most spans miss the edges of words, and have no quote to be repaired by


def find_counting(texts: Iterable[Annotated], usual: Counting = Counting()) -> Verdict:  # noqa: B008 - immutable
    """Keep the `usual` way, unless another mends many spans, and fits nearly all of the spans that it moves."""
    spans = _sample(texts)
    fitted = [ruler.fits(span, usual, padded=True) for ruler, span in spans]
    misfits, has_quotes = fitted.count(False), any(span.quote for _, span in spans)
    best, most, doubt, most_mended = usual, 0, None, 0
    tried_words = False
    absent = [unit for unit in _FORMS if not any(ruler.has_own(unit) for ruler, _ in spans)] if misfits else []
    for counting in _COUNTINGS if misfits else ():
        if counting.unit in absent:
            continue
        by_words = counting.unit in (TOKENS, WORDS)
        moved = [
            (before, ruler.fits(span, counting), place is None)
            for (ruler, span), before in zip(spans, fitted, strict=True)
            if (place := ruler.place(span, counting)) != ruler.place(span, usual) or not before
        ]
        gains = sum(after and not before for before, after, _ in moved)
        losses = sum(before and not after for before, after, _ in moved)
        # Any small numbers fit as words, so there a single one that is too large rules them out.
        if gains < _FEWEST_GAINS or (by_words and any(outside for *_, outside in moved)):
            continue
        if counting.unit == WORDS:
            if tried_words:  # a shift by a guessed word fits by chance, so only the simplest that is possible counts
                continue
            tried_words = True
        # In Chinese most spans fit either way, so a shift there shows in a small share of them.
        is_clear = gains >= min(2 * len(moved) / 3, 4 * _FEWEST_GAINS) and gains >= 8 * losses
        is_clear = is_clear and (gains >= _FEWEST_BY_EDGES or has_quotes or counting.unit == TOKENS)
        # A file that does not give its words may split them otherwise, and a single misfit is the sign of that.
        if is_clear and sum(after for _, after, _ in moved) >= (1 if counting.unit == WORDS else 0.8) * len(moved):
            if gains - losses > most:
                best, most = counting, gains - losses
        elif gains > max(most_mended, misfits / 2, len(spans) / 5):
            doubt, most_mended = counting, gains
    if usual.unit == CHARACTERS and misfits - most > len(spans) / 4:
        best = _constant_shift(spans) or best
    if best != usual:
        return Verdict(best)
    if not doubt and _stop_one_short(spans, usual):
        doubt = usual._replace(inclusive=True)
    adrift = sum(not fits and not span.quote for (_, span), fits in zip(spans, fitted, strict=True))
    return Verdict(usual, doubt, cuts_words=adrift >= _FEWEST_GAINS and adrift > len(spans) / 2)


def _constant_shift(spans: Sequence[tuple[Ruler, Span]]) -> Counting | None:
    """Return the only shift that fits nearly every span. Among so many shifts, a few spans would fit one by chance."""
    if min(len({ruler.text for ruler, _ in spans}), len({span[:2] for _, span in spans})) < _FEWEST_BY_EDGES:
        return None
    shifts = [Counting(first=first) for first in range(-_LONGEST_SHIFT, _LONGEST_SHIFT + 1) if first]
    fitting = [shift for shift in shifts if fits_nearly_all(spans, shift)]
    return fitting[0] if len(fitting) == 1 else None


def fits_nearly_all(spans: Sequence[tuple[Ruler, Span]], counting: Counting) -> bool:
    misfits = (span for ruler, span in spans if not ruler.fits(span, counting))
    return next(islice(misfits, len(spans) // 10, None), None) is None


def _sample(texts: Iterable[Annotated]) -> list[tuple[Ruler, Span]]:
    """Take the first texts in which each unit shows, since a line end or an emoji may first come late in a file."""
    taken: Counter[str] = Counter()
    sample = []
    for ruler, spans in texts:
        wanted = [unit for unit in _UNITS if taken[unit] < _SAMPLE_TEXTS]
        if spans and (units := list(filter(ruler.has_own, wanted))):
            taken.update(units)
            sample += [(ruler, span) for span in spans[:: 1 + len(spans) // _SAMPLE_SPANS]]
    return sample


def _stop_one_short(spans: Sequence[tuple[Ruler, Span]], counting: Counting) -> bool:
    """Return whether many spans end one letter before a pause, and none at one.

    That is the only sign of inclusive ends in Chinese, where every character is a word.
    """
    after = [
        ruler.text[place[1] : place[1] + 2].ljust(2, "。")
        for ruler, span in spans
        if not span.quote and (place := ruler.place(span, counting))
    ]
    short = {pair for pair in after if _UNSPACED.match(pair[0]) and pair[1] in _PAUSES}
    if len(short) < _FEWEST_GAINS or not all(pair[0].isalnum() for pair in after):
        return False
    return sum(pair in short for pair in after) > len(after) / 5
