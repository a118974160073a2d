"""Score a model during fine-tuning, and write the predictions behind its last score."""

import re
from pathlib import Path

from hf_bert_repro.console import warn
from hf_bert_repro.io.disk import writing
from hf_bert_repro.runs.inference import Inference
from hf_bert_repro.tasks.examples import Prediction
from hf_bert_repro.tasks.heads import AnswerHead
from hf_bert_repro.tasks.reports import write_confusion, write_official_answers, write_predictions
from hf_bert_repro.tasks.score import is_constant, score, score_splits
from hf_bert_repro.tasks.training_data import TrainingData, encode_split

# Scores by type would crowd the progress lines and the curves, and these others have scales of their own.
_FINAL_ONLY = re.compile(r"/|^(mse|mae|best_f1)")


class Validator:
    """Scores the validation splits, and keeps the latest predictions so that the last ones need not be made again."""

    def __init__(self, inference: Inference, read: TrainingData) -> None:
        self._inference, self._head, self._read = inference, inference.head, read
        self._rows = [encode_split(self._head, split) for split in read.validation]
        self._tunes = read.task.allows_no_answer and self._head.settings.task.null_threshold is None
        if self._tunes:
            self._head.change_settings(null_threshold=0.0)
        self._predictions: list[list[Prediction]] = []
        self.metrics: dict[str, float] = {}

    def evaluate(self) -> dict[str, float]:
        task, splits, head = self._read.task, self._read.validation, self._head
        self._predictions = [
            self._inference.run(split.examples, rows, "Evaluating")
            for split, rows in zip(splits, self._rows, strict=True)
        ]
        if self._tunes and isinstance(head, AnswerHead):
            head.change_settings(null_threshold=score(task, splits[0].examples, self._predictions[0])["best_f1_thresh"])
            self._predictions = [list(map(head.choose, predictions)) for predictions in self._predictions]
        self.metrics = score_splits(task, splits, self._predictions)
        return {name: value for name, value in self.metrics.items() if not _FINAL_ONLY.search(name)}

    def write(self, folder: Path) -> None:
        task = self._read.task
        for split, predictions in zip(self._read.validation, self._predictions, strict=True):
            suffix = split.name.removeprefix("validation")
            with writing(folder):
                write_predictions(folder / f"predictions{suffix}.jsonl", split.examples, predictions)
                if task.kind == "answers":
                    write_official_answers(folder / f"predictions{suffix}.json", split.examples, predictions)
                if task.kind == "classes" and not split.multi_label:
                    gold, found = [each.label for each in split.examples], [each["label"] for each in predictions]
                    write_confusion(folder / f"confusion{suffix}", self._head.labels, gold, found)
        if is_constant(self._read.validation[0], self._predictions[0]):
            warn(
                "The model predicts the same for every validation example. If the run was short, train for longer. "
                "Otherwise it has collapsed: try a lower --lr or another --seed."
            )
