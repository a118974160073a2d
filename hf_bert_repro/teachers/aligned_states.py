"""Give a student's tokens the states of a teacher that cuts text in another way, by the characters that they share."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, chain

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from hf_bert_repro.batch import Batch
from hf_bert_repro.devices.runtime import Runtime
from hf_bert_repro.objectives.teacher_features import TaughtRows
from hf_bert_repro.tasks.encoding.encoded import Encoded
from hf_bert_repro.tasks.encoding.vocabulary import Vocabulary
from hf_bert_repro.tasks.encoding.windows import pair_window, windows_needed
from hf_bert_repro.tokenization.borrowed_vocabulary import word_piece_ids
from hf_bert_repro.tokenization.detokenizing import detokenize
from hf_bert_repro.tokenization.tokenizer import CONTINUATION, WordPieces, pieces_by_id

_TOKENS_TO_READ = 768  # in one batch
_SPACES = ("▁", "Ġ")  # as pieces of their own, these are given the place of the character after them


def piece_embeddings(table: Tensor, teacher: Vocabulary, student: WordPieces) -> Tensor:
    """Return the teacher's [pieces, width] embedding of each of the student's pieces, or the mean of its spelling."""
    pieces, known = pieces_by_id(student.get_vocab()), word_piece_ids(teacher.tokenizer)
    spellings = {piece: [known[piece]] for piece in pieces if known.get(piece) is not None}
    others = [piece for piece in pieces if piece not in spellings]
    texts = [f" {piece}".removeprefix(f" {CONTINUATION}") for piece in others]
    for piece, encoding in zip(others, teacher.splitter.texts(texts), strict=True):
        spellings[piece] = encoding.ids or [teacher.unknown]
    bags = [spellings[piece] for piece in pieces]
    starts = torch.tensor([0, *accumulate(map(len, bags[:-1]))])
    return functional.embedding_bag(torch.tensor(list(chain(*bags))), table, starts, mode="mean")


@dataclass(frozen=True)
class _Row:
    """A student's row as the teacher reads it. Places count the teacher's tokens, with its control tokens."""

    windows: list[list[list[int]]]  # the ids of each segment of each window; nearly always there is one window
    places: list[list[int]]  # of each window's tokens
    shares: NDArray[np.float32]  # [student's tokens, places]; each row adds up to 1

    def states(self, by_window: Sequence[NDArray[np.float32]]) -> NDArray[np.float32]:
        """Return the [student's tokens, width] states. A place that is in several windows has their mean."""
        sums = np.zeros((self.shares.shape[1], by_window[0].shape[1]), np.float32)
        for places, states in zip(self.places, by_window, strict=True):
            sums[places] += states[: len(places)]
        sums /= np.bincount(np.concatenate(self.places))[:, None]
        return self.shares @ sums


@dataclass(frozen=True)
class AlignedStateReader:
    """A corpus keeps only the student's ids, so the teacher reads the text that those spell."""

    network: nn.Module
    teacher: Vocabulary
    length_limit: int  # the teacher's
    student: WordPieces
    runtime: Runtime
    precision: str
    embeddings: Tensor

    def __call__(self, rows: TaughtRows, chosen: range, max_length: int) -> list[NDArray[np.float32]]:
        batch = rows.unmasked(np.asarray(chosen))
        lengths = batch["attention_mask"].sum(1).tolist()
        read = [self._read(ids[:length]) for ids, length in zip(batch["input_ids"].tolist(), lengths, strict=True)]
        encoded = Encoded(self.teacher.template, self.length_limit)
        for number, row in enumerate(read):
            for segments in row.windows:
                encoded.add(number, segments)
        size = self.runtime.rows_at_once(encoded.lengths().mean(), _TOKENS_TO_READ)
        found = self.runtime.collect(self.network, self, encoded, batch_size=size, order=encoded.longest_first())
        owned = zip(read, encoded.rows_by_owner(), strict=True)
        return [row.states(found["states"][own.start : own.stop]) for row, own in owned]

    def outputs(self, model: nn.Module, batch: Batch) -> dict[str, Tensor]:
        return {"states": model(**batch).last_hidden_state}

    def _read(self, ids: list[int]) -> _Row:
        """Align a row of the form `[CLS] A [SEP]` or `[CLS] A [SEP] B [SEP]`."""
        template, pieces = self.teacher.template, self.student.convert_ids_to_tokens(ids)
        ends = [position for position, id in enumerate(ids) if id == self.student.sep_token_id]
        starts = [1, *(end + 1 for end in ends[:-1])]
        texts = [detokenize(pieces[start:end]) for start, end in zip(starts, ends, strict=True)]
        encodings = list(self.teacher.splitter.texts([text for text, _ in texts], offsets=True))
        tokens, _ = template.frame([encoding.ids for encoding in encodings])

        shares = np.zeros((len(ids), len(tokens)), np.float32)
        shares[0, 0], place = 1, 1
        sides: list[list[int]] = [[], []]  # the places of each segment's tokens
        for side, start, end, (_, spans), encoding in zip(sides, starts, ends, texts, encodings, strict=False):
            side += range(place, stop := place + len(encoding))
            overlaps = _overlaps(spans, encoding.offsets) * ~np.isin(encoding.tokens, _SPACES)
            shares[start:end, place:stop] = overlaps
            shares[end, stop] = 1  # [SEP] is the control token that follows the segment
            place = stop + len(template.middle)
        for position in np.flatnonzero(~shares.any(1)):  # the teacher's normaliser has dropped its characters
            shares[position] = shares[position - 1]

        room = self.length_limit - template.overhead(len(ends))
        count = windows_needed(len(sides[0]), len(sides[1]), room)
        windows = [pair_window(sides[0], sides[1], room, index, count)[: len(ends)] for index in range(count)]
        controls = set(range(len(tokens))).difference(*sides)
        return _Row(
            [[[tokens[place] for place in side] for side in window] for window in windows],
            [sorted(controls.union(*window)) for window in windows],
            shares / shares.sum(1, keepdims=True),
        )


def _overlaps(first: Sequence[tuple[int, int]], second: Sequence[tuple[int, int]]) -> NDArray[np.int64]:
    """Return how many characters each span of `first` shares with each of `second`."""
    rows, columns = np.array(first, np.int64).reshape(-1, 1, 2), np.array(second, np.int64).reshape(1, -1, 2)
    return (np.minimum(rows[..., 1], columns[..., 1]) - np.maximum(rows[..., 0], columns[..., 0])).clip(min=0)
