"""The frozen baseline is a linear model on the mean vectors of the teacher, before any tuning."""

import random
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np
from torch import Tensor, nn

from hf_bert_repro.batch import Batch
from hf_bert_repro.devices.runtime import Runtime
from hf_bert_repro.finetuning.validation import validation_rows
from hf_bert_repro.inference.running import BATCH_SIZE
from hf_bert_repro.inference.stored import StoredModel
from hf_bert_repro.inference.trained_rows import TrainedRows
from hf_bert_repro.model import BertModel
from hf_bert_repro.tasks.data.splits import Split
from hf_bert_repro.tasks.encoding.head import Head, inputs
from hf_bert_repro.tasks.examples import Example, Prediction, Text
from hf_bert_repro.tasks.metrics.baselines import score_baseline
from hf_bert_repro.tasks.training_data import TrainingData

FROZEN = "frozen"
_C = 100  # the inverse of the penalty, for vectors of unit length


class FrozenEncoder:
    """It reads each example once. Every process calls every method."""

    def __init__(self, model: StoredModel, head: Head, runtime: Runtime, first: Sequence[Example] = ()) -> None:
        """The `first` examples are read before any others, so that their rounding is the same in a resumed run."""
        self._model, self._head, self._runtime, self._first = model, head, runtime, first
        self._vectors: dict[object, np.ndarray] = {}

    @cached_property
    def _network(self) -> nn.Module:
        return self._model.network(BertModel)

    def vectors(self, examples: Sequence[Example]) -> np.ndarray:
        """Return the [examples, width] means of the last layer, at unit length. A long text is cut."""
        self._read(self._first)
        self._read(examples)
        return np.array([self._vectors[each.content] for each in examples], np.float32)

    def _read(self, examples: Sequence[Example]) -> None:
        if new := list({each.content: each for each in examples if each.content not in self._vectors}.values()):
            rows = self._head.encode([Text(each.text, each.text_pair) for each in new], truncate=True)
            found = self._runtime.collect(
                self._network, _Mean(), rows, batch_size=BATCH_SIZE, order=rows.longest_first()
            )
            self._vectors.update(zip((each.content for each in new), found["vectors"], strict=True))

    def scores(self, data: TrainingData, seen: TrainedRows, most_learnt: int) -> dict[str, float]:
        """Return the baseline's metrics on the data's validation rows. It learns from at most so many examples."""
        labelled = (data.whole or data.train).examples
        learnt = set(map(id, random.Random(0).sample(labelled, min(most_learnt, len(labelled)))))
        scored = [rows.split for rows in validation_rows(data, seen)]
        self.vectors(
            [each for each in labelled if id(each) in learnt] + [e for s in data.validation for e in s.examples]
        )

        def predict(train: Split, examples: Sequence[Example]) -> list[Prediction]:
            known = [each for each in train.examples if id(each) in learnt] or train.examples[:1]
            return _linear(self.vectors(known), [each.gold for each in known], self.vectors(examples))

        scores = score_baseline(predict, data.train, scored, data.pooled_folds)
        return {f"baseline/{FROZEN}/{name}": value for name, value in scores.items()}


@dataclass(frozen=True)
class _Mean:
    def outputs(self, model: nn.Module, batch: Batch) -> dict[str, Tensor]:
        sums = (model(**inputs(batch)).last_hidden_state.float() * batch["attention_mask"][..., None]).sum(1)
        return {"vectors": nn.functional.normalize(sums, dim=1)}


def _linear(known: np.ndarray, golds: list, asked: np.ndarray) -> list[Prediction]:
    from sklearn.dummy import DummyClassifier
    from sklearn.linear_model import LogisticRegression, RidgeCV
    from sklearn.multiclass import OneVsRestClassifier
    from sklearn.preprocessing import MultiLabelBinarizer

    if not isinstance(golds[0], str | tuple):
        ridge = RidgeCV(np.logspace(-2, 1, 4)).fit(known, golds) if len(golds) > 1 else None
        return [{"value": value} for value in (ridge.predict(asked).tolist() if ridge else golds * len(asked))]
    probe = LogisticRegression(C=_C, max_iter=200) if len(set(golds)) > 1 else DummyClassifier()
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # about iterations and rare classes
        if isinstance(golds[0], str):
            return [{"label": label} for label in probe.fit(known, golds).predict(asked).tolist()]
        names = MultiLabelBinarizer().fit(golds)
        if len(names.classes_) < 2:
            return [{"labels": list(names.classes_)}] * len(asked)
        shares = OneVsRestClassifier(probe).fit(known, names.transform(golds)).predict_proba(asked)
    least = np.minimum(0.5, shares.max(axis=1, keepdims=True)) if all(golds) else 0.5
    return [{"labels": list(compress(names.classes_, row))} for row in shares >= least]
