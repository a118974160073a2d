"""Read how sentence-transformers makes a text's vector from a folder that it saved, without running any code."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from pydantic import BaseModel
from safetensors import SafetensorError
from scipy.special import erf, expit

from hf_bert_repro.checkpoint.trained_length import trained_length
from hf_bert_repro.errors import UserError
from hf_bert_repro.io.files import digest
from hf_bert_repro.locate import StrPath, is_sentence_encoder, model_folder, read_settings
from hf_bert_repro.tokenization.tokenizer import WordPieces

if TYPE_CHECKING:
    from transformers import PreTrainedConfig

SHORTEST_NORM = 1e-12

Role = Literal["query", "document"]

# sentence-transformers looks for a role's prompt under these names.
_PROMPT_NAMES: dict[Role, tuple[str, ...]] = {"query": ("query",), "document": ("document", "passage", "corpus")}
# E5 was trained with these prompts, but only its model card says so.
_E5_PROMPTS: dict[Role, str] = {"query": "query: ", "document": "passage: "}
_E5_NAME = re.compile(r"(?<![a-z0-9])e5[-_](small|base|large)(?![-_]instruct)", re.IGNORECASE)

# Each takes the states [pieces, width] and their places, which count from 1.
_POOLINGS: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "cls": lambda states, _: states[0],
    "max": lambda states, _: states.max(axis=0),
    "mean": lambda states, _: states.mean(axis=0),
    "mean_sqrt_len_tokens": lambda states, _: states.sum(axis=0) / len(states) ** 0.5,
    "weightedmean": lambda states, places: np.average(states, axis=0, weights=places),
    "lasttoken": lambda states, _: states[-1],
}
# Older folders have a switch for each of those.
_SWITCHES = ("cls_token", "max_tokens", "mean_tokens", "mean_sqrt_len_tokens", "weightedmean_tokens", "lasttoken")
_ACTIVATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "Identity": lambda x: x,
    "Tanh": np.tanh,
    "Sigmoid": expit,
    "ReLU": lambda x: np.maximum(x, 0),
    "GELU": lambda x: x * (1 + erf(x / 2**0.5)) / 2,
}


@dataclass(frozen=True)
class Dense:
    weight: np.ndarray  # [outputs, inputs]
    bias: np.ndarray
    activation: str
    residual: np.ndarray | None  # a matrix of the same shape as `weight`

    def __call__(self, vector: np.ndarray) -> np.ndarray:
        result = _ACTIVATIONS[self.activation](self.weight @ vector + self.bias)
        return result if self.residual is None else result + self.residual @ vector


class Normalize:
    def __call__(self, vector: np.ndarray) -> np.ndarray:
        return vector / max(float(np.linalg.norm(vector)), SHORTEST_NORM)


class SentenceInput(BaseModel):
    """The changes that are made to a text before a sentence encoder reads it."""

    max_length: int  # text is truncated there
    lowercase: bool
    prompt: str  # goes before every text
    prompts: dict[Role, str] = {}  # one of these replaces `prompt` in a text that has its role
    pools_prompt: bool = True

    def for_role(self, role: Role) -> SentenceInput:
        return self.model_copy(update={"prompt": self.prompts.get(role, self.prompt)})

    def skipped(self, tokenizer: WordPieces) -> int:
        """Return the number of tokens at the start that are not pooled: none, or [CLS] and the prompt."""
        return 0 if self.pools_prompt or not self.prompt else 1 + len(tokenizer.tokenize(self.prepare("")))

    def prepare(self, text: str) -> str:
        return (self.prompt + text).lower() if self.lowercase else self.prompt + text


@dataclass(frozen=True)
class SentenceEncoder:
    input: SentenceInput
    skipped: int  # tokens at the start that are not pooled: none, or [CLS] and the prompt
    poolings: list[str]  # their vectors are joined
    steps: list[Dense | Normalize]
    dimensions: int | None  # the vector is cut to these at the end
    fingerprint: str

    def for_role(self, role: Role, tokenizer: WordPieces) -> SentenceEncoder:
        reading = self.input.for_role(role)
        return replace(self, input=reading, skipped=reading.skipped(tokenizer))

    def vector(self, states: np.ndarray) -> np.ndarray:
        """Return a text's vector from the last layer's states, with [CLS] and [SEP]."""
        pooled, places = states[self.skipped :], np.arange(self.skipped, len(states)) + 1
        vector = np.concatenate([_POOLINGS[name](pooled, places) for name in self.poolings])
        for step in self.steps:
            vector = step(vector)
        return vector[: self.dimensions].astype(np.float32)

    def width(self, hidden_size: int) -> int:
        return len(self.vector(np.ones((self.skipped + 2, hidden_size), np.float32)))


def load_sentence_encoder(
    name: StrPath, config: PreTrainedConfig, tokenizer: WordPieces, *, allow_pickle: bool = False
) -> SentenceEncoder:
    """Read the steps of a model whose own `config` and `tokenizer` are given, and refuse any that are unknown."""
    folder = model_folder(name, allow_pickle=allow_pickle)
    try:
        encoder = _read(folder, config, tokenizer)
        encoder.width(config.hidden_size)  # shapes that do not fit show here, and not part-way
    except (LookupError, TypeError, AttributeError, ValueError, OSError, SafetensorError, UserError) as error:
        raise UserError(
            f"{name} states how sentence-transformers makes its vectors, but that cannot be followed here: "
            f"{str(error).rstrip('.')}. For the model's own hidden states, "
            "give `embed` --pooling mean or --pooling cls."
        ) from error
    return encoder


def other_modules(name: StrPath) -> list[str]:
    """Return the kinds of the modules that sentence-transformers would run after the model's encoder."""
    if not (path := model_folder(name, weights=False) / "modules.json").is_file():
        return []
    try:
        return [module["type"].rpartition(".")[2] for module in json.loads(path.read_bytes())[1:]]
    except (LookupError, TypeError, AttributeError, ValueError):
        return ["those in its damaged modules.json"]


def pools_by_mean(name: StrPath) -> bool:
    """Return whether the model is a sentence encoder that was trained through the mean of its last layer."""
    if not is_sentence_encoder(name):
        return False
    if not (paths := list(model_folder(name, weights=False).glob("?_Pooling/config.json"))):
        raise UserError(
            f"{name} is a sentence encoder, but its 1_Pooling/config.json is missing. Copy or download the whole model."
        )
    return any("mean" in _poolings(read_settings(path)) for path in paths)


def _poolings(settings: dict[str, Any]) -> list[str]:
    switched = [name for name, key in zip(_POOLINGS, _SWITCHES, strict=True) if settings.get(f"pooling_mode_{key}")]
    named = settings.get("pooling_mode") or switched or "mean"
    return named if isinstance(named, list) else [named]


def _read(folder: Path, config: PreTrainedConfig, tokenizer: WordPieces) -> SentenceEncoder:
    modules = json.loads((folder / "modules.json").read_bytes())
    kinds = [module["type"].rpartition(".")[2] for module in modules]
    foreign = any(not module["type"].startswith("sentence_transformers.") for module in modules)
    if foreign or kinds[:2] != ["Transformer", "Pooling"] or not {"Dense", "Normalize"}.issuperset(kinds[2:]):
        raise ValueError(f"its modules are {', '.join(module['type'] for module in modules)}")
    places = [folder / Path(module["path"]).name for module in modules]
    pooling = read_settings(places[1] / "config.json")
    text, general = (
        read_settings(path) if path.is_file() else {}
        for path in (folder / "sentence_bert_config.json", folder / "config_sentence_transformers.json")
    )
    weights = [hashlib.sha256(path.read_bytes()).hexdigest() for at in places[2:] for path in sorted(at.glob("*.*"))]
    limit = text.get("max_seq_length") or min(tokenizer.model_max_length, trained_length(config))
    reading = SentenceInput(
        max_length=min(int(limit), config.max_position_embeddings),
        lowercase=bool(text.get("do_lower_case")),
        prompt=general["prompts"][key] if (key := general.get("default_prompt_name")) else "",
        prompts=_prompts(general.get("prompts") or {}, folder),
        pools_prompt=bool(pooling.get("include_prompt", True)),
    )
    return SentenceEncoder(
        reading,
        reading.skipped(tokenizer),
        poolings=_poolings(pooling),
        steps=[_dense(at) if kind == "Dense" else Normalize() for kind, at in zip(kinds[2:], places[2:], strict=True)],
        dimensions=general.get("truncate_dim"),
        fingerprint=digest([kinds, pooling, text, general, weights]),
    )


def _prompts(stated: dict[str, str], folder: Path) -> dict[Role, str]:
    """Return the prompts for queries and for documents: those that are `stated`, or else E5's for an E5."""
    prompts = {role: next(filter(None, map(stated.get, names)), "") for role, names in _PROMPT_NAMES.items()}
    place = folder.resolve()
    name = place.parent.parent.name if place.parent.name == "snapshots" else place.name  # in the Hub's cache
    return _E5_PROMPTS if not any(prompts.values()) and _E5_NAME.search(name) else prompts


def _dense(folder: Path) -> Dense:
    from safetensors.torch import load_file  # NumPy has no bf16; an export is run without this import

    settings = read_settings(folder / "config.json")
    weights = {name: value.float().numpy() for name, value in load_file(folder / "model.safetensors").items()}
    weight = weights["linear.weight"]
    return Dense(
        weight,
        bias=weights.get("linear.bias", np.zeros(len(weight), "f")),
        activation=settings["activation_function"].rpartition(".")[2],
        residual=weights.get("residual.weight", np.eye(len(weight), dtype="f"))
        if settings.get("use_residual")
        else None,
    )
