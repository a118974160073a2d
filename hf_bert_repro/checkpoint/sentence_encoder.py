"""The steps by which sentence-transformers makes a text's vector, read from a folder that it saved. No code is run."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.torch import load_file
from scipy.special import erf, expit

from hf_bert_repro.errors import UserError
from hf_bert_repro.io.files import digest
from hf_bert_repro.locate import StrPath, is_sentence_encoder, model_folder, read_settings

Step = Callable[[np.ndarray], np.ndarray]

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
_ACTIVATIONS: dict[str, Step] = {
    "Identity": lambda x: x,
    "Tanh": np.tanh,
    "Sigmoid": expit,
    "ReLU": lambda x: np.maximum(x, 0),
    "GELU": lambda x: x * (1 + erf(x / 2**0.5)) / 2,
}


@dataclass(frozen=True)
class SentenceEncoder:
    poolings: list[str]  # their vectors are joined
    steps: list[Step]
    max_length: int | None  # text is truncated there; None leaves it to the tokenizer
    lowercase: bool
    prompt: str  # goes before every text
    pools_prompt: bool
    fingerprint: str

    def vector(self, states: np.ndarray, skipped: int = 0) -> np.ndarray:
        """From the last layer's states, with [CLS] and [SEP]. The first `skipped` are not pooled."""
        places = np.arange(1, len(states) + 1)
        vector = np.concatenate([_POOLINGS[name](states[skipped:], places[skipped:]) for name in self.poolings])
        for step in self.steps:
            vector = step(vector)
        return vector.astype(np.float32)


def load_sentence_encoder(name: StrPath, width: int, *, allow_pickle: bool = False) -> SentenceEncoder:
    """`width` is that of the model's states."""
    folder = model_folder(name, allow_pickle=allow_pickle)
    try:
        encoder = _read(folder)
        encoder.vector(np.ones((2, width), np.float32))  # shapes that do not fit show here, and not part-way
    except (LookupError, TypeError, AttributeError, ValueError, OSError, SafetensorError) as error:
        raise UserError(
            f"{name} states how sentence-transformers makes its vectors, but that cannot be followed here: {error}. "
            "For the model's own hidden states, pass --pooling mean or --pooling cls."
        ) from error
    return encoder


def pools_by_mean(name: StrPath) -> bool:
    """Whether it is a sentence encoder that was trained through the mean of its last layer."""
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


def _read(folder: Path) -> SentenceEncoder:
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
    steps = [_dense(at) if kind == "Dense" else _unit for kind, at in zip(kinds[2:], places[2:], strict=True)]
    weights = [hashlib.sha256(path.read_bytes()).hexdigest() for at in places[2:] for path in sorted(at.glob("*.*"))]
    return SentenceEncoder(
        poolings=_poolings(pooling),
        steps=[*steps, lambda vector: vector[: general.get("truncate_dim")]],
        max_length=text.get("max_seq_length") and int(text["max_seq_length"]),
        lowercase=bool(text.get("do_lower_case")),
        prompt=general["prompts"][key] if (key := general.get("default_prompt_name")) else "",
        pools_prompt=pooling.get("include_prompt", True),
        fingerprint=digest([kinds, pooling, text, general, weights]),
    )


def _dense(folder: Path) -> Step:
    settings = read_settings(folder / "config.json")
    activation = _ACTIVATIONS[settings["activation_function"].rpartition(".")[2]]
    weights: Any = {name: value.float().numpy() for name, value in load_file(folder / "model.safetensors").items()}

    def step(vector: np.ndarray) -> np.ndarray:
        result = activation(weights["linear.weight"] @ vector + weights.get("linear.bias", 0))
        if not settings.get("use_residual"):
            return result
        return result + (weights["residual.weight"] @ vector if "residual.weight" in weights else vector)

    return step


def _unit(vector: np.ndarray) -> np.ndarray:
    return vector / max(float(np.linalg.norm(vector)), 1e-12)
