"""Add a domain's words to an existing vocabulary, as tokens that match whole words only."""

from collections.abc import Iterable

from tokenizers import AddedToken

from hf_bert_repro.console import notice, warn
from hf_bert_repro.errors import UserError
from hf_bert_repro.io.files import read_lines
from hf_bert_repro.locate import StrPath
from hf_bert_repro.tokenization.chinese import HAN, INSTALL_SEGMENTER, segmenter
from hf_bert_repro.tokenization.encoder import text_encoder
from hf_bert_repro.tokenization.tokenizer import WordPieces
from hf_bert_repro.tokenization.word_counts import WordCounts

LEAST_OCCURRENCES = 10  # a rarer word would keep the embedding that it starts with


def read_words(path: StrPath) -> list[str]:
    """Read a file with one word or phrase a line."""
    words = []
    for number, line in enumerate(read_lines(path), start=1):
        if "\t" in line.strip():
            raise UserError(f"{path}, line {number} has several columns. Put one word on each line, and nothing else.")
        if word := " ".join(line.split()):
            words.append(word)
    if not words:
        raise UserError(f"{path} holds no words. Put one word on each line, or use --add-words auto.")
    return words


def choose_words(counts: WordCounts, tokenizer: WordPieces, limit: int) -> list[str]:
    """Return the common words that would save the most tokens, or the most [UNK]s, if each were one token."""
    common = [(word, count) for word, count in counts.commonest() if count >= LEAST_OCCURRENCES]
    if any(HAN.match(word) for word, _ in common) and segmenter() is None:
        warn(f"Only single Chinese characters can be found without a segmenter. {INSTALL_SEGMENTER}")
    encodings = text_encoder(tokenizer).encode_batch_fast([word for word, _ in common], add_special_tokens=False)
    unknown = tokenizer.unk_token_id
    savings = {
        word: count * (len(encoding.ids) - 1 + encoding.ids.count(unknown))
        for (word, count), encoding in zip(common, encodings, strict=True)
        if any(map(str.isalpha, word))
    }
    return sorted((word for word in savings if savings[word] > 0), key=lambda word: -savings[word])[:limit]


def add_words(tokenizer: WordPieces, words: Iterable[str]) -> dict[int, list[int]]:
    """Extend `tokenizer` in place. Return each new id with the ids that spelt its word before."""
    before = text_encoder(tokenizer)
    old_pieces: dict[str, list[int]] = {}
    spellings: set[str] = set()
    needless = []
    for word in words:
        ids = before.encode(word, add_special_tokens=False).ids
        spelling = before.normalizer.normalize_str(word) if before.normalizer else word
        is_piece = len(ids) == 1 and ids != [tokenizer.unk_token_id]
        if not ids or is_piece or spelling in spellings or before.token_to_id(word) is not None:
            needless.append(word)
        else:
            spellings.add(spelling)
            old_pieces[word] = ids
    if needless:
        notice(
            f"Not adding {len(needless):,} of the words, which are repeats or tokens already, such as {needless[0]!r}."
        )
    tokenizer.add_tokens(
        [AddedToken(word, single_word=_needs_boundaries(word), normalized=True) for word in old_pieces]
    )
    return {tokenizer.convert_tokens_to_ids(word): ids for word, ids in old_pieces.items()}


def _needs_boundaries(word: str) -> bool:
    """Return whether a word should match only between word boundaries.

    Chinese has none, so a Chinese word matches wherever its characters stand together.
    """
    return not (HAN.match(word[0]) or HAN.match(word[-1]))
