"""A SetFit model as a teacher: a sentence encoder under a scikit-learn classifier, which is stored as a pickle."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import joblib
import numpy as np
from numpy.typing import NDArray
from sklearn.preprocessing import normalize
from torch import Tensor, nn

from hf_bert_repro.batch import Batch
from hf_bert_repro.checkpoint.sentence_encoder import SentenceEncoder, load_sentence_encoder
from hf_bert_repro.corpus.store import CorpusStore
from hf_bert_repro.devices.runtime import Runtime
from hf_bert_repro.errors import UserError
from hf_bert_repro.io.files import digest
from hf_bert_repro.io.outputs import file_digest
from hf_bert_repro.locate import SETFIT_CONFIG, model_folder, read_settings, setfit_head_file
from hf_bert_repro.model import BertModel
from hf_bert_repro.recipe.pretrain import TeacherSettings
from hf_bert_repro.tasks.catalogue import Task, find_task
from hf_bert_repro.tasks.classes.head import ClassHead
from hf_bert_repro.tasks.encoding.distillation_targets import DistillationTargets, SoftLabel
from hf_bert_repro.tasks.encoding.head import Head, inputs
from hf_bert_repro.tasks.encoding.vocabulary import Vocabulary
from hf_bert_repro.tasks.examples import Example, Text
from hf_bert_repro.teachers.stored import StoredTeacher
from hf_bert_repro.teachers.teacher import Labeller, StateReader, Teacher, TeacherShape

_TOKENS_TO_LABEL = 1024  # in one batch


@dataclass(frozen=True)
class _Classifier:
    """SetFit's head. Its probabilities follow its own `classes_`, which lack any label that had no rows."""

    estimator: Any
    labels: tuple[str, ...]
    columns: list[int]  # for each of the estimator's outputs, the place of its label
    multi_label: bool

    @classmethod
    def of(cls, estimator: Any, names: Sequence[str], width: int) -> "_Classifier":
        predicted = np.asarray(estimator.predict(np.ones((1, width))))
        if predicted.ndim > 1:
            count = predicted.shape[1]
            return cls(estimator, tuple(map(str, names or range(count))), list(range(count)), multi_label=True)
        classes = estimator.classes_.tolist()
        own = [str(names[int(each)] if names and not isinstance(each, str) else each) for each in classes]
        labels = tuple(dict.fromkeys([*map(str, names), *own]))
        return cls(estimator, labels, list(map(labels.index, own)), multi_label=False)

    def __call__(self, vectors: NDArray[np.float32]) -> NDArray[np.float32]:
        """Return the [texts, labels] probabilities."""
        found = self.estimator.predict_proba(vectors)
        if isinstance(found, list):  # MultiOutputClassifier gives both outcomes of each label
            found = np.stack([each[:, 1] for each in found], axis=1)
        shares = np.zeros((len(vectors), len(self.labels)), np.float32)
        shares[:, self.columns] = found
        return shares


@dataclass(frozen=True)
class SetFitTeacher(StoredTeacher):
    """Make one only if the user allows pickles. Even then, the head is loaded only when its labels are needed."""

    body: Teacher  # the same model, without the head

    @property
    def shape(self) -> TeacherShape:
        return self.body.shape

    @property
    def task(self) -> Task:
        return find_task("classify")

    def fingerprint(self) -> str:
        head = file_digest(setfit_head_file(self.name))
        return digest([self.model.fingerprint(), self._encoder.fingerprint, self._settings, head])

    def inputs(self) -> dict[str, str]:
        return self.body.inputs() | {"teacher": self.fingerprint()}

    def head(self) -> Head:
        """Return a head that reads only the start of a long text, as SetFit does."""
        settings = self.model.settings(None, self._encoder.input.max_length, long_text="start")
        classifier = self._classifier
        return ClassHead(Vocabulary.of(self.tokenizer()), settings, classifier.labels, classifier.multi_label)

    def labeller(self, targets: DistillationTargets, runtime: Runtime) -> Labeller:
        network, normalises = self.model.network(BertModel), bool(self._settings.get("normalize_embeddings"))
        return _SetFitLabeller(network, targets.head, self._encoder, normalises, self._classifier, runtime)

    def state_reader(self, store: CorpusStore, layer: int, settings: TeacherSettings, runtime: Runtime) -> StateReader:
        return self.body.state_reader(store, layer, settings, runtime)

    @cached_property
    def _settings(self) -> dict[str, Any]:
        path = model_folder(self.name, weights=False) / SETFIT_CONFIG
        return read_settings(path) if path.is_file() else {}

    @cached_property
    def _encoder(self) -> SentenceEncoder:
        model = self.model
        return load_sentence_encoder(self.name, model.config, model.tokenizer(), allow_pickle=model.allow_pickle)

    @cached_property
    def _classifier(self) -> _Classifier:
        path, width = setfit_head_file(self.name), self._encoder.width(self.shape.width)
        try:
            classifier = _Classifier.of(joblib.load(path), self._settings.get("labels") or (), width)
            classifier(np.ones((1, width), np.float32))
        except Exception as error:  # a pickle can raise anything
            raise UserError(
                f"The {path.name} of {self.name} cannot be used ({error}). It must hold a scikit-learn classifier "
                "that gives probabilities. Otherwise, give the folder to `adapt` as --teacher, with labelled rows."
            ) from error
        return classifier


@dataclass(frozen=True)
class _SetFitLabeller:
    network: nn.Module
    head: Head
    encoder: SentenceEncoder
    normalises: bool
    classifier: _Classifier
    runtime: Runtime

    def __call__(self, examples: Sequence[Example]) -> tuple[list[SoftLabel], NDArray[np.float16]]:
        rows = self.head.encode([Text(self.encoder.input.prepare(each.prose)) for each in examples], truncate=True)
        size = self.runtime.rows_at_once(rows.lengths().mean(), _TOKENS_TO_LABEL)
        found = self.runtime.collect(self.network, self, rows, batch_size=size, order=rows.longest_first())
        states = [own[:length] for own, length in zip(found["states"], rows.lengths(), strict=True)]
        vectors = np.stack(list(map(self.encoder.vector, states)))
        shares = self.classifier(normalize(vectors) if self.normalises else vectors)
        return list(shares[:, None]), np.array([own.mean(0) for own in states], np.float16)

    def outputs(self, model: nn.Module, batch: Batch) -> dict[str, Tensor]:
        return {"states": model(**inputs(batch)).last_hidden_state}
