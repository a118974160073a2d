"""Have a teacher read a corpus's rows into a cache of features, and set a student up to learn from them."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from hf_bert_repro import clock
from hf_bert_repro.console import notice
from hf_bert_repro.corpus.pretraining import PretrainingExamples
from hf_bert_repro.corpus.store import CorpusStore
from hf_bert_repro.devices.memory import keep_freed_memory
from hf_bert_repro.errors import RunInterrupted
from hf_bert_repro.io.files import digest
from hf_bert_repro.migrations.chunks import OldFeatures
from hf_bert_repro.objectives.teacher_features import HEAD, TaughtRows, TeacherFeatures
from hf_bert_repro.pretraining.feature_cache import SHARD_ROWS, VERSION, FeatureCache
from hf_bert_repro.pretraining.student_init import init_student, piece_features
from hf_bert_repro.progress import duration, progress_bar
from hf_bert_repro.recipe.pretrain import PretrainRecipe, TeacherSettings
from hf_bert_repro.runs.cache import ChunkCache
from hf_bert_repro.runs.folder_run import FolderRun
from hf_bert_repro.runs.output import TEACHER
from hf_bert_repro.teachers.checks import check_teacher
from hf_bert_repro.teachers.teacher import StateReader, Teacher
from hf_bert_repro.training.loop import Job

_LEAST_COMPONENTS = 256


class FeatureStage:
    """The teacher's stage, which comes before training. Every process calls every method.

    The cache is scratch: a run that has lost it makes the same rows again.
    """

    def __init__(self, teacher: Teacher, run: FolderRun, store: CorpusStore, recipe: PretrainRecipe) -> None:
        check_teacher(teacher, recipe)  # again, now that the student's size is settled
        self._teacher, self._run, self._store, self._recipe = teacher, run, store, recipe
        self._settings = settings = recipe.teacher or TeacherSettings()
        # The last layers are given over to the teacher's own objective, and cost as much as any.
        self._layer = settings.layer or math.ceil(2 * teacher.shape.layers / 3)
        widest = teacher.shape.width
        self._components = settings.components or min(max(_LEAST_COMPONENTS, recipe.model.hidden_size), widest)
        self._length, seed = recipe.training.max_length, recipe.training.seed
        self._order = seed if settings.shuffle else None
        self._pool = PretrainingExamples(store, recipe.objective, max_length=self._length, seed=seed)
        pairs = recipe.objective.model_dump(include={"next_sentence", "not_next_rate", "short_rate"})
        features = [teacher.fingerprint(), self._layer, self._components]
        key = digest([VERSION, store.fingerprint, pairs, self._length, seed, self._order, features])
        self._folder = run.folder / TEACHER / key[:16]

    def job(self, plain: Job, *, dry_run: bool, new: bool) -> Job:
        """Return the `plain` job with the teacher's features added as targets. Only a `new` model starts from them."""
        run = self._run
        reader = self._teacher.state_reader(self._store, self._layer, self._settings, run.runtime)
        cache, size, seconds = self._fill(reader, dry_run=dry_run)
        rows = TaughtRows(self._pool, self._order, cache, size)
        head = nn.Linear(plain.model.config.hidden_size, self._components)
        if new and self._recipe.model.start == "local":
            began = clock.now()
            batches = _token_features(rows, min(size, cache.rows))
            features = piece_features(batches, reader.embeddings.cpu(), self._components)
            init_student(plain.model, head, torch.from_numpy(self._store.log_unigram()), features)
            seconds += run.runtime.gather(clock.now() - began)[0]
        setattr(plain.model, HEAD, head)
        run.workload = run.workload.model_copy(update={"rows": size})
        if run.seconds_before is None:
            run.seconds_before = seconds
        objective = TeacherFeatures(self._recipe.objective, self._settings.weight)
        return replace(plain, objective=objective, examples=lambda length: rows, seconds_before=run.seconds_before)

    def finish(self, model: nn.Module) -> None:
        """Take the layer that predicted the features off the model, which is then a plain BERT."""
        delattr(model, HEAD)

    def _fill(self, reader: StateReader, *, dry_run: bool) -> tuple[FeatureCache, int, float]:
        """Fill the cache, and return it, how many of its rows to train on, and the seconds spent.

        A dry run estimates the last two.
        """
        run, runtime, training = self._run, self._run.runtime, self._recipe.training
        wanted, most_seconds, most_bytes = run.workload.rows or len(self._pool), math.inf, math.inf
        if run.workload.rows is None:  # otherwise training has begun, on that many rows
            wanted = min(wanted, run.budget.rows or wanted)
            most_bytes = self._settings.cache_gb * 1e9 - SHARD_ROWS * self._length * self._components
            limit = training.time_budget or training.time_limit or math.inf
            most_seconds = self._settings.share * limit * run.budget.slack
            if training.steps:
                wanted = min(wanted, math.ceil(training.steps * training.batch_size / self._settings.passes))
        cache = runtime.on_main(self._open_cache)
        first = cache.rows
        notice(f"Teacher: layer {self._layer} of {self._teacher.name}, in {reader.precision}.")
        if 0 < first < wanted:
            notice(f"It has read {first:,} rows already.")
        keep_freed_memory()
        began = clock.now()
        origin, before = began - cache.seconds, runtime.gather(began - run.began)[0]
        if math.isfinite(most_seconds):  # a slow download or a large corpus must not leave the student nothing to learn
            most_seconds = max(most_seconds - before, most_seconds / 2)

        def done() -> float:
            return max(cache.rows / wanted, cache.seconds / most_seconds, cache.bytes / max(most_bytes, 1))

        def add(features: list[np.ndarray]) -> FeatureCache:
            cache.add(features, self._components, clock.now() - origin)
            return cache

        with runtime.stop_requested.listening(), progress_bar("Teacher" if runtime.is_main else None) as show:
            while done() < 1 and not (dry_run and cache.rows > first):
                # Whole shards, so that a longer run can go on from them.
                chosen = range(cache.rows, min(cache.rows + SHARD_ROWS, len(self._pool)))
                try:
                    features = reader(TaughtRows(self._pool, self._order, cache, 0), chosen, self._length)
                except RunInterrupted:
                    raise RunInterrupted(
                        f"Stopped after the teacher had read {cache.rows:,} rows. The same command resumes."
                    ) from None
                cache = runtime.on_main(lambda: add(features))  # noqa: B023 (it is called at once)
                show(min(1, done()), f"{cache.rows:,} rows")
        now, reading = runtime.gather((before + clock.now() - origin, clock.now() - began))[0]
        size, on_disk = min(wanted, cache.rows), cache.bytes
        if done() < 1:
            row_seconds, row_bytes = reading / (cache.rows - first), cache.bytes / cache.rows
            size = int(min(wanted, cache.rows + (most_seconds - cache.seconds) / row_seconds, most_bytes / row_bytes))
            now, on_disk = now + (size - cache.rows) * row_seconds, int(size * row_bytes)
        notice(
            f"The teacher {'would read' if dry_run else 'has read'} {size:,} of the corpus's {len(self._pool):,} rows "
            f"in {duration(now)}, into a cache of {on_disk / 1e6:,.0f} MB that goes when the run ends."
        )
        return cache, size, now

    def _open_cache(self) -> FeatureCache:
        chunks = ChunkCache(self._folder, OldFeatures(self._folder))
        if chunks.discard_other_work():
            notice("The teacher starts afresh, because what it had read was for other text or settings.")
        return FeatureCache(chunks)


def _token_features(rows: TaughtRows, count: int) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield the ids [tokens] and the features [tokens, components] of the first rows, a shard at a time."""
    for first in range(0, count, SHARD_ROWS):
        chosen = np.arange(first, min(first + SHARD_ROWS, count))
        batch = rows.batch(chosen, np.zeros_like(chosen), fixed_shape=False)
        real = batch["attention_mask"].bool()
        yield rows.unmasked(chosen)["input_ids"][real], batch["features"][real]
