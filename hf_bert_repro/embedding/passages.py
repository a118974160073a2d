"""Cut a document into passages that fit a model: whole sentences where possible, with no overlap and no text lost."""

import re
from typing import NamedTuple

from hf_bert_repro.corpus.sentences import sentence_ends
from hf_bert_repro.embedding.documents import Document
from hf_bert_repro.errors import UserError
from hf_bert_repro.tokenization.encoder import Splitter

_FEWEST_TOKENS = 4
_NEARLY_FULL = 0.7  # a paragraph's end is preferred to a later sentence's from this share of a passage on
_SHORT = 0.25  # a passage shorter than this share says little, and is avoided where there is a choice

_TEXT = re.compile(r"\S")
_FULL_STOP = re.compile(r"""[.!?。！？]["'”’)）」』]*$""")
_LINE_END = re.compile(r"[ \t]*\n")
# A sentence that is too long is cut at the last place of the first of these kinds that is not too early.
_PAUSES = tuple(map(re.compile, (r"[.!?;](?=\s)|[；]", r"[,:](?=\s)|[，、：]", r"\S(?=\s)")))


class Passage(NamedTuple):
    document: Document
    start: int
    end: int
    title: str = ""  # the document's, cut short if it would take over half of the passage

    @property
    def text(self) -> str:
        return self.document.text[self.start : self.end]

    @property
    def with_title(self) -> str:
        """Return the text that stands for the passage in an index."""
        return f"{self.title} {self.text}" if self.title else self.text

    @property
    def page(self) -> int | None:
        return self.document.page_at(self.start)


def split_passages(document: Document, splitter: Splitter, max_tokens: int, prompt: str = "") -> list[Passage]:
    """Return passages that each have at most `max_tokens` with the prompt and the title. Only spaces lie between them.

    A little of the text is tokenised at a time, so a long document takes little memory.
    """
    room = max_tokens - len(_token_starts(splitter, prompt.rstrip()))
    if room < _FEWEST_TOKENS:
        raise UserError(f"{max_tokens} tokens are too few for a passage. Raise --max-length.")
    title = document.title
    if len(starts := _token_starts(splitter, title)) > room // 2:
        title = title[: starts[room // 2]].rstrip()
    room -= min(len(starts), room // 2)
    prefix = f"{prompt}{title} " if title else prompt

    text, passages, end = document.text, [], 0
    stop, reach = len(text.rstrip()), 8 * room  # `reach` is in characters
    while first := _TEXT.search(text, end):
        start = first.start()
        while True:  # look far enough ahead to see whether the next sentence fits a passage of its own
            window = text[start : min(start + reach, stop)]
            starts = [offset - len(prefix) for offset in _token_starts(splitter, prefix + window)]
            if start + reach >= stop or len(starts) > max_tokens + room:
                break
            reach *= 2
        if len(starts) <= max_tokens:
            end = stop
        else:
            end = start + _cut(window, starts[max(max_tokens - room, 0) :], room)
            reach = int(2.3 * room * len(window) / len(starts)) + room
        passages.append(Passage(document, start, end, title))
    return passages


def _token_starts(splitter: Splitter, text: str) -> list[int]:
    return [start for start, _ in next(splitter.texts([text], offsets=True)).offsets] if text else []


def _cut(window: str, starts: list[int], room: int) -> int:
    """Return where the first passage of `window` ends. Its tokens begin at `starts`, and only `room` of them fit."""

    def place(tokens: float) -> int:
        """Return the offset at which so many tokens have ended."""
        return starts[int(tokens)] if tokens < len(starts) else len(window)

    limit = max(len(window[: max(place(room), 0)].rstrip()), 1)
    ends = list(sentence_ends(window))
    if fitting := [end for end in ends if end <= limit]:
        leaves_enough = place(len(starts) - _SHORT * room)
        choices = [end for end in fitting if place(room / 2) <= end <= leaves_enough] or fitting
        # A heading has no full stop, and belongs to what follows it.
        stops = [end for end in choices if end >= place(room / 2) and _FULL_STOP.search(window, max(end - 4, 0), end)]
        paragraphs = [end for end in stops if end >= place(_NEARLY_FULL * room) and _LINE_END.match(window, end)]
        chosen = (paragraphs or stops or choices)[-1]
        following = next((end for end in ends if end > chosen), len(window))
        next_fits = sum(chosen <= start < following for start in starts) <= room
        if next_fits or chosen >= place(_SHORT * room):  # otherwise it is a heading above a sentence that must be cut
            return chosen
    for pause in _PAUSES:
        found = [match.end() for match in pause.finditer(window, max(place(_SHORT * room), 0), limit + 1)]
        if found := [end for end in found if end <= limit]:
            return found[-1]
    return limit
