"""Estimate how much worse a student is than its teacher, from held-out labels and from text that neither has seen.

All amounts are points of the task's main metric, out of 100.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hf_bert_repro.devices.runtime import Runtime
from hf_bert_repro.inference.running import Inference
from hf_bert_repro.inference.stored import StoredModel
from hf_bert_repro.record import finite
from hf_bert_repro.tasks.data.splits import Split
from hf_bert_repro.tasks.encoding.distillation_targets import DistillationTargets, SoftLabel
from hf_bert_repro.tasks.examples import Example, Prediction
from hf_bert_repro.tasks.metrics.paired import Difference

EXPECTED = "expected_loss/"  # the prefix of the judge's metrics
TOLERANCE = 1.5  # a student that is expected to lose no more than this is about as good as its teacher
_USUAL_LOSS = 10.0  # of a student that has too little text to be judged on, and so also to learn from
_LEAST_DOUBT = 2.0  # the error of an expected loss is taken to be its own size, and at least this
FEWEST_JUDGED, _MOST_JUDGED = 100, 500
_DRAWS = 30
# A teacher is surer than it should be, so a student that differs from it is often right. On the dev sets of six tasks
# with few labels, no student lost over a third of what its teacher's labels led one to expect.
_REAL_SHARE = 1 / 3
# Corrected labels are a point or two better than the teacher's own, which scoring against them mostly cannot show.
_CORRECTED_SHARE, _CORRECTION_GAIN = 1 / 2, 1.0


def judged_count(unlabelled: int) -> int:
    """Return how many of so many unlabelled examples no student may learn from, so that it can be judged on them."""
    return min(unlabelled // 10, _MOST_JUDGED) if unlabelled // 10 >= FEWEST_JUDGED else 0


def expected_scores(
    text: Split,
    soft_labels: Sequence[SoftLabel],
    targets: DistillationTargets,
    predictions: Mapping[str, Sequence[Prediction]],
    metric: str,
) -> dict[str, float]:
    """Return each model's mean score on `text`, if its true labels are as likely as the soft labels say.

    A student then loses little by differing from its teacher where the teacher is unsure.
    """
    generator, scores = np.random.default_rng(0), []
    is_random = targets.prediction_of(text.examples[0], soft_labels[0]) is not None
    for _ in range(_DRAWS if is_random else 1):
        pairs = zip(text.examples, soft_labels, strict=True)
        drawn = [targets.with_gold(each, targets.drawn_gold(each, own, generator)) for each, own in pairs]
        scores.append([replace(text, examples=drawn).score(found)[metric] for found in predictions.values()])
    return dict(zip(predictions, (text.kind.to_percent * np.mean(scores, axis=0)).tolist(), strict=True))


@dataclass(frozen=True)
class UnseenTextJudge:
    """It gives the points that each student is expected to lose against the teacher, as metrics."""

    stage: str  # of the student that has just been distilled
    others: Mapping[str, StoredModel]  # earlier students, by stage
    targets: DistillationTargets
    labelled: Split  # rows of the task, which say how it is scored
    runtime: Runtime

    def __call__(
        self,
        distilled: StoredModel,
        examples: Sequence[Example],
        raw: Sequence[SoftLabel],
        corrected: Sequence[SoftLabel],
    ) -> dict[str, float]:
        students = {**self.others, self.stage: distilled}
        found = {name: Inference(*model.finetuned(), self.runtime).run(examples) for name, model in students.items()}
        if own := list(filter(None, map(self.targets.prediction_of, examples, raw))):
            found["teacher"] = own
        text = replace(self.labelled, examples=list(examples))
        scores = expected_scores(text, corrected, self.targets, found, self.labelled.main_metric)
        teacher = scores.pop("teacher", 100.0)  # where no label is drawn, it is scored against its own
        is_corrected = not all(map(np.array_equal, raw, corrected))
        share, gain = (_CORRECTED_SHARE, _CORRECTION_GAIN) if is_corrected else (_REAL_SHARE, 0)
        return finite({EXPECTED + name: share * (teacher - score) - gain for name, score in scores.items()})


class Evidence(NamedTuple):
    """What is known of the teacher's lead over one student."""

    measured: Difference | None  # on held-out labelled rows
    expected: float | None  # on unseen text

    @property
    def loss(self) -> float:
        """Return the mean of the two, each weighted by its precision. Many labelled rows decide it, and few do not."""
        expected = _USUAL_LOSS if self.expected is None else self.expected
        if self.measured is None:
            return expected
        errors = np.array([self.measured.error, max(abs(expected), _LEAST_DOUBT)])
        return float(np.average([self.measured.points, expected], weights=1 / errors**2))

    @property
    def is_telling(self) -> bool:
        """Return whether `loss` is known well enough to be shown. If not, it is mostly the usual loss."""
        return self.expected is not None or (self.measured is not None and self.measured.error < _USUAL_LOSS / 4)
