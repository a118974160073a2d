"""Keep encoded examples unpadded, and pad them into batches. No other code pads a task's rows."""

from array import array
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hf_bert_repro.batch import IGNORED, Arrays, Batch, Indices
from hf_bert_repro.errors import UserError
from hf_bert_repro.tasks.encoding.windows import Window
from hf_bert_repro.tokenization.template import Template


class Encoded:
    """The model's rows. An example has several rows if it needs windows, and a row has a sequence for each choice.

    Pieces lie end to end in one array at four bytes each, so that hundreds of thousands of rows take little memory.
    """

    def __init__(self, template: Template, max_length: int, *, choices: bool = False) -> None:
        self._template = template
        self.max_length = max_length
        self._choices = choices
        self._most_choices = 1
        self._ids = array("i")
        self._sequence_bounds = array("q", [0])
        self._first_lengths = array("i")  # of each sequence's segment A, with its [CLS] and [SEP]
        self._row_bounds = array("q", [0])
        self._targets: dict[str, list[Any]] = defaultdict(list)
        self.owners = array("q")  # for each row, the example or passage that it came from
        self.windows: list[Window] = []  # for each row, where outputs are read piece by piece
        self.notes: list[Any] = []  # whatever else the head that made these rows needs in order to decode them
        self.truncated = 0
        self.left_out = 0

    def add(
        self, owner: int, *sequences: Sequence[Sequence[int]], window: Window | None = None, **targets: Any
    ) -> None:
        """Add a row. Each sequence is one segment or two, without special tokens."""
        for segments in sequences:
            ids, first_length = self._template.frame(segments)
            self._ids.extend(ids)
            self._first_lengths.append(first_length)
            self._sequence_bounds.append(len(self._ids))
        self._row_bounds.append(len(self._first_lengths))
        self._most_choices = max(self._most_choices, len(sequences))
        self.owners.append(owner)
        if window is not None:
            self.windows.append(window)
        for name, value in targets.items():
            self._targets[name].append(value)

    def add_texts(
        self, owners: Indices, ids: NDArray[np.intc], starts: Indices, lengths: Indices, **targets: list[Any]
    ) -> None:
        """Add a row for each stretch of `ids`, as `add` would for a sequence of one segment, but all at once."""
        sizes = lengths + 2
        ends = sizes.cumsum()
        places = np.arange(sizes.sum()) + np.repeat(starts - (ends - sizes) - 1, sizes)
        framed = np.append(ids, np.zeros(1, np.intc))[places]
        framed[ends - sizes], framed[ends - 1] = self._template.opening, self._template.closing
        self._row_bounds.frombytes((len(self._first_lengths) + np.arange(1, len(sizes) + 1)).tobytes())
        self._sequence_bounds.frombytes((len(self._ids) + ends).tobytes())
        self._ids.frombytes(framed.tobytes())
        self._first_lengths.frombytes(sizes.astype(np.intc).tobytes())
        self.owners.frombytes(owners.tobytes())
        for name, values in targets.items():
            self._targets[name] += values

    def __len__(self) -> int:
        return len(self.owners)

    def __getitem__(self, row: int) -> dict[str, Any]:
        row = range(len(self))[row]
        ids, types = [], []
        for sequence in range(self._row_bounds[row], self._row_bounds[row + 1]):
            start, stop = self._sequence_bounds[sequence : sequence + 2]
            first = self._first_lengths[sequence]
            ids.append(self._ids[start:stop].tolist())
            types.append([0] * first + [self._template.second_type] * (stop - start - first))
        inputs = {"input_ids": ids, "token_type_ids": types}
        targets = {name: values[row] for name, values in self._targets.items()}
        return (inputs if self._choices else {name: value[0] for name, value in inputs.items()}) | targets

    def lengths(self) -> Indices:
        """Return the number of tokens in each row."""
        bounds = np.asarray(self._sequence_bounds)[np.asarray(self._row_bounds)]
        return bounds[1:] - bounds[:-1]

    def longest_first(self) -> Indices:
        """Return an order that wastes little on padding, and meets the largest batch at once."""
        return (-self.lengths()).argsort(kind="stable")

    def widths(self) -> Indices:
        """Return the length of each row's longest sequence."""
        return np.maximum.reduceat(np.diff(self._sequence_bounds), np.asarray(self._row_bounds)[:-1])

    def share_of(self, piece: int) -> float:
        return float(np.count_nonzero(np.asarray(self._ids) == piece) / max(len(self._ids), 1))

    def rows_by_owner(self) -> list[range]:
        """Return each owner's rows. Owners are numbered from 0 and have at least one row, except in training."""
        bounds = accumulate(np.bincount(self.owners).tolist(), initial=0)
        return [range(start, stop) for start, stop in pairwise(bounds)]

    def arrays(self, rows: Indices, length: int) -> Arrays:
        """Return the inputs of a graph, padded to `length`."""
        if self._choices:
            return pad([self[row] for row in rows.tolist()], self._template.padding, length)
        bounds, columns = np.asarray(self._sequence_bounds), np.arange(length)
        places = bounds[rows, None] + columns  # [rows, length]
        real = places < bounds[rows + 1, None]
        is_second = real & (columns >= np.asarray(self._first_lengths)[rows, None])
        return {
            "input_ids": np.where(
                real, np.asarray(self._ids).take(places, mode="clip"), np.int64(self._template.padding)
            ),
            "token_type_ids": is_second * np.int64(self._template.second_type),
            "attention_mask": real.astype(np.int64),
        }

    def batch(self, rows: Indices, epochs: Indices, *, fixed_shape: bool) -> Batch:
        shape = {"length": self.max_length, "choices": self._most_choices} if fixed_shape else {}
        batch = collate([self[row] for row in rows.tolist()], self._template.padding, **shape)
        return {**batch, "token_count": int(batch["attention_mask"].sum())}


def collate(
    rows: Sequence[Mapping[str, Any]], pad_id: int, *, length: int | None = None, choices: int | None = None
) -> Batch:
    import torch

    return {name: torch.from_numpy(values) for name, values in pad(rows, pad_id, length, choices).items()}


def pad(
    rows: Sequence[Mapping[str, Any]], pad_id: int, length: int | None = None, choices: int | None = None
) -> Arrays:
    """Pad rows to `length`, or to the longest. A row with too few choices gets fillers that are a lone [CLS]."""
    ids, types = ([row[name] for row in rows] for name in ("input_ids", "token_type_ids"))
    shape = [len(rows), -1]
    if isinstance(ids[0][0], list):
        choices = choices or max(map(len, ids))
        ids = [sequence for row in ids for sequence in row + [row[0][:1]] * (choices - len(row))]
        types = [sequence for row in types for sequence in row + [[0]] * (choices - len(row))]
        shape.insert(1, choices)
    longest = max(map(len, ids))
    if length and longest > length:
        raise UserError(f"A row has {longest} tokens, but `length` is {length}. Make it the data's max_length.")
    length = length or longest
    arrays = {
        "input_ids": _fill(ids, length, pad_id).reshape(shape),
        "token_type_ids": _fill(types, length, 0).reshape(shape),
        "attention_mask": _fill([[1] * len(sequence) for sequence in ids], length, 0).reshape(shape),
    }
    for name in sorted(rows[0].keys() - arrays.keys()):
        values = [row[name] for row in rows]
        first = np.asarray(values[0])
        if first.dtype.kind == "f":
            arrays[name] = np.array(values, dtype=np.float32)
        else:  # a class, a position, or a class for each piece
            arrays[name] = _fill(values, length, IGNORED) if first.ndim else np.array(values, dtype=np.int64)
    return arrays


def _fill(sequences: Sequence[Sequence[int]], length: int, padding: int) -> NDArray[np.int64]:
    filled = np.empty((len(sequences), length), dtype=np.int64)
    filled.fill(padding)
    for number, sequence in enumerate(sequences):
        filled[number, : len(sequence)] = sequence
    return filled
