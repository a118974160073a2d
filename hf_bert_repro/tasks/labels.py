"""Choose a model's label names from the training data, or match them by name to those of other data."""

import math
import re
import unicodedata
from collections.abc import Collection, Sequence
from typing import Any

from hf_bert_repro.console import notice, some, warn
from hf_bert_repro.errors import UserError
from hf_bert_repro.tasks.catalogue import Task, squeeze
from hf_bert_repro.tasks.data.splits import Split
from hf_bert_repro.tasks.kind import Kind

_UNNAMED = re.compile(r"LABEL_\d+")


class Labelled(Kind):
    """A kind whose outputs go by names that come from the data."""

    def labels_in(self, gold: Any) -> Sequence[str]:
        return [gold] if isinstance(gold, str) else gold

    def label_order(self, split: Split) -> list[str]:
        """Return the labels in the order of a new head's outputs."""
        by_number = sorted(split.label_counts(), key=lambda name: (len(name) if name.isdecimal() else math.inf, name))
        return list(split.task.labels or split.found.label_order or by_number)

    def comparable(self, have: set[str], need: set[str]) -> tuple[set[str], set[str]]:
        """Return a model's labels and those of data, in the form in which one can lack what the other has."""
        return have, need

    def choose_labels(self, train: Split, validation: Sequence[Split] = (), existing: Sequence[str] = ()) -> list[str]:
        if len(labels := self.label_order(train)) < 2:
            raise UserError(
                f"{train.location} has only one label, so there is nothing to learn. Check the label column."
            )
        self.check_labels(train)
        for split in validation:
            have, need = self.comparable(set(labels), set(split.label_counts()))
            if unseen := need - have:
                warn(f"Labels that training lacks, so the model will get them wrong: {listed(unseen)}.")
        matched = [_match(train.task, name, labels) for name in existing]
        return matched if sorted(matched) == sorted(labels) else labels

    def shared_outputs(self, task: Task, name: str, old: Sequence[str], new: Sequence[str]) -> dict[int, int]:
        """Match labels by name, and warn of those that the new model will no longer predict."""
        matched = [_match(task, label, new) for label in old]
        places = {label: number for number, label in enumerate(matched)}
        have, need = self.comparable(set(new), set(matched))
        if (lost := need - have) and not all(map(_UNNAMED.fullmatch, old)):
            # With no label in common, it is another task, and nobody expects the old labels of it.
            tell = warn if have & need else notice
            tell(
                f"The training rows lack these labels of {name}: {listed(lost)}. The new model will never predict "
                "them, and its score does not show that. To keep them, add rows that have them."
            )
        return {number: places[label] for number, label in enumerate(new) if label in places}

    def match_labels(self, split: Split, model_labels: Sequence[str]) -> list[str]:
        """Match the labels by name. Position alone is trusted only for GLUE's two-class tasks."""
        task, names = split.task, set(split.label_counts())
        unnamed = all(map(_UNNAMED.fullmatch, model_labels))
        if unnamed and len(task.labels) == len(model_labels) == 2:
            order = ", ".join(task.labels)
            notice(f"The model does not name its labels. Taking them as {order}; --labels changes that.")
            return list(task.labels)
        if unnamed and all(name.isdecimal() for name in names):
            return [name.removeprefix("LABEL_") for name in model_labels]
        labels = [_match(task, name, task.labels or names) for name in model_labels]
        have, need = self.comparable(set(labels), set(task.labels) or names)
        if (need and not have & need) or (task.labels and have != need):
            raise UserError(
                f"The model's labels ({listed(have)}) are not those of {split.location} ({listed(need)}). "
                "If they are the same under other names, give the data's names in the model's order with --labels."
            )
        if lacks := need - have:
            warn(f"The model cannot predict these labels of {split.location}, which count as wrong: {listed(lacks)}.")
        return labels

    def check_labels(self, split: Split) -> None:
        folded: dict[str, str] = {}
        for name in split.label_counts():
            plain = " ".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip(".。") or name
            if (other := folded.setdefault(plain, name)) != name:
                warn(f"{other!r} and {name!r} are two labels in {split.location}. If they are one, spell them alike.")


def glue_label(task: Task, name: str) -> str | None:
    """Return the label that a file's number or spelling stands for."""
    for number, label in enumerate(task.labels):
        if name in (label, str(number), f"{number}.0") or squeeze(name) == squeeze(label):
            return label
    return None


def _match(task: Task, name: str, names: Collection[str]) -> str:
    if name in names:
        return name
    if task.labels and (len(task.labels) == 2 or not name.isdecimal()):
        return glue_label(task, name) or name
    alike = [other for other in names if squeeze(other) == squeeze(name) and any(map(str.isalpha, name))]
    # Punctuation may be all that tells C from C++.
    return alike[0] if len(alike) == 1 and len(alike[0]) == len(name) else name


def listed(names: Collection[str]) -> str:
    return some(sorted(names), 20)
