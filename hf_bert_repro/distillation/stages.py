"""Run `adapt`'s stages, each as a run in a folder of its own, and make the chosen one the final model."""

import json
import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from hf_bert_repro import clock
from hf_bert_repro.console import notice, warn, without_notices
from hf_bert_repro.devices.runtime import Runtime
from hf_bert_repro.distillation.plan import STAGE_NAMES, WorkPlan
from hf_bert_repro.io.disk import remove
from hf_bert_repro.progress import duration
from hf_bert_repro.record import RunRecord
from hf_bert_repro.runs.folder import Owner
from hf_bert_repro.runs.manifest import FinishedStage, RunManifest
from hf_bert_repro.runs.output import STAGES, ModelOutput, lost_files
from hf_bert_repro.runs.result import TrainedModel, write_metrics
from hf_bert_repro.tasks.examples import Prediction
from hf_bert_repro.tasks.metrics.paired import Difference, paired_difference
from hf_bert_repro.tasks.metrics.unseen import SHARED, UnseenRows
from hf_bert_repro.training.budget import Budget, Workload

ADAPT = Owner("run", record="adapt.json", lock=".adapt.lock")
_PREDICTIONS = "predictions.jsonl"

StageResult = tuple[TrainedModel, Workload]
StageWork = Callable[[Path, float, Budget], StageResult]
"""A stage's work is a function that trains in the given folder, for at most the given seconds."""


class Stages:
    """The stages of one `adapt` run. Every process calls every method.

    Each stage takes at most a share of the time that the earlier ones left.
    """

    def __init__(
        self, output: ModelOutput, runtime: Runtime, manifest: RunManifest, plan: WorkPlan, seconds: float, began: float
    ) -> None:
        self._output, self._runtime, self._plan, self._limit, self._began = output, runtime, plan, seconds, began
        self._manifest = manifest.model_copy(update={"cleared": False}, deep=True)
        self._spent = 0.0  # by the stages so far
        self._reserved = 0.0
        self._discarded: set[str] = set()
        self._save()

    def folder(self, name: str) -> Path:
        return self._output.path / STAGES / name

    @property
    def left(self) -> float:
        """Return the seconds that further stages may share. A run that is late still gives them a little."""
        return max(self._limit - self._spent - self._reserved, self._limit / (30 if self._reserved else 10))

    def reserve(self, seconds: float) -> None:
        """Keep this much of the time from the stages that follow, in place of any earlier reserve."""
        self._reserved = seconds

    def workload(self, name: str) -> Workload:
        return self._manifest.stages[name].workload or Workload()

    def run(self, name: str, doing: str, share: float, work: StageWork) -> TrainedModel:
        """Return the stage's model. It is trained unless an earlier attempt finished it and its folder is whole."""
        path, earlier = self.folder(name), self._manifest.stages.get(name)
        if earlier and not self._runtime.on_main(lambda: _is_damaged(path)):
            trained, done = TrainedModel.load(path), earlier
            self._plan.record(name, done.workload or Workload())
        else:
            if earlier:
                self._runtime.on_main(lambda: self._discard(name))
            seconds = round(share * self.left, 1)
            # A stage that was lost is made again as it was, if its workload is on record.
            budget = Budget.exactly(earlier.workload) if earlier and earlier.workload else self._plan.budget(name)
            notice(f"\n{doing}, {'as planned' if budget.is_exact else f'for {duration(seconds)} at most'}.")
            with without_notices():
                trained, workload = work(path, seconds, budget)
            # A killed attempt's time is known only from what the stage's own checkpoint kept of it.
            taken = self._runtime.gather(max(clock.now() - self._began, trained.record.seconds))[0]
            done = self._manifest.stages[name] = FinishedStage(
                seconds=earlier.seconds if earlier else taken, workload=workload
            )
            self._plan.record(name, workload, taken / max(seconds, 0.1))
            self._began = clock.now()
            self._save()
        self._spent += done.seconds
        return trained

    def predictions(self, name: str) -> list[Prediction]:
        """Return a finished stage's predictions for every row of the first validation split."""
        return [json.loads(line) for line in (self.folder(name) / _PREDICTIONS).read_bytes().splitlines()]

    def lead(self, first: str, second: str, rows: UnseenRows | None) -> Difference | None:
        """Return the lead of one finished stage over another on the held-out rows, if there are any."""
        if rows is None:
            return None
        return paired_difference(rows.split, *(rows.select(self.predictions(name)) for name in (first, second)))

    def finish(
        self,
        chosen: Sequence[str],
        spare: dict[str, str],
        record: RunRecord,
        metrics: Mapping[str, float],
        finish: Callable[[Path], None],
    ) -> None:
        """Make the folder itself a model, put the `spare` ones beside it, and clear the rest away.

        It gets the files of each `chosen` stage in turn, and then whatever `finish` writes.
        """
        self._manifest.spare = spare
        record = record.model_copy(update={"seconds": self._spent + clock.now() - self._began})

        def fill(draft: Path) -> None:
            for name, path in {path.name: path for stage in chosen for path in self.folder(stage).iterdir()}.items():
                if path.is_file() and name != "README.md":
                    shutil.copyfile(path, draft / name)
            write_metrics(draft, metrics)
            record.save(draft)
            finish(draft)

        self._runtime.on_main(lambda: self._output.clear(self._output.complete(self._manifest, fill)))
        self._plan.remember()
        notice(f"The model is in {self._output.path}, after {duration(record.seconds)}.")

    def _discard(self, name: str) -> None:
        """Delete what is left of a finished stage, and the later stages, which were made from it."""
        if name in self._discarded:
            return
        if not self._manifest.finished:
            warn(f"{self.folder(name)} is missing or damaged, so it is made again, and so are the stages after it.")
        for stage in STAGE_NAMES[STAGE_NAMES.index(name) :]:
            remove(self.folder(stage))
            self._discarded.add(stage)

    def _save(self) -> None:
        self._runtime.on_main(lambda: self._output.folder.write_record(self._manifest))


def _is_damaged(stage: Path) -> bool:
    if lost_files(stage):
        return True
    return SHARED in TrainedModel.load(stage).metrics and not (stage / _PREDICTIONS).exists()
