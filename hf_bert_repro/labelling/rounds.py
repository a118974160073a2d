"""Define what a round of labelling starts from and what it gives, for classes and tags alike."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from hf_bert_repro.inference.model import Model
from hf_bert_repro.inference.running import BATCH_SIZE, Inference, in_chunks
from hf_bert_repro.labelling.classes import Classes
from hf_bert_repro.labelling.trend import Mask
from hf_bert_repro.labelling.vectors import FrozenVectors
from hf_bert_repro.progress import progress_bar
from hf_bert_repro.tasks.examples import Example, Prediction

_CHUNK_CHARACTERS = 100_000
_ONE_RANDOM_IN = 8


@dataclass(frozen=True)
class Request:
    pool: Sequence[Any]  # the candidates, in the order in which random ones are drawn
    labelled: Sequence[Any]
    is_random: Mask  # for each labelled example, whether it was drawn at random
    classes: Classes | None  # as the user gave them
    model: Model | None
    vectors: FrozenVectors
    count: int
    seed: int

    @property
    def random_count(self) -> int:
        """Return how many of the pool's first rows the round takes, so that the score can be estimated."""
        return self.count // _ONE_RANDOM_IN


class Suggestion(NamedTuple):
    place: int  # in the pool
    label: Any = None  # a class, a list of classes, or a list of spans; None if nothing is known yet
    score: float | None = None


@dataclass(frozen=True)
class Advice:
    suggestions: list[Suggestion]
    names: Sequence[str]  # of the classes or the types of entity
    multi_label: bool = False
    by_word: bool = False  # whether each word has a tag of its own, as with parts of speech
    report: str = ""  # of the score and its trend
    summary: dict[str, Any] = field(default_factory=dict)


def predictions_of(model: Model, examples: Sequence[Example]) -> Iterator[Prediction]:
    runtime, done = model.runtime(), 0
    inference = Inference(runtime.place(model.network()), model.head(), runtime, BATCH_SIZE)
    with progress_bar("Predicting") as show:
        for chunk in in_chunks(examples, _CHUNK_CHARACTERS):
            inference.head.check(chunk[0])
            yield from inference.run(chunk)
            show((done := done + len(chunk)) / len(examples), "")
