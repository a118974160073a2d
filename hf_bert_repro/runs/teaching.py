"""The stage before a taught run's training: the teacher reads rows into a cache, and the student starts from them."""

import math
import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from hf_bert_repro.console import notice
from hf_bert_repro.corpus.feature_cache import SHARD_ROWS, VERSION, FeatureCache
from hf_bert_repro.corpus.pretraining import PretrainingExamples
from hf_bert_repro.corpus.store import CorpusStore
from hf_bert_repro.errors import RunInterrupted
from hf_bert_repro.io.disk import remove
from hf_bert_repro.objectives.teacher_features import HEAD, TaughtRows, TeacherFeatures
from hf_bert_repro.progress import duration, progress_bar
from hf_bert_repro.recipe.pretrain import PretrainRecipe, TeacherSettings
from hf_bert_repro.runs.corpus_build import digest
from hf_bert_repro.runs.stored import StoredModel
from hf_bert_repro.runs.teacher import Teacher, check_teacher
from hf_bert_repro.runs.training import Run
from hf_bert_repro.training.loop import Job
from hf_bert_repro.training.memory import keep_freed_memory
from hf_bert_repro.training.taught_start import piece_features, taught_start

_ROWS, _SECONDS = "rows taught", "seconds before training"  # in the run's identity, once training has begun
_LEAST_COMPONENTS = 256


class Teaching:
    """Every process calls every method. The cache is scratch: a run that has lost it makes the same rows again."""

    def __init__(self, stored: StoredModel, run: Run, store: CorpusStore, recipe: PretrainRecipe, began: float) -> None:
        """`began` is the reading of `time.monotonic` from which this attempt counts in the budget."""
        self._run, self._store, self._recipe, self._began = run, store, recipe, began
        self._settings = settings = recipe.teacher or TeacherSettings()
        check_teacher(stored, recipe)  # again, now that the student's size is settled
        self._teacher = Teacher(stored, store, settings, run.runtime)
        self._fingerprint = stored.fingerprint()
        widest = stored.config.hidden_size
        self._components = settings.components or min(max(_LEAST_COMPONENTS, recipe.model.hidden_size), widest)
        self._length, seed = recipe.training.max_length, recipe.training.seed
        self._order = seed if settings.shuffle else None
        self._pool = PretrainingExamples(store, recipe.objective, max_length=self._length, seed=seed)
        pairs = recipe.objective.model_dump(include={"next_sentence", "not_next_rate", "short_rate"})
        features = [self._fingerprint, self._teacher.layer, self._components]
        key = digest([VERSION, store.fingerprint, pairs, self._length, seed, self._order, features])
        self._folder = run.folder / "teacher" / key[:16]

    def job(self, plain: Job, *, dry_run: bool, new: bool) -> Job:
        """`plain`, taught. Only a `new` model's weights start from the teacher's features."""
        run, kept = self._run, self._run.earlier.identity if self._run.earlier else {}
        identity = (
            plain.identity | {"teacher": self._fingerprint} | {key: kept.get(key, "") for key in (_ROWS, _SECONDS)}
        )
        run.require_same(self._recipe, identity)
        if run.already_finished and not dry_run:
            return replace(plain, identity=identity)

        cache, size, seconds = self._fill(int(kept[_ROWS]) if kept else None, dry_run=dry_run)
        seconds = float(kept.get(_SECONDS, seconds))
        rows = TaughtRows(self._pool, self._order, cache, size)
        head = nn.Linear(plain.model.config.hidden_size, self._components)
        if new and self._recipe.model.start == "local":
            began = time.monotonic()
            embeddings = self._teacher.network.get_input_embeddings().weight.cpu()
            features = piece_features(_sightings(rows, min(size, cache.rows)), embeddings, self._components)
            taught_start(plain.model, head, torch.from_numpy(self._store.log_unigram()), features)
            seconds += 0 if kept else run.runtime.gather(time.monotonic() - began)[0]
        vars(self._teacher).pop("network", None)  # frees its memory
        setattr(plain.model, HEAD, head)
        return replace(
            plain,
            objective=TeacherFeatures(self._recipe.objective, self._settings.weight),
            examples=lambda length: rows,
            identity=identity | {_ROWS: str(size), _SECONDS: str(seconds)},
            seconds_before=seconds,
        )

    def finish(self, model: nn.Module) -> None:
        """Leave a plain BERT, and no cache."""
        if hasattr(model, HEAD):
            delattr(model, HEAD)
        self._run.runtime.on_main(lambda: remove(self._folder.parent))

    def _fill(self, promised: int | None, *, dry_run: bool) -> tuple[FeatureCache, int, float]:
        """The cache, how many of its rows to train on, and the seconds spent. A dry run foresees the last two."""
        runtime, training = self._run.runtime, self._recipe.training
        wanted, most_seconds, most_bytes = promised or len(self._pool), math.inf, math.inf
        if promised is None:
            most_bytes = self._settings.cache_gb * 1e9 - SHARD_ROWS * self._length * self._components
            most_seconds = self._settings.share * (training.time_budget or training.time_limit or math.inf)
            if training.steps:
                wanted = min(wanted, math.ceil(training.steps * training.batch_size / self._settings.passes))
        cache = runtime.on_main(self._open_cache)
        first = cache.rows
        teacher, precision = self._teacher, "int8" if self._teacher.in_int8 else runtime.precision
        notice(f"Teacher: layer {teacher.layer} of {teacher.stored.name}, in {precision}.")
        if 0 < first < wanted:
            notice(f"It has read {first:,} rows already.")
        teacher.network.eval()  # loads it, so that what follows times reading alone
        keep_freed_memory()
        began = time.monotonic()
        origin, before = began - cache.seconds, runtime.gather(began - self._began)[0]
        if math.isfinite(most_seconds):  # a slow download or a large corpus must not leave the student nothing to learn
            most_seconds = max(most_seconds - before, most_seconds / 2)

        def done() -> float:
            return max(cache.rows / wanted, cache.seconds / most_seconds, cache.bytes / max(most_bytes, 1))

        def add(features: list[np.ndarray]) -> FeatureCache:
            cache.add(features, self._components, time.monotonic() - origin)
            return cache

        with runtime.stop_requested.listening(), progress_bar("Teacher" if runtime.is_main else None) as show:
            while done() < 1 and not (dry_run and cache.rows > first):
                # Whole shards, so that a longer run can go on from them.
                chosen = range(cache.rows, min(cache.rows + SHARD_ROWS, len(self._pool)))
                try:
                    features = teacher.read(TaughtRows(self._pool, self._order, cache, 0), chosen, self._length)
                except RunInterrupted:
                    raise RunInterrupted(
                        f"Stopped after the teacher had read {cache.rows:,} rows. The same command resumes."
                    ) from None
                cache = runtime.on_main(lambda: add(features))  # noqa: B023 (it is called at once)
                show(min(1, done()), f"{cache.rows:,} rows")
        now, reading = runtime.gather((before + time.monotonic() - origin, time.monotonic() - began))[0]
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
        for other in set(self._folder.parent.glob("*")) - {self._folder}:
            notice("The teacher starts afresh, because what it had read was for other text or settings.")
            remove(other)
        return FeatureCache(self._folder)


def _sightings(rows: TaughtRows, count: int) -> Iterator[tuple[Tensor, Tensor]]:
    for first in range(0, count, SHARD_ROWS):
        chosen = np.arange(first, min(first + SHARD_ROWS, count))
        batch = rows.batch(chosen, np.zeros_like(chosen), fixed_shape=False)
        real = batch["attention_mask"].bool()
        yield rows.unmasked(chosen)["input_ids"][real], batch["features"][real]
