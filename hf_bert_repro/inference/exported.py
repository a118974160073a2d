"""Open the folder that `export` writes as a model to run. Nothing here imports torch or transformers."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, PositiveInt, ValidationError

from hf_bert_repro.batch import Indices
from hf_bert_repro.checkpoint.export.record import ExportRecord, damaged
from hf_bert_repro.checkpoint.export.session import Session
from hf_bert_repro.checkpoint.export.tokenizer import read_tokenizer
from hf_bert_repro.checkpoint.trained_length import fill_trained_length
from hf_bert_repro.errors import UserError
from hf_bert_repro.inference.model import Model
from hf_bert_repro.locate import GRAPH_FILE, export_folder, read_settings
from hf_bert_repro.progress import progress_bar
from hf_bert_repro.recipe.training import Precision
from hf_bert_repro.tasks.encoding.encoded import Encoded
from hf_bert_repro.tasks.encoding.head import Head
from hf_bert_repro.tokenization.tokenizer import WordPieces

T = TypeVar("T")


class _Config(BaseModel):
    """The fields that are read from an export's config.json."""

    model_config = ConfigDict(extra="allow")

    architectures: tuple[str]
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
            config = _Config.model_validate(read_settings(path))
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
        session = Session(self.folder / GRAPH_FILE, self.record.sha256)
        width, named = session.shapes.get("logits", [None])[-1], self.config.num_labels
        if self.architecture.endswith("Classification") and width != named:
            raise damaged(self.folder / "config.json", f"names {named:,} labels, but the graph has {width}")
        return session

    def runtime(self, precision: Precision = "auto") -> "GraphRuntime":
        if precision != "auto":
            raise UserError("An exported model runs in the precision that it was exported in. Leave out --precision.")
        if int(os.environ.get("WORLD_SIZE", "1")) > 1:
            raise UserError("An exported model runs in one process, on all its cores. Start it without a launcher.")
        return GraphRuntime()


class GraphRuntime:
    """The `Collector` for an export, which has one process and uses NumPy's arrays."""

    is_main = True

    def on_main(self, work: Callable[[], T]) -> T:
        return work()

    def place(self, model: Session) -> Session:
        return model

    def collect(
        self, model: Session, head: Head, rows: Encoded, *, batch_size: int, order: Indices, description: str | None
    ) -> dict[str, list[Any]]:
        visits, done = order.tolist(), 0
        found: dict[str, list[Any]] = {}
        with progress_bar(description) as show:
            while done < len(visits):
                size = max(1, min(batch_size, model.tokens_at_once // rows.tokens_in(visits[done])))  # the longest
                batch = rows.arrays(part := visits[done : done + size])
                for name, values in head.graph_outputs(batch, model(batch)).items():
                    places = found.get(name) or found.setdefault(name, [None] * len(visits))
                    for number, row in enumerate(part):
                        places[row] = values[number]
                done += len(part)
                show(done / len(visits), "")
        return found
