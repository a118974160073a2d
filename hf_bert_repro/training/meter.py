"""Read the steps' results from the device now and then, and have every process agree on the time and on stopping.

A reading makes the host wait for the device. On the CPU that is free, so each step is read; elsewhere the steps of
about half a second are read together.
"""

import math
from dataclasses import dataclass

import numpy as np

from hf_bert_repro import clock
from hf_bert_repro.devices.runtime import Runtime
from hf_bert_repro.training.plan import Progress
from hf_bert_repro.training.step import StepResult

_SECONDS_BETWEEN_READINGS = 0.5
# The first step with new shapes may compile the model. What it takes beyond these seconds is not training time.
_LONGEST_FIRST_STEP = 1.0


@dataclass(frozen=True)
class Measurement:
    steps: list[dict[str, float]]  # each step's losses and gradient norm, over the global batch
    tokens: int
    seconds: float  # spent on these steps
    stop: bool  # some process has had a signal

    def first_non_finite(self) -> int | None:
        return next((index for index, step in enumerate(self.steps) if not math.isfinite(sum(step.values()))), None)


class Meter:
    def __init__(self, runtime: Runtime, progress: Progress) -> None:
        self._runtime, self._progress = runtime, progress
        self._origin = clock.now() - progress.seconds
        self._began = 0.0
        self._unread: list[StepResult] = []
        self._burst = 1
        self._warm_phase: int | None = None

    def start(self) -> None:
        """Call before the first step after a reading, so that saves and evaluations do not count as slow steps."""
        self._began = clock.now()

    def add(self, result: StepResult) -> None:
        self._unread.append(result)

    @property
    def due(self) -> bool:
        return len(self._unread) >= self._burst

    def read(self) -> Measurement:
        """Return the steps since the last reading, and update the progress's seconds and tokens.

        The time is that of the main process's clock.
        """
        results, self._unread = self._unread, []
        own = np.stack([result.values.cpu().numpy() for result in results])  # [steps, terms + 1]
        now = clock.now()
        taken = now - self._began
        if self._progress.phase != self._warm_phase and taken > _LONGEST_FIRST_STEP:
            clock.leave_out(taken - _LONGEST_FIRST_STEP)
            now = clock.now()
        self._warm_phase = self._progress.phase
        # The message is an array, because XLA compiles a new exchange for each length of message.
        facts = [now - self._origin, taken, sum(each.tokens for each in results)]
        parts = self._runtime.gather((own, np.array([*facts, bool(self._runtime.stop_requested)], dtype=np.float64)))
        losses = np.stack([values[:, :-1] for values, _ in parts]).sum(0, dtype=np.float64)  # [steps, terms]
        self._progress.seconds, seconds = parts[0][1][:2].tolist()
        tokens, stops = np.sum([shared[2:] for _, shared in parts], axis=0).tolist()
        self._progress.tokens += int(tokens)
        if self._runtime.device.type != "cpu":
            self._burst = max(1, int(_SECONDS_BETWEEN_READINGS * len(results) / max(seconds, 1e-6)))

        names = [f"{term.removesuffix('_loss')}_loss" for term in results[0].terms]
        steps = [
            {"loss": sum(terms), **(dict(zip(names, terms, strict=True)) if len(terms) > 1 else {}), "grad_norm": norm}
            for terms, norm in zip(losses.tolist(), parts[0][0][:, -1].tolist(), strict=True)
        ]
        return Measurement(steps, int(tokens), seconds, stops > 0)
