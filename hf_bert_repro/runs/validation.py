"""Score a model in training on its validation rows."""

from pathlib import Path

from hf_bert_repro.console import warn
from hf_bert_repro.io.disk import writing
from hf_bert_repro.runs.assessment import assess, explain
from hf_bert_repro.runs.inference import Inference
from hf_bert_repro.tasks.examples import Prediction
from hf_bert_repro.tasks.predictions import write_predictions
from hf_bert_repro.tasks.splits import score_splits
from hf_bert_repro.tasks.training_data import TrainingData


class Validator:
    """Scores the validation splits, and keeps the latest predictions so that the last ones need not be made again."""

    def __init__(self, inference: Inference, read: TrainingData) -> None:
        self._inference, self._head = inference, inference.head
        self._read, self._kind, self._splits = read, read.task.kind, read.validation
        self._rows = [self._head.encode_split(split) for split in self._splits]
        self._head.start_scoring(read.task)
        self._predictions: list[list[Prediction]] = []
        self.metrics: dict[str, float] = {}

    def evaluate(self) -> dict[str, float]:
        outputs = [self._inference.outputs(rows, "Evaluating") for rows in self._rows]
        self._head.choose_decoding(self._splits[0], self._rows[0], outputs[0])
        found = list(map(self._head.decode, [split.examples for split in self._splits], self._rows, outputs))
        self._predictions = self._head.tune(self._splits, found)
        self.metrics = score_splits(self._splits, self._predictions)
        # Scores by type, such as f1/PER, would crowd the progress lines and the curves.
        final = self._kind.final_metrics
        return {name: value for name, value in self.metrics.items() if "/" not in name and not name.startswith(final)}

    def assess(self, **advice: str) -> dict[str, float]:
        """The latest scores, with the baselines and the rest that says how good they are."""
        metrics = (
            self.metrics | self._head.unbiased_scores() | assess(self._inference, self._read, self._predictions[0])
        )
        explain(metrics, self._splits[0], **advice)
        return metrics

    def write(self, folder: Path) -> None:
        for split, predictions in zip(self._splits, self._predictions, strict=True):
            suffix = split.name.removeprefix("validation")
            with writing(folder):
                for ending, write in {".jsonl": write_predictions, **self._kind.writers()}.items():
                    write(folder / f"predictions{suffix}{ending}", split.examples, predictions)
                self._kind.write_reports(folder, suffix, split, predictions, self._head.labels)
        if self._splits[0].is_constant(self._predictions[0]):
            warn(
                "The model predicts the same for every validation example. If the run was short, train for longer. "
                "Otherwise it has collapsed: try a lower --lr or another --seed."
            )
