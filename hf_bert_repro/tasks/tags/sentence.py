"""Define a tagged sentence, and gather sentences from files that give one word at a time."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby, pairwise
from typing import Any, NamedTuple

from hf_bert_repro.io.places import Place
from hf_bert_repro.io.tables import Row
from hf_bert_repro.tasks.examples import Example, text_key
from hf_bert_repro.tasks.tags.schemes import find_entities, marks_entities
from hf_bert_repro.tasks.words import WORD


@dataclass(slots=True)
class Sentence(Example):
    tokens: list[str]
    tags: list[str] | None = None
    document: int | None = None
    id: str | None = None
    source: str | None = None  # the text, where the words were cut from one
    places: Sequence[tuple[int, int]] = ()  # each word's start and end in `source`

    def laid_out(self) -> tuple[str, Sequence[tuple[int, int]]]:
        """Return the text and each word's place in it. Words that were given as a list are joined by single spaces."""
        if self.source is not None:
            return self.source, self.places
        starts = accumulate((len(word) + 1 for word in self.tokens), initial=0)
        return " ".join(self.tokens), [(start, stop - 1) for start, stop in pairwise(starts)]

    def inner_words(self) -> list[int]:
        """Return the numbers of the words that are only the rest of a word, which a labelled span has cut."""
        text = self.source or ""
        return [
            number
            for number, ((start, stop), (then, end)) in enumerate(pairwise(self.places), 1)
            if stop == then and WORD.fullmatch(text, start, end)
        ]

    @property
    def gold(self) -> list[str] | None:
        return self.tags

    @property
    def content(self) -> Hashable:
        return tuple(self.tokens)

    @property
    def key(self) -> Hashable:
        return text_key("".join(self.tokens))

    @property
    def group(self) -> Hashable:
        return self.key if self.document is None else self.document

    @property
    def size(self) -> int:
        return sum(map(len, self.tokens))

    @property
    def is_blank(self) -> bool:
        return not self.tokens

    def words(self) -> list[str]:
        return self.tokens

    def fields(self) -> dict[str, Any]:
        entities = None
        if self.tags is not None and marks_entities(self.tags):
            (text, at), found = self.laid_out(), find_entities(self.tags)
            entities = [{"type": kind, "text": text[at[start][0] : at[stop - 1][1]]} for kind, start, stop in found]
        return {"text": self.source, "tokens": self.tokens, "tags": self.tags, "entities": entities}


class Word(NamedTuple):
    where: Place
    token: Any
    tag: str | None
    sentence: Hashable  # neighbours with the same one, in the same document, make a sentence
    document: int | None


def as_sentences(words: Iterable[Word], *, tagged: bool) -> Iterator[Row]:
    for (_, document), group in groupby(words, lambda word: (word.sentence, word.document)):
        places, tokens, tags, *_ = map(list, zip(*group, strict=True))
        values = {"words": tokens, "tags": tags if tagged else None, "places": places, "document": document}
        yield Row(places[0], values)
