"""Train a WordPiece vocabulary that covers every character of the corpus, and is the same on every run."""

import math
import string
from collections.abc import Iterator

from tokenizers import Tokenizer
from tokenizers.models import WordPiece
from tokenizers.pre_tokenizers import WhitespaceSplit
from tokenizers.trainers import WordPieceTrainer

from hf_bert_repro.console import warn
from hf_bert_repro.tokenization.tokenizer import CONTINUATION, SPECIAL_TOKENS
from hf_bert_repro.tokenization.word_counts import WordCounts

BERT_VOCAB_SIZE = 30_522
_MOST_WORDS_FED = 2_000_000  # the trainer takes text and not counts, so larger counts are scaled down to this sum
_LEAST_LEARNT = 1024  # pieces beyond the alphabet, when the size is ours to choose


def suitable_size(words: int) -> int:
    """Return a vocabulary size for a corpus of so many words.

    It doubles when the corpus grows fourfold. Tasks gain from keeping even rare terms whole.
    """
    return min(max(1024 * round(16 * math.sqrt(words) / 1024), 4096), BERT_VOCAB_SIZE)


def train_vocabulary(counts: WordCounts, size: int | None, *, cased: bool) -> list[str]:
    """Return the pieces in id order: special tokens, the alphabet, then merged pieces, commonest first.

    There are fewer than `size` if the text runs out of repeated pieces, and more if its alphabet alone needs more.
    """
    letters = (string.ascii_letters if cased else string.ascii_lowercase) + string.digits
    # Later text will hold plain ASCII whether or not this corpus does.
    alphabet = counts.alphabet | {*letters, *string.punctuation} | {CONTINUATION + letter for letter in letters}
    pieces = [*SPECIAL_TOKENS, *sorted(alphabet, key=lambda piece: (len(piece), piece))]
    if size is None:
        size = max(suitable_size(counts.total), len(pieces) + _LEAST_LEARNT)
    if size < len(pieces):
        warn(
            f"The corpus's characters alone need {len(pieces):,} pieces, so the vocabulary has that many and not "
            f"{size:,}. Raise --vocab-size to leave room for whole words."
        )
        return pieces
    return pieces + _merged_pieces(counts, size - len(pieces))


def _merged_pieces(counts: WordCounts, wanted: int) -> list[str]:
    # The trainer breaks ties by id, and numbers "##x" pieces in hash-map order. Declaring them first fixes their ids.
    bare = {piece[-1] for piece in counts.alphabet}
    given = sorted(counts.alphabet | bare)
    trainer = WordPieceTrainer(
        vocab_size=len(given) + wanted, min_frequency=2, special_tokens=given, show_progress=False
    )
    learner = Tokenizer(WordPiece())
    learner.pre_tokenizer = WhitespaceSplit()
    learner.train_from_iterator(_as_text(counts.commonest()), trainer)
    learnt = learner.get_vocab(with_added_tokens=False)
    return sorted(learnt.keys() - given, key=learnt.__getitem__)


def _as_text(words: list[tuple[str, int]]) -> Iterator[str]:
    """Repeat each word in proportion to its count, and at least once."""
    words = [(word, count) for word, count in words if len(word) > 1]
    scale = min(1.0, _MOST_WORDS_FED / max(1, sum(count for _, count in words)))
    for word, count in words:
        repeats = math.ceil(count * scale)
        for done in range(0, repeats, 1000):
            yield f"{word} " * min(1000, repeats - done)
