"""This kind of task gives a text or a pair one class or a set of classes, as in most of GLUE and in `classify`."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from hf_bert_repro.console import warn
from hf_bert_repro.errors import UserError
from hf_bert_repro.io.tables import Origin, Row, Table, open_table
from hf_bert_repro.tasks.classes import baselines
from hf_bert_repro.tasks.classes.confusion import write_confusion
from hf_bert_repro.tasks.classes.distillation_targets import ClassTargets
from hf_bert_repro.tasks.classes.head import ClassHead
from hf_bert_repro.tasks.classes.label_checks import warn_of_odd_classes
from hf_bert_repro.tasks.classes.read import find_classes, settle_classes
from hf_bert_repro.tasks.classes.review import ClassReviewer
from hf_bert_repro.tasks.classes.score import score_classes, score_label_sets
from hf_bert_repro.tasks.classes.skew import explain_skew, rare_classes, score_rare_classes
from hf_bert_repro.tasks.data.joining import PREFIX
from hf_bert_repro.tasks.data.predictions import align, read_saved, saved_names
from hf_bert_repro.tasks.data.reading import Reading, name_of
from hf_bert_repro.tasks.data.splits import Split
from hf_bert_repro.tasks.data.texts import read_texts
from hf_bert_repro.tasks.examples import Prediction, Text
from hf_bert_repro.tasks.labels import Labelled, glue_label
from hf_bert_repro.tasks.metrics.baselines import TRIVIAL, Baseline
from hf_bert_repro.tasks.metrics.cross_fitting import explain_tuning
from hf_bert_repro.tasks.metrics.intervals import Interval, correlation_interval, macro_f1_interval, overlap_interval

_FEW_ROWS_A_LABEL = 50
_NO_LABEL = "(no label)"  # in the confusion matrix


class Classes(Labelled):
    head = ClassHead
    reviewer = ClassReviewer
    distillation_targets = ClassTargets
    stratified = True
    rare_labels = staticmethod(rare_classes)
    settle = staticmethod(settle_classes)

    def read(self, source: Origin, reading: Reading) -> Iterator[Text]:
        return read_texts(source, reading, find_classes)

    def describe(self, split: Split) -> dict[str, Any]:
        return {"multi_label": split.multi_label, **super().describe(split)} if split.golds else {}

    def check_labels(self, split: Split) -> None:
        super().check_labels(split)
        if not split.task.labels:
            warn_of_odd_classes(split)

    def is_few_shot(self, train: Split) -> bool:
        return not train.columns.pair_column and len(train.examples) < _FEW_ROWS_A_LABEL * len(train.label_counts())

    def main_metric(self, split: Split) -> str:
        return "f1" if split.multi_label or rare_classes(split) else "accuracy"

    def interval(self, split: Split, predictions: Sequence[Prediction]) -> Interval:
        found, golds = self.predicted(predictions), split.golds
        if split.multi_label:
            return overlap_interval([(set(labels), set(gold)) for labels, gold in zip(found, golds, strict=True)])
        if split.main_metric == "matthews_correlation":  # with two classes, it is Pearson's
            return correlation_interval(*([label == golds[0] for label in labels] for labels in (found, golds)))
        if split.main_metric == "f1":
            return macro_f1_interval(found, golds, split.training_counts)
        return super().interval(split, predictions)

    def intervals(self, split: Split, predictions: Sequence[Prediction]) -> dict[str, Interval]:
        intervals = super().intervals(split, predictions)
        if rare_classes(split):
            intervals["accuracy"] = super().interval(split, predictions)
        return intervals

    def explain(self, split: Split, metrics: Mapping[str, float]) -> None:
        explain_skew(split, metrics)
        explain_tuning(split, metrics, "when a label applies" if split.multi_label else "how windows are pooled")

    def baselines(self) -> dict[str, Baseline]:
        return {TRIVIAL: baselines.commonest, "tfidf": baselines.tfidf}

    def predicted(self, predictions: Sequence[Prediction]) -> list[Any]:
        return [each["label"] if "label" in each else each["labels"] for each in predictions]

    def score(self, split: Split, predictions: Sequence[Prediction]) -> dict[str, float]:
        found, task = self.predicted(predictions), split.task
        if split.multi_label:
            return score_label_sets(found, split.golds)
        scores = score_classes(found, split.golds, positive=task.labels[1] if "f1" in task.metrics else None)
        return scores | score_rare_classes(split, found)

    def read_predictions(self, source: Origin, split: Split) -> list[Prediction]:
        def class_of(table: Table, row: Row, column: str) -> str | None:
            if (name := name_of(row.values[column], row.where)) is None:  # as for a text that a model cannot read
                return None
            if (label := glue_label(split.task, name) if split.task.labels else name) is None:
                raise UserError(f"{row.where}: {repr(row.values[column])[:60]} is not a label of {split.task.name}.")
            return label

        if split.found.listed and _holds_label_sets(open_table(source)):
            split.make_multi_label()  # the model chose among sets, though each of these rows has one label
        if split.multi_label:
            return align(read_saved(source, "labels", saved_names), split.examples, source)
        predictions = align(read_saved(source, "label", class_of), split.examples, source)
        if missing := self.predicted(predictions).count(None):
            warn(f"Rows of {source} that have no label, which count as wrong: {missing:,}.")
        names = set(self.predicted(predictions)) - {None}
        if not split.task.labels and names and names.isdisjoint(split.golds):
            warn(f"No label in {source}, such as {min(names)!r}, is a label of the data. Labels are matched by name.")
        return predictions

    def write_reports(
        self, folder: Path, suffix: str, split: Split, predictions: Sequence[Prediction], labels: Sequence[str]
    ) -> None:
        if not split.multi_label:
            found = [_NO_LABEL if label is None else label for label in self.predicted(predictions)]
            columns = [*labels, _NO_LABEL] if _NO_LABEL in found else labels
            write_confusion(folder / f"confusion{suffix}", columns, split.golds, found)


def _holds_label_sets(predictions: Table) -> bool:
    """Return whether the predictions are lists. Columns without the prefix may be the user's own."""
    column = predictions.find(PREFIX + "label", PREFIX + "labels", "label", "labels")
    return column is not None and column == predictions.find(PREFIX + "labels", "labels")
