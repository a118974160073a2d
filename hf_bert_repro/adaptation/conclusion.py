"""The end of `adapt`: compare the models that it trained, say why one is kept, and make that one the result."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

import numpy as np

from hf_bert_repro.adaptation import comparison
from hf_bert_repro.adaptation.choice import Choice
from hf_bert_repro.adaptation.job import AdaptJob
from hf_bert_repro.adaptation.stage_work import HOLD_OUT
from hf_bert_repro.console import notice, warn
from hf_bert_repro.devices.runtime import Runtime
from hf_bert_repro.distillation.frozen import FROZEN
from hf_bert_repro.distillation.plan import FINAL
from hf_bert_repro.distillation.selection import EXPECTED, FEWEST_JUDGED, TOLERANCE
from hf_bert_repro.distillation.students import NANO, REMEDY
from hf_bert_repro.finetuning.all_labels import with_scores_of
from hf_bert_repro.finetuning.assessment import FOLDS, baseline_scores, explain
from hf_bert_repro.inference.running import Inference
from hf_bert_repro.locate import public_name
from hf_bert_repro.record import finite
from hf_bert_repro.runs.output import TEACHER
from hf_bert_repro.runs.result import TrainedModel
from hf_bert_repro.training.loop import Metrics

STUDENT = "student"  # the name, in the private folder, of a student that was not kept
_MOST_SHOWN = 2000  # texts that a model with no labels is shown to divide


@dataclass(frozen=True)
class Conclusion:
    job: AdaptJob
    choice: Choice
    final: TrainedModel  # the chosen model, once it has learnt every label and has its scope

    def finish(self, command: list[str], private: Path, files: tuple[str, str]) -> Metrics:
        """Show the comparison, write the chosen model, and return its metrics.

        `files` are the user's text and classes, for the commands that the run suggests.
        """
        data = self.job.data
        choice, chosen = self.choice, self.choice.chosen
        kept, metric = choice.models[chosen], choice.split.main_metric
        if self.final is not kept:
            kept = with_scores_of(kept, self.final, data)
        summaries = {name: self._summary(name) for name in choice.models}
        metrics, scale = self._metrics(kept, summaries), choice.split.kind.to_percent
        shown = {name: each._replace(score=each.score and scale * each.score) for name, each in summaries.items()}
        baselines = {
            name: scale * value for name, value in baseline_scores(choice.models[TEACHER].metrics, metric).items()
        }
        notice(f"\n{comparison.as_table(shown, baselines, metric, chosen)}\n")
        if choice.scored:
            self._explain_score(metrics)
            if len(choice.evidence) + choice.is_auto > 1:
                notice("These rows also helped to choose the model, which flatters its score a little.")
        spare = self._spare()
        self._explain_choice(private, spare)
        metrics |= self._overview(files)

        facts: dict[str, object] = {"command": command, "metrics": finite(metrics)}
        if chosen != TEACHER and self.job.student:
            facts |= {"teacher": public_name(self.job.teacher.name), **self.job.student.origin()}
        record = kept.record.model_copy(update=facts)

        def finish(folder: Path) -> None:
            comparison.draw(folder / "stages.png", shown, baselines, metric, chosen)
            if scope := self.final.model.scope:
                scope.save(folder)

        choice.stages.finish([chosen, FINAL] if self.job.data.whole else [chosen], spare, record, metrics, finish)
        return metrics

    def _explain_score(self, metrics: Metrics) -> None:
        """Say what the score comes to. A student's few rows say less than its cross-validated teacher's do."""
        choice, teacher = self.choice, self.choice.models[TEACHER].metrics
        if choice.chosen == TEACHER:
            rows = self.job.data.pooled(int(metrics[FOLDS])).validation[0] if FOLDS in metrics else choice.split
            return explain(metrics, rows, "a longer --time-budget")
        if FOLDS not in teacher or not (own := choice.evidence[choice.chosen]).is_telling:
            return explain(metrics, choice.split, REMEDY)
        explain({key: value for key, value in metrics.items() if not key.startswith("baseline/")}, choice.split, REMEDY)
        metric, scale = choice.split.main_metric, choice.split.kind.to_percent
        keys = (metric, f"interval/{metric}/low", f"interval/{metric}/high")
        if all(key in teacher for key in keys):
            score, low, high = (scale * teacher[key] for key in keys)
            notice(
                f"The teacher's cross-validated {metric} is {score:.1f} ({low:.1f} to {high:.1f}, on "
                f"{teacher['examples']:,.0f} examples). The student is estimated to be {abs(own.loss):.1f} points "
                f"{'below' if own.loss > 0 else 'above'} it."
            )

    def _overview(self, files: tuple[str, str]) -> Metrics:
        """Show what a model that had no labels makes of the text, and return the share of each class."""
        if self.job.has_labels or (names := self.job.names) is None:
            return {}
        found = Inference(*self.final.model.finetuned(), Runtime()).run(pool := names.pool[:_MOST_SHOWN])
        shares = [[each["probabilities"].get(name, 0) for name in names.classes.names] for each in found]
        report, metrics = replace(names, pool=pool).overview(np.array(shares), files)
        if not self.job.data.validation:
            notice(report)
        return metrics

    def _summary(self, name: str) -> comparison.ModelSummary:
        choice = self.choice
        summary = comparison.summarise(choice.models[name], choice.split, choice.split.main_metric, Runtime())
        evidence = choice.evidence.get(name)
        loss = evidence.loss if evidence and evidence.is_telling else None
        return summary._replace(loss=loss)

    def _metrics(self, kept: TrainedModel, summaries: Mapping[str, comparison.ModelSummary]) -> Metrics:
        """Return the chosen model's metrics, and under `stage/` the main ones of every model."""
        teacher = self.choice.models[TEACHER].metrics
        metrics = {key: value for key, value in kept.metrics.items() if not key.startswith((EXPECTED, HOLD_OUT))}
        if self.choice.chosen != TEACHER:
            prefix = f"{HOLD_OUT if FOLDS in teacher else ''}baseline/{FROZEN}/"
            metrics |= {key.removeprefix(HOLD_OUT): value for key, value in teacher.items() if key.startswith(prefix)}
        for name, summary in summaries.items():
            values = self.choice.models[name].metrics
            facts = {key: value for key, value in values.items() if f"interval/{key}/low" in values}
            facts |= {"parameters": summary.parameters, "examples_per_second": summary.examples_per_second}
            optional = {"examples": summary.examples, "estimated_loss": summary.loss}
            facts |= {key: value for key, value in optional.items() if value is not None}
            metrics |= {f"stage/{name}/{key}": value for key, value in facts.items()}
        return metrics

    def _spare(self) -> dict[str, str]:
        """Return the stages whose models go to the private folder, by their names there."""
        choice = self.choice
        stages = {TEACHER: TEACHER, STUDENT: choice.student, NANO: NANO if choice.is_auto else None}
        spare = {name: stage for name, stage in stages.items() if stage in choice.models and stage != choice.chosen}
        return cast(dict[str, str], spare)

    def _explain_choice(self, private: Path, spare: Mapping[str, str]) -> None:
        choice, chosen = self.choice, self.choice.chosen
        if choice.student is None:
            return
        own = choice.evidence[choice.student]
        if choice.is_auto:
            which = "teacher" if chosen == TEACHER else "nano student" if chosen == NANO else "student"
            notice(f"The {which} is kept, as the smallest model that is shown to be about as good as the best.")
            if not own.is_telling:
                needed = f"{10 * FEWEST_JUDGED:,} unlabelled examples, or more held-out rows"
                notice(f"To show that a student is as good takes {needed}.")
            for name, stage in spare.items():
                if stage in choice.evidence and choice.parameters(stage) < choice.parameters(chosen):
                    notice(f"{private / name} {self._cost(stage)}. --student names a size to keep.")
        elif own.measured and own.measured.is_clear_lead and own.loss > TOLERANCE:
            how = "" if choice.models[TEACHER].model.is_bert else " with transformers"
            warn(f"The teacher is clearly better. Use it from {private / TEACHER}{how}, or try {REMEDY}.")

    def _cost(self, stage: str) -> str:
        """Say what a smaller model would lose against the kept one."""
        choice, own = self.choice, self.choice.evidence[stage]
        size = f"has {choice.parameters(stage) / 1e6:.1f}M parameters"
        if not own.is_telling:
            return f"{size}, and may lose several points"
        loss = own.loss - (choice.evidence[choice.chosen].loss if choice.chosen != TEACHER else 0)
        return f"{size}, and would {'lose' if loss > 0 else 'gain'} about {abs(loss):.1f} points"
