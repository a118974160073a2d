"""Wrap a model that was just trained and is still in memory, so that it serves wherever a stored one does."""

import hashlib
import json
from typing import Any

from safetensors.torch import save

from hf_bert_repro import model as bert
from hf_bert_repro.checkpoint.loading import load_model
from hf_bert_repro.inference.stored import StoredModel
from hf_bert_repro.inference.trained_rows import TrainedRows
from hf_bert_repro.locate import StrPath
from hf_bert_repro.tokenization.tokenizer import WordPieces


class LoadedModel(StoredModel):
    """A model in memory. `network` copies `module`, so whoever trains or quantises it leaves this model as it is."""

    def __init__(self, module: bert.BertPreTrainedModel, tokenizer: WordPieces, rows: TrainedRows | None) -> None:
        super().__init__("the trained model")
        self.module, self._rows, self.is_saved = module, rows, False
        self._own_tokenizer = tokenizer
        self.scope = None  # until `fit_scope` has given it one
        self._describe(module)

    def _describe(self, module: Any) -> None:
        """Set the configuration as it would be read back from a folder, so that a resumed run goes the same way."""
        self.config = bert.BertConfig.from_dict(json.loads(module.config.to_json_string()))
        self.config.architectures = [type(module).__name__]
        self.model_class = type(module)

    def saved_in(self, folder: StrPath) -> None:
        self.name, self.is_saved = folder, True

    def fingerprint(self) -> str:
        if self.is_saved:
            return super().fingerprint()
        weights = {name: weight.detach() for name, weight in self.module.named_parameters()}
        return hashlib.sha256(save(weights)).hexdigest()

    def trained_rows(self) -> TrainedRows | None:
        return self._rows

    def tokenizer(self) -> WordPieces:
        return self._own_tokenizer

    def network(self, cls: Any = None, **options: Any) -> Any:
        return load_model(self.name, cls or self.model_class, loaded=(self.config, self.module.state_dict()), **options)
