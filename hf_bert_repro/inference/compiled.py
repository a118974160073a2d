"""Run a small fine-tuned checkpoint as a graph that is built in memory. Importing torch would outlast most jobs.

Only a checkpoint that is exactly as this package saves it goes this way. torch takes any other, and says what is wrong.
"""

import hashlib
import os
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import PositiveInt
from safetensors import SafetensorError
from safetensors.numpy import load_file

from hf_bert_repro.checkpoint.export.bert import build_graph
from hf_bert_repro.checkpoint.export.session import Session
from hf_bert_repro.checkpoint.export.tokenizer import read_plain_tokenizer
from hf_bert_repro.checkpoint.scope import Scope
from hf_bert_repro.checkpoint.trained_length import fill_trained_length
from hf_bert_repro.devices.choice import chosen_device
from hf_bert_repro.errors import UserError
from hf_bert_repro.inference.exported import GraphConfig
from hf_bert_repro.inference.graph_runtime import GraphRuntime
from hf_bert_repro.inference.model import Model
from hf_bert_repro.io.outputs import file_digest
from hf_bert_repro.locate import WEIGHTS_FILE, StrPath, model_folder, read_settings
from hf_bert_repro.recipe.training import Precision
from hf_bert_repro.tokenization.template import Template
from hf_bert_repro.tokenization.tokenizer import WordPieces

_LARGEST_FILE = 200e6  # bytes. The weights are copied several times on their way into the runtime.
_LARGEST_ENCODER = 4e6  # weights. With more, a long job would gain from a GPU, which only torch can find.


class _Config(GraphConfig):
    model_type: Literal["bert"]
    finetuning: dict[str, Any]
    intermediate_size: PositiveInt
    num_attention_heads: PositiveInt
    hidden_act: str
    layer_norm_eps: float
    bert_variant: None = None
    is_decoder: Literal[False] = False
    add_cross_attention: Literal[False] = False
    position_embedding_type: Literal["absolute"] = "absolute"

    @property
    def encoder_weights(self) -> int:
        return self.num_hidden_layers * self.hidden_size * (4 * self.hidden_size + 2 * self.intermediate_size)


@dataclass
class CompiledModel(Model):
    _folder: Path
    _config: _Config
    _tokenizer: WordPieces
    _session: Session

    @classmethod
    def open(cls, name: StrPath, *, is_brief: bool) -> Self | None:
        """Return None unless the checkpoint, the device and the job suit a graph. A brief job is a few texts."""
        is_alone = int(os.environ.get("WORLD_SIZE", "1")) == 1
        if not (is_alone and chosen_device() in ("auto", "cpu") and find_spec("onnxruntime")):
            return None
        try:
            config = _Config.model_validate(read_settings(model_folder(name, weights=False) / "config.json"))
            if not (is_brief or config.encoder_weights <= _LARGEST_ENCODER):
                return None
            folder = model_folder(name)
            if (folder / WEIGHTS_FILE).stat().st_size > _LARGEST_FILE:
                return None
            fill_trained_length(config, folder)
            tokenizer = read_plain_tokenizer(folder, config.type_vocab_size)
            return cls(name, folder, config, tokenizer, Session(_graph(folder, config, tokenizer)))
        except (KeyError, OSError, SafetensorError, TypeError, UserError, ValueError):
            return None

    @property
    def config(self) -> Any:
        return self._config

    @property
    def architecture(self) -> str:
        return self._config.architectures[0]

    def fingerprint(self) -> str:
        """Return the digest that the checkpoint has in torch, so that a stopped job resumes either way."""
        return hashlib.sha256(bytes.fromhex(file_digest(self._folder / WEIGHTS_FILE))).hexdigest()

    def tokenizer(self) -> WordPieces:
        return self._tokenizer

    def network(self) -> Session:
        return self._session

    def runtime(self, precision: Precision = "auto") -> GraphRuntime:
        return GraphRuntime.of(self.config)


def _graph(folder: Path, config: _Config, tokenizer: WordPieces) -> bytes:
    weights, [architecture] = load_file(folder / WEIGHTS_FILE), config.architectures
    rows = {
        "bert.embeddings.word_embeddings.weight": config.vocab_size,
        "bert.embeddings.position_embeddings.weight": config.max_position_embeddings,
        "bert.embeddings.token_type_embeddings.weight": config.type_vocab_size,
    }
    if architecture != "BertForQuestionAnswering":
        rows["classifier.weight"] = 1 if architecture == "BertForMultipleChoice" else config.num_labels
    fits = all(weights[name].shape == (count, config.hidden_size) for name, count in rows.items())
    if not fits or len(tokenizer) > config.vocab_size or any(each.dtype != "float32" for each in weights.values()):
        raise ValueError("The weights are not as their configuration says.")
    return build_graph(weights, config, architecture, scope=Scope.load(folder), opening=Template.of(tokenizer).opening)
