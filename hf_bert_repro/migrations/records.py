"""Migrate the files that describe a run or a model. What is current is returned unchanged."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from hf_bert_repro.errors import UserError
from hf_bert_repro.io.files import digest
from hf_bert_repro.locate import read_settings
from hf_bert_repro.record import RunRecord

Stored = dict[str, Any]


def migrate_manifest(stored: Stored) -> Stored:
    """Migrate `checkpoints/bert-repro.json` or `adapt.json`."""
    if stored.get("version") != 1:
        return stored
    inputs = dict(stored.get("identity", {}))
    manifest = {"version": 2, "finished": stored.get("finished", False), "records_all_inputs": False}
    # A folder that was finished keeps its predictions and its stages, since its user's programs may read them there.
    manifest["cleared"] = manifest["finished"]
    if "reason" in stored:
        stages = {name: {"seconds": seconds} for name, seconds in stored.get("seconds", {}).items()}
        chosen = {"teacher": stored["teacher"], "reason": stored["reason"]} if stored["reason"] != "as asked" else {}
        chosen["tagged text"] = "by sentence"  # whatever the length of the labelled rows
        return manifest | {"inputs": inputs, "stages": stages, "choices": chosen}

    # Version 1 kept some of the run's state among its fingerprints.
    rows = inputs.pop("rows taught", None) or inputs.pop("examples labelled", None)
    manifest["workload"] = {"rows": None if rows is None else int(rows)}
    manifest["seconds_before"] = inputs.pop("seconds before training", None)
    manifest["choices"] = {"device": inputs.pop("sized for")} if "sized for" in inputs else {}
    recipe = stored.get("recipe", {})
    if stored.get("asked") is not None:
        manifest["asked"] = digest(stored["asked"])
    else:  # 0.1.0, in which a CPU always trained in fp32, and nothing was compiled unless that was asked for
        manifest["may_take_bf16"] = False
        manifest["may_compile"] = recipe.get("training", {}).get("compile", False) is not False
    return manifest | {"inputs": inputs, "recipe": recipe}


def migrate_sweep(stored: Stored, folder: Path) -> Stored:
    """Migrate `sweep.json`. In 0.1.0 it had no recipes, so they are taken from the runs that have begun."""
    if stored.get("version") != 1:
        return stored
    recipes = {}
    for path in sorted(folder.glob("*/*/*_seed*/recipe.yaml")):
        if (path.parent / "metrics.json").exists() or any(path.parent.glob("checkpoints/step-*")):
            group = path.parent.relative_to(folder).as_posix().rpartition("_seed")[0]
            recipes[group] = read_settings(path)
    kept = {key: stored[key] for key in ("trials", "grids") if key in stored}
    return kept | {"version": 2, "inputs": stored.get("identity", {}), "recipes": recipes | stored.get("recipes", {})}


def migrate_trained_rows(stored: Stored) -> Stored:
    """Migrate `trained_rows.json`. Version 1 has digests of exact texts, which do not give those of their keys."""
    return {"version": 2, "exact_digests": stored["digests"]} if stored.get("version") == 1 else stored


def migrate_audit(stored: Stored) -> Stored:
    """Migrate `audit.json`. It used to list its files without digests, so a change to one of them cannot be seen."""
    return stored if "digests" in stored else stored | {"digests": [], "has_digests": False}


def migrate_trained_length(folder: Path) -> int | None:
    """Return the `trained_length` of a model that was saved before config.json had that key, if its run tells it.

    It is the length in the run's recipe, unless the run began from a Hub model, whose positions are all trained.
    """
    with suppress(UserError, LookupError, TypeError, ValueError):  # the model runs without these two files
        if (record := RunRecord.load(folder)) and not record.base_model_on_hub:
            return int(read_settings(folder / "recipe.yaml")["training"]["max_length"])
    return None
