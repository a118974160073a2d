"""Read the exports of Label Studio, Prodigy, Argilla and spaCy as plain tables."""

import re
from abc import abstractmethod
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import Any

from hf_bert_repro.errors import UserError
from hf_bert_repro.io.notices import tell_once
from hf_bert_repro.io.places import Place
from hf_bert_repro.io.tables import Row, Table
from hf_bert_repro.io.tables.grid import GridTable
from hf_bert_repro.tasks.formats.cells import structure_of
from hf_bert_repro.tasks.formats.flat_exports import (
    DoccanoRows,
    FlatExport,
    LabelStudioRows,
    control_value,
    is_empty,
    tell_of_disagreements,
)

_ARGILLA_OWN = re.compile(r"status|_server_id|inserted_at|updated_at|.*\.(responses|suggestion)(\.\w+)?")
_Values = dict[str, Any]
_Record = tuple[Place, _Values, _Values | None]  # what was shown, and what was answered; None if nothing was


def flattened(table: Table, *, labelled: bool = True) -> Table:
    """Return `table` itself, unless a tool exported it. Where labels are read, a task's rows become one."""
    exports: list[type[_Export | FlatExport]] = []
    if not isinstance(table, GridTable):
        exports += [_LabelStudio, _MergedProdigy if labelled else _Prodigy, _SpacyPairs, _SpacyTokens]
    if labelled:
        exports += [_Argilla, LabelStudioRows, DoccanoRows]
    export = next((each for each in exports if each.wrote(table)), None)
    return export(table) if export else table


class _Export(Table):
    tool: str
    choice = "The commonest"  # which answer is read when annotators differ

    def __init__(self, table: Table) -> None:
        super().__init__(table.name)
        self._table = table
        self._differing: set[str] = set()  # the places of tasks whose annotators disagree
        shown: _Values = {}
        self._blank: _Values = {}  # for an answered row that lacks a field: no class, no span, or no number
        for _, data, answers in self._records():  # all of them, since a field may first be used late
            shown |= dict.fromkeys(data)
            self._blank |= {name: [] if isinstance(cell, list) else None for name, cell in (answers or {}).items()}
        self.annotated, self.columns = list(self._blank), list(shown | self._blank)
        tell_of_disagreements(self.name, len(self._differing), self.choice)

    @staticmethod
    @abstractmethod
    def wrote(table: Table) -> bool: ...

    @abstractmethod
    def _read(self, row: Row) -> Iterator[_Record]: ...

    def _commonest(self, answers: list[Any], where: str) -> Any:
        """Return the answer that most annotators gave, or the latest of those that tie."""
        plain = [sorted(map(str, each)) if isinstance(each, list) else each for each in answers]
        if plain.count(plain[0]) < len(plain):
            self._differing.add(where)
        return answers[max(reversed(range(len(plain))), key=lambda number: plain.count(plain[number]))]

    def _records(self) -> Iterator[_Record]:
        for row in self._table:
            try:
                yield from self._read(row)
            except (AttributeError, KeyError, TypeError) as error:
                raise UserError(
                    f"{row.where} is not as {self.tool} writes it ({error!r}). Correct it, or export the data again."
                ) from None

    def __iter__(self) -> Iterator[Row]:
        for where, data, answers in self._records():
            if answers is None:
                self.unlabelled.add(where)
            cells = dict.fromkeys(self._blank) if answers is None else self._blank | answers
            yield Row(where, dict.fromkeys(self.columns) | data | cells)

    def describe(self) -> dict[str, Any]:
        return self._table.describe() | {"tool": self.tool}


class _LabelStudio(_Export):
    """A Label Studio export, with a column for each control of the labelling form.

    Skipped tasks, drafts and a model's predictions do not count as answers.
    """

    tool = "Label Studio"
    choice = "The ground truth, or else the latest,"

    @staticmethod
    def wrote(table: Table) -> bool:
        has_keys = "data" in table.columns and not {"annotations", "completions"}.isdisjoint(table.columns)
        return has_keys and isinstance(table.sample("data", 1)[0], dict)

    def _read(self, row: Row) -> Iterator[_Record]:
        made = row.values.get("annotations") or row.values.get("completions") or []
        made = [each for each in made if not (each.get("was_cancelled") or each.get("skipped"))]
        made.sort(key=lambda each: (bool(each.get("ground_truth")), str(each.get("updated_at") or "")))
        answers = [_controls(each["result"]) for each in made]
        if any(each != answers[-1] for each in answers):
            self._differing.add(row.where)
        yield row.where, {"id": row.values.get("id"), **row.values["data"]}, answers[-1] if answers else None


def _controls(result: list[Any]) -> _Values:
    answers: _Values = {}
    for part in result:
        value, name = part.get("value") or {}, part.get("from_name")  # a relation has neither
        if "start" in value:
            if "labels" in value:  # any other control here describes the span, and not the text
                answers.setdefault(name, []).append(value)
        elif (answer := control_value(value)) is not None:
            answers[name] = answer
    return answers


class _Prodigy(_Export):
    tool = "Prodigy"

    def __init__(self, table: Table) -> None:
        # Where every question is about one label, rejecting it is the other class. Among several, it names no class.
        asked = {str(label) for _, label in table.cells("label") if label} if "label" in table.columns else set()
        self._yes_or_no = len(asked) == 1
        super().__init__(table)

    @staticmethod
    def wrote(table: Table) -> bool:
        if "answer" not in table.columns or {"_input_hash", "accept", "label", "spans"}.isdisjoint(table.columns):
            return False
        answers = table.sample("answer")
        return any(answers) and all(answer in ("accept", "reject", "ignore", None) for answer in answers)

    def _read(self, row: Row) -> Iterator[_Record]:
        task, answer = row.values, row.values["answer"]
        if task.get("_view_id") == "ner":
            message = f"{self.name} has yes-or-no answers on single spans. All other words are read as no entity."
            tell_once(self.name, "partial annotations", message)
        answers = {"spans": task["spans"] or []} if "spans" in task else {}
        if task.get("accept") is not None:
            answers["label"] = task["accept"]
        elif task.get("label") is not None:
            answers["label"] = task["label"] if answer == "accept" else f"not {task['label']}"
        counts = answer == "accept" or (
            answer == "reject" and self._yes_or_no and task["label"] and not task.get("spans")
        )
        own = ("answer", "accept", "label", "spans", "tokens", "options", "config", "meta")
        shown = {name: cell for name, cell in task.items() if name not in own and not name.startswith("_")}
        yield row.where, shown, answers if counts else None


class _MergedProdigy(_Prodigy):
    """A Prodigy export with the rows of each text merged.

    Prodigy writes a row for each question that it asked, so one text can have a row for each label or span.
    """

    def __init__(self, table: Table) -> None:
        self._merged: list[_Record] | None = None
        super().__init__(table)

    def _records(self) -> Iterator[_Record]:
        if self._merged is None:
            texts: dict[str, list[_Record]] = {}
            for record in super()._records():
                where, shown, _ = record
                # Offsets hold only for the exact text.
                texts.setdefault(shown["text"] if isinstance(shown.get("text"), str) else where, []).append(record)
            self._merged = [self._merge(records) for records in texts.values()]
            if several := sum(len(records) > 1 for records in texts.values()):
                message = f"{self.name} has several rows for {several:,} of its texts. Each text's answers are merged."
                tell_once(self.name, "several rows for a text", message)
        return iter(self._merged)

    def _merge(self, records: list[_Record]) -> _Record:
        where, shown, _ = records[0]
        given = [answers for _, _, answers in records if answers is not None]
        merged: _Values = {}
        if spans := [answers["spans"] for answers in given if "spans" in answers]:
            merged["spans"] = [span for each in spans for span in each]
        if labels := [answers["label"] for answers in given if "label" in answers]:
            if len(labels) == 1 or self._takes_one_class:
                merged["label"] = self._commonest(labels, where)
            else:
                lists = (label if isinstance(label, list) else [label] for label in labels)
                merged["label"] = list(dict.fromkeys(name for names in lists for name in names))
        return where, shown, merged if given else None

    @cached_property
    def _takes_one_class(self) -> bool:
        """Return whether every row asks the same question and has one answer, so that two answers disagree."""
        questions = set()
        for row in self._table:
            if len(row.values.get("accept") or ()) > 1:
                return False
            questions.add(str(row.values.get("options") or ""))
        return self._yes_or_no or (len(questions) == 1 and questions != {""})


class _Argilla(_Export):
    """An Argilla export. Each question has a column of people's responses, and a model's suggestions are ignored."""

    tool = "Argilla"

    @staticmethod
    def wrote(table: Table) -> bool:
        return any(column.endswith((".responses.users", ".suggestion.agent")) for column in table.columns)

    def _read(self, row: Row) -> Iterator[_Record]:
        answers = {}
        for name, cell in row.values.items():
            if name.endswith(".responses") and not is_empty(cell):
                if not isinstance(responses := structure_of(cell), list):
                    raise UserError(f"{row.where}: {name} should be a list of responses. Save the data as JSON Lines.")
                states = structure_of(row.values.get(f"{name}.status")) or ["submitted"] * len(responses)
                given = [each for each, state in zip(responses, states, strict=False) if state == "submitted"]
                if given := [each for each in given if each is not None]:
                    answers[name] = self._commonest(given, row.where)
        shown = {name: cell for name, cell in row.values.items() if not _ARGILLA_OWN.fullmatch(name)}
        yield row.where, shown, answers or None


class _SpacyPairs(_Export):
    """spaCy's training pairs, which have the form `[text, {"entities": [...], "cats": {...}}]`."""

    tool = "spaCy"

    @staticmethod
    def wrote(table: Table) -> bool:
        return table.columns == ["1", "2"] and all(
            isinstance(cell, dict) and not {"entities", "cats", "spans"}.isdisjoint(cell)
            for cell in table.sample("2", 1)
        )

    def _read(self, row: Row) -> Iterator[_Record]:
        answers = {**row.values["2"]}
        shown = {"text": row.values["1"]} | ({"words": answers.pop("words")} if "words" in answers else {})
        if any(isinstance(tag, str) for tag in answers.get("entities") or ()):  # a tag for each word
            answers["entities"] = _known_tags(answers["entities"])
        yield row.where, shown, answers


def _known_tags(tags: list[str | None]) -> list[str]:
    """Return `-` for a tag that is missing, or that only says what a word is not, as `U-!PER` does."""
    return ["-" if not tag or "!" in tag[:3] else tag for tag in tags]


class _SpacyTokens(_Export):
    """The JSON of spaCy 2, which `spacy convert` still writes: paragraphs of sentences of tokens."""

    tool = "spaCy"

    @staticmethod
    def wrote(table: Table) -> bool:
        cells = table.sample("paragraphs", 1) if "paragraphs" in table.columns else []
        firsts = (first for cell in cells if isinstance(cell, list) for first in islice(cell, 1))
        return any(isinstance(first, dict) and "sentences" in first for first in firsts)

    def _read(self, row: Row) -> Iterator[_Record]:
        for number, paragraph in enumerate(row.values["paragraphs"], 1):
            sentences = [sentence["tokens"] for sentence in paragraph["sentences"]]
            classes = {each["label"]: each["value"] for each in paragraph.get("cats") or ()}
            for tokens in [[token for each in sentences for token in each]] if classes else sentences:
                words, tags = [token["orth"] for token in tokens], [token.get("ner") for token in tokens]
                tags = _known_tags(tags) if any(tags) else []
                text = (paragraph.get("raw") if classes else None) or " ".join(words)
                answers = {name: cell for name, cell in (("ner_tags", tags), ("cats", classes)) if any(cell)}
                yield Place(f"{row.where}, paragraph {number}"), {"text": text, "tokens": words}, answers
