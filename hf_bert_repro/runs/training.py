"""The wiring that `pretrain` and `finetune` share: from an empty or half-used folder to a finished model folder."""

import hashlib
import json
import math
import os
import platform
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from accelerate.utils import set_seed
from safetensors import SafetensorError
from safetensors.torch import load_file

from hf_bert_repro import __version__
from hf_bert_repro.checkpoint.loading import quiet_transformers
from hf_bert_repro.console import notice
from hf_bert_repro.errors import UserError
from hf_bert_repro.hub.cards import write_card
from hf_bert_repro.hub.publishing import check_credentials, publish_folder
from hf_bert_repro.io.disk import flush, move_into_place, writing
from hf_bert_repro.locate import StrPath, could_be_hub_id, public_name
from hf_bert_repro.recipe.base import Overrides
from hf_bert_repro.recipe.training import TrainingRecipe, TrainingSettings
from hf_bert_repro.record import DataRecord, RunRecord
from hf_bert_repro.runs.folder import RunFolder
from hf_bert_repro.training.checkpoints import load_weights
from hf_bert_repro.training.curves import draw_curves
from hf_bert_repro.training.log import LOG_FILE
from hf_bert_repro.training.loop import Job, Loop, Metrics
from hf_bert_repro.training.plan import Progress
from hf_bert_repro.training.runtime import Runtime
from hf_bert_repro.training.tracking import check_trackers


@dataclass(frozen=True)
class RunResult:
    """A finished run. `folder` is a model folder, and `metrics` is what its `metrics.json` holds."""

    folder: Path
    metrics: dict[str, float]


class Run:
    """Every process calls every method. Only the main one writes."""

    def __init__(self, folder: RunFolder, runtime: Runtime, push_to_hub: str | None, private: bool) -> None:
        self.folder = folder.path
        self.runtime = runtime
        self.has_work = runtime.on_main(folder.has_work)  # a checkpoint, or a finished model
        self.earlier_identity = runtime.on_main(lambda: folder.identity) if self.has_work else {}
        self.already_finished = False  # known after `train`; if so, `finish` leaves the model as it is
        self._output, self._push_to_hub, self._private = folder, push_to_hub, private
        self._progress = Progress()

    def train(self, job: Job, recipe: TrainingRecipe) -> Metrics:
        """Train or resume, and return the evaluation of the weights that `job.model` then holds."""
        self.already_finished = self.runtime.on_main(lambda: self._output.begin(recipe, job.identity))
        if self.already_finished:
            notice(f"The run in {self.folder} is already finished.")
            return self._load_finished(job.model)
        loop = Loop(job, recipe, self.runtime, self._output.checkpoints)
        self._progress = loop.progress
        return loop.run()

    def finish(
        self,
        model: Any,
        tokenizer: Any,
        metrics: Mapping[str, float],
        *,
        task: str,
        data: DataRecord,
        command: Sequence[str],
        base_model: StrPath | None = None,
    ) -> RunResult:
        """Make the folder a model folder, and publish it if that was asked. The model ends on the CPU."""
        self.runtime.place(model, device=torch.device("cpu"))
        if self.already_finished:
            self.runtime.on_main(lambda: write_card(self.folder))  # the recipe's `card` section may have changed
        else:
            libraries = {name: version(name) for name in ("torch", "transformers", "accelerate")}
            record = RunRecord(
                task=task,
                base_model=None if base_model is None else public_name(base_model),
                base_model_on_hub=base_model is not None
                and could_be_hub_id(base_model)
                and not Path(base_model).exists(),
                data=data,
                metrics={name: value for name, value in metrics.items() if math.isfinite(value)},
                command=list(command),
                parameters=sum(parameter.numel() for parameter in model.parameters()),
                **self._progress.model_dump(include={"examples", "tokens", "seconds"}),
                steps=self._progress.step,
                hardware=self.runtime.hardware,
                precision=self.runtime.precision,
                versions={"hf_bert_repro": __version__, "python": platform.python_version(), **libraries},
            )
            self.runtime.on_main(lambda: self._write_results(model, tokenizer, metrics, record))
            notice(f"The model is in {self.folder}.")
        if repo_id := self._push_to_hub:
            published = self.runtime.on_main(lambda: publish_folder(self.folder, repo_id, private=self._private))
            notice(f"Published at {published['url']}")
        return RunResult(self.folder, dict(metrics))

    def _write_results(self, model: Any, tokenizer: Any, metrics: Mapping[str, float], record: RunRecord) -> None:
        with writing(self.folder), quiet_transformers():
            scratch = self._output.checkpoints.scratch()
            model.save_pretrained(scratch)
            tokenizer.save_pretrained(scratch)
            record.save(scratch)
            scores = {name: value if math.isfinite(value) else None for name, value in metrics.items()}
            (scratch / "metrics.json").write_text(json.dumps(scores, indent=2) + "\n", encoding="utf-8")
            draw_curves(self.folder / LOG_FILE, scratch / "curves.png")
            # The weights go last: a folder that has them is one that loads.
            for path in sorted(scratch.iterdir(), key=lambda path: path.suffix == ".safetensors"):
                move_into_place(path, self.folder / path.name)
            write_card(self.folder)
            flush(self.folder / "README.md")
        self._output.mark_finished()

    def _load_finished(self, model: torch.nn.Module) -> Metrics:
        try:
            load_weights(model, load_file(self.folder / "model.safetensors"))
            scores = json.loads((self.folder / "metrics.json").read_bytes())
        except (OSError, ValueError, KeyError, SafetensorError) as error:
            raise UserError(
                f"The finished run in {self.folder} is damaged ({error}). "
                "Delete its model.safetensors and repeat the command, to rebuild it from the last checkpoint."
            ) from error
        return {name: math.nan if value is None else value for name, value in scores.items()}


def run_key(inputs: Sequence[StrPath | None], overrides: Overrides) -> str:
    """What tells one command's run from another's: its inputs, and the settings that a resume may not change."""
    free = (*TrainingRecipe.free_on_resume, "training.eval_every", "corpus.workers")
    learnt = sorted(item for item in overrides.items() if not item[0].startswith(free))
    return repr([[None if name is None else os.path.normpath(name) for name in inputs], learnt])


@contextmanager
def open_run(
    output: StrPath | None,
    *,
    name: str,
    training: TrainingSettings,
    push_to_hub: str | None = None,
    private: bool = False,
    key: str = "",
) -> Iterator[Run]:
    """Join the other processes, take the output folder and seed every generator. Make the model inside the block.

    With no `output`, the folder under `runs/` is named after `key`, so that the same command finds it again.
    """
    runtime = Runtime(precision=training.precision, compile=training.compile)
    check_trackers(training.report_to)
    if push_to_hub:
        repo_id = runtime.on_main(lambda: check_credentials(push_to_hub))
        if not private:
            notice(f"The model will go to {repo_id}. If that is new, it will be public; --private keeps it private.")
    elif private:
        raise UserError("--private goes with --push-to-hub.")
    if output is None:
        output = Path("runs", f"{name}-{hashlib.sha256(key.encode(errors='replace')).hexdigest()[:8]}")
        notice(f"The output folder is {output}.")
    folder = RunFolder(Path(output).expanduser())
    try:
        runtime.on_main(folder.acquire)
        if not all(runtime.gather(folder.claim_file.exists())):
            raise UserError(
                f"Not every machine sees {folder.path}. Choose an --output on a file system that they share."
            )
        set_seed(training.seed)
        yield Run(folder, runtime, push_to_hub, private)
    finally:
        folder.release()
