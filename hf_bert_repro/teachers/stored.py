"""What the teachers of all architectures have in common."""

from dataclasses import dataclass

from torch import Tensor

from hf_bert_repro.devices.int8 import has_fast_int8
from hf_bert_repro.devices.runtime import Runtime
from hf_bert_repro.inference.stored import StoredModel
from hf_bert_repro.inference.trained_rows import TrainedRows
from hf_bert_repro.locate import StrPath
from hf_bert_repro.model import BertModel
from hf_bert_repro.tasks.catalogue import Task
from hf_bert_repro.tasks.encoding.head import Head
from hf_bert_repro.teachers.teacher import TeacherShape
from hf_bert_repro.tokenization.tokenizer import WordPieces


@dataclass(frozen=True)
class StoredTeacher:
    """The part of a `Teacher` that its model answers directly."""

    model: StoredModel

    @property
    def name(self) -> StrPath:
        return self.model.name

    @property
    def shape(self) -> TeacherShape:
        config = self.model.config
        return TeacherShape(
            width=config.hidden_size,
            layers=config.num_hidden_layers,
            max_length=config.max_position_embeddings,
            reads_pairs=True,
            is_plain=True,
        )

    @property
    def task(self) -> Task | None:
        return self.model.task

    def fingerprint(self) -> str:
        return self.model.fingerprint()

    def inputs(self) -> dict[str, str]:
        return self.model.inputs("teacher")

    def trained_rows(self) -> TrainedRows | None:
        return self.model.trained_rows()

    def tokenizer(self) -> WordPieces:
        return self.model.tokenizer()

    def embeddings(self) -> Tensor:
        return self.model.network(BertModel).get_input_embeddings().weight.detach()

    def head(self) -> Head:
        return self.model.head()


def runs_in_int8(runtime: Runtime) -> bool:
    return runtime.precision == "fp32" and has_fast_int8(runtime.device)
