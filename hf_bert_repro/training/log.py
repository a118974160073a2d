"""Report a run's progress to `log.jsonl`, the progress bar and the trackers."""

import json
import os
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from statistics import fmean, median

from hf_bert_repro.console import notice
from hf_bert_repro.io.disk import flush, writing
from hf_bert_repro.progress import duration, progress_bar
from hf_bert_repro.recipe.training import TrainingRecipe
from hf_bert_repro.record import finite
from hf_bert_repro.training.meter import Measurement
from hf_bert_repro.training.plan import Plan, Progress
from hf_bert_repro.training.tracking import Tracking

LOG_FILE = "log.jsonl"


class Log:
    """The log of a training run.

    Every process has one, but only the one that is opened reports anything. With no folder, `lines` holds the log.
    """

    def __init__(self, folder: Path | None, plan: Plan, progress: Progress) -> None:
        self._path, self._plan, self._progress = folder / LOG_FILE if folder else None, plan, progress
        self.lines: list[str] = []
        self._tracking: Tracking | None = None
        self._open = False
        self._resources = ExitStack()
        self._readings: list[Measurement] = []  # since the last row
        self._recent: deque[Measurement] = deque(maxlen=20)  # steadies the bar
        self._rate = 0.0

    def open(self, recipe: TrainingRecipe) -> None:
        if self._path:
            self._tracking = Tracking(recipe.training.report_to, self._path.parent, recipe.model_dump(mode="json"))
            self._resources.callback(self._tracking.close)
            with writing(self._path):
                self._path.touch()
                # Steps after the checkpoint are about to be taken again, and would be in the log twice. A log that
                # was cut short since loses its last half line too.
                os.truncate(self._path, self._path.read_bytes().rfind(b"\n", 0, self._progress.log_bytes) + 1)
        self._show = self._resources.enter_context(progress_bar("Training"))
        self._open = True

    def close(self) -> None:
        self._resources.close()

    def steps(self, reading: Measurement, rate: float) -> None:
        if not self._open:
            return
        self._readings.append(reading)
        self._recent.append(reading)
        self._rate = rate
        progress, means = self._progress, _means(self._recent)
        done = self._plan.share_done(progress)
        if (last := self._plan.last_step(progress)) is None:
            left = progress.seconds * (1 - done) / done if done else 0
        else:
            left = (last - progress.step) * median(each.seconds / len(each.steps) for each in self._recent)
            left = max(0, min(left, self._plan.most_seconds - progress.seconds))
        speed = f"{means['tokens_per_second']:,.0f} tokens/s"
        self._show(done, f"step {progress.step:,}  loss {means['loss']:.3f}  {speed}  {duration(left)} left")

    def write_steps(self) -> None:
        """Add a row with the means of the steps since the last one."""
        if self._readings:
            progress = self._progress
            values = {**_means(self._readings), "lr": self._rate, "epoch": self._plan.epoch(progress)}
            self._write("train", {**values, "max_length": self._plan.stages[progress.phase].max_length})
            self._readings = []

    def evaluation(self, metrics: Mapping[str, float]) -> None:
        if self._open and metrics:
            self.write_steps()
            self._write("eval", metrics)
            shown = ", ".join(f"{name} {value:.4g}" for name, value in metrics.items() if isinstance(value, float))
            notice(f"Step {self._progress.step:,}: {shown}")

    def flush(self) -> int:
        """Put the log on the disk, and return its length."""
        assert self._path is not None
        self.write_steps()
        with writing(self._path):
            flush(self._path)
            return self._path.stat().st_size

    def _write(self, kind: str, values: Mapping[str, float]) -> None:
        progress = self._progress
        named = {f"{kind}/{name}": value for name, value in finite(values).items()}
        row = {"step": progress.step, "seconds": round(progress.seconds, 3), "tokens": progress.tokens, **named}
        line = json.dumps(row) + "\n"
        if self._path is None or self._tracking is None:
            self.lines.append(line)
            return
        with writing(self._path), self._path.open("a", encoding="utf-8") as file:
            file.write(line)
        self._tracking.log(named, progress.step)


def _means(readings: Sequence[Measurement]) -> dict[str, float]:
    steps = [step for reading in readings for step in reading.steps]
    speed = sum(each.tokens for each in readings) / max(sum(each.seconds for each in readings), 1e-9)
    return {name: fmean(step[name] for step in steps) for name in steps[0]} | {"tokens_per_second": speed}
