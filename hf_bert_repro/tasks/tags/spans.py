"""Entities as character offsets into a text, as doccano, Label Studio, spaCy and Prodigy give them."""

import re
import zlib
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from hf_bert_repro.errors import UserError
from hf_bert_repro.io.tables import Row, Table
from hf_bert_repro.io.tables.names import IDS, TAGS, WORDS
from hf_bert_repro.tasks.columns import text_columns
from hf_bert_repro.tasks.reading import Reading, id_of, name_of, structure_of, text_of
from hf_bert_repro.tasks.tags.schemes import OUTSIDE
from hf_bert_repro.tasks.tags.sentence import Sentence
from hf_bert_repro.tasks.words import WORD

_COLUMNS = ("entities", "ents", "spans", "label", "labels", "annotations")
_STARTS = ("start", "start_offset", "start_char", "startOffset", "start_idx", "begin")
_ENDS = ("end", "end_offset", "end_char", "endOffset", "end_idx")
_TYPES = ("label", "labels", "type", "entity_type", "entity_group", "entity", "tag")
_OFFSET = re.compile(r"-?[0-9]{1,12}(\.0)?")
_NOTES = {
    "overlapping_spans": "Spans that overlap a longer one and are left out, since a word has one tag",
    "empty_spans": "Spans of nothing but spaces, which are left out",
    "repaired_offsets": "Span offsets that missed their text and were repaired",
    "utf16_offsets": "Rows whose offsets count an emoji as two characters, as browsers do, and are read so",
    "unsure_offsets": "Rows with an emoji whose offsets fit whether it counts as one character, as it is read, or two",
    "spans_inside_words": "Spans that start or end inside a word, which is cut there",
}


class _Span(NamedTuple):
    start: int
    end: int
    type: str
    text: str | None = None  # as the tool recorded it


def span_column(table: Table, reading: Reading) -> str | None:
    """The column of spans, unless the table has tagged words instead."""
    named = reading.named(table, reading.given.label_columns, reading.known.label_columns)
    tags = None if named or not table.find(*WORDS) else table.find(*TAGS)
    undecided, found, empty = named[:1] or list(table.columns), [], set()
    for row in table:
        for column in list(undecided):
            if entries := _entries(cell := structure_of(row.values[column])):
                found += [column] * (_parts(entries[0]) is not None)
            elif isinstance(cell, list):
                empty.add(column)
            if entries or (cell and not isinstance(cell, dict)):
                undecided.remove(column)
        if not undecided or (tags and tags not in (*undecided, *found)):
            break
    if tags and tags not in (*undecided, *found):
        return None
    if len(found) > 1:
        raise UserError(f"{table.name} has spans in the columns {', '.join(found)}. Name one with --label-column.")
    return next(iter(found or [name for name in (*named, *_COLUMNS) if name in empty and name in undecided]), None)


def read_spans(table: Table, column: str, reading: Reading) -> Iterator[Sentence]:
    """An example for each row. Its words are BERT's, cut wherever a span starts or ends, so that none is lost."""
    table.annotated = [*table.annotated, column]
    text_column, id_column = text_columns(table, reading)[0], table.find(*IDS)
    reading.used |= {"text_column": text_column, "label_columns": [column]}

    def example_of(row: Row) -> Sentence:
        text = text_of(row.values[text_column], row.where, text_column)
        reading.note_if_empty(row.where, text)
        words = [match.span() for match in WORD.finditer(text)]
        spans = _spans(row, column, text, words, reading)
        edges = sorted({edge for span in spans for edge in span[:2]})
        places = [
            place
            for start, end in words
            for place in pairwise([start, *edges[bisect_right(edges, start) : bisect_left(edges, end)], end])
        ]
        starts, tags = [start for start, _ in places], [OUTSIDE] * len(places)
        for start, end, kind, _ in spans:
            first, stop = bisect_left(starts, start), bisect_left(starts, end)
            tags[first:stop] = [f"B-{kind}"] + [f"I-{kind}"] * (stop - first - 1)
        tokens, gold = [text[start:end] for start, end in places], None if row.where in table.unlabelled else tags
        # Each text is a document, so that the model also sees a whole text when it predicts. Copies are the same one.
        return Sentence(tokens, gold, zlib.crc32(text.encode()), id_of(row, id_column), text, places)

    return reading.convert(table, example_of, table)


def _entries(cell: Any) -> list[Any]:
    """spaCy keeps lists of spans under names."""
    groups = cell.values() if isinstance(cell, dict) else [cell]
    return [entry for group in groups if isinstance(group, list) for entry in group]


def _parts(entry: Any) -> tuple[int, int, Any, Any] | None:
    """Start, end, type and text, if `entry` is a span."""
    if named := isinstance(entry, dict):
        keys = (_STARTS, _ENDS, _TYPES, ("text",))
        entry = [next((entry[key] for key in names if entry.get(key) is not None), None) for names in keys]
    elif isinstance(entry, list | tuple) and len(entry) > 2:
        entry = [*entry[:3], None]
    else:
        return None
    start, end, kind, text = entry
    # In an array, numbers in quotes are more likely words.
    whole = all(_OFFSET.fullmatch(str(each)) and (named or not isinstance(each, str)) for each in (start, end))
    return (int(float(start)), int(float(end)), kind, text) if whole and kind is not None else None


def _spans(row: Row, column: str, text: str, words: list[tuple[int, int]], reading: Reading) -> list[_Span]:
    def note(oddity: str) -> None:
        reading.note(oddity, _NOTES[oddity], row.where)

    cell, spans = structure_of(row.values[column]), []
    for entry in _entries(cell) if isinstance(cell, list | dict) else filter(None, [cell]):
        if (parts := _parts(entry)) is None:
            raise UserError(f'{row.where}: {repr(entry)[:80]} is not a span such as [0, 4, "PER"]. Correct it.')
        start, end, kinds, quoted = parts
        for kind in kinds if isinstance(kinds, list) else [kinds]:
            if (name := name_of(kind, row.where)) is None:
                raise UserError(f"{row.where}: the span from {start} to {end} has no label. Give it one.")
            spans.append(_Span(start, end, name, quoted if isinstance(quoted, str) else None))
    edges = {edge for word in words for edge in word}

    def fit(spans: list[_Span]) -> int:
        """A tool's own record of the text decides. Failing that, the right offsets are at the ends of words."""
        return sum(
            2 * (text[start:end] == quoted) if quoted else (start in edges) + (end in edges) - 2 * (end > len(text))
            for start, end, _, quoted in spans
        )

    if spans and max(text, default="") > "\uffff" and (narrowed := _from_utf16(text, spans)) != spans:
        if fit(narrowed) >= fit(spans):
            note("utf16_offsets" if fit(narrowed) > fit(spans) else "unsure_offsets")
        spans = max(spans, narrowed, key=fit)
    exact = set()
    for start, end, kind, quoted in spans:
        if quoted and (start < 0 or text[start:end].strip() != quoted.strip()):
            start, end = _nearest(quoted, text, start, row.where)
            note("repaired_offsets")
        if not 0 <= start <= end <= len(text):
            raise UserError(
                f"{row.where}: the span from {start} to {end} does not lie in its text of {len(text):,} characters. "
                "Offsets count from 0, and a span stops before its end."
            )
        if inner := text[start:end].strip():
            start = text.index(inner, start)
            exact.add(_Span(start, start + len(inner), kind))
        else:
            note("empty_spans")
    kept, taken = [], bytearray(len(text))
    for span in sorted(exact, key=lambda span: (span.start - span.end, span.start, span.type)):
        if any(taken[span.start : span.end]):
            note("overlapping_spans")
            continue
        taken[span.start : span.end] = b"\1" * (span.end - span.start)
        kept.append(span)
        if not edges.issuperset(span[:2]):
            note("spans_inside_words")
    return kept


def _from_utf16(text: str, spans: list[_Span]) -> list[_Span]:
    units = list(accumulate((1 + (character > "\uffff") for character in text), initial=0))
    return [span._replace(start=bisect_left(units, span.start), end=bisect_left(units, span.end)) for span in spans]


def _nearest(quoted: str, text: str, near: int, where: str) -> tuple[int, int]:
    # Label Studio records a line break as a backslash and an n, and reading a CSV file drops carriage returns.
    for wanted in (quoted.strip(), quoted.replace("\\n", "\n").replace("\r", "").strip()):
        at = max(near, 0)
        if places := [
            place for place in (text.rfind(wanted, 0, at + len(wanted)), text.find(wanted, at)) if place >= 0
        ]:
            start = min(places, key=lambda place: abs(place - near))
            return start, start + len(wanted)
    raise UserError(f"{where}: the span {quoted[:60]!r} is not in its text. Correct it, or remove it.")
