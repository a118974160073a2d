"""Offer the scores as `evaluate.Metric` classes. Unlike those from `evaluate.load`, they need no network.

Importing `evaluate` loads torch and every pipeline of transformers, so the commands do without it.
"""

from typing import Any

import evaluate
from datasets import Features, List, Value

from hf_bert_repro.errors import UserError
from hf_bert_repro.tasks.answers.score import score_answers
from hf_bert_repro.tasks.catalogue import find_task
from hf_bert_repro.tasks.classes.score import score_classes, score_label_sets
from hf_bert_repro.tasks.numbers import score_values
from hf_bert_repro.tasks.tags.score import score_tags

_STRING = Value("string")


def _describe(metric: evaluate.Metric, *features: Any, references: Any = None) -> evaluate.MetricInfo:
    """Describe a metric. `features` are the forms of a prediction, and by default of a reference too."""
    forms = [Features(predictions=form, references=references or form) for form in features]
    return evaluate.MetricInfo(description=metric.__doc__, citation="", features=forms)


class ClassificationMetric(evaluate.Metric):
    """A metric of accuracy, macro F1 and Matthews correlation, for class numbers or names. Lists are multi-label."""

    def _info(self) -> evaluate.MetricInfo:
        return _describe(self, _STRING, List(_STRING), Value("int64"))

    def _compute(self, predictions: list, references: list) -> dict[str, float]:
        return (score_label_sets if isinstance(references[0], list) else score_classes)(predictions, references)


class RegressionMetric(evaluate.Metric):
    """A metric of Pearson and Spearman correlation, mean squared error and mean absolute error."""

    def _info(self) -> evaluate.MetricInfo:
        return _describe(self, Value("float64"))

    def _compute(self, predictions: list, references: list) -> dict[str, float]:
        return score_values(predictions, references)


class GlueMetric(evaluate.Metric):
    """The official metrics of one GLUE task, as in `GlueMetric("mrpc")`, from class numbers or STS-B scores."""

    def _info(self) -> evaluate.MetricInfo:
        task = find_task(self.config_name)
        if task.family != "glue":
            raise UserError(f"{task.name} is not a GLUE task.")
        return _describe(self, Value("int64" if task.labels else "float64"))

    def _compute(self, predictions: list, references: list) -> dict[str, float]:
        task = find_task(self.config_name)
        if task.labels:
            scores = score_classes(predictions, references, positive=1)
        else:
            scores = score_values(predictions, references)
        return {name: scores[name] for name in task.metrics}


class SquadMetric(evaluate.Metric):
    """A metric of exact match and F1, for `{id, prediction_text}` against `{id, answers}`.

    Use `SquadMetric("squad_v2")` for SQuAD 2.0.
    """

    def _info(self) -> evaluate.MetricInfo:
        if self.config_name not in ("default", "squad", "squad_v2"):
            raise UserError(f"SquadMetric takes 'squad' or 'squad_v2', not {self.config_name!r}.")
        answers = {"text": List(_STRING), "answer_start": List(Value("int32"))}
        return _describe(
            self, {"id": _STRING, "prediction_text": _STRING}, references={"id": _STRING, "answers": answers}
        )

    def add(self, *, prediction: Any = None, reference: Any = None) -> None:
        """Add one question."""
        self.add_batch(predictions=[prediction], references=[reference])

    def add_batch(self, *, predictions: Any = None, references: Any = None) -> None:
        """Add questions. Other keys, such as the `no_answer_probability` of the Hub's metric, are passed over."""
        super().add_batch(
            predictions=[{key: each[key] for key in ("id", "prediction_text")} for each in predictions],
            references=[{key: each[key] for key in ("id", "answers")} for each in references],
        )

    def _compute(self, predictions: list, references: list) -> dict[str, float]:
        found = {prediction["id"]: prediction["prediction_text"] for prediction in predictions}
        if missing := [reference["id"] for reference in references if reference["id"] not in found]:
            raise UserError(f"{len(missing)} questions have no prediction, such as {missing[0]!r}.")
        return score_answers(
            [found[reference["id"]] for reference in references],
            [reference["answers"]["text"] for reference in references],
            no_answer=self.config_name == "squad_v2",
        )


class EntityMetric(evaluate.Metric):
    """A metric of entities' precision, recall and F1, in all and by type, from IOB1, IOB2 or BIOES tags."""

    def _info(self) -> evaluate.MetricInfo:
        return _describe(self, List(_STRING))

    def _compute(self, predictions: list, references: list) -> dict[str, float]:
        return score_tags(predictions, references)
