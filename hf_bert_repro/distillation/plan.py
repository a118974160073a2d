"""Plan how much work each stage of `adapt` or `distill` does. The clock settles it once, and the plan repeats it.

A plan is printed in the model's card. It is also kept in the user's cache folder, so that the same command on the same
machine gives the same weights.
"""

import json
import platform
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from pydantic import TypeAdapter, ValidationError

from hf_bert_repro.console import notice
from hf_bert_repro.devices.runtime import Runtime
from hf_bert_repro.errors import RunFailed, UserError
from hf_bert_repro.io.disk import remove, write_text
from hf_bert_repro.io.files import digest, printable
from hf_bert_repro.io.outputs import cache_folder
from hf_bert_repro.io.tables import Data, data_name
from hf_bert_repro.locate import StrPath, public_name
from hf_bert_repro.recipe.base import Overrides
from hf_bert_repro.tasks.training_data import TrainingFiles
from hf_bert_repro.training.budget import Budget, Workload

PlanArgument = str | Mapping[str, Any] | None
"""--plan takes a `Workload` for each stage, as JSON or as a mapping."""

CHOICES = "choices"  # in a plan: the student's size, and the rows of text that the frozen teacher reads
FINAL, LABELS, NANO_START = "final", "labels", "nano-start"
# The folders under stages/, each made from those before it. Two only hold what other stages share.
STAGE_NAMES = ("teacher", "student", "direct", LABELS, NANO_START, "nano", "distilled", FINAL)
_WORKLOADS = TypeAdapter(dict[str, Workload])
_SLACK = 1.15  # how far a remembered stage may overrun its limit before the clock cuts it
_IDLE = 0.65  # a remembered stage that was cut, and now ends within this share of its limit, was timed under load


class MachineNote:
    """A small value in the user's cache folder, for one command on one machine. Losing it only loses repeatability."""

    def __init__(self, runtime: Runtime, *command: object) -> None:
        self._runtime = runtime
        self._path = cache_folder() / "plans" / digest([platform.node(), runtime.hardware, *command])

    def read(self) -> Any:
        def load() -> Any:
            with suppress(OSError, ValueError):
                return json.loads(self._path.read_bytes())

        return self._runtime.on_main(load)

    def write(self, value: object) -> None:
        """Store the value, or forget the note if it is None."""
        if self._runtime.is_main:
            remove(self._path)
            with suppress(OSError, RunFailed):
                if value is not None:
                    self._path.parent.mkdir(parents=True, exist_ok=True)
                    write_text(self._path, json.dumps(value))


class WorkPlan:
    """The workloads of a run's stages.

    A plan that is `given` is followed exactly. Otherwise the remembered one is followed for as long as the time allows.
    """

    def __init__(self, given: PlanArgument, note: MachineNote) -> None:
        self._note, self._given = note, parse_plan(given)
        self._remembered: dict[str, Workload] = {}
        if self._given is None:
            with suppress(ValidationError):
                self._remembered = _WORKLOADS.validate_python(note.read() or {})
        self._done: dict[str, Workload] = {}
        self._is_stale = False

    def budget(self, stage: str) -> Budget:
        if self._given is not None:
            return Budget.exactly(self._given.get(stage, Workload()))
        return Budget(self._remembered[stage], _SLACK) if stage in self._remembered else Budget()

    def record(self, stage: str, workload: Workload, share_of_limit: float = 1) -> None:
        self._done[stage] = workload
        if stage in self._remembered and workload.steps and share_of_limit < _IDLE:
            self._is_stale = True

    def flags(self, choices: Workload | None = None) -> list[str]:
        """Return the flag that repeats the run. `choices` are those that the machine's speed made before any stage."""
        done = self._done | ({CHOICES: choices} if choices else {})
        stages = _WORKLOADS.dump_python(done, mode="json", exclude_defaults=True)
        return ["--plan", json.dumps({name: own for name, own in stages.items() if own}, separators=(",", ":"))]

    def remember(self) -> None:
        if self._is_stale:
            notice("This run followed the plan of an earlier one, which had a slower machine. The next will plan anew.")
        if self._given is None:
            self._note.write(None if self._is_stale else _WORKLOADS.dump_python(self._done, mode="json"))


def parse_plan(given: PlanArgument) -> dict[str, Workload] | None:
    if given is None:
        return None
    with suppress(ValidationError):
        plan = _WORKLOADS.validate_json(given) if isinstance(given, str) else _WORKLOADS.validate_python(given)
        revisions = (revision for workload in plan.values() for revision in workload.steps)
        sizes = {workload.size for workload in plan.values()} - {None, "none", "nano", "tiny", "mini"}
        if set(plan) <= {*STAGE_NAMES, CHOICES} and not sizes and all(after <= length for after, length in revisions):
            return plan
    raise UserError("--plan takes the JSON that a model's card gives, unchanged. Leave it out to plan by the clock.")


def repeating_flags(
    teacher: StrPath | None,
    student: StrPath,
    files: TrainingFiles,
    unlabelled: list[Data],
    seconds: float,
    changes: Overrides,
    seed: int | None,
) -> list[str]:
    """Return the flags that repeat `distill` or `adapt`, with no local path in them. `changes` are the user's own."""
    named = [("teacher", public_name(teacher))] if teacher else []
    named += [("student", public_name(student)), ("time-budget", f"{seconds:g}")]
    named += [("unlabelled", data_name(source)) for source in unlabelled]
    named += [("set", f"{key}={json.dumps(value, ensure_ascii=False)}") for key, value in changes.items()]
    if seed is not None:
        named.append(("seed", str(seed)))
    return [*files.flags(), *(part for flag, value in named for part in (f"--{flag}", printable(value)))]
