"""Score a model in training on the validation rows that it has not seen."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from hf_bert_repro.console import warn
from hf_bert_repro.finetuning.assessment import FOLDS, TEMPERATURE, assess
from hf_bert_repro.inference.running import Inference
from hf_bert_repro.inference.trained_rows import TrainedRows
from hf_bert_repro.tasks.data.predictions import write_predictions
from hf_bert_repro.tasks.data.splits import Split
from hf_bert_repro.tasks.encoding.calibration import Calibrated
from hf_bert_repro.tasks.encoding.decoder import Outputs, ValidationOutputs
from hf_bert_repro.tasks.encoding.head import Head
from hf_bert_repro.tasks.examples import Prediction
from hf_bert_repro.tasks.kind import kind_of
from hf_bert_repro.tasks.metrics.cross_fitting import cross_fitted_scores
from hf_bert_repro.tasks.metrics.unseen import SHARED, UnseenRows, score_unseen
from hf_bert_repro.tasks.training_data import TrainingData


def validation_rows(data: TrainingData, trained: TrainedRows) -> list[UnseenRows]:
    """Return, for each validation split, the rows that count in the score."""
    separate = data.settings.separate_copies and not data.model_labelled
    return [
        UnseenRows(split, list(map(trained.holds, split.examples)) if separate else None) for split in data.validation
    ]


class Validator:
    """A scorer that keeps the latest predictions and the `head` that was tuned for them, so neither is made again."""

    def __init__(self, inference: Inference, data: TrainingData, trained: TrainedRows) -> None:
        self._inference, self._data = inference, data
        self.head = self._untuned = inference.head.for_task(data.task)
        self._splits = validation_rows(data, trained)
        self._shared = sum(map(trained.holds, data.validation[0].examples))
        self._rows = [self.head.encode_split(split) for split in data.validation]
        self._tuned_on: ValidationOutputs | None = None
        self._outputs: Sequence[Outputs] = ()
        self._predictions: list[list[Prediction]] = []
        self.metrics: dict[str, float] = {}
        for rows in self._splits:
            rows.report()
        if self._shared and not (data.settings.separate_copies or data.model_labelled):
            warn(f"{self._shared:,} validation examples are also in the training data, which flatters the score.")

    @property
    def scored(self) -> Split:
        """Return the rows of the first validation split that count in its score."""
        return self._splits[0].split

    def evaluate(self) -> dict[str, float]:
        """Return the scores for a progress line. `metrics` then has all of them."""
        return self.score([self._inference.outputs(rows, "Evaluating") for rows in self._rows])

    @property
    def outputs(self) -> Outputs:
        """Return the latest outputs for the first validation split."""
        return self._outputs[0]

    def rescore(self, head: Head) -> None:
        """Score the latest outputs again, with this head as the one to tune."""
        self._untuned = head.for_task(self._data.task)
        self.score(self._outputs)

    def score(self, outputs: Sequence[Outputs]) -> dict[str, float]:
        """Tune the head on these outputs, one for each validation split, and return the scores as `evaluate` does."""
        self._outputs = outputs
        self._tuned_on = ValidationOutputs(self._splits[0], self._rows[0], outputs[0])
        self.head = self._untuned.tuned(self._tuned_on)
        examples = [split.examples for split in self._data.validation]
        self._predictions = list(map(self.head.predictions, examples, self._rows, outputs))
        self.metrics = score_unseen(self._splits, self._predictions)
        # Scores by type, such as f1/PER, would crowd the progress lines and the curves.
        final = kind_of(self._data.task).final_metrics
        return {name: value for name, value in self.metrics.items() if "/" not in name and not name.startswith(final)}

    def assess(self) -> dict[str, float]:
        """Return the latest scores, with their interval and the baselines on the same rows."""
        if self._data.model_labelled:
            return self.metrics
        cross_fitted = self._untuned.cross_fitted_predictions(self._tuned_on) if self._tuned_on else []
        metrics = self.metrics | cross_fitted_scores(self.scored, cross_fitted) | {SHARED: self._shared}
        if self._data.settings.cross_validate and isinstance(self.head, Calibrated):  # the final model takes it over
            metrics[TEMPERATURE] = self.head.temperature
        if self._data.pooled_folds:
            metrics[FOLDS] = len(self._data.pooled_folds)
        if not self._data.has_baselines:
            return metrics
        data = replace(self._data, validation=[rows.split for rows in self._splits])
        inference = replace(self._inference, head=self.head)
        return metrics | assess(inference, data, self._splits[0].select(self._predictions[0]), cross_fitted)

    def has_collapsed(self) -> bool:
        """Return whether the model predicts the same for every example, and warn if it does."""
        if collapsed := self._data.validation[0].is_constant(self._predictions[0]):
            warn(
                "The model predicts the same for every validation example. If the run was short, train for longer. "
                "Otherwise it has collapsed: try a lower learning rate or another --seed."
            )
        return collapsed

    def write(self, folder: Path) -> None:
        kind = kind_of(self._data.task)
        for rows, predictions in zip(self._splits, self._predictions, strict=True):
            suffix = rows.whole.name.removeprefix("validation")
            for ending, write in {".jsonl": write_predictions, **kind.writers()}.items():
                write(folder / f"predictions{suffix}{ending}", rows.whole.examples, predictions)
            kind.write_reports(folder, suffix, rows.split, rows.select(predictions), self.head.labels)
