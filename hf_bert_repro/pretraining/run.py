"""Pre-train a model in a folder. `pretrain`, `reproduce` and the making of a student all use this."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from hf_bert_repro.checkpoint.trained_length import LENGTH_KEY, trained_length
from hf_bert_repro.corpus.documents import corpus_parts
from hf_bert_repro.corpus.store import CorpusStore
from hf_bert_repro.inference.loaded import LoadedModel
from hf_bert_repro.inference.stored import StoredModel
from hf_bert_repro.inference.trained_rows import TrainedRows
from hf_bert_repro.io.tables import Data, data_name
from hf_bert_repro.locate import StrPath, public_name
from hf_bert_repro.objectives.pretraining import find_objective
from hf_bert_repro.pretraining.held_out import held_out_evaluation
from hf_bert_repro.pretraining.prepared_corpus import ensure_store, open_prepared
from hf_bert_repro.pretraining.report import describe_cost, describe_model, describe_result
from hf_bert_repro.pretraining.request import RecipeRequest
from hf_bert_repro.pretraining.starting_model import continued_model, new_model
from hf_bert_repro.pretraining.teacher_features import FeatureStage
from hf_bert_repro.recipe.base import Overrides, chosen_settings
from hf_bert_repro.recipe.pretrain import PretrainRecipe
from hf_bert_repro.runs.folder_run import FolderRun, Publication, open_run
from hf_bert_repro.runs.manifest import run_key
from hf_bert_repro.runs.result import RunResult, TrainedModel
from hf_bert_repro.teachers.checks import check_coverage, check_teacher
from hf_bert_repro.teachers.teacher import Teacher
from hf_bert_repro.tokenization.tokenizer import tokenizer_fingerprint
from hf_bert_repro.training.estimate import estimate
from hf_bert_repro.training.initialisation import adopt_dropout
from hf_bert_repro.training.loop import Job


@dataclass(frozen=True)
class Pretraining:
    """A run whose corpus is prepared and whose settings are settled."""

    run: FolderRun
    store: CorpusStore
    recipe: PretrainRecipe
    start: StoredModel | None
    teacher: Teacher | None

    @classmethod
    def prepare(
        cls,
        run: FolderRun,
        corpus: Sequence[Data],
        request: RecipeRequest,
        start: StoredModel | None = None,
        teacher: Teacher | None = None,
    ) -> "Pretraining":
        reading = run.resumed(request.draft).corpus
        lender = start or (None if request.has_vocabulary else teacher)
        if reading.tokenizer is None and lender is not None:
            reading = reading.model_copy(update={"tokenizer": os.fspath(lender.name)})
        store = run.runtime.on_main(
            lambda: ensure_store(corpus, reading, run.corpus_folder, replace=run.earlier is None)
        )
        if teacher:
            check_coverage(teacher, store)
        if run.private:  # a stage makes its own corpus, so its user has nothing to change
            store.show()

        # A resumed run keeps the choices made for its first device. Apple's GPUs are nearer to CPUs in speed.
        device = run.choices.setdefault("device", "cpu" if run.runtime.device.type in ("cpu", "mps") else "gpu")
        widest = teacher.shape.width if teacher else 0
        recipe = run.resumed(request.complete(store, on_cpu=device == "cpu", widest=widest))
        run.inputs |= {"corpus": store.fingerprint, "tokenizer": tokenizer_fingerprint(store.tokenizer)}
        if start:
            run.inputs["base model"] = start.fingerprint()
        if teacher:
            run.inputs |= teacher.inputs()
        run.require_same(recipe)
        return cls(run, store, recipe, start, teacher)

    def estimate(self) -> dict[str, float]:
        """Time a few steps, and return what the whole run would cost."""
        return estimate(self._job(dry_run=True)[0], self.recipe, self.run.runtime)

    def train(self) -> TrainedModel:
        """Train, resume or reopen the run."""
        if finished := self.run.earlier_result(self.recipe):
            return finished
        job, features = self._job(dry_run=False)
        # Labelled rows that went into either model reach this one through its weights or its targets.
        inherited = [
            self.start.trained_rows() if self.start else None,
            self.teacher.trained_rows() if self.teacher else None,
        ]
        rows = TrainedRows().joined(*inherited) if any(inherited) else None
        metrics = self.run.train(job, self.recipe, rows)
        if features:
            features.finish(job.model)
        model, base = LoadedModel(job.model, self.store.tokenizer, rows), self.start.name if self.start else None
        data = self.store.data_record()
        return self.run.result(model, metrics, self.recipe, task="pretrain", data=data, base_model=base)

    def _job(self, *, dry_run: bool) -> tuple[Job, FeatureStage | None]:
        recipe, store, start = self.recipe, self.store, self.start
        if start:
            model = continued_model(start.name, recipe, store, allow_pickle=start.allow_pickle)
        else:
            model = new_model(recipe, store)
        setattr(model.config, LENGTH_KEY, max(trained_length(model.config) if start else 0, *recipe.training.lengths))
        adopt_dropout(model, recipe.model.dropout or 0.0)
        describe_model(model)

        objective = find_objective(recipe.objective)
        job = Job(
            model,
            objective,
            lambda length: objective.examples(store, length, recipe.training.seed),
            evaluate=held_out_evaluation(model, store, recipe),
            best_metric=objective.best_metric,
            tokenizer=store.tokenizer,
            scores_start=True,
        )
        if self.teacher is None:
            return job, None
        features = FeatureStage(self.teacher, self.run, store, recipe)
        return features.job(job, dry_run=dry_run, new=start is None), features


def run_pretraining(
    corpus: Data | Sequence[Data],
    recipe: StrPath | None,
    changes: Overrides,
    output: StrPath | None,
    *,
    start: StoredModel | None = None,
    teacher: Teacher | None = None,
    publication: Publication = Publication(),  # noqa: B008 (it is a tuple)
    dry_run: bool = False,
) -> RunResult:
    """Pre-train a model in the folder `output`, and show what it has learnt."""
    sources, start_name = corpus_parts(corpus), start.name if start else None
    has_vocabulary = bool(start or changes.get("corpus.tokenizer") or open_prepared(sources))
    request = RecipeRequest(recipe, changes, start_name, bool(sources), has_vocabulary, taught=teacher is not None)
    names: list[Data | None] = [*sources, recipe, start_name]
    command = ["pretrain", *map(data_name, sources)]
    if start:
        command += ["--from", public_name(start.name)]
    if teacher:
        check_teacher(teacher, request.draft)
        names.append(teacher.name)
        command += ["--teacher", public_name(teacher.name)]

    with open_run(
        output,
        name="pretrain",
        training=request.draft.training,
        publication=publication,
        key=run_key(names, changes),
        asked=chosen_settings(recipe, "pretrain", changes),
    ) as run:
        pretraining = Pretraining.prepare(run, sources, request, start, teacher)
        if dry_run:
            describe_cost(cost := pretraining.estimate())
            return RunResult(run.folder, cost)
        trained = pretraining.train()
        if run.runtime.is_main:  # now, since finishing moves the corpus
            objective, network = find_objective(pretraining.recipe.objective), trained.model.network()
            scores = RunResult(run.folder, trained.metrics)
            describe_result(scores, network.eval(), objective, pretraining.store, own_text=bool(sources))
        teacher_name = public_name(teacher.name) if teacher else None
        return run.finish(trained, command=[*command, "--recipe", "recipe.yaml"], teacher=teacher_name)
