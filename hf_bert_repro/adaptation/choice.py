"""Choose the model that `adapt` keeps: the smallest that is about as good as the best."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from hf_bert_repro.distillation.selection import EXPECTED, TOLERANCE, Evidence
from hf_bert_repro.distillation.stages import Stages
from hf_bert_repro.distillation.students import NANO
from hf_bert_repro.finetuning.assessment import baseline_scores
from hf_bert_repro.runs.output import TEACHER
from hf_bert_repro.runs.result import TrainedModel
from hf_bert_repro.tasks.data.splits import Split
from hf_bert_repro.tasks.metrics.cross_fitting import expected_score
from hf_bert_repro.tasks.metrics.paired import Difference
from hf_bert_repro.tasks.metrics.unseen import UnseenRows

_LEAST_TOLERANCE = 0.5
_POINTS_A_HALVING = 0.65  # among models within the tolerance, half the parameters are worth so many points


@dataclass(frozen=True)
class Choice:
    stages: Stages
    models: Mapping[str, TrainedModel]  # by stage
    scored: UnseenRows | None  # the held-out rows
    split: Split  # those rows or, if there are none, others on which the models can be timed
    is_auto: bool

    @cached_property
    def evidence(self) -> dict[str, Evidence]:
        """Return what is known of the teacher's lead over each student."""
        judged = {key: value for model in self.models.values() for key, value in model.metrics.items()}
        students = (name for name in self.models if name != TEACHER)
        return {name: Evidence(self._lead(TEACHER, name), judged.get(EXPECTED + name)) for name in students}

    @cached_property
    def student(self) -> str | None:
        """Return the better of the two students of the size that was asked for or, if there is none, `nano`.

        With no unseen text to judge by, the distilled one stands unless the other leads by more than a standard error.
        """
        if not {"direct", "distilled"} <= self.evidence.keys():
            return next((name for name in ("distilled", "direct", NANO) if name in self.evidence), None)
        direct, distilled = self.evidence["direct"], self.evidence["distilled"]
        if distilled.expected is not None:
            return "direct" if direct.loss < distilled.loss else "distilled"
        lead = self._lead("direct", "distilled")
        return "direct" if lead and lead.points > lead.error else "distilled"

    @cached_property
    def chosen(self) -> str:
        if self.student is None or not self.is_auto:
            return self.student or TEACHER
        losses = {TEACHER: 0.0} | {
            name: self.evidence[name].loss for name in {self.student, NANO} & self.evidence.keys()
        }
        most = min(min(losses.values()) + TOLERANCE, self._lead_over_baselines())
        close = sorted(name for name, loss in losses.items() if loss <= most)
        return min(close, key=lambda name: losses[name] + _POINTS_A_HALVING * math.log2(self.parameters(name)))

    def parameters(self, stage: str) -> int:
        return self.models[stage].record.parameters

    def _lead(self, first: str, second: str) -> Difference | None:
        return self.stages.lead(first, second, self.scored)

    def _lead_over_baselines(self) -> float:
        """Return the points that a student may lose before a simple method would be better than it."""
        metrics, metric = self.models[TEACHER].metrics, self.split.main_metric
        rivals = baseline_scores(metrics, metric).values()
        lead = self.split.kind.to_percent * (expected_score(metrics, metric) - max(rivals)) if rivals else math.inf
        return max(lead, _LEAST_TOLERANCE)
