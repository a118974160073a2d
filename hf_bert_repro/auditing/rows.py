"""List the audited rows that deserve a look: errors, suspect labels and duplicates whose labels conflict."""

import os
from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import fmean
from typing import Any

from hf_bert_repro.auditing.folds import out_of_fold
from hf_bert_repro.checkpoint.scope import IN_SCOPE, SCORE
from hf_bert_repro.io.files import printable
from hf_bert_repro.tasks.data.joining import Record, join_predictions, own_table
from hf_bert_repro.tasks.data.splits import Split
from hf_bert_repro.tasks.examples import Prediction, text_key
from hf_bert_repro.tasks.kind import kind_of
from hf_bert_repro.tasks.metrics.review import Reviewer, Section, Verdict, shortened
from hf_bert_repro.tasks.metrics.unseen import UnseenRows

ROWS_SHOWN = 100  # The page shows at most this many rows of a table.


@dataclass
class AuditedRows:
    split: Split
    predictions: list[Prediction]
    trained: list[bool] | None  # whether the model was trained on each row, if that is known
    reviewer: Reviewer
    unreadable: list[bool]  # whether the model gave each row no prediction, for want of its script
    _folds: dict[str, list[Prediction] | None] = field(default_factory=dict)

    @cached_property
    def unseen(self) -> UnseenRows:
        return UnseenRows(self.split, self.trained)

    def trained_examples(self) -> list[Any]:
        return [example for example, trained in zip(self.split.examples, self.trained or (), strict=False) if trained]

    def out_of_fold(self, baseline: str) -> list[Prediction] | None:
        if baseline not in self._folds:
            self._folds[baseline] = out_of_fold(kind_of(self.split.task).baselines()[baseline], self.split)
        return self._folds[baseline]

    def errors(self) -> Section:
        scored = dict(self.unseen.select(list(enumerate(self.predictions))))
        wrong = self._ranked(scored)
        facts = {n: {"prediction": verdict.found, "doubt": verdict.doubt, **self._scope(n)} for n, verdict in wrong}
        note = f"{len(wrong):,} of the {len(scored):,} scored rows, with the worst first."
        section = self._listed("Errors", note, "errors.csv", facts, self.predictions)
        if wrong and self.trained is not None and not any(self.trained):  # so the model is the only judge
            return replace(section, note=f"{note} They are the suspects above.", rows=[])
        return section

    def suspects(self) -> Section:
        """List the rows whose labels are probably wrong.

        A model has learnt its training rows' labels, even in its encoder, so a baseline judges those out of fold.
        """
        name, count = self.reviewer.judge, len(self.predictions)
        seen = [name is not None] * count if self.trained is None else self.trained
        folds = self.out_of_fold(name) if name and any(seen) else None
        opinions = {n: self.predictions[n] for n in range(count) if not seen[n] and not self.unreadable[n]}
        judged = len(opinions)
        if folds:
            opinions = dict(sorted((opinions | {n: folds[n] for n in range(count) if seen[n]}).items()))
        facts = {
            n: {
                "suggestion": verdict.found,
                "doubt": verdict.doubt,
                "judge": f"{name}, out of fold" if seen[n] else "model",
                **self._scope(n),
            }
            for n, verdict in self._ranked(opinions)
        }
        note = f"Rows whose label a judge disputes, most doubtful first. The model judged {judged:,} rows."
        if folds:
            metric, score = self.split.main_metric, self.split.score(folds)
            note += (
                f" It has no say about the {sum(seen):,} that it {'may have been' if self.trained is None else 'was'} "
                f"trained on: the {name} baseline judged them out of fold, and its {metric} is "
                f"{self.split.kind.to_percent * score[metric]:.1f}. The lower that is, the more alarms are false."
            )
        elif any(seen):
            note += f" The {sum(seen):,} that it was trained on are left out, since no baseline here can judge them."
        return self._listed("Suspect labels", note, "suspect_labels.csv", facts, opinions)

    def out_of_scope(self) -> tuple[dict[str, float], Section] | None:
        """Return the share of the scored rows that are in scope, and list the others. None means no scope."""
        examples = self.split.examples
        scored = [
            n for n in self.unseen.select(list(range(len(examples)))) if self.predictions[n].get(SCORE) is not None
        ]
        if not scored:
            return None
        inside = [n for n in scored if self.predictions[n][IN_SCOPE]]
        outside = sorted(set(scored).difference(inside), key=lambda n: (self.predictions[n][SCORE], n))
        note = (
            f"{len(outside):,} of the {len(scored):,} scored rows ({len(outside) / len(scored):.1%}) are unlike the "
            "texts that the model learnt from, with the least like first. Up to 5% is usual. More means that these "
            "rows are of another kind, or of classes that the model lacks."
        )
        if inside and outside:
            kept, refused = (
                fmean(self.reviewer.is_right(examples[n], self.predictions[n]) for n in side)
                for side in (inside, outside)
            )
            note += f" The model is right on {refused:.1%} of them, and on {kept:.1%} of the rest."
        verdicts = {n: self.reviewer.verdict(examples[n], self.predictions[n]) for n in outside}
        facts = {n: {"prediction": each.found, "doubt": each.doubt, **self._scope(n)} for n, each in verdicts.items()}
        section = self._listed("Out of scope", note, "out_of_scope.csv", facts, self.predictions)
        return {IN_SCOPE: len(inside) / len(scored)}, section

    def conflicts(self) -> Section:
        copies, examples = defaultdict(list), self.split.examples
        for number, example in enumerate(examples):
            copies[example.key].append(number)
        repeated = [numbers for numbers in copies.values() if len(numbers) > 1]
        groups = [numbers for numbers in repeated if len(set(map(self._label, numbers))) > 1]
        facts = {number: {"group": group} for group, numbers in enumerate(groups, 1) for number in numbers}
        note = (
            f"Texts that stand in several rows, whatever their case, spacing and final stop: {len(repeated):,}. "
            f"Those whose labels differ: {len(groups):,}."
        )
        return self._listed("Duplicates with conflicting labels", note, "conflicts.csv", facts)

    @cached_property
    def _own(self) -> list[tuple[str, Record]]:
        """Return each example's place, and its row as the user has it, if it has one row to itself."""
        table, places = self.split.found.table, self.split.found.places or {}
        cells: dict[str, Record] = {row.where: row.values for row in own_table(table, len(places)) or ()}
        found = [places.get(id(each), f"example {number}") for number, each in enumerate(self.split.examples, 1)]
        cells = cells if len(cells) == len(places) else {}
        return [
            (_place(place), cells.get(place) or example.as_row())
            for place, example in zip(found, self.split.examples, strict=True)
        ]

    def _scope(self, number: int) -> dict[str, Any]:
        """Return the columns about a row's scope, if the model has one."""
        return {name: self.predictions[number][name] for name in (SCORE, IN_SCOPE)} if self._has_scope else {}

    @cached_property
    def _has_scope(self) -> bool:
        return any(prediction.get(SCORE) is not None for prediction in self.predictions)

    def _label(self, number: int) -> str:
        """Return an example's label in the form in which duplicates are compared."""
        return text_key(self._written(number)) if self.reviewer.quotes_text else self._written(number)

    def _written(self, number: int) -> str:
        return self.reviewer.verdict(self.split.examples[number], self.predictions[number]).label

    def _ranked(self, opinions: dict[int, Prediction]) -> list[tuple[int, Verdict]]:
        pairs = ((number, self.split.examples[number], found) for number, found in opinions.items())
        wrong = [(n, self.reviewer.verdict(*both)) for n, *both in pairs if not self.reviewer.is_right(*both)]
        return sorted(wrong, key=lambda each: -each[1].doubt)

    def _listed(
        self,
        title: str,
        note: str,
        file: str,
        facts: dict[int, dict[str, Any]],
        opinions: list[Prediction] | dict[int, Prediction] | None = None,
    ) -> Section:
        """Return a section that lists the examples whose numbers are the keys of `facts`.

        On the page a row is its text. In the file it has all of the user's columns, and then the `facts`.
        """
        shown = []
        for number in list(facts)[:ROWS_SHOWN]:
            text = self.reviewer.show(self.split.examples[number], opinions[number] if opinions else None)
            cells = {"place": self._own[number][0].rpartition(", ")[2], "text": text, "label": self._written(number)}
            hidden = ("label", "suggestion", "prediction") if self.reviewer.marks_labels else ()
            kept = ((name, value) for name, value in (cells | facts[number]).items() if name not in hidden)
            shown.append({name: shortened(value) if isinstance(value, str) else value for name, value in kept})
        added = ({**facts[number], "place": self._own[number][0]} for number in facts)
        columns = dict.fromkeys(name for number in [0, *facts] for name in self._own[number][1])
        rows = list(join_predictions((self._own[number][1] for number in facts), added, columns))
        return Section(title, note, shown, file, ["doubt", SCORE], file_rows=rows, file_columns=list(columns))


def _place(where: str) -> str:
    """Return a row's place without the folders of its file, since the audit's files may be passed on."""
    return printable(where).rpartition(os.sep)[2]
