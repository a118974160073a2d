"""This kind of task gives a text or a pair a number, as in STS-B and `regress`."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from hf_bert_repro.console import warn
from hf_bert_repro.io.tables import Origin, Row, Table
from hf_bert_repro.io.tables.numbers import parse_number, possible_values
from hf_bert_repro.tasks.data.label_columns import label_columns
from hf_bert_repro.tasks.data.predictions import align, read_saved
from hf_bert_repro.tasks.data.reading import Reading, name_of
from hf_bert_repro.tasks.data.splits import Split
from hf_bert_repro.tasks.data.texts import LabelOf, read_texts
from hf_bert_repro.tasks.examples import Prediction, Text
from hf_bert_repro.tasks.kind import Kind
from hf_bert_repro.tasks.metrics.baselines import TRIVIAL, Baseline
from hf_bert_repro.tasks.metrics.intervals import Interval, correlation_interval
from hf_bert_repro.tasks.numbers import baselines
from hf_bert_repro.tasks.numbers.distillation_targets import NumberTargets
from hf_bert_repro.tasks.numbers.head import NumberHead
from hf_bert_repro.tasks.numbers.review import NumberReviewer


class Numbers(Kind):
    head = NumberHead
    reviewer = NumberReviewer
    distillation_targets = NumberTargets
    field = "value"
    stratified = True
    final_metrics = ("mse", "mae")

    def read(self, source: Origin, reading: Reading) -> Iterator[Text]:
        return read_texts(source, reading, _find_numbers)

    def describe(self, split: Split) -> dict[str, Any]:
        return {"range": [min(golds), max(golds)]} if (golds := split.golds) else {}

    def main_metric(self, split: Split) -> str:
        return "pearson"

    def interval(self, split: Split, predictions: Sequence[Prediction]) -> Interval:
        return correlation_interval(self.predicted(predictions), split.golds)

    def baselines(self) -> dict[str, Baseline]:
        return {TRIVIAL: baselines.mean, "tfidf": baselines.tfidf}

    def predicted(self, predictions: Sequence[Prediction]) -> list[float]:
        """Return the values. A text that got none counts as the mean of the others, which tells nothing about it."""
        values = [each["value"] for each in predictions]
        given = [value for value in values if value is not None]
        mean = float(np.mean(given)) if given else 0.0
        return [mean if value is None else value for value in values]

    def score(self, split: Split, predictions: Sequence[Prediction]) -> dict[str, float]:
        return score_values(self.predicted(predictions), split.golds)

    def read_predictions(self, source: Origin, split: Split) -> list[Prediction]:
        predictions = align(read_saved(source, self.field, _saved_value, "score"), split.examples, source)
        if missing := sum(each["value"] is None for each in predictions):
            warn(f"Rows of {source} that have no value, which count as the mean of the others: {missing:,}.")
        return predictions


def _saved_value(table: Table, row: Row, column: str) -> float | None:
    return None if name_of(row.values[column], row.where) is None else table.number(row, column)


def _find_numbers(table: Table, reading: Reading, texts: list[str]) -> LabelOf:
    columns = label_columns(table, reading, texts, suits=lambda name: any(map(possible_values, table.filled(name))))
    reading.found.used["label_columns"] = columns

    def number_of(row: Row) -> float | None:
        if name_of(cell := row.values[columns[0]], row.where) is None:
            return None
        if not reading.options.task.is_benchmark:
            return table.number(row, columns[0])
        number = parse_number(str(cell).replace(",", "."), row.where)  # scores end at 5
        return None if number == -1 else number  # as the Hub marks its test rows

    return number_of if columns else None


def score_values(predictions: Sequence[float], references: Sequence[float]) -> dict[str, float]:
    """Return the correlations and the errors. A constant has a correlation of 0, because JSON has no NaN."""
    from scipy import stats

    found, gold = np.asarray(predictions, dtype=np.float64), np.asarray(references, dtype=np.float64)
    varies = np.ptp(found) > 0 and np.ptp(gold) > 0
    return {
        "pearson": float(stats.pearsonr(found, gold).statistic) if varies else 0.0,
        "spearmanr": float(stats.spearmanr(found, gold).statistic) if varies else 0.0,
        "mse": float(np.mean((found - gold) ** 2)),
        "mae": float(np.mean(np.abs(found - gold))),
    }
