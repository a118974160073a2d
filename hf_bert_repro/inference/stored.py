"""Open a checkpoint as a model to run or to train further."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

from hf_bert_repro import model as bert
from hf_bert_repro.checkpoint.loading import load_config, load_model, saved_class, weights_fingerprint
from hf_bert_repro.checkpoint.scope import Scope
from hf_bert_repro.devices.runtime import Runtime
from hf_bert_repro.errors import UserError
from hf_bert_repro.inference.model import Model
from hf_bert_repro.inference.trained_rows import TrainedRows, warn_of_lost_rows
from hf_bert_repro.io.files import digest
from hf_bert_repro.locate import config_file, model_folder, read_settings
from hf_bert_repro.recipe.training import Precision
from hf_bert_repro.tokenization.tokenizer import WordPieces, load_tokenizer, tokenizer_fingerprint


@dataclass
class StoredModel(Model):
    allow_pickle: bool = False
    is_bert: ClassVar[bool] = True

    @cached_property
    def config(self) -> bert.BertConfig:
        return load_config(self.name)

    @cached_property
    def model_class(self) -> type[bert.BertPreTrainedModel]:
        return saved_class(self.name, allow_pickle=self.allow_pickle)

    @property
    def architecture(self) -> str:
        return self.model_class.__name__

    @cached_property
    def scope(self) -> Scope | None:
        return Scope.load(model_folder(self.name, weights=False))

    def fingerprint(self) -> str:
        return self._fingerprint

    def inputs(self, role: str) -> dict[str, str]:
        """Return the fingerprints by which a manifest knows the contents of this model, which plays `role`."""
        config = read_settings(config_file(model_folder(self.name, weights=False)))
        settings = digest([config, tokenizer_fingerprint(self.tokenizer())])[:16]
        return {role: self.fingerprint(), f"{role}'s configuration or tokenizer": settings}

    def trained_rows(self) -> TrainedRows | None:
        """Return the rows that it was trained on, or None if it keeps no record of them."""
        return self._trained_rows

    def tokenizer(self) -> WordPieces:
        return self._tokenizer

    @cached_property
    def _trained_rows(self) -> TrainedRows | None:
        warn_of_lost_rows(self.name)
        return TrainedRows.load(self.name)

    @cached_property
    def _fingerprint(self) -> str:
        return weights_fingerprint(self.name, allow_pickle=self.allow_pickle)

    @cached_property
    def _tokenizer(self) -> WordPieces:
        tokenizer = load_tokenizer(self.name)
        if len(tokenizer) > self.config.vocab_size:
            raise UserError(
                f"The tokenizer of {self.name} has {len(tokenizer):,} pieces, but its model has "
                f"{self.config.vocab_size:,}. Put the model's own tokenizer in the folder."
            )
        return tokenizer

    def network(self, cls: Any = None, **options: Any) -> Any:
        return load_model(self.name, cls or self.model_class, allow_pickle=self.allow_pickle, **options)

    def runtime(self, precision: Precision = "auto") -> Runtime:
        return Runtime(precision=precision)
