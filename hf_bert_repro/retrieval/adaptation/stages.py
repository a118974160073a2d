"""The stages of `adapt search`: encode the texts, fit the token vectors, and widen the encoder or teach a student."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from hf_bert_repro import clock
from hf_bert_repro.console import notice, warn, without_notices
from hf_bert_repro.devices.choice import using_device
from hf_bert_repro.devices.runtime import Runtime
from hf_bert_repro.distillation.students import Student, make_from_embeddings
from hf_bert_repro.embedding.encoder import TextEncoder, open_text_encoder
from hf_bert_repro.locate import StrPath, public_name
from hf_bert_repro.progress import duration
from hf_bert_repro.recipe.base import Overrides, validate, with_overrides
from hf_bert_repro.recipe.training import TrainingRecipe
from hf_bert_repro.retrieval.adaptation.bag_model import BagModel
from hf_bert_repro.retrieval.adaptation.check import Check, Scored
from hf_bert_repro.retrieval.adaptation.encoders import MadeEncoder
from hf_bert_repro.retrieval.adaptation.features import Encoding, Encodings, FeatureReader
from hf_bert_repro.retrieval.adaptation.inputs import Models
from hf_bert_repro.retrieval.adaptation.latent_semantics import token_vectors
from hf_bert_repro.retrieval.adaptation.listwise import ListwiseLoss, Rankings, teacher_targets
from hf_bert_repro.retrieval.adaptation.student import VectorStudent
from hf_bert_repro.retrieval.adaptation.training_texts import TrainingTexts
from hf_bert_repro.retrieval.ranking import trust_in, unit_length
from hf_bert_repro.runs.cache import ChunkCache
from hf_bert_repro.runs.folder import RunFolder
from hf_bert_repro.runs.folder_run import FolderRun, open_run
from hf_bert_repro.runs.manifest import FinishedStage, RunManifest
from hf_bert_repro.runs.output import STAGES
from hf_bert_repro.tasks.examples import Text
from hf_bert_repro.teachers.opening import as_teacher
from hf_bert_repro.training.loop import Job

# The most that each stage takes of the time that is left when it starts.
SHARES = {"encoding": 0.65, "ranking": 0.6}
SHARES_WITH_STUDENT = {"encoding": 0.35, "ranking": 0.15, "vectors": 0.8}

_ADDED_WIDTH = 256
_DEFAULTS = {"training.eval_every": 0, "training.compile": False, "optimizer.weight_decay": 0, "optimizer.warmup": 0.05}
_RANKING = {"training.batch_size": 256, "optimizer.lr": 1e-4, "optimizer.clip": 0}
_RANKING_EPOCHS, _MOST_RANKING_STEPS = 10, 3000
_STUDENT_EPOCHS, _STUDENT_RATE, _STUDENT_WIDTH = 20, 2e-3, 128  # a wider student learns at a lower rate
_STUDENT_CHECK_SHARE = 0.08
_SAMPLE = 16
_LEAST_AGREEMENT = 0.95  # the mean cosine of the widened network's vectors with those that were fitted


class Outcome(NamedTuple):
    encoder: MadeEncoder
    metrics: dict[str, float]
    is_adapted: bool  # if not, the encoder is the start
    run: FolderRun  # the last training
    recipe: TrainingRecipe


def make_recipe(defaults: Overrides, given: Overrides) -> TrainingRecipe:
    length = {"training.steps", "training.epochs", "training.time_budget"}
    if length & given.keys():
        defaults = {key: value for key, value in defaults.items() if key not in length}
    return validate(TrainingRecipe, with_overrides({}, {**_DEFAULTS, **defaults, **given}))


@dataclass
class Stages:
    """One attempt at a run. Time that earlier attempts spent on work that they saved counts in the budget."""

    folder: RunFolder
    manifest: RunManifest
    models: Models
    base: TextEncoder
    texts: TrainingTexts
    given: Overrides
    budget: float
    began: float
    _carried: float = field(default=0, init=False)

    @property
    def seconds(self) -> float:
        return self._carried + clock.now() - self.began

    def run(self) -> Outcome:
        teacher = self._open(self.models.teacher.name) if self.models.teacher else None
        reader = FeatureReader(self.base, teacher, [row.text for row in self.texts.rows[:_SAMPLE]])
        found = self._encode(reader)
        config = self.base.model.config
        size = reader.widening.whole_heads(min(_ADDED_WIDTH, len(self.texts.rows) + 1))
        table = token_vectors(self.base, self.texts.rows, found.passages, size, self.texts.seed)
        model = BagModel.started(table, found.passages, found.queries, config)
        trust = float(np.mean(trust_in(teacher, [crop for _, crop in found.crops]))) if teacher else 0
        run, recipe = self._learn_rankings(model, found, trust)
        if self.models.student:
            return self._teach(self.models.student, model, found)

        start = MadeEncoder.unchanged(self.base)
        adapted = start.widened(reader.widening, *model.weights(config.vocab_size))
        check = Check.of(self.texts, len(found.passages.pooled), len(found.check.pooled))
        before = check.score(self.base, unit_length(found.passages.pooled), unit_length(found.check.pooled))
        after = check.score(self.base, model.vectors(found.passages), model.vectors(found.check))
        is_kept = self._agrees(adapted, model, found) and _is_no_worse(after, before)
        metrics = check.report(before, after, public_name(self.models.base.name), is_kept)
        return Outcome(adapted if is_kept else start, metrics, is_kept, run, recipe)

    def _encode(self, reader: FeatureReader) -> Encodings:
        texts, seconds, began = self.texts, self._announce("encoding", "Encoding the passages"), clock.now()
        encoding = Encoding(reader, texts, ChunkCache(self._path("encoding")))
        earlier = self.manifest.choices.get("chunks")
        found = encoding.run(seconds, list(map(int, earlier.split())) if earlier else None)
        self.manifest.choices["chunks"] = " ".join(map(str, found.chunks))
        self._finish("encoding", began, encoding.seconds)
        if (count := len(found.passages.pooled)) < texts.wanted:
            notice(f"There was time for {count:,} of {texts.wanted:,} passages. The others add only their words.")
        if found.train < len(texts.train):
            warn(f"There was time for {found.train:,} of {len(texts.train):,} training queries. See --time-budget.")
        return found

    def _learn_rankings(self, model: BagModel, found: Encodings, trust: float) -> tuple[FolderRun, TrainingRecipe]:
        targets = teacher_targets(model, self.texts, found, trust)
        sections = np.array([row.section for row in self.texts.rows[: len(found.passages.pooled)]])
        examples = Rankings(model, found, targets, sections, self.texts.seed)
        steps = min(_MOST_RANKING_STEPS, _RANKING_EPOCHS * (len(examples) // _RANKING["training.batch_size"] + 1))
        job = Job(model, ListwiseLoss(), lambda _: examples)
        defaults = {**_RANKING, "training.steps": steps, "training.max_length": self.base.max_length}
        given = {"training.seed": self.texts.seed} if self.models.student else self.given
        # These batches have a new shape at every step, which XLA would compile each time.
        with using_device("cpu" if Runtime().is_xla else None):
            return self._train("ranking", "Learning the rankings of a whole search", job, defaults, given)

    def _teach(self, student: Student, model: BagModel, found: Encodings) -> Outcome:
        """Train a student on the model's vectors, and compare it with its start on what there is time to encode."""
        passages = [row.text for row in self.texts.rows[: len(found.passages.pooled)]]
        start = MadeEncoder.unchanged(self._open(self._start_of(student, passages)))
        asked = [query.text for query in self.texts.check[: len(found.check.pooled)]]
        deadline = clock.now() + _STUDENT_CHECK_SHARE * self.budget
        encoded: list[np.ndarray] = []
        start_queries = unit_length(start.source.encode_queries(asked))
        for first in range(0, len(passages), 8 * _SAMPLE):
            if not encoded or clock.now() < deadline:
                encoded.append(start.source.encode_documents(passages[first : first + 8 * _SAMPLE]))
        check = Check.of(self.texts, count := sum(map(len, encoded)), len(asked))
        before = check.score(start.source, unit_length(np.concatenate(encoded)), start_queries)

        queries = [query.text for query in self.texts.train[: found.train]] + [crop for _, crop in found.crops]
        vectors = np.concatenate([model.vectors(found.passages), model.vectors(found.queries)])
        pupil = VectorStudent(start, [*passages, *queries], vectors)
        rate = _STUDENT_RATE * min(1, _STUDENT_WIDTH / start.network.config.hidden_size) ** 2
        defaults = {
            "optimizer.lr": rate,
            "training.epochs": _STUDENT_EPOCHS,
            "training.max_length": start.source.max_length,
        }
        run, recipe = self._train("vectors", "Teaching the student", pupil.job(), defaults, self.given)
        adapted = pupil.encoder()
        opened = adapted.opened()
        after = check.score(opened, opened.encode_documents(passages[:count]), opened.encode_queries(asked))
        taught = check.score(self.base, vectors[:count], model.vectors(found.check))
        is_kept = _is_no_worse(after, before)
        metrics = check.report(before, after, public_name(student.name), is_kept, taught)
        return Outcome(adapted if is_kept else start, metrics, is_kept, run, recipe)

    def _start_of(self, student: Student, passages: list[str]) -> StrPath:
        """Return the model that the user named, or make one of that size from the encoder's embeddings."""
        if student.model:
            return student.name
        path, teacher, examples = self._path("student"), as_teacher(self.models.base), list(map(Text, passages))
        with without_notices():
            make_from_embeddings(student.name, teacher, examples, path, Runtime(), self.texts.seed)
        return path

    def _train(
        self, stage: str, doing: str, job: Job, defaults: Overrides, given: Overrides
    ) -> tuple[FolderRun, TrainingRecipe]:
        seconds, began = self._announce(stage, doing), clock.now()
        recipe = make_recipe({**defaults, "training.time_limit": seconds}, given)
        options = {"name": stage, "training": recipe.training, "asked": given, "is_stage": True}
        with without_notices(), open_run(self._path(stage), **options) as run:  # type: ignore[arg-type]
            run.train(job, recipe := run.resumed(recipe))
            run.runtime.place(job.model, device=torch.device("cpu"))
        self._finish(stage, began)
        return run, recipe

    def _agrees(self, adapted: MadeEncoder, model: BagModel, found: Encodings) -> bool:
        """Return whether the widened network really gives the vectors that were fitted and scored."""
        opened, cosines = adapted.opened(), []
        passages, queries = [row.text for row in self.texts.rows], [query.text for query in self.texts.check]
        for encode, texts, features in (
            (opened.encode_documents, passages, found.passages),
            (opened.encode_queries, queries, found.check),
        ):
            count = min(_SAMPLE // 2, len(features.pooled))
            cosines.append((encode(texts[:count]) * model.vectors(features.take(np.arange(count)))).sum(axis=1).mean())
        if not (agrees := bool(min(cosines) >= _LEAST_AGREEMENT)):
            warn(f"Widening changes the states of {self.models.base.name} too much to adapt it. Name another encoder.")
        return agrees

    def _open(self, name: StrPath) -> TextEncoder:
        return open_text_encoder(name, precision=self.base.precision, allow_pickle=self.models.allow_pickle)

    def _path(self, stage: str) -> Path:
        return self.folder.path / STAGES / stage

    def _announce(self, stage: str, doing: str) -> float:
        """Say what comes next, and return the seconds that it may take."""
        share = (SHARES_WITH_STUDENT if self.models.student else SHARES)[stage]
        seconds = share * max(self.budget - self.seconds, self.budget / 20)
        notice(f"{doing}, for {duration(seconds)} at most.")
        return seconds

    def _finish(self, stage: str, began: float, saved_seconds: float = 0) -> None:
        """Record a stage's time, of which earlier attempts may have spent some or all."""
        taken = clock.now() - began
        done = self.manifest.stages.setdefault(stage, FinishedStage(seconds=max(taken, saved_seconds)))
        self._carried += max(0, done.seconds - taken)
        self.folder.write_record(self.manifest)


def _is_no_worse(adapted: Scored, start: Scored) -> bool:
    if adapted.main < start.main:
        warn("The adapted encoder scores below its start, so the result is the start, unchanged.")
    return adapted.main >= start.main
