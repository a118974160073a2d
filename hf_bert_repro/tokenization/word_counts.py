"""Count a corpus's words in bounded memory, for training a vocabulary and for choosing words to add to one."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Self

from tokenizers.normalizers import Normalizer
from tokenizers.pre_tokenizers import BertPreTokenizer

from hf_bert_repro.tokenization.chinese import HAN_RUN, segmenter
from hf_bert_repro.tokenization.encoder import split_chunks
from hf_bert_repro.tokenization.tokenizer import CONTINUATION

KEPT_WORDS = 200_000  # several times any vocabulary; up to twice as many are held between prunings
LONGEST_WORD = 100  # WordPiece reads a longer one as [UNK]
_BATCH = 2000  # chunks normalised in one call


@dataclass
class WordCounts:
    """The counts of a corpus's words. Rare words are forgotten when there are too many, but characters never are."""

    words: Counter[str] = field(default_factory=Counter)
    alphabet: set[str] = field(default_factory=set)  # "x" for a character that starts a word, "##x" for one inside
    total: int = 0

    def add(self, other: Self) -> None:
        self.words.update(other.words)
        self.alphabet |= other.alphabet
        self.total += other.total
        if len(self.words) > 2 * KEPT_WORDS:
            self.words = Counter(dict(self.commonest()))

    def commonest(self) -> list[tuple[str, int]]:
        """Return the kept words and their counts, in an order that does not depend on how they were met."""
        return sorted(sorted(self.words.items(), key=itemgetter(0)), key=itemgetter(1), reverse=True)[:KEPT_WORDS]

    def to_json(self) -> str:
        return json.dumps([self.words, sorted(self.alphabet), self.total])

    @classmethod
    def from_json(cls, text: str) -> Self:
        words, alphabet, total = json.loads(text)
        return cls(Counter(words), set(alphabet), total)


def count_words(sentences: Iterable[str], normaliser: Normalizer, *, chinese_words: bool = False) -> WordCounts:
    """Count words as BERT splits them. With `chinese_words`, also count the segmenter's longer Chinese words."""
    counts = WordCounts()
    cut = segmenter() if chinese_words else None
    # Normalising is the slow part, so it is done once for each distinct chunk and not once for each occurrence.
    chunks: Counter[str] = Counter()
    compounds: Counter[str] = Counter()
    for sentence in sentences:
        chunks.update(split_chunks(sentence))
        if cut and not sentence.isascii():
            compounds.update(word for run in HAN_RUN.findall(sentence) for word in cut(run) if len(word) > 1)
        if len(chunks) + len(compounds) > KEPT_WORDS:
            counts.add(_words_of(chunks, normaliser))
            counts.add(WordCounts(compounds))
            chunks, compounds = Counter(), Counter()
    counts.add(_words_of(chunks, normaliser))
    counts.add(WordCounts(compounds))
    return counts


def normalised(counts: WordCounts, normaliser: Normalizer) -> WordCounts:
    """Return the counts that a normaliser which changes more of the text would have given."""
    again = _words_of(counts.words, normaliser)
    for piece in counts.alphabet:  # some are only in words that were forgotten
        for place, character in enumerate(normaliser.normalize_str(piece[-1]).strip()):
            is_inside = place > 0 or len(piece) > 1
            again.alphabet.add(CONTINUATION + character if is_inside else character)
    return WordCounts(again.words, again.alphabet, counts.total)


def _words_of(chunks: Counter[str], normaliser: Normalizer) -> WordCounts:
    by_count = defaultdict(list)
    for chunk, count in chunks.items():
        by_count[count].append(chunk)
    splitter = BertPreTokenizer()
    words: Counter[str] = Counter()
    for count, equals in by_count.items():
        for first in range(0, len(equals), _BATCH):
            for word, _ in splitter.pre_tokenize_str(
                normaliser.normalize_str(" ".join(equals[first : first + _BATCH]))
            ):
                words[word] += count
    inside = set("".join(word[1:] for word in words))
    alphabet = {word[0] for word in words} | {CONTINUATION + character for character in inside}
    usable = Counter({word: count for word, count in words.items() if len(word) <= LONGEST_WORD})
    return WordCounts(usable, alphabet, words.total())
