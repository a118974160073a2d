"""Judge numeric labels in an audit."""

from functools import cached_property
from statistics import pstdev

from hf_bert_repro.tasks.examples import Prediction, Text
from hf_bert_repro.tasks.metrics.review import Reviewer, Verdict

_NEAR = 0.5  # a prediction is never exact, so it counts as an error only beyond this many standard deviations


class NumberReviewer(Reviewer):
    judge = "tfidf"

    @cached_property
    def _spread(self) -> float:
        return pstdev(self.split.golds) or 1.0

    def verdict(self, example: Text, prediction: Prediction) -> Verdict:
        if (value := prediction["value"]) is None:  # the model could not read the text, so it disputes nothing
            return Verdict(f"{example.label:.12g}", "", 0.0)
        return Verdict(f"{example.label:.12g}", f"{value:.6g}", abs(value - example.label) / self._spread)

    def is_right(self, example: Text, prediction: Prediction) -> bool:
        return prediction["value"] is not None and self.verdict(example, prediction).doubt <= _NEAR
