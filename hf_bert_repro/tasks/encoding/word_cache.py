"""Tokenise many texts quickly, by remembering the pieces of each word. A small model takes less than its tokenizer."""

from array import array
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from hf_bert_repro.batch import Indices
from hf_bert_repro.tokenization.encoder import Splitter
from hf_bert_repro.tokenization.tokenizer import WordPieces, splits_like_bert

_MOST_WORDS, _LONGEST_WORD = 100_000, 32  # which bound the cache at about 20 MB
_LONGEST_TEXT = 100_000  # characters; the words of a longer one would take much memory
_END, _AT_ONCE = "\0", 64  # a word that follows each text, so that this many can be split in one call
_SAMPLE = 16  # the texts that show whether words are spaced


class WordCache(dict[str, bytes]):
    """The ids of recent words, as bytes. Threads can share it, since a word's ids never change."""

    def __init__(self, splitter: Splitter, tokenizer: WordPieces) -> None:
        self._splitter = splitter
        self._cuts_at_spaces = tokenizer.is_fast and _cuts_at_spaces(tokenizer)

    def __missing__(self, word: str) -> bytes:
        ids = array("i", [-1] if word == _END else next(self._splitter.texts([word])).ids).tobytes()
        if len(self) >= _MOST_WORDS:
            self.clear()
        if len(word) <= _LONGEST_WORD:
            self[word] = ids
        return ids

    def ids(self, texts: Sequence[str]) -> tuple[NDArray[np.intc], Indices]:
        """Return the ids of all the texts end to end, and how many each text has."""
        if not (self._cuts_at_spaces and _are_short_and_spaced(texts)) or _END in "".join(texts):
            encoded = [array("i", pieces.ids).tobytes() for pieces in self._splitter.texts(texts)]  # on all cores
            sizes = np.fromiter(map(len, encoded), np.int64, len(encoded))
            return np.frombuffer(b"".join(encoded), np.intc), sizes // np.intc().itemsize
        parts = (f" {_END} ".join([*texts[start : start + _AT_ONCE], ""]) for start in range(0, len(texts), _AT_ONCE))
        ids = np.frombuffer(b"".join([b"".join(map(self.__getitem__, part.split(" "))) for part in parts]), np.intc)
        return ids[ids >= 0], np.diff(np.flatnonzero(ids < 0), prepend=-1) - 1


def _are_short_and_spaced(texts: Sequence[str]) -> bool:
    """Return whether the texts have words that are worth remembering. Chinese, for one, has no spaces."""
    sample = " ".join(text[:200] for text in texts[:_SAMPLE])
    has_words = 2 * len(sample) <= _LONGEST_WORD * (1 + sample.count(" "))
    return has_words and max(map(len, texts), default=0) <= _LONGEST_TEXT


def _cuts_at_spaces(tokenizer: WordPieces) -> bool:
    """Return whether a text's pieces are those of the stretches between its spaces, each taken alone."""
    backend = tokenizer.backend_tokenizer
    added = (token.content for token in backend.get_added_tokens_decoder().values())
    return splits_like_bert(backend) and all(token.split() == [token] for token in added)
