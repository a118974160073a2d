"""A training run: from an empty or half-used folder to a finished model folder."""

import hashlib
import json
import math
import platform
from collections.abc import Callable, Iterator, Mapping, Sequence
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
from hf_bert_repro.corpus.tokenizer import save_tokenizer
from hf_bert_repro.errors import UserError
from hf_bert_repro.hub.cards import write_card
from hf_bert_repro.hub.licences import check_licence
from hf_bert_repro.hub.publishing import check_credentials, publish_folder
from hf_bert_repro.io.disk import replacing, write_text
from hf_bert_repro.locate import StrPath, could_be_hub_id, public_name
from hf_bert_repro.recipe.base import Overrides
from hf_bert_repro.recipe.training import TrainingRecipe, TrainingSettings
from hf_bert_repro.record import DataRecord, RunRecord
from hf_bert_repro.runs.folder import Owner, RunFolder
from hf_bert_repro.runs.identity import Claim, R, run_key
from hf_bert_repro.training.checkpoints import Checkpoints, load_weights
from hf_bert_repro.training.curves import draw_curves
from hf_bert_repro.training.log import LOG_FILE
from hf_bert_repro.training.loop import Job, Loop, Metrics
from hf_bert_repro.training.plan import Progress
from hf_bert_repro.training.runtime import Runtime
from hf_bert_repro.training.tracking import check_trackers

_OWNER = Owner("run", record="checkpoints/bert-repro.json", lock="checkpoints/bert-repro.lock")
_MODEL_FILES = ("config.json", "model.safetensors", "README.md")


@dataclass(frozen=True)
class RunResult:
    """A finished run. `folder` is a model folder, and `metrics` is what its `metrics.json` holds."""

    folder: Path
    metrics: dict[str, float]


def stored_result(folder: Path) -> RunResult:
    try:
        scores = json.loads((folder / "metrics.json").read_bytes())
    except (OSError, ValueError) as error:
        raise _damaged(folder, error) from error
    return RunResult(folder, {name: math.nan if value is None else value for name, value in scores.items()})


def _damaged(folder: Path, error: Exception) -> UserError:
    return UserError(
        f"The finished run in {folder} is damaged ({error}). "
        "Delete its model.safetensors and repeat the command, to rebuild it from the last checkpoint."
    )


class Run:
    """Every process calls every method. Only the main one writes."""

    def __init__(self, output: RunFolder, runtime: Runtime, asked: Overrides, publish: Callable[[], None]) -> None:
        self.folder, self.runtime = output.path, runtime
        self._output, self._asked, self._publish = output, asked, publish
        self._checkpoints = Checkpoints(self.folder / "checkpoints")
        self._progress, self._seconds_before = Progress(), 0.0
        self._kept: list[str] = []
        self.earlier = runtime.on_main(self._earlier_work)  # None unless there is a checkpoint or a finished model
        # If so, `train` only loads the model, and `finish` leaves it as it is.
        self.already_finished = runtime.on_main(
            lambda: bool(self.earlier and self.earlier.finished and (self.folder / "model.safetensors").exists())
        )
        self.publishes = False

    def resumed(self, recipe: R) -> R:
        """The settings to go on with. A run that has begun keeps those that it stored, whatever today's defaults."""
        if self.earlier is None:
            return recipe
        self._kept = self.earlier.differences(recipe, self.earlier.identity)
        return self.earlier.resumed(recipe, self._asked)

    def require_same(self, recipe: TrainingRecipe, identity: Mapping[str, str]) -> None:
        """Refuse a folder in which another run has begun."""
        if self.earlier and (differences := self.earlier.differences(recipe, identity)):
            state = "a finished" if self.earlier.finished else "an unfinished"
            raise UserError(
                f"{self.folder} holds {state} run with other settings:\n  " + "\n  ".join(differences) + "\n"
                "Repeat its own command to resume it, or choose another --output."
            )

    def train(self, job: Job, recipe: TrainingRecipe) -> Metrics:
        """Train or resume, and return the evaluation of the weights that `job.model` then holds."""
        self.require_same(recipe, job.identity)
        if self.publishes:
            check_licence(recipe.card.license)
        if self._kept:
            notice("The run keeps the settings that it began with, in place of these:\n  " + "\n  ".join(self._kept))
        self.runtime.on_main(lambda: self._begin(recipe, job.identity))
        if self.already_finished:
            notice(f"The run in {self.folder} is already finished.")
            return self._load_finished(job.model)
        if self.earlier and self.earlier.asked is None:  # in the first release, `auto` meant fp32 on every CPU
            self.runtime.may_take_bf16 = False
        self._seconds_before = job.seconds_before
        loop = Loop(job, recipe, self.runtime, self._checkpoints)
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
        teacher: StrPath | None = None,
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
                teacher=None if teacher is None else public_name(teacher),
                data=data,
                metrics={name: value for name, value in metrics.items() if math.isfinite(value)},
                command=list(command),
                parameters=sum(parameter.numel() for parameter in model.parameters()),
                **self._progress.model_dump(include={"examples", "tokens"}),
                seconds=self._seconds_before + self._progress.seconds,
                steps=self._progress.step,
                hardware=self.runtime.hardware,
                precision=self.runtime.precision,
                versions={"hf_bert_repro": __version__, "python": platform.python_version(), **libraries},
            )
            self.runtime.on_main(lambda: self._write_results(model, tokenizer, metrics, record))
            notice(f"The model is in {self.folder}.")
        self._publish()
        return RunResult(self.folder, dict(metrics))

    def _earlier_work(self) -> Claim | None:
        claim = self._output.read_record(Claim)
        if claim is None:
            self._output.write_record(Claim())
        elif claim.finished or any(self._checkpoints.folder.glob("*step-*")):
            return claim
        elif found := [name for name in _MODEL_FILES if (self.folder / name).exists()]:
            raise self._output.occupied(found)
        return None

    def _begin(self, recipe: TrainingRecipe, identity: dict[str, str]) -> None:
        """Record what the run is."""
        before, values = self.earlier or Claim(asked=run_key([], self._asked)), recipe.model_dump(mode="json")
        self._claim = Claim(recipe=values, asked=before.asked, identity=identity, finished=self.already_finished)
        if not self.already_finished or values["card"] != before.recipe.get("card"):
            self._output.write_record(self._claim)
            write_text(self.folder / "recipe.yaml", recipe.to_yaml())

    def _write_results(self, model: Any, tokenizer: Any, metrics: Mapping[str, float], record: RunRecord) -> None:
        with replacing(self.folder) as draft, quiet_transformers():
            model.save_pretrained(draft)
            save_tokenizer(tokenizer, draft, model.config.max_position_embeddings)
            record.save(draft)
            scores = {name: value if math.isfinite(value) else None for name, value in metrics.items()}
            (draft / "metrics.json").write_text(json.dumps(scores, indent=2) + "\n", encoding="utf-8")
            draw_curves(self.folder / LOG_FILE, draft / "curves.png")
        write_card(self.folder)
        self._output.write_record(self._claim.model_copy(update={"finished": True}))
        self._checkpoints.prune(keep=1)

    def _load_finished(self, model: torch.nn.Module) -> Metrics:
        try:
            load_weights(model, load_file(self.folder / "model.safetensors"))
        except (OSError, ValueError, KeyError, SafetensorError) as error:
            raise _damaged(self.folder, error) from error
        return stored_result(self.folder).metrics


@contextmanager
def open_run(
    output: StrPath | None,
    *,
    name: str,
    training: TrainingSettings,
    push_to_hub: str | None = None,
    private: bool = False,
    key: str = "",
    asked: Overrides | None = None,
) -> Iterator[Run]:
    """Join the other processes, take the output folder and seed every generator. Make the model inside the block.

    With no `output`, the folder under `runs/` is named after `key`, so that the same command finds it again.
    `asked` holds the settings that the user chose, as opposed to defaults.
    """
    runtime = Runtime(precision=training.precision)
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

    def publish() -> None:
        if push_to_hub:
            published = runtime.on_main(lambda: publish_folder(folder.path, push_to_hub, private=private))
            notice(f"Published at {published['url']}")

    with RunFolder(output, _OWNER).claimed(runtime.on_main) as folder:
        run = Run(folder, runtime, asked or {}, publish)
        run.publishes = bool(push_to_hub)
        if not all(runtime.gather(folder.has_record)):
            raise UserError(
                f"Not every machine sees {folder.path}. Choose an --output on a file system that they share."
            )
        set_seed(training.seed)
        yield run
