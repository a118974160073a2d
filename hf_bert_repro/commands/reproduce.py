"""`reproduce` runs the whole paper, from a corpus to its tables."""

from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

from hf_bert_repro.console import notice
from hf_bert_repro.corpus.documents import corpus_parts
from hf_bert_repro.devices.choice import on_device
from hf_bert_repro.devices.runtime import Runtime
from hf_bert_repro.errors import UserError
from hf_bert_repro.experiments.reports import write_paper_report
from hf_bert_repro.experiments.sweep import run_sweep
from hf_bert_repro.experiments.sweep_plan import SweepJob
from hf_bert_repro.inference.stored import StoredModel
from hf_bert_repro.io.disk import write_text, writing
from hf_bert_repro.io.tables import Data
from hf_bert_repro.locate import StrPath
from hf_bert_repro.model import BertConfig
from hf_bert_repro.pretraining.prepared_corpus import ensure_store
from hf_bert_repro.pretraining.run import run_pretraining
from hf_bert_repro.recipe.base import Overrides, flatten, read_recipe, validate, with_overrides
from hf_bert_repro.recipe.corpus import CorpusSettings
from hf_bert_repro.recipe.pretrain import load_recipe
from hf_bert_repro.recipe.reproduce import ReproduceRecipe
from hf_bert_repro.runs.folder import Owner, RunFolder
from hf_bert_repro.tasks.catalogue import find_tasks
from hf_bert_repro.tasks.training_data import TrainingFiles


@on_device
def reproduce(
    corpus: Data | Sequence[Data],
    *,
    output: StrPath,
    data: StrPath | None = None,
    recipe: StrPath = "paper",
    only: str | Sequence[str] = (),
    dry_run: bool = False,
    device: str | None = None,
    overrides: Overrides | None = None,
) -> dict[str, Any]:
    """Pre-train each of the `recipe`'s models on `corpus`, and run each of its experiments. The same call resumes.

    `data` holds the folders `glue`, `squad`, `swag` and `ner`. Without it the benchmarks come from the Hub, which has
    no default for NER. `only` names models or experiments. Returns what `results.json` in `output` holds. With
    `dry_run`, it checks the recipes and the tasks' data, and returns each model's recipe and each experiment's runs.
    """
    sources = corpus_parts(corpus)
    if not sources:
        raise UserError("Name a corpus to pre-train on.")
    values = with_overrides(read_recipe(recipe, "reproduce"), overrides or {})
    plan = validate(ReproduceRecipe, values, f"The recipe {recipe}")
    models, experiments = plan.select([only] if isinstance(only, str) else only)
    folder, runtime = Path(output).expanduser(), Runtime()

    # Pre-training takes days, so whatever the experiments could refuse is refused before it.
    recipes = {name: load_recipe(plan.models[name], plan.pretraining_changes(name)) for name in models}
    configs = {name: BertConfig(**each.model.architecture()) for name, each in recipes.items()}
    finetuning, runs = flatten(plan.finetune), {}
    for name, experiment in experiments.items():
        job = SweepJob(TrainingFiles(data), experiment.recipe, finetuning)
        tasks = find_tasks(experiment.tasks)
        runs[name] = plan.seeds * sum(
            len(job.grid(task, configs[each])) for task in tasks for each in experiment.models
        )
        for task in tasks:
            job.read(task)
        job.test_sets(experiment.tasks)
    notice(f"{len(models)} models to pre-train, then {sum(runs.values()):,} runs of fine-tuning.")
    if dry_run:
        return {"models": {name: plan.models[name] for name in models}, "experiments": runs}

    @cache
    def prepared(settings: CorpusSettings) -> Path:
        name = f"{'cased' if settings.cased else 'uncased'}-{settings.vocab_size or 'auto'}"
        return runtime.on_main(lambda: ensure_store(sources, settings, folder / "corpora" / name).path)

    runtime.on_main(lambda: _take(folder, plan))
    corpora = {name: prepared(each.corpus) for name, each in recipes.items()}
    for name in models:
        notice(f"\n# Model: {name}")
        changes = plan.pretraining_changes(name)
        run_pretraining(corpora[name], plan.models[name], changes, folder / "models" / name)
        results = runtime.on_main(partial(write_paper_report, folder, plan))
    for name, experiment in experiments.items():
        notice(f"\n# Experiment: {name}")
        job = SweepJob(TrainingFiles(data), experiment.recipe, finetuning)
        bases = [StoredModel(folder / "models" / each) for each in experiment.models]
        run_sweep(job, experiment.tasks, bases, folder / "experiments" / name, seeds=plan.seeds)
        results = runtime.on_main(partial(write_paper_report, folder, plan))
    return results


def _take(folder: Path, plan: ReproduceRecipe) -> None:
    """Set the folder up without keeping its lock. Each corpus, model and sweep has its own, so jobs can share it."""
    with RunFolder(folder, Owner(marks=("experiments",))).claimed(), writing(folder):
        (folder / "experiments").mkdir(exist_ok=True)
        write_text(folder / "recipe.yaml", plan.to_yaml())
