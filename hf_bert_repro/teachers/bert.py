"""Use a BERT as a teacher."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from hf_bert_repro.batch import Batch, Indices
from hf_bert_repro.corpus.store import CorpusStore
from hf_bert_repro.devices.int8 import quantise
from hf_bert_repro.devices.runtime import Runtime
from hf_bert_repro.errors import UserError
from hf_bert_repro.inference.running import BATCH_SIZE
from hf_bert_repro.model import BertModel
from hf_bert_repro.model.bert_repro_configuration import Variant
from hf_bert_repro.objectives.teacher_features import TaughtRows
from hf_bert_repro.recipe.pretrain import TeacherSettings
from hf_bert_repro.tasks.encoding.distillation_targets import DistillationTargets, SoftLabel
from hf_bert_repro.tasks.encoding.head import inputs
from hf_bert_repro.tasks.examples import Example
from hf_bert_repro.teachers.stored import StoredTeacher, runs_in_int8
from hf_bert_repro.teachers.teacher import Labeller, StateReader, TeacherShape
from hf_bert_repro.tokenization.borrowed_vocabulary import word_piece_ids
from hf_bert_repro.tokenization.encoder import Splitter
from hf_bert_repro.tokenization.tokenizer import CONTINUATION, is_wordpiece, pieces_by_id

_TOKENS_TO_READ = 1024  # in one batch on a CPU
_TOKENS_TO_LABEL = 640  # in one batch on a CPU, where a layer's activations then stay in the cache


@dataclass(frozen=True)
class BertTeacher(StoredTeacher):
    @property
    def shape(self) -> TeacherShape:
        config = self.model.config
        return super().shape._replace(reads_pairs=config.type_vocab_size > 1, is_plain=not Variant.of(config))

    def labeller(self, targets: DistillationTargets, runtime: Runtime) -> Labeller:
        network = self.model.network()
        if runs_in_int8(runtime):
            quantise(network.bert.encoder)
        return BertLabeller(network, targets, runtime)

    def state_reader(self, store: CorpusStore, layer: int, settings: TeacherSettings, runtime: Runtime) -> StateReader:
        """Return a reader whose network ends at `layer`, and has its embeddings under the student's ids."""
        network = self.model.network(BertModel).requires_grad_(False).eval()
        del network.encoder.layer[layer:]
        network.pooler = None
        table = network.get_input_embeddings().weight
        rows = torch.stack([table[pieces].mean(0) for pieces in self._spellings(store)])  # [pieces, width]
        network.set_input_embeddings(nn.Embedding.from_pretrained(rows))
        if in_int8 := settings.int8 and runs_in_int8(runtime):
            quantise(network.encoder)
        return _StateReader(network, runtime, "int8" if in_int8 else runtime.precision, rows)

    def _spellings(self, store: CorpusStore) -> list[list[int]]:
        """Return the teacher's ids for each of the student's: one, or for an added word those that spelt it before."""
        own = self.tokenizer()
        known = {"": 0} | own.get_vocab() | word_piece_ids(own)  # a vocabulary may skip ids
        pieces = pieces_by_id(store.tokenizer.get_vocab())
        spellings = [store.added_words.get(index, [index]) for index in range(len(pieces))]
        ids = {piece: [id] for piece, id in known.items()}
        if not is_wordpiece(own):  # it may read a character by folding it into others
            letters = [piece for piece in pieces if piece not in ids and len(piece.removeprefix(CONTINUATION)) == 1]
            spelt = zip(letters, Splitter(own).texts([piece[-1] for piece in letters]), strict=True)
            ids |= {piece: encoding.ids for piece, encoding in spelt if encoding.ids}
        if foreign := [pieces[part] for parts in spellings for part in parts if pieces[part] not in ids]:
            raise UserError(
                f"The student's vocabulary has {len(foreign):,} pieces that {self.name} lacks, such as "
                f"{foreign[0]!r}. Give the corpus as text, with no --tokenizer or --from, to use the teacher's."
            )
        return [[id for part in parts for id in ids[pieces[part]]] for parts in spellings]


@dataclass(frozen=True)
class BertLabeller:
    """It labels with a network that is called as BERT is."""

    network: nn.Module
    targets: DistillationTargets
    runtime: Runtime

    def __call__(self, examples: Sequence[Example]) -> tuple[list[SoftLabel], NDArray[np.float16]]:
        rows = self.targets.head.encode(examples)
        size = self.runtime.rows_at_once(rows.lengths().mean(), _TOKENS_TO_LABEL)
        if self.runtime.device.type in ("cpu", "xla"):
            size = min(size, BATCH_SIZE)
        found = self.runtime.collect(self.network, self, rows, batch_size=size, order=rows.longest_first())
        vectors = np.array([found["vectors"][own.start] for own in rows.rows_by_owner()], np.float16)
        return self.targets.soft_labels(examples, rows, found), vectors

    def outputs(self, model: nn.Module, batch: Batch) -> dict[str, Tensor]:
        result, real = model(**inputs(batch), output_hidden_states=True), batch["attention_mask"][..., None]
        means = (result.hidden_states[-1] * real).sum(1) / real.sum(1)  # [batch, width]
        return {name: getattr(result, name).float() for name in self.targets.head.output_names} | {"vectors": means}


@dataclass(frozen=True)
class _StateReader:
    network: nn.Module
    runtime: Runtime
    precision: str
    embeddings: Tensor

    def __call__(self, rows: TaughtRows, chosen: range, max_length: int) -> list[NDArray[np.float32]]:
        unmasked, size = _UnmaskedRows(rows, chosen), self.runtime.rows_at_once(max_length, _TOKENS_TO_READ)
        found = self.runtime.collect(self.network, self, unmasked, batch_size=size)
        return [states[:length] for states, length in zip(found["states"], found["length"], strict=True)]

    def outputs(self, model: nn.Module, batch: Batch) -> dict[str, Tensor]:
        return {"states": model(**batch).last_hidden_state, "length": batch["attention_mask"].sum(1)}


@dataclass(frozen=True)
class _UnmaskedRows:
    rows: TaughtRows
    chosen: range

    def __len__(self) -> int:
        return len(self.chosen)

    def batch(self, rows: Indices, epochs: Indices, *, fixed_shape: bool) -> Batch:
        return self.rows.unmasked(rows + self.chosen.start, fixed_shape=fixed_shape)
