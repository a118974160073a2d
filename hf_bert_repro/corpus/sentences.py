"""Split paragraphs into sentences, in English, Chinese and most other scripts. No visible character is lost."""

import re
from collections.abc import Iterable, Iterator

from sentencex import segment

# The splitter takes quadratic time on unclosed quotes, so it sees this many characters at once. The window also bounds
# a sentence, which keeps memory flat on text with no punctuation.
WINDOW = 4096
# The splitter panics when one of these precedes an initial. To BERT's tokenizer they are spaces anyway.
_WIDE_SPACE = re.compile("[\x85\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000]")


def split_sentences(paragraph: str) -> Iterator[str]:
    if len(paragraph) <= WINDOW:
        return filter(None, map(str.strip, _segment(_plain_spaces(paragraph))))
    return stream_sentences([paragraph])


def sentence_ends(text: str) -> Iterator[int]:
    """Yield the offset at which each sentence ends. No sentence runs over a line end."""
    text, end = _plain_spaces(text), 0
    for line in text.split("\n"):
        for sentence in split_sentences(line):
            if (start := text.find(sentence, end)) >= 0:
                yield (end := start + len(sentence))


def stream_sentences(pieces: Iterable[str]) -> Iterator[str]:
    """Yield the sentences of one paragraph of any length, which arrives in pieces."""
    text = ""
    for piece in pieces:
        text, start = text + _plain_spaces(piece), 0
        while len(text) - start > WINDOW:
            window = text[start : start + WINDOW]
            *whole, rest = _segment(window) or [window]
            used = window.rfind(rest)
            if used < WINDOW // 8:  # cut an endless sentence between words, and always get on
                used = max(window.rfind(" ", WINDOW // 2), 0) or WINDOW
                whole = _segment(window[:used])
            yield from filter(None, map(str.strip, whole))
            start += used
        text = text[start:]
    yield from split_sentences(text)


def _plain_spaces(text: str) -> str:
    return text if text.isascii() else _WIDE_SPACE.sub(" ", text)


def _segment(text: str) -> list[str]:
    try:
        return segment("en", text)  # the English rules know English abbreviations, and every script's full stops too
    except BaseException as error:
        if type(error).__name__ != "PanicException":  # Rust's; it cannot be imported
            raise
        return [text]  # one long sentence is better than the end of hours of preparation
