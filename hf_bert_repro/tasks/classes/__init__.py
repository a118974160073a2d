"""One class, or a set of classes, for a text or a pair: most of GLUE, and `classify`."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import compress
from pathlib import Path
from typing import Any, Self

import numpy as np
from scipy.special import expit

from hf_bert_repro.batch import IGNORED, Indices
from hf_bert_repro.console import warn
from hf_bert_repro.errors import UserError
from hf_bert_repro.io.tables import Origin, Row, Table, open_table
from hf_bert_repro.recipe.finetune import HeadSettings
from hf_bert_repro.tasks.classes import baselines
from hf_bert_repro.tasks.classes.confusion import write_confusion
from hf_bert_repro.tasks.classes.distillation_targets import ClassTargets
from hf_bert_repro.tasks.classes.label_checks import warn_of_odd_classes
from hf_bert_repro.tasks.classes.read import find_classes, settle_classes
from hf_bert_repro.tasks.classes.review import ClassReviewer
from hf_bert_repro.tasks.classes.score import score_classes, score_label_sets
from hf_bert_repro.tasks.classes.skew import explain_skew, rare_classes, score_rare_classes
from hf_bert_repro.tasks.classes.thresholds import choose_thresholds
from hf_bert_repro.tasks.data.joining import PREFIX
from hf_bert_repro.tasks.data.predictions import align, read_saved, saved_names
from hf_bert_repro.tasks.data.reading import Reading, name_of
from hf_bert_repro.tasks.data.splits import Split
from hf_bert_repro.tasks.data.texts import read_texts
from hf_bert_repro.tasks.encoding.calibration import Calibrated
from hf_bert_repro.tasks.encoding.head import Sample, all_rounded, label_names, named_outputs
from hf_bert_repro.tasks.encoding.sequences import SequenceHead
from hf_bert_repro.tasks.examples import Prediction, Text
from hf_bert_repro.tasks.labels import Labelled, glue_label
from hf_bert_repro.tasks.metrics.baselines import TRIVIAL, Baseline
from hf_bert_repro.tasks.metrics.cross_fitting import cross_fitted_scores, explain_tuning
from hf_bert_repro.tasks.metrics.intervals import Interval, correlation_interval, macro_f1_interval, overlap_interval

_MULTI_LABEL = "multi_label_classification"
_FEW_ROWS_A_LABEL = 50
_NO_LABEL = "(no label)"  # in the confusion matrix


class ClassHead(Calibrated, SequenceHead):
    """The likeliest class or, where several may apply, each that reaches its threshold."""

    _validation: Split | None = None  # the rows that decoding was last tuned on
    _tuned_logits: np.ndarray | None = None  # theirs, if thresholds were chosen from them

    @classmethod
    def suits(cls, config: Any) -> bool:
        return config.problem_type == _MULTI_LABEL or (config.problem_type != "regression" and config.num_labels != 1)

    @classmethod
    def of_saved(cls, name: str, config: Any, tokenizer: Any, settings: HeadSettings) -> Self:
        return cls(tokenizer, settings, label_names(config), multi_label=config.problem_type == _MULTI_LABEL)

    def model_config(self) -> dict[str, Any]:
        return named_outputs(self.labels, _MULTI_LABEL if self.multi_label else "single_label_classification")

    def start_weights(self, model: Any, sample: Sample) -> None:
        from hf_bert_repro.tasks.encoding.probes import start_pooled

        start_pooled(model, sample, self.kept_outputs)

    def target(self, label: Any) -> Any:
        if self.multi_label:
            return np.array([name in label for name in self.labels], dtype=np.float32)
        return self.label_ids.get(label, IGNORED)  # a validation file may hold a label that training lacks

    def decisions(self, example: Text, logits: np.ndarray) -> tuple[np.ndarray, Sequence[int]]:
        if self.multi_label:  # each label against a logit of 0
            return np.stack([np.zeros_like(logits), logits], axis=1), self.target(example.label).astype(int).tolist()
        return logits[None], [self.target(example.label)]

    def tune(self, splits: Sequence[Split], predictions: list[list[Prediction]]) -> list[list[Prediction]]:
        self._validation = splits[0]
        return super().tune(splits, predictions)

    def tune_decoding(self, split: Split, logits: list[np.ndarray]) -> None:
        if self.multi_label:
            self._tuned_logits = np.array(logits)
            thresholds = choose_thresholds(self._tuned_logits, np.array(list(map(self.target, split.golds))) > 0)
            self.settings = self.settings.model_copy(update={"thresholds": thresholds})

    def unbiased_scores(self) -> dict[str, float]:
        """Cross-fit the thresholds and the pooling of windows. A temperature alone changes no label."""
        split, tuned_logits = self._validation, self._tuned_logits
        if split is None or (tuned_logits is None and not self._poolings):
            return {}
        targets = np.array(list(map(self.target, split.golds)))

        def decide(tuning: Indices, held_out: Indices) -> list[Prediction]:
            logits = tuned_logits  # [examples, labels]
            if logits is None or self._poolings:
                logits = self._poolings[self._best_pooling(targets, tuning)] / self.temperature
            found: list[Prediction]
            if self.multi_label:
                least = (
                    0.5 if tuned_logits is None else np.array(choose_thresholds(logits[tuning], targets[tuning] > 0))
                )
                found = [{"labels": list(compress(self.labels, row))} for row in expit(logits[held_out]) >= least]
            else:
                found = [{"label": self.labels[number]} for number in logits[held_out].argmax(axis=1)]
            return self.withhold([split.examples[row] for row in held_out], found)[0]

        return cross_fitted_scores(split, decide)

    def _thresholds(self) -> np.ndarray:
        """Those that were saved, unless another tool has since given the model other labels."""
        saved = self.settings.thresholds
        return np.array(saved) if len(saved) == len(self.labels) else np.full(len(self.labels), 0.5)

    def from_logits(self, example: Text, logits: np.ndarray) -> Prediction:
        order = (-logits).argsort(kind="stable")
        if self.multi_label:
            probabilities = expit(logits[order])
        else:  # SciPy's softmax alone would take half as long as a tiny model
            probabilities = np.exp(logits[order] - logits[order[0]])
            probabilities /= probabilities.sum()
        names = [self.labels[number] for number in order[: self.top_k].tolist()]
        ranked = dict(zip(names, all_rounded(probabilities[: self.top_k]), strict=True))
        if self.multi_label:
            reached = order[probabilities >= self._thresholds()[order]]
            return {"labels": [self.labels[number] for number in reached], "probabilities": ranked}
        return {"label": names[0], "score": ranked[names[0]], "probabilities": ranked}

    def cells(self, prediction: Prediction) -> Prediction:
        """The ranking becomes `label_2`, `score_2` and so on. With several labels a row, it starts at 1."""
        cells = dict(prediction)
        ranking = cells.pop("probabilities").items() or [(None, None)] * len(self.labels[: self.top_k])
        for rank, (name, share) in enumerate(ranking, 1):
            if rank > 1 or self.multi_label:
                cells |= {f"label_{rank}": name, f"score_{rank}": share}
        return cells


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

        if split.reading.listed and _holds_label_sets(open_table(source)):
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
