"""Exports of annotation tools as plain tables: Label Studio's tasks, Prodigy's answers and spaCy's training data.

doccano's exports, and Label Studio's CSV and JSON-MIN, are plain tables already.
"""

from abc import abstractmethod
from collections.abc import Iterator
from itertools import islice
from typing import Any

from hf_bert_repro.errors import UserError
from hf_bert_repro.io.notices import tell_once
from hf_bert_repro.io.places import Place
from hf_bert_repro.io.tables import Row, Table
from hf_bert_repro.io.tables.grid import GridTable

_Values = dict[str, Any]
_Record = tuple[Place, _Values, _Values | None]  # what was shown, and what was answered; None if nothing was


def flattened(table: Table, *, labelled: bool = True) -> Table:
    """`table` itself, unless it is one of these exports."""
    if isinstance(table, GridTable):
        return table
    export = next((each for each in (_LabelStudio, _Prodigy, _SpacyPairs, _SpacyTokens) if each.wrote(table)), None)
    return export(table) if export else table


class _Export(Table):
    tool: str

    def __init__(self, table: Table) -> None:
        super().__init__(table.name)
        self._table = table
        shown: _Values = {}
        self._blank: _Values = {}  # for an answered row that lacks a field: no class, no span, or no number
        for _, data, answers in self._records():  # all of them, since a field may first be used late
            shown |= dict.fromkeys(data)
            self._blank |= {name: [] if isinstance(cell, list) else None for name, cell in (answers or {}).items()}
        self.annotated, self.columns = list(self._blank), list(shown | self._blank)

    @staticmethod
    @abstractmethod
    def wrote(table: Table) -> bool: ...

    @abstractmethod
    def _read(self, row: Row) -> Iterator[_Record]: ...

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
    """Each control of the labelling form is a column. Skipped tasks, drafts and a model's predictions are no answer."""

    tool = "Label Studio"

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
            message = f"Annotations of one task differ in {self.name}. The ground truth, or else the latest, is read."
            tell_once(self.name, "annotations that differ", message)
        yield row.where, {"id": row.values.get("id"), **row.values["data"]}, answers[-1] if answers else None


def _controls(result: list[Any]) -> _Values:
    answers: _Values = {}
    for part in result:
        value, name = part.get("value") or {}, part.get("from_name")  # a relation has neither
        if "start" in value:
            if "labels" in value:  # any other control here describes the span, and not the text
                answers.setdefault(name, []).append(value)
        elif "choices" in value or "taxonomy" in value:
            answers[name] = value.get("choices") or [" / ".join(path) for path in value.get("taxonomy", ())]
        elif "rating" in value or "number" in value:
            answers[name] = value.get("rating", value.get("number"))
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


class _SpacyPairs(_Export):
    """`[text, {"entities": [...], "cats": {...}}]`."""

    tool = "spaCy"

    @staticmethod
    def wrote(table: Table) -> bool:
        return table.columns == ["1", "2"] and all(
            isinstance(cell, dict) and not {"entities", "cats", "spans"}.isdisjoint(cell)
            for cell in table.sample("2", 1)
        )

    def _read(self, row: Row) -> Iterator[_Record]:
        yield row.where, {"text": row.values["1"]}, {**row.values["2"]}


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
                text = (classes and paragraph.get("raw")) or " ".join(words)
                answers = {name: cell for name, cell in (("ner_tags", tags), ("cats", classes)) if any(cell)}
                yield Place(f"{row.where}, paragraph {number}"), {"text": text, "tokens": words}, answers
