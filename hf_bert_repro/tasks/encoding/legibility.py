"""Find the texts that a vocabulary cannot spell. A model sees little of those, but labels them just as confidently."""

import string
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from functools import cache, cached_property

import regex

from hf_bert_repro.corpus.scripts import SCRIPTS, script_table
from hf_bert_repro.tokenization.encoder import Splitter

_MEANINGFUL = regex.compile(r"[\p{L}\p{N}\p{So}]")  # letters, digits and emoji, but no punctuation
_FOREIGN_LETTER = regex.compile(r"(?![a-zA-Z])\p{L}")
_EMOJI = r"(?![©®™])\p{Extended_Pictographic}"
_TOUCHING_EMOJI = regex.compile(rf"[\p{{L}}\p{{N}}]{_EMOJI}|{_EMOJI}[\p{{Emoji_Modifier}}\ufe0f]?[\p{{L}}\p{{N}}]")
_EMOJI_PART = regex.compile(rf"{_EMOJI}|[\p{{Emoji_Modifier}}\p{{Regional_Indicator}}\ufe0f]")
_LONGEST_SAMPLE = 2000  # characters that tell a text's script
_FEWEST_PIECES = 300  # With fewer pieces of a script than this, a vocabulary has its alphabet and hardly a word.


def emoji_in(texts: Iterable[str]) -> list[str]:
    """Return the different emoji, with the skin tones and other marks that follow them."""
    return sorted({emoji for text in texts for emoji in _EMOJI_PART.findall(text)})


def without_emoji(text: str) -> str:
    return _EMOJI_PART.sub(" ", text)


def unknown_scripts(pieces: Sequence[str], training_texts: Iterable[str]) -> tuple[str, ...]:
    """Return the scripts that a vocabulary only spells letter by letter, and that no training text is written in.

    English BERT has no [UNK] for Russian, Arabic or Korean, but it cannot read them unless it is trained on them.
    """
    sizes = Counter(SCRIPTS[script] for script in script_table(pieces))
    spelt = {name for name, size in sizes.items() if size < _FEWEST_PIECES} - {"Latin", "Other"}
    for text in training_texts:
        if spelt and _is_mostly_in(text, spelt):
            spelt -= _scripts_of(text).keys()
    return tuple(sorted(spelt))


def _scripts_of(text: str) -> Counter[str]:
    """Return the number of letters of each script."""
    letters = Counter(filter(str.isalpha, text))
    counts: Counter[str] = Counter()
    for letter, count in letters.items():
        counts[_script_of(letter)] += count
    return counts


@cache
def _script_of(letter: str) -> str:
    return SCRIPTS[script_table([letter])[0]]


def _is_mostly_in(text: str, scripts: Collection[str]) -> bool:
    if text.isascii() or not scripts:
        return False
    counts = _scripts_of(text[:_LONGEST_SAMPLE])
    return 2 * sum(counts[name] for name in counts if name in scripts) > counts.total()


class Legibility:
    def __init__(self, splitter: Splitter, unknown: int | None) -> None:
        self._splitter, self._unknown = splitter, unknown

    def unreadable(self, texts: Sequence[str], scripts: Collection[str] = ()) -> list[bool]:
        """Return whether each text is mostly in unknown `scripts`, or loses most of its letters to [UNK].

        Emoji, and Latin names in Chinese text, count only if nothing but punctuation is left beside them.
        """
        unreadable = [_is_mostly_in(text, scripts) for text in texts]
        places = self._with_unknown_pieces(texts)
        for place, (kept, lost) in zip(places, self._parts([texts[place] for place in places]), strict=True):
            known = len(_MEANINGFUL.findall(" ".join(kept)))
            unreadable[place] |= known == 0 or known < len(_FOREIGN_LETTER.findall(" ".join(lost)))
        return unreadable

    def lost_to_emoji(self, texts: Sequence[str]) -> list[str]:
        """Return the first word of each text that became one [UNK] together with an emoji that touches it."""
        suspects = [text for text in texts if not text.isascii() and _TOUCHING_EMOJI.search(text)]
        words = (next(filter(_TOUCHING_EMOJI.search, lost), None) for _, lost in self._parts(suspects))
        return [word for word in words if word]

    @cached_property
    def spells_ascii(self) -> bool:
        return self._unknown not in next(self._splitter.texts([string.ascii_letters + string.digits])).ids

    def _with_unknown_pieces(self, texts: Sequence[str]) -> list[int]:
        """Return the places of the texts that have an [UNK] or no piece. Most English is not even tokenised."""
        places = [place for place, text in enumerate(texts) if not (text.isascii() and self.spells_ascii)]
        encodings = zip(places, self._splitter.texts([texts[place] for place in places]), strict=True)
        return [place for place, encoding in encodings if not len(encoding) or self._unknown in encoding.ids]

    def _parts(self, texts: Sequence[str]) -> list[tuple[list[str], list[str]]]:
        """Return the stretches of each text that known pieces spell, and those that [UNK] stands for."""
        parts = []
        for text, encoding in zip(texts, self._splitter.texts(texts, offsets=True), strict=True):
            kept: list[str] = []
            lost: list[str] = []
            for piece, (start, end) in zip(encoding.ids, encoding.offsets, strict=True):
                (lost if piece == self._unknown else kept).append(text[start:end])
            parts.append((kept, lost))
        return parts
