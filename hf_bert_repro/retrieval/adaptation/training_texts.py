"""Lay out what `adapt search` learns from and is checked on: passages, queries cut from them, and judged queries."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Self

import regex

from hf_bert_repro.corpus.sentences import sentence_ends
from hf_bert_repro.embedding.passages import Passage
from hf_bert_repro.retrieval.judgements import Query

_SECTION = 3  # a long document is taken as sections of so many passages, each on about one topic
_MOST_UNJUDGED = 10_000  # passages; the words of all the others still count, in the table's start
_CROPS, _MOST_CROPS_EACH = 6000, 12
_CROP_WORDS = (2, 4, 8, 16, 24)
_MOST_SENTENCES, _SECTIONS_A_SENTENCE = 400, 4
_FEWEST_BYTES = 24  # of a held-out sentence
_WORD = regex.compile(r"\p{Han}{1,2}|[^\s\p{Han}]{1,30}")


class Row(NamedTuple):
    """A passage, with the numbers of its document and of its section."""

    text: str
    document: int
    section: int
    title: str = ""


@dataclass(frozen=True)
class TrainingTexts:
    """The passages in the order in which to encode them, so that any first part of them is a fair collection."""

    rows: list[Row]
    ids: list[str]  # of the documents
    wanted: int  # so many of the first rows are worth encoding
    train: list[Query]
    check: list[Query]
    is_judged: bool  # if not, each query of `check` is a sentence that was taken out of its section
    seed: int

    @classmethod
    def of(cls, documents: Sequence[Sequence[Passage]], train: list[Query], check: list[Query], seed: int) -> Self:
        """`documents` holds each one's passages, of which there must be some."""
        rng, ids, is_judged = random.Random(seed), [each[0].document.id for each in documents], bool(check)
        sections: list[list[Row]] = []
        for number, passages in enumerate(documents):
            for first in range(0, len(passages), _SECTION):
                own = passages[first : first + _SECTION]
                sections.append([Row(each.with_title, number, len(sections), each.title) for each in own])
        rng.shuffle(sections)
        if not is_judged:
            check = _hold_out_sentences(sections, rng)
        places: dict[str, int] = {}
        for query in (*(check if is_judged else ()), *train):
            for id in (id for id, grade in query.grades.items() if grade > 0):
                places.setdefault(id, len(places))
        checked = {id for query in check for id in query.grades}

        def place(section: list[Row]) -> int:
            if not is_judged and str(section[0].section) in checked:
                return -1
            return places.get(ids[section[0].document], len(places))

        sections.sort(key=place)
        needed = sum(len(section) for section in sections if place(section) < len(places))
        rows = [row for section in sections for row in section]
        return cls(rows, ids, min(len(rows), needed + _MOST_UNJUDGED), train, check, is_judged, seed)

    def checked_id(self, row: Row) -> str:
        """Return the id by which the queries of `check` know the document of this passage."""
        return self.ids[row.document] if self.is_judged else str(row.section)

    def crops(self, number: int) -> list[str]:
        """Return stand-ins for the queries that one passage answers: its title, and runs of its words."""
        row, rng = self.rows[number], random.Random(f"{self.seed} {number}")
        count = int(min(_MOST_CROPS_EACH, _CROPS / self.wanted) + rng.random())
        words = [word.span() for word in _WORD.finditer(row.text)]
        crops = [row.title] if row.title and rng.random() < count / 2 else []
        for _ in range(count - len(crops) if words else 0):
            length = min(rng.choice(_CROP_WORDS), len(words))
            first = rng.randint(0, len(words) - length)
            crops.append(row.text[words[first][0] : words[first + length - 1][1]])
        return list(dict.fromkeys(crops))


def _hold_out_sentences(sections: list[list[Row]], rng: random.Random) -> list[Query]:
    """Take a sentence out of some of the sections, so that nothing is learnt from it, and return those as queries."""
    queries: list[Query] = []
    for section in sections:
        if len(queries) >= min(_MOST_SENTENCES, len(sections) / _SECTIONS_A_SENTENCE):
            break
        row = section[number := rng.randrange(len(section))]
        if spans := _spare_spans(row):
            start, end = rng.choice(spans)
            section[number] = row._replace(text=f"{row.text[:start]} {row.text[end:]}".strip())
            queries.append(Query(f"sentence {len(queries) + 1}", row.text[start:end].strip(), {str(row.section): 1}))
    return queries


def _spare_spans(row: Row) -> list[tuple[int, int]]:
    """Return the places of the sentences that occur once and leave most of the passage, or else of its last words."""
    text, first = row.text, len(row.title)
    spans = [
        (start, end)
        for start, end in pairwise([first, *(first + end for end in sentence_ends(text[first:]))])
        if len(text[start:end].encode()) >= _FEWEST_BYTES and end - start <= len(text) / 2
        if text.count(text[start:end].strip()) == 1
    ]
    words = [word.start() for word in _WORD.finditer(text, first)]
    return spans or ([(words[-min(len(words) // 2, max(_CROP_WORDS))], len(text))] if len(words) > 1 else [])
