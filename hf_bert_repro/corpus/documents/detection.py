"""Work out the layout of plain text from its first lines.

The rules are few so that a user can foresee them. The result is always shown, and --layout overrides it.
"""

import re
from itertools import groupby, islice, pairwise
from statistics import fmean, median

from hf_bert_repro.corpus.sentences import WINDOW, split_sentences

from .layouts import WIKI_OPENING, WIKITEXT_TITLE

SAMPLE = 1 << 17  # characters
_ARTICLE_BYTES = 2500  # few paragraphs are longer, in any script
_SENTENCE_END = re.compile(r"""[.!?。！？…]\s*["'”’」』)）\]]*$""")
_TERM = re.compile(r"[\u2e80-\u9fff]{2}|[^\W\u2e80-\u9fff]{4,}")


def detect_layout(lines: list[str], *, one_document: bool = False) -> str:
    """Return the name of the layout. `one_document` says that the file is probably one text, as a small file among many
    is.
    """
    if markup := detect_markup(lines):
        return markup
    blocks = [list(block) for has_text, block in groupby(map(str.strip, lines), bool) if has_text]
    text = [line for block in blocks for line in block]
    if is_wrapped(blocks):
        return "wrapped"
    lone_lines = sum(len(block) == 1 for block in blocks) > 0.6 * len(blocks)
    if _are_sentences(text) and not (one_document and lone_lines):
        return "sentence-lines"
    if one_document or (len(text) == 1 and len(text[0]) < SAMPLE // 2):  # a longer line may hide the next ones
        return "file"
    if len(blocks) > 1 and not lone_lines:
        return "paragraph-lines"
    if median(len(line.encode()) for line in text) > _ARTICLE_BYTES or _are_unrelated(text):
        return "article-lines"
    return "file"


def detect_markup(lines: list[str]) -> str | None:
    text = list(islice((line for line in lines if line.strip()), 2))
    if text and WIKI_OPENING.fullmatch(text[0]):
        return "wikiextractor"
    if text and WIKITEXT_TITLE.fullmatch(text[0]):
        return "wikitext"
    return None


def is_wrapped(blocks: list[list[str]]) -> bool:
    """Return whether most lines inside paragraphs stop in mid-sentence, where the next word would not have fitted."""
    inner = list(islice((pair for block in blocks for pair in pairwise(block)), 1000))
    if not inner:
        return False
    width = sorted(len(line) for line, _ in inner)[len(inner) * 9 // 10]
    if not 16 <= width <= 200:
        return False
    broken = sum(
        len(line) + min(len(following.split(maxsplit=1)[0]), 12) >= 0.9 * width and not _SENTENCE_END.search(line[-8:])
        for line, following in inner
    )
    return broken > 0.5 * len(inner)


def _are_sentences(lines: list[str]) -> bool:
    """Return whether most lines are single sentences. They are weighed by length, so headings do not outvote text."""
    lines = lines[:200]
    single = sum(len(line) for line in lines if len(line) < WINDOW // 2 and len(list(split_sentences(line))) == 1)
    return single >= 0.8 * sum(map(len, lines))


def _are_unrelated(lines: list[str]) -> bool:
    """Return whether each line seems to be a text of its own.

    Paragraphs of one text share more words with their neighbours than with distant ones. Reviews do not.
    """
    terms = [set(_TERM.findall(line.lower())) for line in lines[:300]]
    if len(terms) < 30:
        return False

    def overlap(distance: int) -> float:
        return fmean(len(a & b) / max(len(a | b), 1) for a, b in zip(terms, terms[distance:], strict=False))

    return overlap(1) < 0.001 + 1.15 * fmean(overlap(len(terms) // part) for part in (2, 3, 4))
