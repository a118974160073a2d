"""`sweep`: fine-tune over a grid of settings and seeds, and compare models."""

import hashlib
import json
import math
import os
import re
import zipfile
from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any

from hf_bert_repro.checkpoint.loading import load_config, weights_fingerprint
from hf_bert_repro.commands.finetune import finetune
from hf_bert_repro.console import notice, warn
from hf_bert_repro.errors import Diverged, UserError
from hf_bert_repro.io.disk import replacing
from hf_bert_repro.io.tables import Data
from hf_bert_repro.locate import StrPath, public_name
from hf_bert_repro.recipe.base import Overrides
from hf_bert_repro.recipe.finetune import DataFlags
from hf_bert_repro.recipe.training import flag_overrides
from hf_bert_repro.record import RunRecord
from hf_bert_repro.runs.folder import RunFolder
from hf_bert_repro.runs.identity import run_key
from hf_bert_repro.runs.inference import Inference
from hf_bert_repro.runs.reports import as_markdown, compare, summarise, write_results
from hf_bert_repro.runs.stored import StoredModel
from hf_bert_repro.runs.sweep_plan import SweepJob
from hf_bert_repro.runs.sweep_recipes import learnt_settings, settle_recipes
from hf_bert_repro.runs.sweep_record import SWEEP, SweepRecord, Trial, open_record, require_same, save_record
from hf_bert_repro.tasks.catalogue import find_tasks
from hf_bert_repro.tasks.splits import Split
from hf_bert_repro.tasks.submission import submission_file
from hf_bert_repro.tasks.training_data import TrainingFiles
from hf_bert_repro.training.runtime import Runtime


def sweep(
    tasks: str | Sequence[str],
    *,
    model: StrPath | Sequence[StrPath],
    output: StrPath,
    data: Data | None = None,
    train: Data | None = None,
    validation: Data | None = None,
    lr: Sequence[float] = (),
    batch_size: Sequence[int] = (),
    epochs: Sequence[float] = (),
    seeds: int = 3,
    max_length: int | None = None,
    recipe: StrPath | None = None,
    text_column: str | Sequence[str] | None = None,
    pair_column: str | None = None,
    label_column: str | Sequence[str] | None = None,
    label_separator: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    allow_pickle: bool = False,
    overrides: Overrides | None = None,
) -> dict[str, Any]:
    """Fine-tune each model on each task with every `lr`, `batch_size`, `epochs` and seed. The same call resumes.

    Empty lists stand for the paper's grid. The task `glue` means all nine, and a submission archive for each model.
    Each later model is compared with the first. Returns what `results.json` in `output` holds.
    """
    names = [tasks] if isinstance(tasks, str) else tasks
    specs = {task.name: task for task in find_tasks(names)}
    models = _labelled([model] if isinstance(model, str | os.PathLike) else model)
    if not specs or not models or seeds < 1:
        raise UserError("A sweep needs at least one task, one model and one seed.")
    changes = flag_overrides(max_length=max_length, overrides=overrides)
    changes |= DataFlags(text_column, pair_column, label_column, label_separator, encoding, sheet).overrides()
    runtime = Runtime()
    job = SweepJob(TrainingFiles(data, train, validation), recipe, changes)

    # Everything is read and checked first, so that a mistake does not surface hours in.
    configs = {label: load_config(name) for label, name in models.items()}
    axes = (lr, batch_size, epochs)
    grids = {(task, label): job.grid(specs[task], configs[label], axes) for task, label in product(specs, models)}
    identity = {"settings": hashlib.sha256(run_key([], job.given).encode()).hexdigest()}
    identity |= {
        f"the model {label}": weights_fingerprint(models[label], allow_pickle=allow_pickle) for label in models
    }
    dev = {}
    for task in specs.values():
        dev[task.name], identity[f"the data of {task.name}"] = job.read(task)
    test_sets = job.test_sets(names)

    with RunFolder(output, SWEEP).claimed(runtime.on_main) as folder:
        record = runtime.on_main(lambda: open_record(folder, identity))
        asked, plan = [[float(value) for value in axis or ()] for axis in axes], {}
        for (name, label), grid in grids.items():
            runs = product(record.grids.setdefault(f"{name}/{label}/{asked}", grid), range(seeds))
            plan[name, label] = [Trial(task=name, model=label, setting=s, seed=seed) for s, seed in runs]
        done = {trial.folder for trial in record.trials}
        waiting = [trial for trials in plan.values() for trial in trials if trial.folder not in done]
        bases = {label: StoredModel(name, allow_pickle) for label, name in models.items()}
        record.recipes = runtime.on_main(lambda: settle_recipes(job, record, folder.path, waiting, bases))
        runtime.on_main(lambda: save_record(folder, record))
        for number, trial in enumerate(waiting, 1):
            notice(f"\nRun {number} of the {len(waiting)} left: {trial.folder}")
            base = bases[trial.model]
            # Each run reads the files anew, and they may have been edited since the sweep began.
            now = {f"the data of {trial.task}": job.read(specs[trial.task])[1]}
            require_same(folder, record, now | {f"the model {trial.model}": base.fingerprint()})
            settings = learnt_settings(record.recipes[trial.group])
            record.trials.append(_run(job, trial, base, settings, folder.path, dev[trial.task]))
            runtime.on_main(lambda: save_record(folder, record))

        found = {trial.folder: trial for trial in record.trials}
        rows = {
            (task, label): summarise(
                specs[task], dev[task].main_metric, [found[each.folder] for each in trials], record, configs[label]
            )
            for (task, label), trials in plan.items()
        }
        first, *others = models
        comparisons = [compare(rows[task, first], rows[task, other]) for task in specs for other in others]
        results = {"version": 1, "results": list(rows.values()), "comparisons": list(filter(None, comparisons))}
        runtime.on_main(lambda: write_results(folder.path, results, as_markdown(results)))
        for label in models if test_sets else ():
            _write_submission(folder.path, label, test_sets, record, runtime)
        return results


def _run(job: SweepJob, trial: Trial, base: StoredModel, settings: Overrides, output: Path, dev: Split) -> Trial:
    try:
        result = finetune(
            trial.task,
            model=base.name,
            **job.files._asdict(),
            output=output / trial.folder,
            recipe=job.recipe,
            allow_pickle=base.allow_pickle,
            overrides={**settings, **job.overrides(trial.setting, trial.seed)},
        )
    except Diverged:
        warn("This run diverged. The sweep goes on without it.")
        return trial.model_copy(update={"collapsed": True})
    predictions = [json.loads(line) for line in (result.folder / "predictions.jsonl").read_bytes().splitlines()]
    metrics = {name: value for name, value in result.metrics.items() if math.isfinite(value)}
    record = RunRecord.load(result.folder)
    facts = {
        "score": metrics.get(dev.main_metric),
        "metrics": metrics,
        "collapsed": dev.main_metric not in metrics or dev.is_constant(predictions),
        "seconds": record.seconds if record else 0,
    }
    return trial.model_copy(update=facts)


def _labelled(models: Sequence[StrPath]) -> dict[str, StrPath]:
    """Each model under a name that is safe as a folder and in a table."""
    labelled: dict[str, StrPath] = {}
    for model in models:
        label = re.sub(r"[^\w.-]+", "-", public_name(model)).strip(".-")[:80] or "model"
        while label.casefold() in map(str.casefold, labelled):
            label += f"-{len(labelled) + 1}"
        labelled[label] = model
    return labelled


def _write_submission(
    output: Path, label: str, test_sets: Mapping[str, Split], record: SweepRecord, runtime: Runtime
) -> None:
    files = {}
    for name, split in test_sets.items():
        task = split.reading.task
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
