"""Run a sweep: every setting and seed for each model and task, and then the table of them."""

import hashlib
import re
import zipfile
from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any

from hf_bert_repro.console import notice, warn
from hf_bert_repro.devices.runtime import Runtime
from hf_bert_repro.errors import Diverged, UserError
from hf_bert_repro.experiments.reports import as_markdown, compare, summarise, write_results
from hf_bert_repro.experiments.submission import submission_file
from hf_bert_repro.experiments.sweep_plan import SweepJob
from hf_bert_repro.experiments.sweep_recipes import learnt_settings, settle_recipes
from hf_bert_repro.experiments.sweep_record import SWEEP, SweepRecord, Trial, open_record, save_record
from hf_bert_repro.finetuning.preparation import fitted_recipe
from hf_bert_repro.finetuning.run import finetune_command, fit_in_folder
from hf_bert_repro.inference.running import Inference
from hf_bert_repro.inference.stored import StoredModel
from hf_bert_repro.inference.trained_rows import TrainedRows
from hf_bert_repro.io.disk import replacing
from hf_bert_repro.locate import StrPath, public_name
from hf_bert_repro.recipe.base import Overrides, chosen_settings
from hf_bert_repro.recipe.grid import Axes
from hf_bert_repro.record import finite
from hf_bert_repro.runs.folder import RunFolder
from hf_bert_repro.runs.folder_run import open_run
from hf_bert_repro.runs.manifest import run_key
from hf_bert_repro.tasks.catalogue import find_tasks
from hf_bert_repro.tasks.data.splits import Split
from hf_bert_repro.tasks.training_data import TrainingData


def run_sweep(
    job: SweepJob,
    tasks: Sequence[str],
    models: Sequence[StoredModel],
    output: StrPath,
    *,
    seeds: int,
    axes: Axes = ((), (), ()),
) -> dict[str, Any]:
    """Run or resume the sweep in the folder `output`, and return what its `results.json` holds."""
    specs, bases = {task.name: task for task in find_tasks(tasks)}, _labelled(models)
    if not specs or not bases or seeds < 1:
        raise UserError("A sweep needs at least one task, one model and one seed.")
    runtime = Runtime()

    # Everything is read and checked first, so that a mistake does not surface hours in.
    grids = {(task, label): job.grid(specs[task], bases[label].config, axes) for task, label in product(specs, bases)}
    inputs = {"settings": hashlib.sha256(run_key([], job.given).encode()).hexdigest()}
    for label, base in bases.items():
        inputs |= base.inputs(f"the model {label}")

    with RunFolder(output, SWEEP).claimed(runtime.on_main) as folder:
        record = runtime.on_main(lambda: open_record(folder))
        data = {name: job.read(task, record.stored_data(name)) for name, task in specs.items()}
        inputs |= {f"the data of {name}": " ".join(read.fingerprints().values()) for name, read in data.items()}
        test_sets = job.test_sets(tasks)
        record.extend(folder.path, inputs, {name: read.settings for name, read in data.items()})

        asked, plan = [[float(value) for value in axis or ()] for axis in axes], {}
        for (name, label), grid in grids.items():
            runs = product(record.grids.setdefault(f"{name}/{label}/{asked}", grid), range(seeds))
            plan[name, label] = [Trial(task=name, model=label, setting=s, seed=seed) for s, seed in runs]
        done = {trial.folder for trial in record.trials}
        waiting = [trial for trials in plan.values() for trial in trials if trial.folder not in done]
        record.recipes = runtime.on_main(lambda: settle_recipes(job, record, waiting, bases, data))
        runtime.on_main(lambda: save_record(folder, record))
        # All models are scored on the same rows: those that none of them was trained on.
        seen = TrainedRows().joined(*(base.trained_rows() for base in bases.values()))
        for number, trial in enumerate(waiting, 1):
            notice(f"\nRun {number} of the {len(waiting)} left: {trial.folder}")
            settings = learnt_settings(record.recipes[trial.group])
            record.trials.append(_run(job, trial, bases[trial.model], data[trial.task], settings, seen, folder.path))
            runtime.on_main(lambda: save_record(folder, record))

        found, rows = {trial.folder: trial for trial in record.trials}, {}
        for (task, label), trials in plan.items():
            metric, finished = data[task].validation[0].main_metric, [found[each.folder] for each in trials]
            rows[task, label] = summarise(specs[task], metric, finished, record, bases[label].config)
        first, *others = bases
        comparisons = [compare(rows[task, first], rows[task, other]) for task in specs for other in others]
        results = {"version": 1, "results": list(rows.values()), "comparisons": list(filter(None, comparisons))}
        runtime.on_main(lambda: write_results(folder.path, results, as_markdown(results)))
        for label in bases if test_sets else ():
            _write_submission(folder.path, label, test_sets, record, runtime)
        return results


def _run(
    job: SweepJob,
    trial: Trial,
    base: StoredModel,
    data: TrainingData,
    settings: Overrides,
    seen: TrainedRows,
    output: Path,
) -> Trial:
    changes, dev = {**settings, **job.overrides(trial.setting, trial.seed)}, data.validation[0]
    training = fitted_recipe(data.task, job.recipe, changes, base.config).training
    asked = chosen_settings(job.recipe, "finetune", changes)
    try:
        with open_run(output / trial.folder, name=trial.task, training=training, asked=asked) as run:
            trained = fit_in_folder(run, base, data, job.recipe, changes, seen)
            run.finish(trained, command=finetune_command(trial.task, base.name, job.files))
    except Diverged:
        warn("This run diverged. The sweep goes on without it.")
        return trial.model_copy(update={"collapsed": True})
    metrics = finite(trained.metrics)
    facts = {
        "score": metrics.get(dev.main_metric),
        "metrics": metrics,
        "collapsed": dev.main_metric not in metrics or trained.record.collapsed,
        "seconds": trained.record.seconds,
    }
    return trial.model_copy(update=facts)


def _labelled(models: Sequence[StoredModel]) -> dict[str, StoredModel]:
    """Return each model under a name that is safe as a folder and in a table."""
    labelled: dict[str, StoredModel] = {}
    for model in models:
        label = re.sub(r"[^\w.-]+", "-", public_name(model.name)).strip(".-")[:80] or "model"
        while label.casefold() in map(str.casefold, labelled):
            label += f"-{len(labelled) + 1}"
        labelled[label] = model
    return labelled


def _write_submission(
    output: Path, label: str, test_sets: Mapping[str, Split], record: SweepRecord, runtime: Runtime
) -> None:
    files = {}
    for name, split in test_sets.items():
        task = split.task
        if (best := record.best(task.name, label)) is None:
            warn(f"Every run of {label} on {task.name} diverged, so it has no submission. Try a lower --lr.")
            return
        network, head = StoredModel(output / best.folder).finetuned()
        predictions = Inference(network, head, runtime).run(split.examples, head.encode_split(split), name)
        files[name] = submission_file(task, predictions)
    if runtime.is_main:
        with replacing(path := output / f"submission-{label}.zip") as draft, zipfile.ZipFile(draft, "w") as archive:
            for name, text in files.items():
                archive.writestr(name, text, zipfile.ZIP_DEFLATED)
        notice(f"The leaderboard submission is {path}.")
