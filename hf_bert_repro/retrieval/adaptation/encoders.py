"""Hold a sentence encoder that was just made, run it, and write it in sentence-transformers' layout."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self, get_args

import numpy as np
from safetensors.numpy import save_file

from hf_bert_repro.checkpoint.sentence_encoder import Dense, Normalize, Role, SentenceEncoder, SentenceInput
from hf_bert_repro.embedding.encoder import TextEncoder
from hf_bert_repro.embedding.pooling import StoredSentenceHead
from hf_bert_repro.inference.loaded import LoadedModel
from hf_bert_repro.inference.running import Inference
from hf_bert_repro.model import BertModel
from hf_bert_repro.retrieval.adaptation.widening import Widening
from hf_bert_repro.retrieval.ranking import Vectors

# Every release of sentence-transformers reads these switches, and joins the poolings in this order.
_SWITCHES = {
    "cls": "cls_token",
    "max": "max_tokens",
    "mean": "mean_tokens",
    "mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "weightedmean": "weightedmean_tokens",
    "lasttoken": "lasttoken",
}
_ACTIVATION_MODULES = {"Identity": "linear"}  # the others are in torch.nn.modules.activation


@dataclass(frozen=True)
class MadeEncoder:
    """A network and the steps after it. `source` lends its tokenizer, its length and its runtime."""

    network: BertModel
    stated: SentenceEncoder
    source: TextEncoder

    @classmethod
    def unchanged(cls, source: TextEncoder) -> Self:
        """Return an encoder with the vectors of `source`. One that states no pooling takes the mean."""
        if isinstance(head := source.head, StoredSentenceHead):
            return cls(source.inference.model, head.stated, source)
        reading = SentenceInput(max_length=source.max_length, lowercase=False, prompt="")
        return cls(source.inference.model, SentenceEncoder(reading, 0, ["mean"], [], None, ""), source)

    def without_prompts(self) -> "MadeEncoder":
        reading = self.stated.input.model_copy(update={"prompt": "", "prompts": {}, "pools_prompt": True})
        return replace(self, stated=replace(self.stated, input=reading, skipped=0))

    def projected(self, network: BertModel, poolings: list[str], weight: Vectors) -> "MadeEncoder":
        """Return an encoder that reads texts as this one does, with another network and an [outputs, inputs] layer."""
        dense = Dense(np.ascontiguousarray(weight, np.float32), np.zeros(len(weight), np.float32), "Identity", None)
        stated = replace(self.stated, poolings=poolings, steps=[dense, Normalize()], dimensions=None)
        return MadeEncoder(network, stated, self.source)

    def widened(self, widening: Widening, table: Vectors, linear: Vectors) -> "MadeEncoder":
        """Return the encoder whose vector is its own beside the mean of a table's rows, times `linear`."""
        network, reading = widening.carrying(table)
        old, own = widening.width, self.stated.poolings
        poolings = [name for name in _SWITCHES if name in (*own, "mean")]
        weight = np.zeros((len(poolings), network.config.hidden_size, linear.shape[1]), np.float32)
        for number, name in enumerate(own):
            weight[poolings.index(name), :old] = linear[number * old : (number + 1) * old]
        weight[poolings.index("mean"), old:] = reading @ linear[len(own) * old :]
        return self.projected(network, poolings, weight.reshape(-1, linear.shape[1]).T)

    def opened(self) -> TextEncoder:
        source = self.source
        head = StoredSentenceHead(
            source.head.vocabulary, source.head.settings, reading=self.stated.input, stated=self.stated
        )
        model = LoadedModel(self.network, source.tokenizer, None)
        return TextEncoder(model, Inference(self.network, head, source.inference.runtime), source.precision)

    def write_modules(self, folder: Path) -> None:
        """Add the files of sentence-transformers to a folder that holds the network and its tokenizer."""
        stated, reading = self.stated, self.stated.input
        kinds = ["Transformer", "Pooling", *(type(step).__name__ for step in stated.steps)]
        paths = ["", *(f"{number}_{kind}" for number, kind in enumerate(kinds) if number)]
        modules = [
            {"idx": number, "name": str(number), "path": path, "type": f"sentence_transformers.models.{kind}"}
            for number, (kind, path) in enumerate(zip(kinds, paths, strict=True))
        ]
        prompts: dict[str, str] = {role: reading.for_role(role).prompt for role in get_args(Role)}
        if reading.prompt:
            prompts["default"] = reading.prompt
        general: dict[str, object] = {"prompts": prompts, "default_prompt_name": "default" if reading.prompt else None}
        general |= {"similarity_fn_name": "cosine"} | ({"truncate_dim": stated.dimensions} if stated.dimensions else {})
        pooling = {f"pooling_mode_{switch}": name in stated.poolings for name, switch in _SWITCHES.items()}
        files = {
            "modules.json": modules,
            "config_sentence_transformers.json": general,
            "sentence_bert_config.json": {"max_seq_length": self.source.max_length, "do_lower_case": reading.lowercase},
            "1_Pooling/config.json": {
                "word_embedding_dimension": self.network.config.hidden_size,
                **pooling,
                "include_prompt": reading.pools_prompt,
            },
        }
        for path, step in zip(paths[2:], stated.steps, strict=True):
            if isinstance(step, Dense):
                files[f"{path}/config.json"] = _write_dense(step, folder / path)
        for name, settings in files.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(json.dumps(settings, indent=2) + "\n", encoding="utf-8")


def _write_dense(dense: Dense, folder: Path) -> dict[str, object]:
    """Write the layer's weights, and return its settings."""
    outputs, inputs = dense.weight.shape
    module = _ACTIVATION_MODULES.get(dense.activation, "activation")
    settings: dict[str, object] = {"in_features": inputs, "out_features": outputs, "bias": True}
    weights = {"linear.weight": dense.weight, "linear.bias": dense.bias}
    if dense.residual is not None:
        settings["use_residual"] = True
        if inputs != outputs:
            weights["residual.weight"] = dense.residual
    folder.mkdir()
    save_file(weights, folder / "model.safetensors")
    return settings | {"activation_function": f"torch.nn.modules.{module}.{dense.activation}"}
