"""Decide whether an uncased vocabulary may strip marks, as Google's does. In many scripts they are vowels and tones."""

import unicodedata
from collections import defaultdict

import regex

from hf_bert_repro.console import notice, warn
from hf_bert_repro.tokenization.word_counts import WordCounts

# Marks in this share of the words are strays. English text has its "café", and quotes a name in another script now and
# then.
_STRAY_SHARE = 0.002
_MARK = regex.compile(r"\p{Mn}")
# Latin and Greek words are still read without their accents. Elsewhere a mark makes another letter or syllable.
_SPELLING_MARK = regex.compile(r"(?![\p{Latin}\p{Greek}])\p{L}\p{Mc}*\p{Mn}")


def needs_marks(counts: WordCounts) -> bool:
    """Return whether more than a few stray words are spelt with marks or told apart by them, and tell the user."""
    spellings = defaultdict(list)
    for word, _ in counts.commonest():
        spellings[word if word.isascii() else _MARK.sub("", unicodedata.normalize("NFD", word))].append(word)
    spelt = {word for word in counts.words if _SPELLING_MARK.search(unicodedata.normalize("NFD", word))}
    merged = [(words[0], word) for words in spellings.values() for word in words[1:]]
    if sum(counts.words[word] for word in spelt | {word for _, word in merged}) > _STRAY_SHARE * counts.total:
        notice("The vocabulary is uncased, but keeps accents and other marks, since this text needs them.")
        return True
    if pair := next((pair for pair in merged if spelt.intersection(pair)), None):
        warn(f"Marks are stripped, since few words need them, so {' and '.join(pair)} are one. --cased keeps them.")
    return False
