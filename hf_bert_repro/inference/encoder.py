"""Any encoder that transformers has, as a model to run or to fine-tune. Only a teacher can be one that is not BERT."""

import json
from collections.abc import Mapping
from copy import deepcopy
from functools import cached_property
from typing import Any

import torch
import transformers
from transformers import PretrainedConfig

from hf_bert_repro import model as bert
from hf_bert_repro.checkpoint.loading import build_model
from hf_bert_repro.errors import UserError
from hf_bert_repro.inference.encoder_config import as_bert_states_it, stock_config
from hf_bert_repro.inference.encoder_network import EncoderNetwork
from hf_bert_repro.inference.loaded import LoadedModel
from hf_bert_repro.inference.stored import StoredModel
from hf_bert_repro.inference.trained_rows import TrainedRows
from hf_bert_repro.locate import StrPath, config_file, is_bert, model_folder, read_settings
from hf_bert_repro.tokenization.tokenizer import WordPieces

# For each of BERT's classes, this names transformers' table of the classes with the same head.
_STOCK_CLASSES: dict[type[bert.BertPreTrainedModel], str] = {
    bert.BertForSequenceClassification: "MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING",
    bert.BertForTokenClassification: "MODEL_FOR_TOKEN_CLASSIFICATION_MAPPING",
    bert.BertForQuestionAnswering: "MODEL_FOR_QUESTION_ANSWERING_MAPPING",
    bert.BertForMultipleChoice: "MODEL_FOR_MULTIPLE_CHOICE_MAPPING",
    bert.BertModel: "MODEL_MAPPING",
}


def open_encoder(name: StrPath, allow_pickle: bool = False) -> StoredModel:
    """Return a BERT or any other encoder. One that is unfit is refused by its configuration and tokenizer alone."""
    if is_bert(name):
        return StoredModel(name, allow_pickle)
    model = StoredEncoder(name, allow_pickle)
    model.check()
    return model


def in_memory(network: Any, tokenizer: WordPieces, rows: TrainedRows | None) -> LoadedModel:
    """Return a network that was just trained as a model of its own architecture."""
    return (LoadedEncoder if isinstance(network, EncoderNetwork) else LoadedModel)(network, tokenizer, rows)


class StoredEncoder(StoredModel):
    """A checkpoint of another architecture. Callers name a head by BERT's class for it, and get an `EncoderNetwork`."""

    is_bert = False

    @cached_property
    def _stock_config(self) -> PretrainedConfig:
        return stock_config(self.name, read_settings(config_file(model_folder(self.name, weights=False))))

    @cached_property
    def config(self) -> Any:
        return as_bert_states_it(self._stock_config)

    @cached_property
    def model_class(self) -> type[bert.BertPreTrainedModel]:
        saved = "".join(self.config.architectures or ())
        return next((cls for cls in _STOCK_CLASSES if cls.__name__.removeprefix("Bert") in saved), bert.BertModel)

    def check(self) -> None:
        """Refuse a model that cannot teach, without reading its weights."""
        kind = self.config.model_type
        if not self.tokenizer().is_fast:
            raise UserError(
                f"{self.name} cannot be a teacher: its tokenizer ({kind}) is written in Python, and does not say where "
                "its pieces lie in a text. Name an encoder with a fast tokenizer."
            )

    def network(self, cls: Any = None, *, new_head: bool = False, **config_changes: Any) -> EncoderNetwork:
        """Load the model in fp32, whatever it was stored in. Only with `new_head` may its head lack weights."""
        like, config = cls or self.model_class, deepcopy(self._stock_config)
        classes = getattr(transformers, _STOCK_CLASSES[like])
        if type(config) not in classes or "bert_variant" in config_changes:
            raise UserError(f"{self.name} is of the type {config.model_type}, which has no such head. Choose another.")
        config.update(config_changes)
        stock, missing, resized = build_model(
            self.name, classes[type(config)], config, self._weights(), allow_pickle=self.allow_pickle
        )
        absent = missing | resized
        prefix = "" if stock.base_model is stock else f"{stock.base_model_prefix}."
        if damaged := sorted(key for key in absent if key.startswith(prefix) and "pooler" not in key):
            raise UserError(
                f"The weights of {self.name} do not fit transformers' {type(stock).__name__}: {len(damaged)} are "
                f"missing or of another size, such as {damaged[0]}. A model's own code is never run."
            )
        if absent and like is not bert.BertModel and not new_head:
            raise UserError(f"{self.name} has no trained weights for {min(absent)}. Fine-tune it for this task first.")
        return EncoderNetwork(stock, like)

    def _weights(self) -> Mapping[str, torch.Tensor] | None:
        """Return the weights if they are in memory."""
        return None


class LoadedEncoder(StoredEncoder, LoadedModel):
    """An encoder of another architecture that was just trained and is still in memory."""

    def _describe(self, module: Any) -> None:
        saved = json.loads(module.config.to_json_string()) | {"architectures": [type(module.stock).__name__]}
        self._stock_config = stock_config(self.name, saved)

    def _weights(self) -> Mapping[str, torch.Tensor]:
        return self.module.stock.state_dict()
