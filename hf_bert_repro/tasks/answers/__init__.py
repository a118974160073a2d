"""This kind of task finds the span of a context that answers a question, as in SQuAD 1.1 and 2.0."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import median_low
from typing import Any

from hf_bert_repro.console import warn
from hf_bert_repro.errors import UserError
from hf_bert_repro.io.files import TextFile, format_suffix, read_json
from hf_bert_repro.io.tables import Origin, Row, Table
from hf_bert_repro.io.tables.numbers import parse_number
from hf_bert_repro.tasks.answers.distillation_targets import AnswerTargets
from hf_bert_repro.tasks.answers.head import AnswerHead, best_span
from hf_bert_repro.tasks.answers.read import Question, read_questions
from hf_bert_repro.tasks.answers.review import AnswerReviewer
from hf_bert_repro.tasks.answers.score import f1_interval, score_answers
from hf_bert_repro.tasks.data.inputs import Fields, by_row
from hf_bert_repro.tasks.data.predictions import Writer, align, keys_of, read_saved
from hf_bert_repro.tasks.data.reading import Reading, name_of
from hf_bert_repro.tasks.data.splits import Split
from hf_bert_repro.tasks.examples import Example, Prediction
from hf_bert_repro.tasks.formats.cells import structure_of
from hf_bert_repro.tasks.kind import Kind
from hf_bert_repro.tasks.metrics.baselines import TRIVIAL, Baseline
from hf_bert_repro.tasks.metrics.cross_fitting import explain_tuning
from hf_bert_repro.tasks.metrics.intervals import Interval


class Answers(Kind):
    head = AnswerHead
    reviewer = AnswerReviewer
    distillation_targets = AnswerTargets
    field = "answer"
    pair_fields = ("question", "context")
    to_percent = 1
    final_metrics = ("best_f1", "best_f1_thresh")
    read = staticmethod(read_questions)

    def read_inputs(self, source: Origin, reading: Reading) -> Iterator[Example]:
        return by_row(read_questions(source, reading), source, reading)

    def example_of(self, fields: Fields) -> Question:
        if not fields.names >= {"question", "context"}:
            raise UserError(
                "This model answers questions. Give --question and --context, or a file of them with --input."
            )
        return Question(fields.text("question"), fields.text("context"), id=fields.id)

    def describe(self, split: Split) -> dict[str, Any]:
        return {"contexts": len({each.context for each in split.examples}), "unanswerable": split.golds.count([])}

    def warn_of_gaps(self, train: Split) -> None:
        if train.task.allows_no_answer and all(train.golds):
            warn(f"{train.location} has no unanswerable question, so the model will not learn when to abstain.")

    def main_metric(self, split: Split) -> str:
        return "f1"

    def interval(self, split: Split, predictions: Sequence[Prediction]) -> Interval:
        return f1_interval(self.predicted(predictions), split.golds, no_answer=split.task.allows_no_answer)

    def explain(self, split: Split, metrics: Mapping[str, float]) -> None:
        explain_tuning(split, metrics, "when the model abstains")

    def baselines(self) -> dict[str, Baseline]:
        return {TRIVIAL: _opening}

    def score(self, split: Split, predictions: Sequence[Prediction]) -> dict[str, float]:
        found, no_answer = self.predicted(predictions), split.task.allows_no_answer
        if not all("null_margin" in each for each in predictions):
            return score_answers(found, split.golds, no_answer=no_answer)
        margins = [each["null_margin"] or 0.0 for each in predictions]
        spans = list(map(best_span, predictions))
        return score_answers(found, split.golds, no_answer=no_answer, margins=margins, spans=spans)

    def read_predictions(self, source: Origin, split: Split) -> list[Prediction]:
        found = _read_official(source) if isinstance(source, Path) else None
        if found is None:
            found = read_saved(source, self.field, _saved_answer, extras=_saved_candidates)
        return align(found, split.examples, source)

    def writers(self) -> dict[str, Writer]:
        return {".json": _write_official}


def _opening(train: Split, examples: Sequence[Question]) -> list[Prediction]:
    """Predict no answer where that is allowed, and otherwise the context's start, at the usual length of an answer."""
    length = 0 if train.task.allows_no_answer else median_low(len(gold[0]) if gold else 0 for gold in train.golds)
    return [{"answer": example.context[:length]} for example in examples]


def _write_official(path: Path, examples: Sequence[Example], predictions: Sequence[Prediction]) -> None:
    """Write the file that SQuAD's scripts take."""
    answers = dict(zip(keys_of(examples), (prediction["answer"] for prediction in predictions), strict=True))
    path.write_text(json.dumps(answers, indent=1) + "\n", encoding="utf-8")


def _read_official(path: Path) -> list[Prediction] | None:
    if format_suffix(path) != ".json" or not TextFile(path).head(4096)[0].lstrip().startswith("{"):
        return None
    try:
        value = read_json(path)
    except UserError:  # perhaps JSON Lines, which the table reader takes or explains
        return None
    is_official = all(isinstance(answer, str) for answer in value.values()) and not value.keys() >= {"id", "answer"}
    return [{"id": key, "answer": answer} for key, answer in value.items()] if is_official else None


def _saved_answer(table: Table, row: Row, column: str) -> str:
    return name_of(row.values[column], row.where) or ""


def _saved_candidates(row: Row) -> Prediction:
    margin, candidates = row.values.get("null_margin"), structure_of(row.values.get("candidates"))
    usable = isinstance(candidates, list) and all(isinstance(each, dict) and "answer" in each for each in candidates)
    if not usable or (margin is None and candidates):
        return {}
    return {"null_margin": parse_number(margin, row.where) if candidates else None, "candidates": candidates}
