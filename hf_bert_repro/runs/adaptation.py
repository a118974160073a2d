"""`adapt`'s folder: the record of its stages, how they compare, and the model that it ends with."""

import json
import shutil
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import BaseModel

from hf_bert_repro.console import hushed, notice
from hf_bert_repro.errors import UserError
from hf_bert_repro.hub.cards import write_card
from hf_bert_repro.io.disk import remove, replacing
from hf_bert_repro.progress import duration
from hf_bert_repro.record import RunRecord
from hf_bert_repro.runs.folder import Owner, RunFolder
from hf_bert_repro.runs.inference import Inference, in_chunks
from hf_bert_repro.runs.stored import StoredModel
from hf_bert_repro.runs.training import RunResult, stored_result
from hf_bert_repro.tasks.splits import Split
from hf_bert_repro.training.runtime import Runtime

ADAPT = Owner("run", record="adapt.json", lock=".adapt.lock")
TITLES = {"teacher": "Teacher", "direct": "Student, on the labels alone", "distilled": "Student, distilled"}
_TIMED_EXAMPLES, _TIMED_CHARACTERS = 128, 8000  # at most; a few seconds for Base on a CPU


class AdaptRecord(BaseModel):
    version: Literal[1] = 1
    identity: dict[str, str]  # what the stages share
    teacher: str
    reason: str
    seconds: dict[str, float] = {}  # of each finished stage
    finished: bool = False


class Standing(NamedTuple):
    score: float | None  # None with no held-out rows
    parameters: int
    examples_per_second: float


class Stages:
    """Each stage is a run of its own under `stages/`, whose time is a share of what the earlier ones left."""

    def __init__(self, folder: RunFolder, runtime: Runtime, record: AdaptRecord, budget: float, began: float) -> None:
        self.folder, self.record = folder, record
        self._runtime, self._budget, self._began = runtime, budget, began
        runtime.on_main(lambda: folder.write_record(record))

    @property
    def spent(self) -> float:
        return sum(self.record.seconds.values())

    def run(self, name: str, doing: str, share: float, work: Callable[[Path, float], RunResult]) -> RunResult:
        """Call `work(folder, seconds)`, unless an earlier attempt finished it."""
        path = self.folder.path / "stages" / name
        if name not in self.record.seconds:
            seconds = round(share * max(self._budget - self.spent, self._budget / 10), 1)
            notice(f"\n{doing}, for {duration(seconds)} at most.")
            with hushed():
                work(path, seconds)
            # A killed attempt's time is known only from what the stage's own checkpoint kept of it.
            taken = max(time.monotonic() - self._began, RunRecord.require(path).seconds)
            self.record.seconds[name], self._began = self._runtime.gather(taken)[0], time.monotonic()
            self._runtime.on_main(lambda: self._close(path))
        return stored_result(path)

    def _close(self, stage: Path) -> None:
        """A stage that is on record is never resumed, and a teacher's last checkpoint can take a gigabyte."""
        self.folder.write_record(self.record)
        for checkpoint in stage.glob("checkpoints/step-*"):
            remove(checkpoint)

    def standing(self, result: RunResult, split: Split, *, scored: bool) -> Standing:
        network, head = StoredModel(result.folder).finetuned()
        inference, examples = Inference(network, head, self._runtime), split.examples
        examples = examples[:: max(1, len(examples) // _TIMED_EXAMPLES)]
        examples = next(in_chunks(examples, _TIMED_CHARACTERS, overhead=0))[:_TIMED_EXAMPLES]
        inference.run(examples[:1])
        began = time.perf_counter()
        inference.run(examples)
        speed = self._runtime.gather(len(examples) / (time.perf_counter() - began))[0]
        return Standing(result.metrics[split.main_metric] if scored else None, network.num_parameters(), speed)

    def finish(self, chosen: Path, metrics: Mapping[str, float], draw: Callable[[Path], None], **facts: object) -> None:
        """Make the folder itself the chosen stage's model."""
        seconds = self.spent + time.monotonic() - self._began
        record = RunRecord.require(chosen).model_copy(update={"seconds": seconds, **facts})
        with replacing(self.folder.path) as draft:
            shutil.copytree(chosen, draft, ignore=shutil.ignore_patterns("checkpoints", "stages", "README.md"))
            (draft / "metrics.json").write_text(json.dumps(metrics, indent=2) + "\n", encoding="utf-8")
            record.save(draft)
            draw(draft / "stages.png")
        write_card(self.folder.path)
        self.folder.write_record(self.record.model_copy(update={"finished": True}))
        notice(f"The model is in {self.folder.path}, after {duration(seconds)}.")


def earlier_record(folder: RunFolder, identity: dict[str, str]) -> AdaptRecord | None:
    """Work that was begun with other inputs is refused."""
    record = folder.read_record(AdaptRecord)
    if record and (
        changed := [key for key in identity | record.identity if identity.get(key) != record.identity.get(key)]
    ):
        raise UserError(
            f"{folder.path} holds a run that differs in: {', '.join(changed)}. "
            "Repeat its own command to resume it, or choose another --output."
        )
    return record
