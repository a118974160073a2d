"""Read entities as offsets into a text, as doccano, Label Studio, spaCy and Prodigy give them."""

import zlib
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice, pairwise

from hf_bert_repro.console import warn
from hf_bert_repro.errors import UserError
from hf_bert_repro.io.tables import Row, Table
from hf_bert_repro.io.tables.names import IDS, PROSE
from hf_bert_repro.tasks.data.columns import text_columns
from hf_bert_repro.tasks.data.reading import Reading, id_of, text_of
from hf_bert_repro.tasks.formats.cells import structure_of
from hf_bert_repro.tasks.formats.offsets import (
    TOKENS,
    UTF16,
    Annotated,
    Counting,
    Ruler,
    Span,
    find_counting,
    fits_nearly_all,
)
from hf_bert_repro.tasks.tags.schemes import OUTSIDE, UNKNOWN, Entity
from hf_bert_repro.tasks.tags.sentence import Sentence
from hf_bert_repro.tasks.tags.span_cells import quoting_keys, spans_in
from hf_bert_repro.tasks.words import WORD

GLINER_WORDS = "tokenized_text"  # its spans count these, and their ends are inclusive
_SAMPLE_ROWS = 200
_NOTES = {
    "overlapping_spans": "Spans that overlap a longer one and are left out, since a word has one tag",
    "empty_spans": "Spans of nothing but spaces, which are left out",
    "repaired_offsets": "Span offsets that missed their text and were repaired",
    "utf16_offsets": "Rows whose offsets count an emoji as two characters, as browsers do, and are read so",
    "unsure_offsets": "Rows with an emoji whose offsets fit whether it counts as one character, as it is read, or two",
    "spans_inside_words": "Spans that start or end inside a word, which is cut there",
    "merged_rows": "Rows that repeat a text with other spans, and are merged into its first row",
}


def read_spans(table: Table, columns: list[str], reading: Reading) -> Iterator[Sentence]:
    """Return an example for each text. Its words are BERT's, cut wherever a span starts or ends, so none is lost."""
    reader = _SpanReader(table, columns, reading)
    rows = reader.survey() if reading.options.labelled and reading.options.given.combine else table
    return reading.convert(rows, reader.example_of, table)


class _SpanReader:
    def __init__(self, table: Table, columns: list[str], reading: Reading) -> None:
        self.table, self.columns, self.reading = table, columns, reading
        table.annotated = [*table.annotated, *columns]
        self.id_column, self.token_column = table.find(*IDS), table.find(GLINER_WORDS, "tokens", "words")
        named = reading.options.named(table, [reading.options.given.text_column], [reading.options.known.text_column])
        if self.token_column and named in ([], [self.token_column]) and not table.find(*PROSE):
            self.text_column = self.token_column
        else:
            self.text_column = text_columns(table, reading)[0]
        self.is_split = all(isinstance(structure_of(cell), list) for cell in table.sample(self.text_column))
        self.counting = Counting(TOKENS, inclusive=self.text_column == GLINER_WORDS) if self.is_split else Counting()
        self.is_shifted = False  # whether the file counts in another way than its form usually does
        self.later_rows: dict[str, list[Row]] = {}  # by the place of the first row of their text
        reading.found.used |= {"text_column": self.text_column, "label_columns": columns[-1:]}

    def survey(self) -> Iterator[Row]:
        """Find how the file counts its offsets and which texts it annotates twice, and return the rows to read."""
        first_rows: dict[str, tuple[str, set[Span]]] = {}
        merged: set[str] = set()
        empty: dict[str, list[str]] = {}
        copies: list[tuple[str, str]] = []  # the places of a text's first row, and of one with the same spans

        quote_key = self._quote_key()

        def annotated() -> Iterator[Annotated]:
            for row in self.table:
                with suppress(UserError):  # `example_of` reports it, with the other bad rows
                    ruler = self._ruler(row)
                    spans = spans_in(row, self.columns, ruler.text)
                    if len(self.columns) == 1 and not spans:
                        empty.setdefault(_emptiness(row.values[self.columns[0]]), []).append(row.where)
                    if row.where not in self.table.unlabelled:
                        where, known = first_rows.setdefault(ruler.text, (row.where, set(spans)))
                        if known != set(spans):
                            self.later_rows.setdefault(where, []).append(row)
                            merged.add(row.where)
                        elif where != row.where:
                            copies.append((where, row.where))
                    if quote_key:  # it settles the counting but moves no span, as some of its values may be synonyms
                        spans = spans_in(row, self.columns, ruler.text, quote_key)
                    yield ruler, [span for span in spans if span.type != UNKNOWN]

        usual = self.counting
        self.counting, doubt, cuts_words = find_counting(annotated(), usual)
        self.is_shifted = self.counting != usual
        remedy = (
            "They are read as written, so check the entities with `inspect ner FILE --rows`. Offsets count from 0, and "
            "ends are exclusive. To have them corrected, give each span its own words under the key `text`."
        )
        if cuts_words:
            guess = f" The spans look as if their offsets {doubt}." if doubt else ""
            warn(f"The offsets of {self.table.name} look shifted: most spans miss the edges of words.{guess} {remedy}")
        elif doubt:
            warn(f"The spans of {self.table.name} look as if their offsets {doubt}, but that is not certain. {remedy}")
        if "tool" not in self.table.describe():
            # A missing key stands for no entities only in a file that has no other way to say so.
            self.table.unlabelled.update(empty.get("blank", []), empty.get("missing", []) if "listed" in empty else [])
        self.table.unlabelled.difference_update(self.later_rows)
        merged.update(copy for first, copy in copies if first in self.later_rows)
        return (row for row in self.table if row.where not in merged)

    def _quote_key(self) -> str | None:
        """Return the key, whatever its name, whose values are the spans' texts under some way of counting."""
        rows: list[tuple[Row, Ruler]] = []
        keys: Counter[str] = Counter()
        total = 0
        for row in islice(self.table, _SAMPLE_ROWS):
            with suppress(UserError):
                ruler = self._ruler(row)
                total += len(spans_in(row, self.columns, ruler.text))
                keys.update(quoting_keys(row, self.columns, ruler.text))
                rows.append((row, ruler))
        for key in (key for key, count in keys.most_common() if count > total / 2 and key != self.text_column):
            quoted = [(ruler, spans_in(row, self.columns, ruler.text, key)) for row, ruler in rows]
            counting = find_counting(quoted, self.counting).counting
            if fits_nearly_all([(ruler, span) for ruler, spans in quoted for span in spans], counting):
                return key
        return None

    def example_of(self, row: Row) -> Sentence:
        ruler = self._ruler(row)
        text, tags = ruler.text, None
        self.reading.found.note_if_empty(row.where, text)
        places = list(ruler.tokens) if self.is_split else [match.span() for match in WORD.finditer(text)]
        if self.reading.options.labelled and row.where not in self.table.unlabelled:
            entities = self._entities(row, ruler)
            for later in self.later_rows.get(row.where, ()):
                entities |= self._entities(later, self._ruler(later))
                if len(self.columns) == 1:  # otherwise a row has room for one span only
                    self._note("merged_rows", later.where)
            places, tags = _tagged(places, self._without_overlaps(entities, places, row.where))
            if set(tags) == {UNKNOWN}:
                self.table.unlabelled.add(row.where)
                tags = None
        tokens, name = [text[start:end] for start, end in places], id_of(row, self.id_column)
        if self.is_split:
            return Sentence(tokens, tags, id=name)
        # Each text is a document, so that its copies are the same one.
        return Sentence(tokens, tags, zlib.crc32(text.encode()), name, text, places)

    def _note(self, oddity: str, where: str) -> None:
        self.reading.found.note(oddity, _NOTES[oddity], where)

    def _ruler(self, row: Row) -> Ruler:
        if self.is_split:
            cell = structure_of(row.values[self.text_column])
            if not isinstance(cell, list):
                raise UserError(f"{row.where}: {self.text_column} should be a list of words, as in the other rows.")
            return Ruler(*Sentence([text_of(word, row.where, "word") for word in cell]).laid_out())
        text = text_of(row.values[self.text_column], row.where, self.text_column)
        words = structure_of(row.values[self.token_column]) if self.token_column else None
        return Ruler(text, _places_of(words, text) if isinstance(words, list) else ())

    def _entities(self, row: Row, ruler: Ruler) -> set[Entity]:
        """Return the row's spans in characters, without any spaces around them."""
        text, counting = ruler.text, self.counting
        spans = spans_in(row, self.columns, text)
        if counting in (Counting(), Counting(UTF16)):
            counting = self._emoji_counting(ruler, spans, row.where)
        elif self.is_shifted and any(ruler.place(span, counting) != span[:2] for span in spans):
            mention = text[slice(*ruler.place(spans[0], counting) or (0, 0))][:40]
            what = f"Rows whose offsets {counting}, and are read so, giving entities such as {mention!r}"
            self.reading.found.note("shifted_offsets", what, row.where)
        entities = set()
        for span in spans:
            place = ruler.place(span, counting)
            if span.quote and not ruler.fits(span, counting, padded=True) and span.quote.strip():
                place = _nearest(span.quote, text, place[0] if place else span.start, row.where)
                self._note("repaired_offsets", row.where)
            if place is None:
                size = f"{len(ruler.tokens):,} tokens" if counting.unit == TOKENS else f"{len(text):,} characters"
                raise UserError(
                    f"{row.where}: the span from {span.start} to {span.end} does not lie in its text of {size}. "
                    "Offsets count from 0, and a span stops before its end."
                )
            if inner := text[place[0] : place[1]].strip():
                start = text.index(inner, place[0])
                entities.add(Entity(span.type, start, start + len(inner)))
            else:
                self._note("empty_spans", row.where)
        return entities

    def _emoji_counting(self, ruler: Ruler, spans: list[Span], where: str) -> Counting:
        """Settle each row alone, since a file may join spans from a browser with spans from a program."""
        plain, wide = Counting(), Counting(UTF16)
        if not ruler.has_own(UTF16) or all(ruler.place(span, plain) == ruler.place(span, wide) for span in spans):
            return plain
        as_plain, as_wide = (
            sum(ruler.fits(span, each, padded=True) - (ruler.place(span, each) is None) for span in spans)
            for each in (plain, wide)
        )
        if as_wide > as_plain or (as_wide == as_plain and self.counting == wide):
            self._note("utf16_offsets", where)
            return wide
        if as_wide == as_plain:
            self._note("unsure_offsets", where)
        return plain

    def _without_overlaps(self, entities: set[Entity], words: Sequence[tuple[int, int]], where: str) -> list[Entity]:
        """Keep the longest of entities that overlap."""
        edges, kept = {edge for word in words for edge in word}, []
        taken = bytearray(max((entity.stop for entity in entities), default=0))
        for entity in sorted(entities, key=lambda each: (each.type == UNKNOWN, each.start - each.stop, each[1], each)):
            if any(taken[entity.start : entity.stop]):
                self._note("overlapping_spans", where)
                continue
            taken[entity.start : entity.stop] = b"\1" * (entity.stop - entity.start)
            kept.append(entity)
            if not edges.issuperset(entity[1:]):
                self._note("spans_inside_words", where)
        return kept


def tags_of_mentions(example: Sentence, mentions: Sequence[Span], where: str) -> list[str]:
    """Return a tag for each of an example's words, given predicted spans of its text."""
    text, places = example.laid_out()
    for start, end, _, quote in mentions:
        if text[start:end].split() != (quote or text[start:end]).split():
            raise UserError(f"{where}: the data's text does not have {quote!r} at {start}. Check that it is the same.")
    return _tags(places, [Entity(span.type, span.start, span.end or 0) for span in mentions])


def _emptiness(cell: object) -> str:
    """Return how a cell says that it has no spans."""
    return "missing" if cell is None else "listed" if str(cell).strip() else "blank"


def _tagged(words: Sequence[tuple[int, int]], entities: list[Entity]) -> tuple[list[tuple[int, int]], list[str]]:
    """Cut the words at the edges of the entities, and return the place and the tag of each part."""
    edges = sorted({edge for entity in entities for edge in entity[1:]})
    places = [
        place
        for start, end in words
        for place in pairwise([start, *edges[bisect_right(edges, start) : bisect_left(edges, end)], end])
    ]
    return places, _tags(places, entities)


def _tags(places: Sequence[tuple[int, int]], entities: list[Entity]) -> list[str]:
    """Return each word's tag, which is that of the entity in which it starts."""
    starts, tags = [start for start, _ in places], [OUTSIDE] * len(places)
    for kind, start, end in entities:
        first, stop = bisect_left(starts, start), bisect_left(starts, end)
        for number in range(first, stop):
            tags[number] = UNKNOWN if kind == UNKNOWN else f"{'B' if number == first else 'I'}-{kind}"
    return tags


def _places_of(words: list[object], text: str) -> list[tuple[int, int]]:
    """Return where each of a row's own words stands in its text, or nothing if they do not spell it."""
    places, position = [], 0
    for word in words:
        if not isinstance(word, str) or (start := text.find(word, position)) < 0:
            return []
        places.append((start, position := start + len(word)))
    return places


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
