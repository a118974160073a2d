"""Score texts by the words that they share with a query, with BM25."""

import logging
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Self

import bm25s
import numpy as np
import regex
from bm25s.stopwords import STOPWORDS_EN_PLUS
from numpy.typing import NDArray
from Stemmer import Stemmer

from hf_bert_repro.runs.cache import Chunk

logging.getLogger("bm25s").setLevel(logging.NOTSET)  # it sets DEBUG, which would fill the log of a caller's program

TERMS_VERSION = 1  # cached indexes depend on `terms`

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー"
# A run of a script that does not mark its words may be broken by a line's end, or spaced out by a PDF's layout.
_RUNS = regex.compile(rf"(?V1)([{_UNSPACED}][{_UNSPACED}\s]*)|([[\p{{L}}\p{{N}}\p{{M}}]--[{_UNSPACED}]]+)")
_INVISIBLE = regex.compile(r"\p{Cf}")
_ACCENTS = regex.compile(r"[\u0300-\u036f]")
_STOP_WORDS = frozenset(STOPWORDS_EN_PLUS)


def terms(text: str) -> list[str]:
    """Return a text's stemmed words. Chinese and other unspaced scripts give their characters and pairs of them."""
    found: list[str] = []
    for run, word in _RUNS.findall(_INVISIBLE.sub("", unicodedata.normalize("NFKC", text).casefold())):
        if run:
            characters = "".join(run.split())
            found += [*characters, *map(str.__add__, characters, characters[1:])]
        elif word not in _STOP_WORDS:
            found.append(_stem(word))
    return found


def unspaced_share(text: str) -> float:
    """Return the share of a text's words that are characters of an unspaced script, each of which counts as a word."""
    runs = _RUNS.findall(text)
    characters = sum(len("".join(run.split())) for run, _ in runs)
    return characters / max(1, characters + sum(bool(word) for _, word in runs))


@lru_cache(maxsize=2**18)
def _stem(word: str) -> str:
    # A stemmer must not be shared between threads.
    return Stemmer("english", 0).stemWord(_ACCENTS.sub("", unicodedata.normalize("NFD", word)))


@dataclass(frozen=True)
class BM25:
    """The weight of each term in each text. Term `i` has `texts[starts[i]:starts[i + 1]]`, with those `weights`."""

    vocabulary: list[str]
    size: int
    starts: NDArray[np.integer]
    texts: NDArray[np.integer]
    weights: NDArray[np.float32]

    @classmethod
    def of(cls, texts: Iterable[str]) -> Self:
        ids: dict[str, int] = {}
        rows = [[ids.setdefault(term, len(ids)) for term in terms(text)] for text in texts]
        if not ids:
            return cls([], len(rows), np.zeros(1, int), np.zeros(0, int), np.zeros(0, np.float32))
        index = bm25s.BM25(csc_backend="scipy")
        index.index((rows, ids), create_empty_token=False, show_progress=False)
        return cls(list(ids), len(rows), *(index.scores[name] for name in ("indptr", "indices", "data")))

    @classmethod
    def from_chunk(cls, chunk: Chunk) -> Self:
        values, arrays = chunk
        return cls(values["vocabulary"], values["size"], arrays["starts"], arrays["texts"], arrays["weights"])

    def as_chunk(self) -> Chunk:
        arrays = {"starts": self.starts, "texts": self.texts, "weights": self.weights}
        return Chunk({"vocabulary": self.vocabulary, "size": self.size}, arrays)

    def scores(self, query: str) -> NDArray[np.float32]:
        """Return each text's score, which is 0 if it has none of the query's terms."""
        scores = np.zeros(self.size, np.float32)
        for term in terms(query):
            if (id := self._ids.get(term)) is not None:
                own = slice(self.starts[id], self.starts[id + 1])
                np.add.at(scores, self.texts[own], self.weights[own])
        return scores

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {term: id for id, term in enumerate(self.vocabulary)}
