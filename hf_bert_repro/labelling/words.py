"""Convert between a text's words, their tags and spans of characters."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import TypedDict

from hf_bert_repro.tasks.examples import Example
from hf_bert_repro.tasks.tags.schemes import OUTSIDE, Entity, find_entities, marks_entities
from hf_bert_repro.tasks.tags.sentence import Sentence
from hf_bert_repro.tasks.words import WORD


class Span(TypedDict):
    start: int
    end: int
    label: str
    text: str


def words_of(example: Example) -> Sentence:
    """Return the example as a sentence. Plain text is split as BERT splits it."""
    if isinstance(example, Sentence):
        return example
    places = [word.span() for word in WORD.finditer(example.text)]
    return Sentence([example.text[start:end] for start, end in places], source=example.text, places=places)


def spans_of(sentence: Sentence, tags: Sequence[str]) -> list[Span]:
    """Return the entities that the tags mark or, with tags such as parts of speech, a span for each word."""
    text, places = sentence.laid_out()
    found = find_entities(tags) if marks_entities(tags) else [Entity(tag, i, i + 1) for i, tag in enumerate(tags)]
    bounds = ((kind, places[first][0], places[stop - 1][1]) for kind, first, stop in found)
    return [Span(start=start, end=end, label=kind, text=text[start:end]) for kind, start, end in bounds]


def tags_of(sentence: Sentence, spans: Sequence[Span], *, by_word: bool) -> list[str]:
    """Return each word's tag, in IOB2 unless each word has a tag of its own."""
    places, tags = sentence.laid_out()[1], [OUTSIDE] * len(sentence.tokens)
    starts = [start for start, _ in places]
    for span in spans:
        first = bisect_left(starts, span["start"])
        for number in range(first, bisect_left(starts, span["end"])):
            tags[number] = span["label"] if by_word else f"{'B' if number == first else 'I'}-{span['label']}"
    return tags
