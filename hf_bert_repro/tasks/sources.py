"""Find a task's splits: in a folder, in one file, or on the Hub."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from hf_bert_repro.console import notice
from hf_bert_repro.errors import UserError
from hf_bert_repro.io.files import format_suffix
from hf_bert_repro.io.tables import hub_splits, parse_hub_name
from hf_bert_repro.locate import StrPath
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


class HubSplit(NamedTuple):
    hub_id: str
    config: str | None
    split: str

    def __str__(self) -> str:
        return ":".join(filter(None, self))


SplitSource = Path | HubSplit
SplitSources = dict[str, list[SplitSource]]
"""The files of each split. MNLI's second dev set is `validation_mismatched`."""


def find_sources(task: Task, data: StrPath | None, wanted: tuple[str, ...], *, file_is: str) -> SplitSources:
    """Those of the `wanted` splits that `data` has. A single file is taken for the split `file_is`."""
    if data is None:
        if task.hub_id is None:
            raise UserError(f"{task.name} has no default data. Name a file, a folder or a Hub data set with --data.")
        data = task.hub_id
    path = Path(os.path.expanduser(data))  # noqa: PTH111 - pathlib's raises for an unknown ~user
    if str(data) and os.path.isdir(path):  # noqa: PTH112 - pathlib's raises for a name that is too long
        return _in_folder(task, path, wanted)
    if str(data) and os.path.lexists(path):
        return {file_is: [path]}
    hub_id, config, split = parse_hub_name(data)
    chosen = config or (task.hub_config if hub_id == task.hub_id else None)
    return {file_is: [HubSplit(hub_id, chosen, split)]} if split else _on_hub(hub_id, chosen, wanted)


def _split_of(name: str) -> str | None:
    words = set(re.findall(r"[a-z]+", name.lower()))
    found = [split for split, names in _WORDS.items() if words.intersection(names)]
    if len(found) != 1:
        return None
    return f"{found[0]}_mismatched" if "mismatched" in words else found[0]


def _in_folder(task: Task, folder: Path, wanted: tuple[str, ...]) -> SplitSources:
    try:
        entries = sorted(path for path in folder.iterdir() if not path.name.startswith((".", "~$")))
    except OSError as error:
        raise UserError(f"{folder} cannot be read: {error.strerror}.") from None
    files = [path for path in entries if path.is_file() and format_suffix(path) not in _NOT_DATA]
    splits = {path: split for path in files if (split := _split_of(_SHARD.sub("", path.name)))}
    if not splits:
        # A folder of benchmarks, the top of GLUE, or a clone of a Hub data set.
        family = "glue" if task.is_glue else task.name.removesuffix("_v2")
        folders = {squeeze(path.name): path for path in reversed(entries) if path.is_dir()}
        for name in map(squeeze, (task.name, task.hub_config or task.name, family, "data", "plain_text")):
            if name in folders:
                return _in_folder(task, folders[name], wanted)
        raise UserError(
            f"{folder} has no file with train, dev, validation or test in its name, and no folder {family}. "
            "Name the task's own folder, or name the files themselves."
        )
    return {
        split: _choose(task, split, [path for path in splits if splits[path] == split])
        for split in sorted(set(splits.values()), key=lambda split: (SPLITS.index(split.partition("_")[0]), split))
        if split.partition("_")[0] in wanted
    }


def _choose(task: Task, split: str, paths: list[Path]) -> list[SplitSource]:
    """One file, or the shards of one. Official folders hold extras, such as train_full.csv and dev_ids.tsv."""
    plain = [path for path in paths if path.name.lower().partition(".")[0] in _WORDS.get(split, ())]
    plainest = [path for path in plain if path.stem.lower() in _WORDS[split]]
    hinted = [path for path in paths if task.file_hint and task.file_hint in path.name]
    for candidates in (paths, hinted, plain, plainest):
        if len({_SHARD.sub("", path.name) for path in candidates}) == 1:
            _report_choice(split, candidates[0].name, [path.name for path in paths if path not in candidates])
            return list(candidates)
    names = ", ".join(path.name for path in paths)
    raise UserError(f"{paths[0].parent} has several {split} files: {names}. Name the one to use, not the folder.")


def _on_hub(hub_id: str, config: str | None, wanted: tuple[str, ...]) -> SplitSources:
    names: dict[str, list[str]] = {}
    for name in sorted(hub_splits(hub_id, config), key=len):
        if (split := _split_of(name)) and split.partition("_")[0] in wanted:
            names.setdefault(split, []).append(name)
    for split, (chosen, *others) in names.items():
        _report_choice(split, chosen, others)
    return {split: [HubSplit(hub_id, config, chosen)] for split, (chosen, *_) in names.items()}


def _report_choice(split: str, chosen: str, others: list[str]) -> None:
    if others:
        notice(f"The {split} data is {chosen}. Not read: {', '.join(others)}.")
