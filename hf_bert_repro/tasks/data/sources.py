"""Find a task's splits: in a folder, in one file, in memory or on the Hub."""

import re
from pathlib import Path

from hf_bert_repro.console import notice
from hf_bert_repro.errors import UserError
from hf_bert_repro.io.files import format_suffix
from hf_bert_repro.io.tables import Data, Origin, find_origin
from hf_bert_repro.io.tables.arrow import saved_files
from hf_bert_repro.io.tables.hub import HubSplit, hub_splits
from hf_bert_repro.io.tables.labelled import class_folders, visible
from hf_bert_repro.tasks.catalogue import Task, squeeze

SPLITS = ("train", "validation", "test")

# What a split's name holds, best first. CoNLL-2003 calls its two held-out sets testa and testb.
_WORDS = {
    "train": ("train", "training"),
    "validation": ("validation", "dev", "valid", "val", "development", "eval", "testa"),
    "test": ("test", "testb"),
}
_SHARD = re.compile(r"-\d+-of-\d+(-[0-9a-f]+)?")
_NOT_DATA = {".py", ".md", ".sh", ".log", ".zip", ".pdf", ".lock", ".html", ".ipynb", ".yaml", ".png"}

SplitSources = dict[str, list[Origin]]
"""This maps each split's name to its files. MNLI's second dev set is `validation_mismatched`."""


def find_sources(task: Task, data: Data | None, wanted: tuple[str, ...], *, file_is: str) -> SplitSources:
    """Return those of the `wanted` splits that `data` has. A single file or table is taken for the split `file_is`."""
    if data is None:
        if task.hub_id is None:
            raise UserError(f"{task.name} has no default data. Name a file, a folder or a Hub data set with --data.")
        data = task.hub_id
    if isinstance(origin := find_origin(data), HubSplit):
        config = origin.config or (task.hub_config if origin.hub_id == task.hub_id else None)
        origin = origin._replace(config=config)
        return {file_is: [origin]} if origin.split else _on_hub(origin, wanted)
    if isinstance(origin, Path) and origin.is_dir():
        return _in_folder(task, origin, wanted, file_is)
    return {file_is: [origin]}


def find_split(task: Task, data: Data | None, split: str) -> SplitSources:
    """Return the sources that --data and --split name."""
    if split not in SPLITS:
        raise UserError(f"--split takes {', '.join(SPLITS)}, but got {split!r}.")
    if not (sources := find_sources(task, data, (split,), file_is=split)):
        raise UserError(f"{data or task.hub_id} has no {split} data. Name a file, or choose another --split.")
    return sources


def _split_of(name: str) -> str | None:
    words = set(re.findall(r"[a-z]+", name.lower()))
    found = [split for split, names in _WORDS.items() if words.intersection(names)]
    if len(found) != 1:
        return None
    return f"{found[0]}_mismatched" if "mismatched" in words else found[0]


def _in_folder(task: Task, folder: Path, wanted: tuple[str, ...], file_is: str) -> SplitSources:
    if _is_brat(folder):
        return {file_is: [folder]}
    entries = visible(folder)
    files = [path for path in entries if path.is_file() and format_suffix(path) not in _NOT_DATA]
    splits = {path: split for path in files if (split := _split_of(_SHARD.sub("", path.name)))}
    splits = splits or {path: split for path in entries if (split := _split_of(path.name)) and _one_table(path)}
    if not splits:
        # A folder of benchmarks, the top of GLUE, or a clone of a Hub data set.
        family = task.family or task.name
        folders = {squeeze(path.name): path for path in reversed(entries) if path.is_dir()}
        for name in map(squeeze, (task.name, task.hub_config or task.name, family, "data", "plain_text")):
            if name in folders:
                return _in_folder(task, folders[name], wanted, file_is)
        by_split = folders and all(_split_of(path.name) for path in folders.values())  # train and test are no classes
        if not by_split and (whole := _one_table(folder)):
            return {file_is: whole}
        raise UserError(
            f"{folder} has no file with train, dev, validation or test in its name, and no folder {family}. "
            "Name the task's own folder, or name the files themselves."
        )
    return {
        split: _choose(task, split, [path for path in splits if splits[path] == split])
        for split in sorted(set(splits.values()), key=lambda split: (SPLITS.index(split.partition("_")[0]), split))
        if split.partition("_")[0] in wanted
    }


def _one_table(folder: Path) -> list[Origin]:
    """Return what to read, if `datasets` saved the folder, or it has brat's files or a folder for each class."""
    if not folder.is_dir():
        return []
    if saved := saved_files(folder):
        return [*saved]
    return [folder] if _is_brat(folder) or class_folders(folder) else []


def _is_brat(folder: Path) -> bool:
    return any(folder.glob("*.ann"))


def _choose(task: Task, split: str, paths: list[Path]) -> list[Origin]:
    """Return one file, or the shards of one. Official folders hold extras, such as train_full.csv and dev_ids.tsv."""
    plain = [path for path in paths if path.name.lower().partition(".")[0] in _WORDS.get(split, ())]
    plainest = [path for path in plain if path.stem.lower() in _WORDS[split]]
    hinted = [path for path in paths if task.file_hint and task.file_hint in path.name]
    for candidates in (paths, hinted, plain, plainest):
        if len({_SHARD.sub("", path.name) for path in candidates}) == 1:
            _report_choice(split, candidates[0].name, [path.name for path in paths if path not in candidates])
            return _one_table(candidates[0]) or list(candidates)
    names = ", ".join(path.name for path in paths)
    raise UserError(f"{paths[0].parent} has several {split} files: {names}. Name the one to use, not the folder.")


def _on_hub(origin: HubSplit, wanted: tuple[str, ...]) -> SplitSources:
    names: dict[str, list[str]] = {}
    for name in sorted(hub_splits(origin), key=len):
        if (split := _split_of(name)) and split.partition("_")[0] in wanted:
            names.setdefault(split, []).append(name)
    for split, (chosen, *others) in names.items():
        _report_choice(split, chosen, others)
    return {split: [origin._replace(split=chosen)] for split, (chosen, *_) in names.items()}


def _report_choice(split: str, chosen: str, others: list[str]) -> None:
    if others:
        notice(f"The {split} data is {chosen}. Not read: {', '.join(others)}.")
