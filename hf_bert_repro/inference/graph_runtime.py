"""Run an ONNX graph over a task's rows, in batches that suit the processor's cache and change no result."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Self, TypeVar

import numpy as np

from hf_bert_repro.batch import Indices
from hf_bert_repro.checkpoint.export.session import Session
from hf_bert_repro.progress import progress_bar
from hf_bert_repro.tasks.encoding.decoder import Outputs
from hf_bert_repro.tasks.encoding.encoded import Encoded
from hf_bert_repro.tasks.encoding.head import Head

T = TypeVar("T")

# Larger batches fall out of the cache and hold more padding. A masked-LM graph also gives 120 kB for each token.
_TOKENS_A_THREAD, _MOST_TOKENS = 512, 2048
_LENGTH_STEP = 4


@dataclass(frozen=True)
class GraphRuntime:
    """The `Collector` for a graph, which has one process and uses NumPy's arrays. It goes by tokens, not by rows."""

    tokens_a_thread: int
    # Attention's sums round differently at each padded length, and int8 can turn that into a whole step. With this
    # setting a row is therefore padded to a length that follows from its own.
    own_lengths: bool = False
    is_main = True

    @classmethod
    def of(cls, config: Any, *, is_int8: bool = False, alone: bool = False) -> Self:
        """Return the runtime for a model. With `alone`, each row is a batch."""
        if alone:
            return cls(0)
        if config.num_hidden_layers == 1 and config.architectures[0] == "BertForSequenceClassification":
            return cls(_MOST_TOKENS)  # its matrices run once for each row, and in fp32
        return cls(_TOKENS_A_THREAD, own_lengths=is_int8)

    def on_main(self, work: Callable[[], T]) -> T:
        return work()

    def place(self, model: Session) -> Session:
        return model

    def collect(
        self, model: Session, head: Head, rows: Encoded, *, batch_size: int, order: Indices, description: str | None
    ) -> Outputs:
        """Return each output as one array or, if its shape varies, as a list with an array for each row."""
        found: dict[str, list[np.ndarray]] = {}
        visits, done = [], 0
        with progress_bar(description) as show:
            for part, length in self._batches(rows, min(self.tokens_a_thread * model.threads, _MOST_TOKENS)):
                batch = rows.arrays(part, length)
                for name, values in head.graph_outputs(batch, model(batch)).items():
                    found.setdefault(name, []).append(values)
                visits.append(part)
                done += len(part)
                show(done / len(rows), "")
        return {name: _in_order(blocks, np.concatenate(visits)) for name, blocks in found.items()}

    def _batches(self, rows: Encoded, tokens: int) -> Iterator[tuple[Indices, int]]:
        """Yield the rows of each batch with its length, the longest first."""
        if not len(rows):
            return
        widths = rows.widths()
        sequences = -(-rows.lengths() // widths)
        if self.own_lengths:
            widths = np.minimum(-(-widths // _LENGTH_STEP) * _LENGTH_STEP, np.maximum(widths, rows.max_length))
        order = (-widths).argsort(kind="stable")
        start, falling = 0, -widths[order]
        while start < len(order):
            length = int(-falling[start])
            stop = start + max(1, tokens // (length * int(sequences[order[start]])))
            if self.own_lengths:
                stop = min(stop, int(falling.searchsorted(-length, side="right")))
            yield order[start:stop], length
            start = stop


def _in_order(blocks: list[np.ndarray], visits: Indices) -> Any:
    places = np.empty_like(visits)
    places[visits] = np.arange(len(visits))
    if all(block.ndim <= 2 and block.shape[1:] == blocks[0].shape[1:] for block in blocks):
        return np.concatenate(blocks)[places]
    values = [value for block in blocks for value in block]
    return [values[place] for place in places.tolist()]
