"""Open the folder that `export` writes as a model to run. Nothing here imports torch or transformers."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, PositiveInt, ValidationError

from hf_bert_repro.checkpoint.export.record import ExportRecord, damaged
from hf_bert_repro.checkpoint.export.session import Session
from hf_bert_repro.checkpoint.export.tokenizer import read_tokenizer
from hf_bert_repro.checkpoint.trained_length import fill_trained_length
from hf_bert_repro.console import notice
from hf_bert_repro.errors import UserError
from hf_bert_repro.inference.graph_runtime import GraphRuntime
from hf_bert_repro.inference.model import Model
from hf_bert_repro.locate import export_folder, read_settings
from hf_bert_repro.recipe.training import Precision
from hf_bert_repro.tokenization.tokenizer import WordPieces


class GraphConfig(BaseModel):
    """The fields that are read from config.json where transformers does not read it."""

    model_config = ConfigDict(extra="allow")

    architectures: tuple[str]
    hidden_size: PositiveInt
    num_hidden_layers: int
    vocab_size: PositiveInt
    type_vocab_size: PositiveInt
    max_position_embeddings: PositiveInt
    trained_length: PositiveInt | None = None
    id2label: dict[int, Any]
    problem_type: str | None = None

    @property
    def num_labels(self) -> int:
        return len(self.id2label)


@dataclass
class ExportedModel(Model):
    @cached_property
    def folder(self) -> Path:
        return export_folder(self.name)

    @cached_property
    def record(self) -> ExportRecord:
        return ExportRecord.load(self.folder)

    @cached_property
    def config(self) -> Any:
        path = self.folder / "config.json"
        try:
            config = GraphConfig.model_validate(read_settings(path))
        except ValidationError as error:
            raise damaged(path, f"has no usable `{error.errors()[0]['loc'][0]}`") from None
        fill_trained_length(config, self.folder)
        return config

    @property
    def architecture(self) -> str:
        return self.config.architectures[0]

    def fingerprint(self) -> str:
        return self.record.sha256

    def tokenizer(self) -> WordPieces:
        return read_tokenizer(self.folder, self.record.tokenizer, self.config.type_vocab_size)

    def network(self) -> Session:
        session = Session.of_export(self.folder, self.record)
        width, named = session.shapes.get("logits", [None])[-1], self.config.num_labels
        if self.architecture.endswith("Classification") and width != named:
            raise damaged(self.folder / "config.json", f"names {named:,} labels, but the graph has {width}")
        return session

    def runtime(self, precision: Precision = "auto") -> GraphRuntime:
        if precision != "auto":
            raise UserError("An exported model runs in the precision that it was exported in. Leave out --precision.")
        if int(os.environ.get("WORLD_SIZE", "1")) > 1:
            raise UserError("An exported model runs in one process, on all its cores. Start it without a launcher.")
        if self.record.mixes_rows:
            notice(
                f"{self.name} is an int8 export of an earlier release, which runs one text at a time so that none "
                "depends on another. Export the model again for a faster one."
            )
        return GraphRuntime.of(self.config, is_int8=self.record.precision == "int8", alone=self.record.mixes_rows)
