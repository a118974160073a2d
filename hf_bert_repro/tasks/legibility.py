"""Which texts a vocabulary cannot spell. A model sees those as [UNK], and labels that as confidently as any text."""

import string
from collections.abc import Sequence
from functools import cached_property

import regex

from hf_bert_repro.corpus.encoder import Splitter

_MEANINGFUL = regex.compile(r"[\p{L}\p{N}\p{So}]")  # letters, digits and emoji, but no punctuation
_FOREIGN_LETTER = regex.compile(r"(?![a-zA-Z])\p{L}")
_EMOJI = r"(?![©®™])\p{Extended_Pictographic}"
_TOUCHING_EMOJI = regex.compile(rf"[\p{{L}}\p{{N}}]{_EMOJI}|{_EMOJI}[\p{{Emoji_Modifier}}\ufe0f]?[\p{{L}}\p{{N}}]")


class Legibility:
    def __init__(self, splitter: Splitter, unknown: int | None) -> None:
        self._splitter, self._unknown = splitter, unknown

    def unreadable(self, texts: Sequence[str]) -> list[bool]:
        """Return whether each text has lost most of its letters to [UNK], or everything but its punctuation.

        Emoji, and Latin names in Chinese text, do not count against the words that are left beside them.
        """
        unreadable = [False] * len(texts)
        places = self._with_unknown_pieces(texts)
        for place, (kept, lost) in zip(places, self._parts([texts[place] for place in places]), strict=True):
            known = len(_MEANINGFUL.findall(" ".join(kept)))
            unreadable[place] = known == 0 or known < len(_FOREIGN_LETTER.findall(" ".join(lost)))
        return unreadable

    def lost_to_emoji(self, texts: Sequence[str]) -> list[str]:
        """Return the first word of each text that became one [UNK] together with an emoji that touches it."""
        suspects = [text for text in texts if not text.isascii() and _TOUCHING_EMOJI.search(text)]
        words = (next(filter(_TOUCHING_EMOJI.search, lost), None) for _, lost in self._parts(suspects))
        return [word for word in words if word]

    @cached_property
    def _spells_ascii(self) -> bool:
        return self._unknown not in next(self._splitter.texts([string.ascii_letters + string.digits])).ids

    def _with_unknown_pieces(self, texts: Sequence[str]) -> list[int]:
        """Return the places of the texts that have an [UNK] or no piece. Most English is not even tokenised."""
        places = [place for place, text in enumerate(texts) if not (text.isascii() and self._spells_ascii)]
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
