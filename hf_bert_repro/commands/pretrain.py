"""`pretrain`: from raw text to a model folder."""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hf_bert_repro.checkpoint.loading import weights_fingerprint
from hf_bert_repro.console import notice, warn
from hf_bert_repro.corpus.pretraining import PretrainingExamples
from hf_bert_repro.corpus.store import CorpusStore, is_store
from hf_bert_repro.corpus.tokenizer import tokenizer_fingerprint
from hf_bert_repro.locate import StrPath, public_name
from hf_bert_repro.objectives.masked import PretrainingObjective, filled_masks
from hf_bert_repro.progress import duration
from hf_bert_repro.recipe.base import Overrides
from hf_bert_repro.recipe.pretrain import PretrainRecipe, choose_dropout, choose_size, choose_steps, load_recipe
from hf_bert_repro.recipe.training import flag_overrides
from hf_bert_repro.runs.corpus import ensure_store
from hf_bert_repro.runs.held_out import held_out_evaluation
from hf_bert_repro.runs.starting_model import continued_model, inherited_settings, new_model
from hf_bert_repro.runs.training import RunResult, open_run, run_key
from hf_bert_repro.training.estimate import estimate
from hf_bert_repro.training.initialisation import set_dropout
from hf_bert_repro.training.loop import Job


def pretrain(
    corpus: StrPath | Sequence[StrPath] = (),
    *,
    recipe: StrPath | None = None,
    from_model: StrPath | None = None,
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

    `corpus` is files, folders, globs, Hub data sets or one prepared corpus; with none, Python's own documentation.
    With no `recipe`, or only changes such as `+no-nsp`, the size and length are chosen to suit the corpus and the
    device. `overrides` sets any recipe field by its dotted name; the other arguments are short for the commonest ones.

    With `dry_run`, the corpus is prepared and a few steps are timed. No model is saved, and the result's `metrics` are
    the expected `seconds`, `steps`, `tokens`, `epochs` and `peak_memory_bytes`.
    """
    sources = [corpus] if isinstance(corpus, str | os.PathLike) else list(corpus)
    corpus_flags = {
        "tokenizer": None if tokenizer is None else os.fspath(tokenizer),
        "add_words": None if add_words is None else os.fspath(add_words),
        "vocab_size": vocab_size,
        "cased": cased,
        "layout": layout,
        "text_column": text_column,
        "encoding": encoding,
    }
    given = flag_overrides(
        steps=steps,
        epochs=epochs,
        time_budget=time_budget,
        lr=lr,
        batch_size=batch_size,
        max_length=max_length,
        seed=seed,
        save_every=save_every,
        report_to=report_to,
        overrides=overrides,
    ) | {f"corpus.{name}": value for name, value in corpus_flags.items() if value is not None}

    chooses = not recipe or (str(recipe).startswith("+") and not Path(recipe).is_file())
    default = "continue" if from_model else "tiny" if sources else "first-run"
    name = f"{default if chooses else ''}{recipe or ''}"
    implied = inherited_settings(from_model, name, given) if from_model else {}
    if from_model or given.get("corpus.tokenizer") or any(map(is_store, sources)):
        implied |= {"corpus.vocab_size": None, "corpus.cased": None}  # the recipe's are for a vocabulary yet to train
    settings = load_recipe(name, implied, given)  # the fast sizes share their `corpus`, so the choice can wait

    key = run_key([*sources, recipe, from_model], given)
    with open_run(
        output, name="pretrain", training=settings.training, push_to_hub=push_to_hub, private=private, key=key
    ) as run:
        reading = settings.corpus
        if from_model and reading.tokenizer is None:
            reading = reading.model_copy(update={"tokenizer": os.fspath(from_model)})
        store = run.runtime.on_main(
            lambda: ensure_store(sources, reading, run.folder / "corpus", replace=not run.has_work)
        )
        store.show()

        # A resumed run keeps the choices made for its first device. Apple's GPUs are nearer to CPUs in speed.
        device = run.earlier_identity.get("sized for", "cpu" if run.runtime.device.type in ("cpu", "mps") else "gpu")
        facts: dict[str, Any] = {
            "tokens": store.training_tokens,
            "vocab_size": len(store.tokenizer),
            "on_cpu": device == "cpu",
        }
        if sources and chooses and from_model is None:
            name = f"{choose_size(settings, **facts)}{recipe or ''}"
            settings = load_recipe(name, implied, given)
            notice(f"Chose the {name} recipe, to suit this corpus and device. --recipe chooses another.")
        if not (settings.training.steps or settings.training.epochs or settings.training.time_budget):
            chosen = choose_steps(settings, **facts, continuing=from_model is not None)
            settings = load_recipe(name, implied, given, {"training.steps": chosen})
            notice(f"Chose {chosen:,} steps. --steps, --epochs or --time-budget sets another length.")
        if (dropout := settings.model.dropout) is None:
            dropout = choose_dropout(settings, **facts)
            settings = settings.model_copy(update={"model": settings.model.model_copy(update={"dropout": dropout})})
            if dropout:
                notice(f"Chose a dropout of {dropout} for so many passes. --set model.dropout=0 turns it off.")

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
        set_dropout(model, dropout)
        _describe(model)
        job = _job(model, settings, store, identity)
        if dry_run:
            return RunResult(run.folder, _announced(estimate(job, settings, run.runtime)))
        metrics = run.train(job, settings)
        data, base = store.data_record(), ["--from", public_name(from_model)] if from_model else []
        command = ["pretrain", *map(public_name, sources), *base, "--recipe", "recipe.yaml"]
        result = run.finish(
            model, store.tokenizer, metrics, task="pretrain", base_model=from_model, data=data, command=command
        )
        if run.runtime.is_main:
            _close(model, store, result, own_text=bool(sources))
        return result


def _job(model: Any, recipe: PretrainRecipe, store: CorpusStore, identity: dict[str, str]) -> Job:
    def examples(length: int) -> PretrainingExamples:
        return PretrainingExamples(store, recipe.objective, max_length=length, seed=recipe.training.seed)

    return Job(
        model=model,
        objective=PretrainingObjective(),
        examples=examples,
        evaluate=held_out_evaluation(model, store, recipe),
        best_metric="mlm_loss",
        identity=identity,
        tokenizer=store.tokenizer,
    )


def _describe(model: Any) -> None:
    config = model.config
    notice(
        f"Model: {config.num_hidden_layers} layers of width {config.hidden_size}, "
        f"{model.num_parameters() / 1e6:.1f}M parameters."
    )


def _announced(cost: dict[str, float]) -> dict[str, float]:
    notice(
        f"That would take about {duration(cost['seconds'])} and {cost['peak_memory_bytes'] / 1e9:.1f} GB, for "
        f"{cost['steps']:,} steps, {cost['tokens']:,} tokens and {cost['epochs']:,g} epochs. "
        "Leave out --dry-run to start; the prepared corpus is kept."
    )
    return cost


def _close(model: Any, store: CorpusStore, result: RunResult, *, own_text: bool) -> None:
    """Show what was learnt, and what to do next."""
    metrics, folder = result.metrics, shlex.quote(str(result.folder))
    fills_masks = not model.bert.left_to_right
    notice("\nOn held-out text:")
    notice(
        f"  {'masked words' if fills_masks else 'next words':16}"
        f"loss {metrics['mlm_loss']:.2f}, accuracy {metrics['mlm_accuracy']:.1%}"
        f" (word frequencies alone: loss {metrics['unigram_loss']:.2f})"
    )
    if "nsp_loss" in metrics:
        notice(
            f"  next sentence   loss {metrics['nsp_loss']:.2f}, accuracy {metrics['nsp_accuracy']:.1%} (chance: 50%)"
        )
    if metrics["mlm_loss"] > metrics["unigram_loss"] - 0.1:
        warn("The model hardly uses context yet. Train for longer, or on more text.")
    for sentence, word, guesses in filled_masks(model, store) if fills_masks else ():
        notice(f"\n  {sentence}\n    guesses: {', '.join(guesses)}   (the text had: {word})")
    notice("\nNext:")
    if fills_masks:
        notice(f'  bert-repro predict --model {folder} "Fill the [MASK] in this sentence."')
    notice(f"  bert-repro finetune classify --model {folder} --train labelled.csv")
    if not own_text:
        notice("  bert-repro pretrain FOLDER_OF_YOUR_TEXT")
