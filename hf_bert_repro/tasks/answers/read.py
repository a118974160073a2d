"""Read questions from SQuAD's nested JSON, the Hub's flat form of it, or a table of question, context and answer."""

import re
from collections.abc import Hashable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, NamedTuple

from hf_bert_repro.errors import UserError
from hf_bert_repro.io.places import Place
from hf_bert_repro.io.tables import Origin, Row, Table, names
from hf_bert_repro.tasks.data.reading import Reading, name_of, text_of
from hf_bert_repro.tasks.examples import Example, is_blank, text_key
from hf_bert_repro.tasks.formats.cells import structure_of
from hf_bert_repro.tasks.formats.offsets import Annotated, Counting, Ruler, Span, find_counting

_SAMPLE_ROWS = 1000  # This many rows are sampled to find how the file counts its offsets.
_NO_ANSWER = "Questions with no answer, which are left out (the task squad_v2 takes them as unanswerable)"
_NOT_HELD = "Answers that their context does not hold, which are scored but cannot be trained on"
# CMRC 2018 and MRQA nest their questions as SQuAD does, under other names.
_SQUAD_KEYS = {"query_text": "question", "query": "question", "query_id": "id", "qid": "id", "answer": "answers"}


class Answer(NamedTuple):
    text: str
    start: int | None  # None if the context does not hold the text


@dataclass(slots=True)
class Question(Example):
    """A question and its context. Empty `answers` mean that it is unanswerable, and None that it has no label."""

    question: str
    context: str
    answers: tuple[Answer, ...] | None = None
    id: str | None = None

    @property
    def gold(self) -> list[str] | None:
        return None if self.answers is None else [answer.text for answer in self.answers]

    @property
    def content(self) -> Hashable:
        return self.question, self.context

    @property
    def group(self) -> Hashable:
        return text_key(self.context)

    @property
    def size(self) -> int:
        return len(self.context)

    @property
    def is_blank(self) -> bool:
        return is_blank(self.question) or is_blank(self.context)

    def fields(self) -> dict[str, Any]:
        answers = None if self.answers is None else [{"text": text, "answer_start": at} for text, at in self.answers]
        return {"question": self.question, "context": self.context, "answers": answers}


def read_questions(source: Origin, reading: Reading) -> Iterator[Question]:
    table = reading.open(source)
    paragraphs = table.find("paragraphs")
    rows = _nested(table, paragraphs) if paragraphs or table.find("qas") else _flat(table, reading)
    counting = Counting()
    if reading.options.labelled and reading.options.given.combine:
        sample = list(islice(rows, _SAMPLE_ROWS))
        counting, rows = find_counting(_annotated(sample)).counting, chain(sample, rows)
    contexts: dict[str, str] = {}
    seen: set[str | None] = set()

    def example_of(row: Row) -> Question:
        context = reading.options.text(row.values["context"], row.where, "context")
        example = Question(reading.options.text(row.values.get("question"), row.where, "question"), context)
        example.id = name_of(row.values.get("id"), row.where)
        reading.found.note_if_empty(row.where, context, example.question)
        if reading.options.labelled:
            example.context = contexts.setdefault(context, context)  # a flat file repeats it for every question
            example.answers = _answers(row, context, counting, reading)
            if example.id is not None and example.id in seen:
                raise UserError(f"{row.where} repeats the id {example.id!r}. Predictions go by id, so change it.")
            seen.add(example.id)
        return example

    return reading.convert(rows, example_of, table, lack=_NO_ANSWER)


def _nested(table: Table, column: str | None) -> Iterator[Row]:
    for row in table:
        for paragraph in _objects(row.values[column], row.where, "paragraphs") if column else [row.values]:
            for entry in _objects(paragraph.get("qas"), row.where, "qas"):
                values = {_SQUAD_KEYS.get(key, key): cell for key, cell in entry.items()} | entry
                values["context"] = paragraph.get("context", paragraph.get("context_text"))
                name = values.get("id") or str(values.get("question"))[:60]
                yield Row(Place(f"{row.where}, question {name!r}"), values)


def _objects(value: Any, where: str, name: str) -> list[dict[str, Any]]:
    if not isinstance(value, list) or not all(isinstance(each, dict) for each in value):
        raise UserError(f"{where}: `{name}` should be a list of objects, as in SQuAD's files.")
    return value


def _flat(table: Table, reading: Reading) -> Iterator[Row]:
    question, context, answers = (
        reading.column(table, role) for role in ("text_column", "pair_column", "label_columns")
    )
    columns = {
        "question": question or table.find("question", "query", "query_text") or table.require("question"),
        "context": context or table.find("context", "context_text", "passage", "text") or table.require("context"),
        "answers": answers or table.find("answers", "answer", "answer_text"),
        "answer_start": table.find("answer_start", "start"),
        "is_impossible": table.find("is_impossible"),
        "id": table.find(*names.IDS),
    }
    reading.found.details |= {"text_column": columns["question"], "pair_column": columns["context"]}
    reading.found.details["label_columns"] = [columns["answers"]] if columns["answers"] else []
    for row in table:
        yield Row(row.where, {name: row.values[column] for name, column in columns.items() if column})


def _annotated(rows: Iterable[Row]) -> Iterator[Annotated]:
    for row in rows:
        if isinstance(context := row.values["context"], str) and "answers" in row.values:
            with suppress(UserError):  # it is reported when the row is read, with the other bad rows
                given = [(_offset(start, row.where), text) for text, start in _texts_and_starts(row, context)]
                spans = [Span(start, None, quote=text) for start, text in given if start is not None]
                yield Ruler(text_of(context, row.where, "context")), spans


def _answers(row: Row, context: str, counting: Counting, reading: Reading) -> tuple[Answer, ...] | None:
    impossible = str(row.values.get("is_impossible")).lower() in ("true", "1")
    if impossible and not reading.options.task.allows_no_answer:
        raise UserError(f"{row.where} is marked as unanswerable. Use the task squad_v2 for such data.")
    if "answers" not in row.values and not impossible:
        return None
    given = [] if impossible else _texts_and_starts(row, context)
    starts = [(text, _offset(start, row.where)) for text, start in given if text.strip()]
    if counting != Counting():
        ruler, stated = Ruler(context), starts
        starts = [(text, _in_characters(ruler, text, start, counting)) for text, start in stated]
        if starts != stated:
            reading.found.note("shifted_offsets", f"Rows whose offsets {counting}, and are read so", row.where)
    answers = tuple(_locate(text, start, context, row.where, reading) for text, start in starts)
    if answers or reading.options.task.allows_no_answer:
        return answers
    return None


def _texts_and_starts(row: Row, context: str) -> list[tuple[str, Any]]:
    value = row.values["answers"]
    if isinstance(value, str) and value not in context:  # "[1]" may be the answer itself
        value = structure_of(value)
    starts = structure_of(row.values.get("answer_start"))
    if isinstance(value, dict):
        starts, value = value.get("answer_start"), value.get("text")
    values, starts = ([] if each is None else each if isinstance(each, list) else [each] for each in (value, starts))
    entries: list[Any] = [
        each if isinstance(each, dict) else {"text": each, "answer_start": start}
        for each, start in zip(values, starts + [None] * len(values), strict=False)
    ]
    return [(text_of(entry.get("text"), row.where, "answer"), entry.get("answer_start")) for entry in entries]


def _offset(start: Any, where: str) -> int | None:
    try:
        return None if (stated := name_of(start, where)) is None else int(float(stated))
    except (ValueError, OverflowError):
        raise UserError(f"{where}: answer_start should be a number, but is {repr(start)[:60]}.") from None


def _in_characters(ruler: Ruler, text: str, start: int | None, counting: Counting) -> int | None:
    place = None if start is None else ruler.place(Span(start, None, quote=text), counting)
    return place[0] if place else start


def _locate(text: str, stated: int | None, context: str, where: str, reading: Reading) -> Answer:
    """Trust an offset only if the context holds the answer there. Otherwise take the nearest place that does."""
    near = stated or 0
    if stated is not None and near >= 0 and context.startswith(text, near):
        return Answer(text, near)
    wanted, near = text.strip(), min(max(near, 0), len(context))
    places = [at for at in (context.rfind(wanted, 0, near + len(wanted)), context.find(wanted, near)) if at >= 0]
    if not places:
        reading.found.note("answers_not_in_context", _NOT_HELD, where)
        return Answer(text, None)
    if stated is None:  # "12" is not the end of "2012" if it also stands alone
        whole = re.search(rf"(?<!\w){re.escape(wanted)}(?!\w)", context)
        return Answer(wanted, whole.start() if whole else places[0])
    reading.found.note("repaired_offsets", "Answer offsets that missed their text and were repaired", where)
    return Answer(wanted, min(places, key=lambda at: abs(at - near)))
