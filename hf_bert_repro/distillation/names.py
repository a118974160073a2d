"""Let the names of the classes and the unlabelled text label that text, by way of the frozen teacher's vectors."""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from hf_bert_repro.devices.runtime import Runtime
from hf_bert_repro.distillation.frozen import FrozenEncoder
from hf_bert_repro.labelling.classes import Classes
from hf_bert_repro.labelling.learner import MOST_POOL_ROWS, Fit, Learner
from hf_bert_repro.labelling.overview import class_shares, describe_unscored
from hf_bert_repro.tasks.data.splits import Split
from hf_bert_repro.tasks.examples import Example, Text

_ROWS_A_CLASS = 10  # a class with fewer labels is filled up with model-labelled rows
_WITH_NO_LABELS = 3000  # model-labelled rows that the teacher learns
_FEWEST_READ, _LONGEST_READ = 300, 256


def rough_tokens(examples: Sequence[Example]) -> np.ndarray:
    """Return about how many tokens each example has, up to the length at which it is cut."""
    return np.minimum([each.rough_tokens for each in examples], _LONGEST_READ)


def readable_count(pool: Sequence[Example], tokens: float) -> int:
    """Return how many of the first examples hold about so many tokens."""
    return max(_FEWEST_READ, int(np.searchsorted(rough_tokens(pool[:MOST_POOL_ROWS]).cumsum(), tokens)))


@dataclass
class NameModel:
    """A linear model of single texts with one class each. Every process calls every method."""

    classes: Classes
    frozen: FrozenEncoder
    pool: Sequence[Example]
    has_labels: bool  # if not, the rows of a training split are the names themselves
    _fits: dict[str, Fit] = field(default_factory=dict)

    def fit(self, train: Split | None) -> Fit:
        train = train if self.has_labels else None
        if (key := train.fingerprint() if train else "") not in self._fits:
            rows, texts = train.examples if train else [], list(map(Text, self.classes.texts()))
            numbers = np.array([self.classes.names.index(each.gold) for each in rows], int)
            vectors = self.frozen.vectors([*texts, *rows, *self.pool])
            names, labelled, pool = np.split(vectors, [len(texts), len(texts) + len(rows)])
            learner = Learner(len(self.classes.names), names if texts else None, labelled, numbers, pool)
            self._fits[key] = Runtime().on_main(learner.fit)
        return self._fits[key]

    def probabilities(self, train: Split | None, examples: Sequence[Example]) -> np.ndarray:
        """Return the [examples, classes] probabilities, from these labelled rows."""
        if not examples:
            return np.zeros((0, len(self.classes.names)), np.float32)
        return self.fit(train).classifier.probabilities(self.frozen.vectors(examples))

    def error(self, train: Split) -> float | None:
        """Return the cross-validated share of mistakes, if there are rows enough for one."""
        if (held_out := self.fit(train).held_out) is None:
            return None
        return float(np.mean(np.array(self.classes.names)[held_out.argmax(axis=1)] != np.array(train.golds)))

    def further_rows(self, train: Split) -> list[Example]:
        """Return model-labelled rows for the classes that have few labels, and the name of any that still has none.

        They are drawn from the surer half of a class's texts. With no labels at all, they are a fair sample.
        """
        names, shares = self.classes.names, self.probabilities(train, self.pool)
        guessed = [Text(each.text, label=names[row.argmax()]) for each, row in zip(self.pool, shares, strict=True)]
        if not self.has_labels:
            return list(guessed[:_WITH_NO_LABELS])
        counts, rows, draw = Counter(train.golds), list[Example](), random.Random(0)
        for number, (name, text) in enumerate(zip(names, self.classes.texts() or names, strict=True)):
            own = [guessed[row] for row in np.argsort(-shares[:, number], kind="stable") if guessed[row].label == name]
            surer = own[: (len(own) + 1) // 2]
            rows += draw.sample(surer, int(np.clip(_ROWS_A_CLASS - counts[name], 0, len(surer))))
            if counts[name] + len(surer) < _ROWS_A_CLASS:
                rows.append(Text(text, label=name))
        return rows

    def overview(self, probabilities: np.ndarray, files: tuple[str, str]) -> tuple[str, dict[str, float]]:
        """Return the report on a model that gives the pool these probabilities, and the share of each class."""
        names, texts = self.classes.names, [each.text for each in self.pool]
        report = describe_unscored(names, texts, probabilities, self.frozen.vectors(self.pool), *files)
        return report, {f"share/{name}": share for name, share in class_shares(names, probabilities).items()}


def with_classes(split: Split, classes: Classes) -> Split:
    """Return the split with these classes as its model's outputs, whether or not it has rows of each."""
    return replace(split, found=replace(split.found, label_order=list(classes.names)))
