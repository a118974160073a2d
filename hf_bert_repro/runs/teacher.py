"""A model whose features a student learns: whether it can serve, and how it reads the student's rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from hf_bert_repro.batch import Batch, Indices
from hf_bert_repro.console import warn
from hf_bert_repro.corpus.borrowed_vocabulary import word_piece_ids
from hf_bert_repro.corpus.store import CorpusStore, Mark
from hf_bert_repro.corpus.tokenizer import pieces_by_id
from hf_bert_repro.errors import UserError
from hf_bert_repro.model import BertModel
from hf_bert_repro.model.bert_repro_configuration import Variant
from hf_bert_repro.objectives.teacher_features import TaughtRows
from hf_bert_repro.recipe.pretrain import PretrainRecipe, TeacherSettings
from hf_bert_repro.runs.stored import StoredModel
from hf_bert_repro.training.int8 import has_fast_int8, quantise
from hf_bert_repro.training.runtime import Runtime

_MOST_UNKNOWN = 0.1  # of the corpus's tokens
_MOST_PIECES_A_WORD = 3.0  # English has about 1.3 in its own vocabulary, and a script that is only spelt has over 4
_TOKENS_AT_ONCE = 1024
_ADVICE = "Choose a teacher that knows its language, such as google-bert/bert-base-multilingual-cased."


def check_teacher(teacher: StoredModel, recipe: PretrainRecipe) -> None:
    """What can be told from the two configurations."""
    config, asked, width = teacher.config, recipe.teacher or TeacherSettings(), recipe.model.hidden_size
    problems = {
        "it is one of the paper's ablations, not plain BERT. Choose another": bool(Variant.of(config)),
        f"its width of {config.hidden_size} is below the student's {width}. "
        "Choose a wider teacher or a smaller --recipe": config.hidden_size < width,
        f"it reads {config.max_position_embeddings} tokens at most. Lower --max-length to that": (
            config.max_position_embeddings < recipe.training.max_length
        ),
        f"it has {config.num_hidden_layers} layers. Lower teacher.layer": (asked.layer or 1) > config.num_hidden_layers,
        f"its width of {config.hidden_size} is below teacher.components. Lower that": (
            (asked.components or 1) > config.hidden_size
        ),
        "it has one segment type, so it cannot read pairs. Pass --set objective.next_sentence=false": (
            config.type_vocab_size < 2 and recipe.objective.next_sentence
        ),
    }
    for problem, found in problems.items():
        if found:
            raise UserError(f"{teacher.name} cannot teach this model: {problem}.")


def check_coverage(teacher: StoredModel, store: CorpusStore) -> None:
    if (unknown := store.summary()["unk_rate"]) > _MOST_UNKNOWN:
        raise UserError(f"The vocabulary of {teacher.name} lacks {unknown:.0%} of the corpus's tokens. {_ADVICE}")
    sample = store.marks[: -1 : max(1, len(store.marks) // 100_000)]
    if (pieces := len(sample) / max(1, int((sample >= Mark.WORD).sum()))) > _MOST_PIECES_A_WORD:
        warn(f"{teacher.name} needs {pieces:.1f} pieces for a word of this corpus, so it can teach little. {_ADVICE}")


@dataclass
class Teacher:
    """The teacher up to the layer that is learnt, with its embeddings under the student's ids."""

    stored: StoredModel
    store: CorpusStore
    settings: TeacherSettings
    runtime: Runtime

    @property
    def layer(self) -> int:
        """The last layers are given over to the teacher's own objective, and cost as much as any."""
        return self.settings.layer or -(-2 * self.stored.config.num_hidden_layers // 3)

    @cached_property
    def in_int8(self) -> bool:
        return self.settings.int8 and self.runtime.precision == "fp32" and has_fast_int8(self.runtime.device)

    @cached_property
    def network(self) -> Any:
        network = self.stored.network(BertModel).requires_grad_(False)
        del network.encoder.layer[self.layer :]
        network.pooler = None
        table = network.get_input_embeddings().weight
        rows = torch.stack([table[pieces].mean(0) for pieces in self._spellings()])
        network.set_input_embeddings(nn.Embedding.from_pretrained(rows))
        if self.in_int8:
            quantise(network.encoder)
        return network

    def read(self, rows: TaughtRows, chosen: range, max_length: int) -> list[NDArray[np.float32]]:
        """The [length, width] features of each chosen row. The processes share the work."""
        reading, size = _Reading(rows, chosen), max(1, _TOKENS_AT_ONCE // max_length)
        found = self.runtime.collect(self.network, reading, reading, batch_size=size)
        return [states[:length] for states, length in zip(found["states"], found["length"], strict=True)]

    def _spellings(self) -> list[list[int]]:
        """For each of the student's ids, the teacher's: one, or for an added word those that spelt it before."""
        own = self.stored.tokenizer()
        known = {"": 0} | own.get_vocab() | word_piece_ids(own)  # a vocabulary may skip ids
        pieces = pieces_by_id(self.store.tokenizer.get_vocab())
        spellings = [self.store.added_words.get(index, [index]) for index in range(len(pieces))]
        if foreign := [pieces[part] for parts in spellings for part in parts if pieces[part] not in known]:
            raise UserError(
                f"The student's vocabulary has {len(foreign):,} pieces that {self.stored.name} lacks, such as "
                f"{foreign[0]!r}. Give the corpus as text, with no --tokenizer or --from, to use the teacher's."
            )
        return [[known[pieces[part]] for part in parts] for parts in spellings]


@dataclass
class _Reading:
    """Both the examples and the readout of `Runtime.collect`."""

    rows: TaughtRows
    chosen: range

    def __len__(self) -> int:
        return len(self.chosen)

    def batch(self, rows: Indices, epochs: Indices, *, fixed_shape: bool) -> Batch:
        return self.rows.unmasked(rows + self.chosen.start, fixed_shape=fixed_shape)

    def outputs(self, model: nn.Module, batch: Batch) -> dict[str, Tensor]:
        return {"states": model(**batch).last_hidden_state, "length": batch["attention_mask"].sum(1)}
