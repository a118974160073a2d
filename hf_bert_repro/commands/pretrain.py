"""`pretrain`: from raw text to a model folder."""

import os
import time
from collections.abc import Sequence

from hf_bert_repro.checkpoint.loading import weights_fingerprint
from hf_bert_repro.corpus.documents import corpus_parts
from hf_bert_repro.corpus.tokenizer import tokenizer_fingerprint
from hf_bert_repro.io.tables import Data, data_name
from hf_bert_repro.locate import StrPath, public_name
from hf_bert_repro.objectives.pretraining import find_objective
from hf_bert_repro.recipe.base import Overrides, chosen_settings
from hf_bert_repro.recipe.corpus import corpus_overrides
from hf_bert_repro.recipe.training import flag_overrides
from hf_bert_repro.runs.corpus import ensure_store, open_prepared
from hf_bert_repro.runs.held_out import held_out_evaluation
from hf_bert_repro.runs.identity import run_key
from hf_bert_repro.runs.pretraining import RecipeRequest, describe_cost, describe_model, describe_result
from hf_bert_repro.runs.starting_model import continued_model, new_model
from hf_bert_repro.runs.stored import StoredModel
from hf_bert_repro.runs.teacher import check_coverage, check_teacher
from hf_bert_repro.runs.teaching import Teaching
from hf_bert_repro.runs.training import RunResult, open_run
from hf_bert_repro.training.estimate import estimate
from hf_bert_repro.training.initialisation import adopt_dropout
from hf_bert_repro.training.loop import Job


def pretrain(
    corpus: Data | Sequence[Data] = (),
    *,
    recipe: StrPath | None = None,
    from_model: StrPath | None = None,
    teacher: StrPath | None = None,
    output: StrPath | None = None,
    tokenizer: StrPath | None = None,
    vocab_size: int | None = None,
    cased: bool | None = None,
    add_words: StrPath | None = None,
    layout: str | None = None,
    text_column: str | None = None,
    encoding: str | None = None,
    steps: int | None = None,
    epochs: float | None = None,
    time_budget: str | float | None = None,
    lr: float | None = None,
    batch_size: int | None = None,
    max_length: int | None = None,
    seed: int | None = None,
    save_every: int | None = None,
    report_to: Sequence[str] | None = None,
    push_to_hub: str | None = None,
    private: bool = False,
    allow_pickle: bool = False,
    dry_run: bool = False,
    overrides: Overrides | None = None,
) -> RunResult:
    """Pre-train a BERT on `corpus`, or continue `from_model` on it. The same call resumes an unfinished run.

    `corpus` is files, folders, globs, Hub data sets, tables in memory or one prepared corpus; with none, Python's docs.
    With no `recipe`, or only changes such as `+no-nsp`, the size and length are chosen to suit the corpus and the
    device. `overrides` sets any recipe field by its dotted name; the other arguments are short for the commonest ones.

    With a `teacher`, any BERT at least as wide, the model takes its vocabulary and learns its features on the corpus.

    With `dry_run`, the corpus is prepared and a few steps are timed. No model is saved, and the result's `metrics` are
    the expected `seconds`, `steps`, `tokens`, `epochs` and `peak_memory_bytes`.
    """
    given = flag_overrides(**locals()) | corpus_overrides(**locals())
    sources, began = corpus_parts(corpus), time.monotonic()
    has_vocabulary = bool(from_model or given.get("corpus.tokenizer") or open_prepared(sources))
    request = RecipeRequest(recipe, given, from_model, bool(sources), has_vocabulary, taught=bool(teacher))
    larger = StoredModel(teacher, allow_pickle) if teacher else None
    if larger:
        check_teacher(larger, request.draft)
    with open_run(
        output,
        name="pretrain",
        training=request.draft.training,
        push_to_hub=push_to_hub,
        private=private,
        key=run_key([*sources, recipe, from_model, *[teacher] * bool(teacher)], given),
        asked=chosen_settings(recipe, "pretrain", given),
    ) as run:
        reading = run.resumed(request.draft).corpus
        if reading.tokenizer is None and (lender := from_model or (not has_vocabulary and teacher)):
            reading = reading.model_copy(update={"tokenizer": os.fspath(lender)})
        store = run.runtime.on_main(
            lambda: ensure_store(sources, reading, run.folder / "corpus", replace=run.earlier is None)
        )
        if larger:
            check_coverage(larger, store)
        store.show()

        # A resumed run keeps the choices made for its first device. Apple's GPUs are nearer to CPUs in speed.
        device = "cpu" if run.runtime.device.type in ("cpu", "mps") else "gpu"
        device = run.earlier.identity.get("sized for", device) if run.earlier else device
        widest = larger.config.hidden_size if larger else 0
        settings = run.resumed(request.complete(store, on_cpu=device == "cpu", widest=widest))
        identity = {
            "corpus": store.fingerprint,
            "tokenizer": tokenizer_fingerprint(store.tokenizer),
            "sized for": device,
        }
        if from_model:
            model = continued_model(from_model, settings, store, allow_pickle=allow_pickle)
            identity["base model"] = weights_fingerprint(from_model, allow_pickle=allow_pickle)
        else:
            model = new_model(settings, store)
        adopt_dropout(model, settings.model.dropout or 0.0)
        describe_model(model)

        objective = find_objective(settings.objective)
        job = Job(
            model,
            objective,
            lambda length: objective.examples(store, length, settings.training.seed),
            evaluate=held_out_evaluation(model, store, settings),
            best_metric=objective.best_metric,
            identity=identity,
            tokenizer=store.tokenizer,
            scores_start=True,
        )
        if teaching := larger and Teaching(larger, run, store, settings, began):
            job = teaching.job(job, dry_run=dry_run, new=not from_model)
        if dry_run:
            describe_cost(cost := estimate(job, settings, run.runtime))
            return RunResult(run.folder, cost)
        metrics = run.train(job, settings)
        if teaching:
            teaching.finish(model)
        models = {"--from": from_model, "--teacher": teacher}
        flags = [part for flag, name in models.items() if name for part in (flag, public_name(name))]
        command = ["pretrain", *map(data_name, sources), *flags, "--recipe", "recipe.yaml"]
        origins = {"base_model": from_model, "teacher": teacher}
        result = run.finish(
            model, store.tokenizer, metrics, task="pretrain", data=store.data_record(), command=command, **origins
        )
        if run.runtime.is_main:
            describe_result(result, model, objective, store, own_text=bool(sources))
        return result
