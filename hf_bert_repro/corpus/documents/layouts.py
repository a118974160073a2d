"""Turn lines into documents of sentences, for each layout.

Documents are lazy and share one stream of lines, as the groups of `itertools.groupby` do: finish with one before
asking for the next.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, groupby
from operator import itemgetter
from xml.sax.saxutils import unescape

from hf_bert_repro.corpus.sentences import WINDOW, split_sentences, stream_sentences
from hf_bert_repro.errors import UserError

Documents = Iterator[Iterator[str]]

WIKI_OPENING = re.compile(r"<doc(?: [^>]*)? (?:id|url|title)=.*>\s*|<doc>\s*")
WIKITEXT_TITLE = re.compile(r" ?= [^=].* = ?")
_WIKITEXT_HEADING = re.compile(r" ?(?:= )+(.*?[^= ])(?: =){1,6} ?")
_WIKITEXT_ESCAPE = re.compile(r" @([-,.])@ ")
_LONE_TAG = re.compile(r"</?\w+ ?/?>")
_UNSPACED = re.compile("[\u2e80-\u9fff\uf900-\ufaff\uff00-\uffef]")

# In these patterns' matches, group 1 starts where a file can be cut without changing its documents.
_AFTER_BLANK_LINE = re.compile(rb"\n[ \t]*\r?\n()")
CUTS = {
    "sentence-lines": _AFTER_BLANK_LINE,
    "paragraph-lines": _AFTER_BLANK_LINE,
    "article-lines": re.compile(rb"\n()"),
    "wikiextractor": re.compile(rb"\n</doc>\r?\n()"),
    "wikitext": re.compile(rb"\n ?\r?\n() ?= [^=\n][^\n]* = ?\r?\n"),
    "json-lines": re.compile(rb"\}\r?\n()\{"),
}


def read_documents(layout: str, lines: Iterable[str], name: str) -> Documents:
    """Return the documents that these lines hold in this layout. `name` is used only in messages."""
    if layout == "wikiextractor":
        return (wiki_article(article) for article in _groups(_number_wiki_articles(lines, name)))
    return _READERS[layout](lines)


def paragraphs(lines: Iterable[str]) -> Iterator[str]:
    """Return the sentences of text in which no sentence runs over a line end."""
    return chain.from_iterable(map(split_sentences, lines))


def wrapped(lines: Iterable[str]) -> Iterator[str]:
    """Yield the sentences of text in which only a blank line ends a paragraph."""
    for block in _blocks(lines):
        yield from stream_sentences(line if _UNSPACED.match(line[-1]) else line + " " for line in block)


def wiki_article(lines: Iterable[str]) -> Iterator[str]:
    """Return the sentences of an article from WikiExtractor, which escapes &, < and > and leaves a few lone tags."""
    return paragraphs(unescape(line) if "&" in line else line for line in lines if not _LONE_TAG.fullmatch(line))


def _sentence_lines(lines: Iterable[str]) -> Iterator[str]:
    for line in lines:
        yield from [line] if len(line) <= WINDOW else split_sentences(line)


def _blocks(lines: Iterable[str]) -> Iterator[Iterator[str]]:
    return (block for has_text, block in groupby(map(str.strip, lines), bool) if has_text)


def _groups(numbered: Iterable[tuple[int, str]]) -> Iterator[Iterator[str]]:
    return (map(itemgetter(1), group) for _, group in groupby(numbered, itemgetter(0)))


def _number_wiki_articles(lines: Iterable[str], name: str) -> Iterator[tuple[int, str]]:
    number, opening = 0, None
    for line in lines:
        if line.startswith("<doc") and WIKI_OPENING.fullmatch(line):
            number, opening = number + 1, line
            yield number, ""  # so that an empty article is counted
        elif line.strip() == "</doc>":
            number, opening = number + 1, None
        elif line.strip():
            yield number, line
    if opening is not None:
        raise UserError(f"{name} is cut short: {opening[:200]} has no </doc>. Copy or extract the file again.")


def _number_wikitext_articles(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    number, after_blank = 0, True
    for line in lines:
        if line.startswith((" = ", "= ")) and after_blank and len(line) < 500:  # lines of formulae can look the same
            number += bool(WIKITEXT_TITLE.fullmatch(line))
            if heading := _WIKITEXT_HEADING.fullmatch(line):
                line = heading[1]
        if not (after_blank := not line.strip()):
            yield number, _WIKITEXT_ESCAPE.sub(r"\1", line)


_READERS: dict[str, Callable[[Iterable[str]], Documents]] = {
    "sentence-lines": lambda lines: map(_sentence_lines, _blocks(lines)),
    "paragraph-lines": lambda lines: map(paragraphs, _blocks(lines)),
    "article-lines": lambda lines: (split_sentences(line) for line in lines if line.strip()),
    "wrapped": lambda lines: iter([wrapped(lines)]),
    "file": lambda lines: iter([paragraphs(lines)]),
    "wikitext": lambda lines: map(paragraphs, _groups(_number_wikitext_articles(lines))),
}
