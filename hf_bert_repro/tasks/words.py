"""Find where words and spans lie in a text, whichever tokenizer cut it into pieces."""

import unicodedata

import regex
from tokenizers import Encoding

from hf_bert_repro.tokenization.chinese import HAN_RANGES
from hf_bert_repro.tokenization.encoder import Pieces
from hf_bert_repro.tokenization.tokenizer import CONTINUATION

_ALONE = rf"{HAN_RANGES}\p{{P}}!-/:-@\[-`{{-~"
WORD = regex.compile(rf"[{_ALONE}]\p{{Mn}}*|[^\s{_ALONE}]+")
"""This matches a word as BERT splits them: each punctuation mark and each Chinese character is one."""


def word_spans(text: str, encoding: Pieces | Encoding) -> dict[int, tuple[int, int]]:
    """Map the number of each word's first piece to the word's place in `text`.

    SentencePiece ends a word only at a space, so a piece that starts one of BERT's words starts a word here too.
    """
    starts = {word.start() for word in WORD.finditer(text)}
    spans: dict[int, tuple[int, int]] = {}
    previous, first, stop = None, 0, 0
    pieces = zip(encoding.word_ids, encoding.offsets, encoding.tokens, strict=True)
    for piece, (word, (start, end), token) in enumerate(pieces):
        if word == previous and (start < stop or start not in starts or token.startswith(CONTINUATION)):
            start = spans[first][0]
        else:
            previous, first = word, piece
        spans[first], stop = (start, end), end
    exact = {piece: exact_span(text, *span) for piece, span in spans.items()}
    return {piece: (start, end) for piece, (start, end) in exact.items() if start < end}


def exact_span(text: str, start: int, end: int) -> tuple[int, int]:
    """Trim a span of the space that some tokenizers count into a piece, and add the marks that uncased ones drop."""
    while start < end and text[start].isspace():
        start += 1
    while end < len(text) and unicodedata.category(text[end]) == "Mn":
        end += 1
    return start, end
