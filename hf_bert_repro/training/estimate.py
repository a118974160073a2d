"""Estimate what a run would cost from a few real steps in each of its phases."""

import statistics
from contextlib import closing

from hf_bert_repro.devices.memory import peak_memory
from hf_bert_repro.devices.processes import exchanging
from hf_bert_repro.devices.runtime import Runtime
from hf_bert_repro.recipe.training import TrainingRecipe
from hf_bert_repro.training.loop import Job
from hf_bert_repro.training.meter import Meter
from hf_bert_repro.training.plan import Progress, Stage
from hf_bert_repro.training.step import Stepper

_MOST_STEPS, _ENOUGH_SECONDS = 30, 5


def estimate(job: Job, recipe: TrainingRecipe, runtime: Runtime) -> dict[str, float]:
    """Return the seconds, steps, tokens, epochs and peak memory that the job would take.

    Evaluations and checkpoints are not counted. The steps are taken at a rate of zero, and nothing is saved.
    """
    plan = job.plan(recipe, runtime)
    plan.announce(f"{runtime.hardware} in {runtime.precision}")
    totals = dict.fromkeys(("seconds", "steps", "tokens", "epochs"), 0.0) | {"seconds": job.seconds_before}
    with closing(Stepper(job.model, job.objective, recipe, runtime)) as stepper, exchanging():
        for phase, (stage, length) in enumerate(zip(plan.stages, plan.phase_lengths, strict=True)):
            seconds, tokens = _typical_step(stepper, stage, Progress(phase=phase), runtime)
            steps = length / seconds if plan.steps is None else length
            totals["seconds"] += steps * seconds
            totals["steps"] += steps
            totals["tokens"] += steps * tokens
            totals["epochs"] += steps * stage.batch_size / len(stage.examples)
    rounded = {name: round(value, 2) if name == "epochs" else round(value) for name, value in totals.items()}
    return rounded | {"peak_memory_bytes": max(runtime.gather(peak_memory(runtime.device)))}


def _typical_step(stepper: Stepper, stage: Stage, progress: Progress, runtime: Runtime) -> tuple[float, float]:
    """Return a typical step's seconds and tokens. The first step allocates and compiles, so its time is left out."""
    meter = Meter(runtime, progress)
    seconds: list[float] = []
    tokens: list[int] = []
    while len(seconds) <= _MOST_STEPS and sum(seconds[1:]) < _ENOUGH_SECONDS:
        meter.start()
        meter.add(stepper.step(stage, progress, 0.0))
        reading = meter.read()  # the same on every process, so all stop together
        seconds.append(reading.seconds)
        tokens.append(reading.tokens)
        progress.step += 1
        progress.position += stage.batch_size
    return statistics.median(seconds[1:]), statistics.mean(tokens)
