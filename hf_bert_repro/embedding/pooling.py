"""Turn hidden states into vectors, as in the paper's feature-based approach (section 5.3)."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
import regex

from hf_bert_repro.batch import Arrays, Batch
from hf_bert_repro.checkpoint.export.record import SentenceRecord
from hf_bert_repro.checkpoint.sentence_encoder import Role, SentenceEncoder, SentenceInput
from hf_bert_repro.errors import UserError
from hf_bert_repro.tasks.encoding.decoder import Outputs, stitch
from hf_bert_repro.tasks.encoding.encoded import Encoded
from hf_bert_repro.tasks.encoding.head import Head, Network, Tensor, inputs
from hf_bert_repro.tasks.examples import Example, Prediction
from hf_bert_repro.tasks.words import word_spans

Pooling = Literal["mean", "cls", "word", "piece"]
Combine = Literal["concat", "sum", "mean"]

BY_TOKEN = ("word", "piece")  # the poolings that give a text several vectors

_LONGEST_PART = 50_000  # characters
# Best first. Each finds the last place of its kind, which no word reaches across.
_CUTS = (regex.compile(r"(?r)\s"), regex.compile(r"(?r)[\p{P}\p{Han}]"))


@dataclass(slots=True)
class Part(Example):
    """A text or, so that memory does not grow with its length, a stretch of a very long one."""

    text: str
    start: int = 0  # in the whole text
    split_words: list[str] | None = None
    id: str | None = None
    passage: dict[str, str | int | None] | None = None  # for a passage: its place, and its text without the title


def parts_of(example: Example) -> Iterator[Part]:
    if example.text_pair is not None:
        raise UserError("embed takes single texts, not pairs. Name the column or columns to read with --text-column.")
    if (words := example.words()) is not None:
        yield Part(" ".join(words), 0, words, example.id)
        return
    text, start = example.text, 0
    while len(text) > (limit := start + _LONGEST_PART):
        found = (cut.search(text, limit - _LONGEST_PART // 2, limit) for cut in _CUTS)
        stop = next((match.start() for match in found if match), limit)
        yield Part(text[start:stop], start, id=example.id)
        start = stop
    yield Part(text[start:], start, id=example.id)


@dataclass(frozen=True, kw_only=True)
class FeatureHead(Head):
    """A head that gives each `Part` its `vectors`: one for each of its `tokens`, or one with its `weight` in the text.

    Only real pieces are read, so a text has the same vectors in any batch.
    """

    model_class = "BertModel"

    layers: tuple[int, ...] = (-1,)
    combine: Combine = "concat"
    pooling: Pooling = "mean"

    @property
    def by_token(self) -> bool:
        return self.pooling in BY_TOKEN

    def identity(self) -> dict[str, Any]:
        """Return what the vectors depend on, beside the model and its tokenizer."""
        return {"layers": list(self.layers), "how": [self.combine, self.pooling, self.settings.max_length]}

    @property
    def prompt(self) -> str:
        return ""

    def for_role(self, role: Role) -> Self:
        """Return the head for queries or for documents. Only a sentence encoder tells them apart."""
        return self

    def width(self, hidden_size: int) -> int:
        return hidden_size * (len(self.layers) if self.combine == "concat" else 1)

    def encode(self, examples: Sequence[Part], *, training: bool = False, truncate: bool = False) -> Encoded:
        encoded = self._new_rows()
        for number, part in enumerate(examples):
            ids, spans = self._pieces(part)
            encoded.notes.append((spans, ids))
            self._add_passage(encoded, number, ids)
        return encoded

    def outputs(self, model: Network, batch: Batch) -> dict[str, Tensor]:
        import torch

        if self.layers == (-1,):  # the other layers' states need not be kept
            return {"states": model(**inputs(batch)).last_hidden_state.float()}
        states = model(**inputs(batch), output_hidden_states=True).hidden_states
        chosen = [states[layer].float() for layer in self.layers]  # each [batch, length, width]
        if self.combine == "concat":
            return {"states": torch.cat(chosen, dim=-1)}
        return {"states": torch.stack(chosen).sum(0) / (len(chosen) if self.combine == "mean" else 1)}

    def graph_outputs(self, batch: Arrays, outputs: Arrays) -> Arrays:
        return {"states": outputs["last_hidden_state"]}

    def decode(self, examples: Sequence[Part], encoded: Encoded, outputs: Outputs) -> list[Prediction]:
        states = outputs["states"]
        features: list[Prediction] = []
        for part, (spans, ids), rows in zip(examples, encoded.notes, encoded.rows_by_owner(), strict=True):
            if self.pooling == "cls":
                features.append({"vectors": np.mean([states[row][:1] for row in rows], axis=0), "weight": len(rows)})
            elif self.pooling == "mean":  # with [CLS] and [SEP], as sentence-transformers takes it
                last = encoded.windows[rows[-1]]
                ends = states[rows[0]][0] + states[rows[-1]][1 + last.stop - last.start]
                total = stitch(encoded, rows, states).sum(axis=0, keepdims=True) + ends
                features.append({"vectors": total / (len(ids) + 2), "weight": len(ids) + 2})
            else:
                words = [part.text[start:end] for start, end in spans.values()]
                features.append(
                    {
                        "tokens": words if self.pooling == "word" else self.tokenizer.convert_ids_to_tokens(ids),
                        "offsets": [[part.start + start, part.start + end] for start, end in spans.values()],
                        "vectors": stitch(encoded, rows, states)[list(spans)],
                    }
                )
        return features

    def _pieces(self, part: Part) -> tuple[list[int], dict[int, tuple[int, int]]]:
        """Return the ids, and the place in the text of each piece that gives a vector."""
        if part.split_words is not None and self.pooling == "word":
            ids: list[int] = []
            spans, start = {}, 0
            for word, encoding in zip(part.split_words, self._tokenise(part.split_words), strict=True):
                spans[len(ids)] = start, start + len(word)
                ids += encoding.ids or [self.vocabulary.unknown]
                start += len(word) + 1
            return ids, spans
        encoding = next(self._tokenise([part.text], offsets=True))
        spans = word_spans(part.text, encoding) if self.pooling == "word" else dict(enumerate(encoding.offsets))
        return encoding.ids, spans


@dataclass(frozen=True, kw_only=True)
class SentenceHead(FeatureHead):
    """A head for a sentence encoder. Like sentence-transformers, it reads a text only as far as one window goes."""

    reading: SentenceInput
    role: Role | None = None  # of the texts, if `reading` has that role's prompt

    def identity(self) -> dict[str, Any]:
        return super().identity() | ({"prompt": self.reading.prompt} if self.role else {})

    @property
    def prompt(self) -> str:
        return self.reading.prompt

    @abstractmethod
    def vector(self, output: np.ndarray, length: int) -> np.ndarray:
        """Return the vector of a row of `length` tokens from the network's output for it."""

    def encode(self, examples: Sequence[Part], *, training: bool = False, truncate: bool = False) -> Encoded:
        encoded, room = self._new_rows(), self.settings.max_length - 2
        texts = [self.reading.prepare("" if part.start else part.text) for part in examples]
        for number, ids in enumerate(each.ids for each in self._tokenise(texts)):
            encoded.notes.append((min(len(ids), room) + 2, len(ids) > room))
            encoded.add(number, [ids[:room]])
        return encoded

    def decode(self, examples: Sequence[Part], encoded: Encoded, outputs: Outputs) -> list[Prediction]:
        return [
            {"vectors": self.vector(output, length)[None], "weight": 0 if part.start else 1, "truncated": truncated}
            for part, (length, truncated), output in zip(examples, encoded.notes, outputs["states"], strict=True)
        ]


@dataclass(frozen=True, kw_only=True)
class StoredSentenceHead(SentenceHead):
    """A head that pools a checkpoint's hidden states in the way that its folder states."""

    stated: SentenceEncoder

    def identity(self) -> dict[str, Any]:
        return super().identity() | {"stated": self.stated.fingerprint}

    def for_role(self, role: Role) -> Self:
        stated = self.stated.for_role(role, self.tokenizer)
        return replace(self, stated=stated, reading=stated.input, role=role)

    def width(self, hidden_size: int) -> int:
        return self.stated.width(hidden_size)

    def vector(self, output: np.ndarray, length: int) -> np.ndarray:
        return self.stated.vector(output[:length])


@dataclass(frozen=True, kw_only=True)
class ExportedSentenceHead(SentenceHead):
    """A head that takes the vectors from an export's graph, which does the pooling itself."""

    record: SentenceRecord

    def identity(self) -> dict[str, Any]:
        record = self.record.model_dump(exclude={"input": {"prompts", "pools_prompt"}})  # no vector depends on those
        return super().identity() | {"stated": record}

    def for_role(self, role: Role) -> Self:
        reading = self.record.input.for_role(role)
        if not reading.pools_prompt and reading.prompt != self.record.input.prompt:
            raise UserError(
                f"This export's pooling leaves out its default prompt, so it cannot take the {role} prompt. "
                "Name the model that it came from."
            )
        return replace(self, reading=reading, role=role)

    def width(self, hidden_size: int) -> int:
        return self.record.width

    def graph_outputs(self, batch: Arrays, outputs: Arrays) -> Arrays:
        return {"states": outputs["sentence_embedding"]}

    def vector(self, output: np.ndarray, length: int) -> np.ndarray:
        return output
