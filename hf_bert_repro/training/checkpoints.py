"""Save and load checkpoints. They are safetensors and JSON, so that loading one runs no code.

Each is written under a temporary name and renamed, and carries checksums, so a kill leaves no half of one and later
damage is noticed. Nothing in it depends on the number of processes or on the device.
"""

from __future__ import annotations

import re
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import torch
from pydantic import BaseModel, ValidationError
from safetensors.torch import load_file, save_file

from hf_bert_repro.checkpoint.trained_length import input_limit
from hf_bert_repro.console import warn
from hf_bert_repro.devices.shards import full_tensor, shard_like
from hf_bert_repro.errors import UserError
from hf_bert_repro.io.disk import remove, replacing
from hf_bert_repro.tokenization.tokenizer import WordPieces, save_tokenizer
from hf_bert_repro.training.plan import Progress

if TYPE_CHECKING:
    from transformers import PreTrainedModel

Tensors = dict[str, torch.Tensor]

_VERSION = 1
_STATE, _MODEL, _OPTIMIZER, _BEST = "state.json", "model.safetensors", "optimizer.safetensors", "best.safetensors"


class _Versioned(BaseModel):
    version: int


class _State(_Versioned):
    progress: Progress
    scaler: dict[str, int | float]
    checksums: dict[str, int]  # CRC-32 by file name


class HostTensors(NamedTuple):
    weights: Tensors
    moments: Tensors


@dataclass
class Snapshot:
    """The training state that a checkpoint holds. `best` has the weights of the best evaluation so far, with
    `keep_best`.
    """

    model: PreTrainedModel
    optimizer: torch.optim.Optimizer
    scaler: torch.amp.GradScaler
    tokenizer: WordPieces | None = None
    progress: Progress = field(default_factory=Progress)
    best: Tensors = field(default_factory=dict)

    def on_host(self) -> HostTensors:
        """Copy the weights and the optimiser's state to the CPU. With a sharded model, every process must call this."""
        return HostTensors(host_weights(self.model), _optimizer_tensors(self))


class Checkpoints:
    """The `checkpoints/` folder of a run. Every process may `load`; the rest is for the main one."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._scratch = folder / "incomplete"

    def saved(self) -> list[Path]:
        """Return the folders of the saved checkpoints, oldest first."""
        found = [path for path in self.folder.glob("step-*") if re.fullmatch(r"step-\d+", path.name)]
        return sorted(found, key=lambda path: int(path.name.removeprefix("step-")))

    def save(self, snapshot: Snapshot, held: HostTensors, *, keep: int) -> Path:
        path = self.folder / f"step-{snapshot.progress.step}"
        files = {_MODEL: held.weights, _OPTIMIZER: held.moments, _BEST: snapshot.best}
        files = {name: tensors for name, tensors in files.items() if tensors}
        with replacing(path, draft=self._scratch) as draft:
            draft.mkdir()
            for name, tensors in files.items():
                save_file(tensors, draft / name, metadata={"format": "pt"})
            if snapshot.tokenizer is not None:  # with these two, the checkpoint is a model folder as well
                save_tokenizer(snapshot.tokenizer, draft, input_limit(snapshot.model.config))
                snapshot.model.config.architectures = [type(snapshot.model).__name__]  # not the base model's
                snapshot.model.config.to_json_file(draft / "config.json")
            state = _State(
                version=_VERSION,
                progress=snapshot.progress,
                scaler=snapshot.scaler.state_dict(),
                checksums={name: _checksum(draft / name) for name in files},
            )
            (draft / _STATE).write_text(state.model_dump_json(indent=2), encoding="utf-8")
        self.prune(keep)
        return path

    def prune(self, keep: int) -> None:
        remove(self._scratch)
        for path in self.saved()[: -keep or None]:
            remove(path.replace(self._scratch))  # renamed first, so no half of it is left

    def latest_intact(self) -> Path | None:
        """Return the checkpoint to resume from. Damaged ones that are newer are set aside, with a warning."""
        for path in reversed(self.saved()):
            if (damage := _find_damage(path)) is None:
                return path
            aside = path.with_name(f"damaged-{path.name}")
            remove(aside)
            path.replace(aside)
            instead = "the checkpoint before it" if self.saved() else "the first step"
            warn(f"{path} is damaged ({damage}), and was renamed {aside.name}. Going back to {instead}.")
        return None

    def load(self, path: Path, snapshot: Snapshot) -> None:
        state = _State.model_validate_json((path / _STATE).read_bytes())
        snapshot.progress = state.progress
        load_weights(snapshot.model, load_file(path / _MODEL))
        if _BEST in state.checksums:
            snapshot.best = {name: tensor.clone() for name, tensor in load_file(path / _BEST).items()}
        if _OPTIMIZER in state.checksums:
            numbers = {name: number for number, name in enumerate(_parameter_names(snapshot))}
            moments: dict[int, Tensors] = {}
            for key, tensor in load_file(path / _OPTIMIZER).items():
                name, _, kind = key.rpartition("/")
                own = shard_like(tensor, snapshot.model.get_parameter(name))
                moments.setdefault(numbers[name], {})[kind] = own.clone()  # or it would stay mapped to the file
            snapshot.optimizer.load_state_dict({**snapshot.optimizer.state_dict(), "state": moments})
        if state.scaler:
            snapshot.scaler.load_state_dict(state.scaler)


def host_weights(model: torch.nn.Module) -> Tensors:
    """Return the parameters on the CPU, with tied ones listed once. safetensors cannot read XLA's memory."""
    return {name: full_tensor(parameter.detach()).cpu().contiguous() for name, parameter in model.named_parameters()}


@torch.no_grad()
def load_weights(model: torch.nn.Module, weights: Tensors) -> None:
    for name, parameter in model.named_parameters():
        parameter.copy_(shard_like(weights[name], parameter))


def _parameter_names(snapshot: Snapshot) -> list[str]:
    """Return the parameters' names in the order in which the optimiser numbers its state."""
    names = {parameter: name for name, parameter in snapshot.model.named_parameters()}
    return [names[parameter] for group in snapshot.optimizer.param_groups for parameter in group["params"]]


def _optimizer_tensors(snapshot: Snapshot) -> Tensors:
    names = _parameter_names(snapshot)
    return {
        f"{names[number]}/{kind}": full_tensor(tensor).cpu().contiguous()
        for number, moments in snapshot.optimizer.state_dict()["state"].items()
        for kind, tensor in moments.items()
    }


def _find_damage(path: Path) -> str | None:
    try:
        text = (path / _STATE).read_bytes()
        if _Versioned.model_validate_json(text).version > _VERSION:
            raise UserError(f"{path} comes from a newer release of hf_bert_repro. Upgrade to resume it.")
        for name, checksum in _State.model_validate_json(text).checksums.items():
            if _checksum(path / name) != checksum:
                return f"{name} is cut short or altered"
    except FileNotFoundError as error:
        return f"{Path(error.filename).name} is missing"
    except ValidationError:
        return f"{_STATE} is cut short or altered"
    return None


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(2**20):
            checksum = zlib.crc32(block, checksum)
    return checksum
