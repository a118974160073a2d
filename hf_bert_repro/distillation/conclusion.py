"""The end of `adapt`: choose among the models that it trained, say why, and make that one the result."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from hf_bert_repro.console import notice, warn
from hf_bert_repro.devices.runtime import Runtime
from hf_bert_repro.distillation import comparison
from hf_bert_repro.distillation.selection import EXPECTED, TOLERANCE, Evidence, better_student
from hf_bert_repro.distillation.stages import Stages
from hf_bert_repro.distillation.students import AUTO_SIZE, REMEDY
from hf_bert_repro.finetuning.assessment import explain
from hf_bert_repro.record import finite
from hf_bert_repro.runs.output import TEACHER
from hf_bert_repro.runs.result import TrainedModel
from hf_bert_repro.tasks.data.splits import Split
from hf_bert_repro.tasks.kind import kind_of
from hf_bert_repro.tasks.metrics.unseen import UnseenRows
from hf_bert_repro.training.loop import Metrics

STUDENT = "student"  # the name, in the private folder, of a student that was not kept


@dataclass(frozen=True)
class Conclusion:
    stages: Stages
    models: dict[str, TrainedModel]  # by stage
    scored: UnseenRows | None  # the held-out rows
    split: Split  # those rows or, if there are none, others on which the models can be timed
    is_auto: bool
    student_origin: Mapping[str, str | bool | None]  # the fields of run.json that a kept student gets

    @cached_property
    def _evidence(self) -> dict[str, Evidence]:
        judged = self.models["distilled"].metrics if "distilled" in self.models else {}
        return {
            name: Evidence(self.stages.lead(TEACHER, name, self.scored), judged.get(EXPECTED + name))
            for name in self.models
            if name != TEACHER
        }

    @cached_property
    def _student(self) -> str | None:
        return better_student(self._evidence)

    @cached_property
    def _chosen(self) -> str:
        student = self._student
        return TEACHER if student is None or (self.is_auto and self._evidence[student].loss > TOLERANCE) else student

    def finish(self, command: list[str], private: Path) -> Metrics:
        """Show the comparison, write the chosen model, and return its metrics."""
        chosen, runtime = self._chosen, Runtime()
        kind, metric = kind_of(self.split.task), self.split.main_metric
        summaries = {name: comparison.summarise(own, self.split, metric, runtime) for name, own in self.models.items()}
        metrics, scale = self._metrics(summaries), kind.to_percent
        shown = {name: each._replace(score=each.score and scale * each.score) for name, each in summaries.items()}
        keys = {name: f"baseline/{name}/{metric}" for name in kind.baselines()}
        baselines = {name: scale * metrics[key] for name, key in keys.items() if key in metrics}
        notice(f"\n{comparison.as_table(shown, baselines, metric, chosen)}\n")
        if self.scored:
            explain(metrics, self.split, "a longer --time-budget" if chosen == TEACHER else REMEDY)
            if len(self._evidence) + self.is_auto > 1:
                notice("These rows also helped to choose the model, which flatters its score a little.")
        spare = {}
        if student := self._student:
            spare = {STUDENT: student} if chosen == TEACHER else {TEACHER: TEACHER}
            self._explain_choice(self._evidence[student], private)

        origin = {} if chosen == TEACHER else self.student_origin
        record = self.models[chosen].record.model_copy(
            update={**origin, "command": command, "metrics": finite(metrics)}
        )
        draw = partial(comparison.draw, models=shown, baselines=baselines, metric=metric, chosen=chosen)
        self.stages.finish(chosen, spare, record, metrics, draw)
        return metrics

    def _metrics(self, summaries: Mapping[str, comparison.ModelSummary]) -> Metrics:
        """Return the chosen model's metrics, and under `stage/` the main ones of every model."""
        own = self.models[self._chosen].metrics
        metrics = {key: value for key, value in own.items() if not key.startswith(EXPECTED)}
        for name, summary in summaries.items():
            values = self.models[name].metrics
            facts = {key: value for key, value in values.items() if f"interval/{key}/low" in values}
            facts |= {"parameters": summary.parameters, "examples_per_second": summary.examples_per_second}
            if name in self._evidence and self._evidence[name].is_telling:
                facts["estimated_loss"] = self._evidence[name].loss
            metrics |= {f"stage/{name}/{key}": value for key, value in facts.items()}
        return metrics

    def _explain_choice(self, student: Evidence, private: Path) -> None:
        if self._chosen == TEACHER:
            notice(f"The teacher is kept. {student.describe()}")
            notice(f"The student is in {private / STUDENT}, and --student {AUTO_SIZE} always keeps it.")
        elif student.measured and student.measured.is_clear_lead and student.loss > TOLERANCE:
            how = "" if self.models[TEACHER].model.is_bert else " with transformers"
            warn(f"The teacher is clearly better. Use it from {private / TEACHER}{how}, or try {REMEDY}.")
        elif self.is_auto:
            notice(f"The student is kept. {student.describe()}")
