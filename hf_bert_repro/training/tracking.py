"""Copy a run's log to W&B or TensorBoard, through Accelerate's trackers.

`log.jsonl` is the record and a tracker only a view of it, so a tracker that fails is dropped and training goes on.
"""

import json
import os
import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from accelerate import PartialState
from accelerate.tracking import TensorBoardTracker, WandBTracker

from hf_bert_repro.console import warn
from hf_bert_repro.errors import UserError
from hf_bert_repro.recipe.base import flatten


class _WandB:
    """A tracker that keeps one W&B run for each output folder, however often training is resumed."""

    def __init__(self, folder: Path, config: Mapping[str, Any]) -> None:
        id_file = folder / "wandb" / "run_id"
        run_id = id_file.read_text(encoding="utf-8").strip() if id_file.is_file() else ""
        if not run_id:
            run_id = os.environ.get("WANDB_RUN_ID") or secrets.token_hex(6)
            id_file.parent.mkdir(parents=True, exist_ok=True)
            id_file.write_text(run_id + "\n", encoding="utf-8")
        self._tracker = WandBTracker(
            os.environ.get("WANDB_PROJECT") or "bert-repro",
            id=run_id,
            resume="allow",
            name=os.environ.get("WANDB_NAME") or folder.resolve().name,
            dir=str(folder),
            config=dict(config),
            settings={"console": "off"},  # notices quote users' text, which is not ours to upload
        )
        self._tracker.start()
        self._tracker.run.define_metric("*", step_metric="step")

    def log(self, values: Mapping[str, float], step: int) -> None:
        # A resumed run repeats the steps since its checkpoint. W&B drops rows whose own counter goes back.
        self._tracker.log({**values, "step": step})

    def close(self) -> None:
        self._tracker.finish()


class _TensorBoard:
    """A tracker that opens at the first row, whose step tells TensorBoard which of a killed run's rows to forget."""

    def __init__(self, folder: Path, config: Mapping[str, Any]) -> None:
        self._folder = folder
        self._config = {
            key: value if isinstance(value, str | int | float) else json.dumps(value, default=str)
            for key, value in flatten(config).items()
        }
        self._tracker: TensorBoardTracker | None = None

    def log(self, values: Mapping[str, float], step: int) -> None:
        if self._tracker is None:
            resumed = (self._folder / "tensorboard").exists()
            self._tracker = TensorBoardTracker("tensorboard", self._folder, purge_step=step if resumed else None)
            self._tracker.start()
            if not resumed:
                self._tracker.store_init_configuration(self._config)
        self._tracker.log(dict(values), step=step)

    def close(self) -> None:
        if self._tracker is not None:
            self._tracker.finish()


_TRACKERS: dict[str, type[_WandB | _TensorBoard]] = {"wandb": _WandB, "tensorboard": _TensorBoard}


def check_trackers(names: Sequence[str]) -> None:
    """Refuse a tracker that is unknown or not installed. It is cheap, so call it before any long preparation."""
    for name in names:
        if name not in _TRACKERS:
            raise UserError(f"--report-to takes {' or '.join(_TRACKERS)}, but got {name!r}.")
        if find_spec(name) is None:
            raise UserError(f"--report-to {name} needs a package that is not installed. Run `pip install {name}`.")


class Tracking:
    """The trackers of one run. Make it on the main process only. Nothing raises once the names are accepted."""

    def __init__(self, names: Sequence[str], folder: Path, config: Mapping[str, Any]) -> None:
        check_trackers(names)
        self._open: dict[str, _WandB | _TensorBoard] = {}
        for name in dict.fromkeys(names):
            PartialState()  # Accelerate's trackers refuse to work before it exists
            with self._dropping_on_failure(name):
                self._open[name] = _TRACKERS[name](folder, config)

    def log(self, values: Mapping[str, float], step: int) -> None:
        for name, tracker in list(self._open.items()):
            with self._dropping_on_failure(name):
                tracker.log(values, step)

    def close(self) -> None:
        while self._open:
            name, tracker = self._open.popitem()
            with self._dropping_on_failure(name):
                tracker.close()

    @contextmanager
    def _dropping_on_failure(self, name: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            warn(f"{name} failed, so the run goes on without it; log.jsonl has every figure. The cause: {error}")
            if tracker := self._open.pop(name, None):
                with suppress(Exception):
                    tracker.close()
