"""Join tokenised shards into a store: choose the held-out documents, and put documents of one script together."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby, pairwise
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hf_bert_repro.corpus.scripts import SCRIPTS
from hf_bert_repro.corpus.shards import DOCUMENT
from hf_bert_repro.corpus.store import COUNTS, DOCUMENTS, MARKS, OFFSET, TOKENS, Group, Mark, token_type
from hf_bert_repro.errors import UserError
from hf_bert_repro.recipe.corpus import CorpusSettings

LEAST_TOKENS = 128
_LEAST_HELD_OUT = 32
_BLOCK = 1 << 18  # tokens or documents in memory at once


@dataclass
class Assembly:
    """The facts about a store that `assemble` gathers while it writes the arrays."""

    groups: list[Group]
    digest: str
    counts: NDArray[np.int64]  # [held out or not, id]
    longest_document: int
    whole_documents_held_out: bool


class _Run(NamedTuple):
    """A run of neighbouring documents in one shard that go to the same group."""

    shard: Path
    group: tuple[bool, int]  # held out or not, script
    lengths: NDArray[np.int64]


class _Split:
    """The held-out split. It takes the documents with the lowest checksums, so that copies of a document fall on the
    same side.

    Where that cannot come near the size wanted (one book, or one document repeated), it takes the corpus's end.
    """

    def __init__(self, shards: Sequence[Path], settings: CorpusSettings) -> None:
        self.total = self.longest = 0
        for _, table in _tables(shards):
            self.total += int(table["length"].sum())
            self.longest = max(self.longest, int(table["length"].max()))
        if self.total < LEAST_TOKENS:
            raise UserError(
                f"The text is too short for sentence pairs: it has {self.total} tokens, and needs {LEAST_TOKENS} "
                "at the very least. Add text; a useful model needs millions of words."
            )
        self.wanted = max(min(round(settings.held_out * self.total), settings.held_out_tokens), _LEAST_HELD_OUT)
        lowest = np.empty(0, DOCUMENT)
        for _, table in _tables(shards):
            lowest = np.concatenate([lowest, table[self._is_small(table)]])
            lowest = lowest[np.argsort(lowest["key"], kind="stable")]
            lowest = lowest[: np.searchsorted(lowest["length"].cumsum(), self.wanted) + 1]
        self._threshold = int(lowest["key"].max(initial=0))
        held = sum(int(table["length"][self._is_held(table)].sum()) for _, table in _tables(shards))
        self.whole_documents = max(self.wanted / 2, _LEAST_HELD_OUT) <= held <= self.total / 3

    def apply(self, table: NDArray[np.void], position: int) -> tuple[NDArray[np.void], NDArray[np.bool_]]:
        """Return the documents that start at `position`, one perhaps cut in two, and which of them are held out."""
        if self.whole_documents:
            return table, self._is_held(table)
        cut = self.total - self.wanted - position
        ends = table["length"].cumsum()
        index = int(np.searchsorted(ends, cut))
        if index < len(table) and 2 <= (tail := ends[index] - cut) <= table["length"][index] - 2:
            table = np.insert(table, index, table[index])
            table["length"][index : index + 2] = table["length"][index] - tail, tail
        return table, table["length"].cumsum() > cut + 1

    def _is_small(self, table: NDArray[np.void]) -> NDArray[np.bool_]:
        return table["length"] <= 3 * self.wanted

    def _is_held(self, table: NDArray[np.void]) -> NDArray[np.bool_]:
        return self._is_small(table) & (table["key"] <= self._threshold)


def assemble(shards: Sequence[Path], folder: Path, settings: CorpusSettings, vocab_size: int) -> Assembly:
    """Write the store's arrays into `folder`. One pass measures the groups, and a second fills them."""
    split = _Split(shards, settings)
    documents: Counter[tuple[bool, int]] = Counter()
    tokens: Counter[tuple[bool, int]] = Counter()
    for run in _runs(shards, split):
        documents[run.group] += len(run.lengths)
        tokens[run.group] += int(run.lengths.sum())
    order = sorted(tokens)
    next_document = dict(zip(order, accumulate((documents[group] for group in order), initial=0), strict=False))
    next_token = dict(zip(order, accumulate((tokens[group] for group in order), initial=0), strict=False))

    dtype = token_type(vocab_size)
    counts = np.zeros((2, vocab_size), np.int64)
    digest = hashlib.sha256()
    with (
        (folder / TOKENS).open("wb") as token_file,
        (folder / MARKS).open("wb") as mark_file,
        (folder / DOCUMENTS).open("wb") as document_file,
    ):
        for shard, runs in groupby(_runs(shards, split), key=attrgetter("shard")):
            with (shard / TOKENS).open("rb") as shard_tokens, (shard / MARKS).open("rb") as shard_marks:
                for _, group, lengths in runs:
                    start, size = next_token[group], int(lengths.sum())
                    starts = (start + lengths.cumsum() - lengths).astype(OFFSET).tobytes()
                    document_file.seek(next_document[group] * OFFSET.itemsize)
                    document_file.write(starts)
                    digest.update(starts)
                    token_file.seek(start * dtype.itemsize)
                    mark_file.seek(start)
                    for done in range(0, size, _BLOCK):
                        ids = shard_tokens.read(min(_BLOCK, size - done) * dtype.itemsize)
                        marks = bytearray(shard_marks.read(min(_BLOCK, size - done)))
                        if not done:
                            marks[0] = Mark.DOCUMENT  # the split may have cut a document here
                        token_file.write(ids)
                        mark_file.write(marks)
                        digest.update(ids + marks)
                        np.add.at(counts[int(group[0])], np.frombuffer(ids, dtype), 1)
                    next_document[group] += len(lengths)
                    next_token[group] += size
        mark_file.seek(split.total)
        mark_file.write(bytes([Mark.DOCUMENT]))
        document_file.seek(documents.total() * OFFSET.itemsize)
        document_file.write(np.array(split.total, OFFSET).tobytes())
    (folder / COUNTS).write_bytes(counts[0].astype(OFFSET).tobytes())
    groups = [
        Group(held_out=group[0], script=SCRIPTS[group[1]], documents=documents[group], tokens=tokens[group])
        for group in order
    ]
    return Assembly(groups, digest.hexdigest(), counts, split.longest, split.whole_documents)


def _tables(shards: Sequence[Path]) -> Iterator[tuple[Path, NDArray[np.void]]]:
    for shard in shards:
        with (shard / DOCUMENTS).open("rb") as file:
            while block := file.read(_BLOCK * DOCUMENT.itemsize):
                yield shard, np.frombuffer(block, DOCUMENT)


def _runs(shards: Sequence[Path], split: _Split) -> Iterator[_Run]:
    position = 0
    for shard, whole in _tables(shards):
        table, held = split.apply(whole, position)
        position += int(table["length"].sum())
        changes = np.flatnonzero((held[1:] != held[:-1]) | (table["script"][1:] != table["script"][:-1])) + 1
        for first, stop in pairwise([0, *changes.tolist(), len(table)]):
            yield _Run(shard, (bool(held[first]), int(table["script"][first])), table["length"][first:stop])
