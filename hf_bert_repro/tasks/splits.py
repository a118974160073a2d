"""A split that has been read and checked in full, and how part of one is held out."""

import hashlib
import json
import random
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from hf_bert_repro.console import notice, warn
from hf_bert_repro.errors import UserError
from hf_bert_repro.io.files import printable
from hf_bert_repro.recipe.finetune import DataSettings
from hf_bert_repro.tasks.catalogue import Task
from hf_bert_repro.tasks.examples import Sentence
from hf_bert_repro.tasks.read import READERS
from hf_bert_repro.tasks.read.reading import Reading
from hf_bert_repro.tasks.sources import Source
from hf_bert_repro.tasks.tags import find_entities, marks_entities

_ODDITIES = {
    "empty_texts": "Rows with an empty text, which are kept",
    "repaired_offsets": "Answer offsets that missed their text and were repaired",
    "answers_not_in_context": "Answers that their context does not hold, which are scored but cannot be trained on",
}


@dataclass
class Split:
    name: str
    sources: Sequence[Source]
    examples: list[Any]
    reading: Reading

    @property
    def location(self) -> str:
        return printable(", ".join(map(str, self.sources)))

    @property
    def columns(self) -> DataSettings:
        """The columns that were read, for the other splits and the model to remember."""
        return DataSettings(**self.reading.used)

    @property
    def multi_label(self) -> bool:
        return isinstance(self.examples[0].gold, tuple)

    @property
    def documents(self) -> set[int]:
        return {
            example.document
            for example in self.examples
            if isinstance(example, Sentence) and example.document is not None
        }

    def make_multi_label(self) -> None:
        for example in self.examples:
            example.label = (example.label,) if isinstance(example.label, str) else example.label

    def require_labels(self) -> None:
        if self.examples[0].gold is None:
            raise UserError(
                f"{self.location} has no labels. If it has them, name their column with --label-column. "
                "For text without labels, use `predict`."
            )

    def label_counts(self) -> Counter[str]:
        """How often each class or tag occurs."""
        if self.reading.task.kind not in ("classes", "tags"):
            return Counter()
        golds = [example.gold for example in self.examples if example.gold is not None]
        return Counter(name for gold in golds for name in ([gold] if isinstance(gold, str) else gold))

    def fingerprint(self) -> str:
        """Of the examples and not of the bytes, so that a run resumes after its file was saved in another form."""
        digest = hashlib.sha256()
        for example in self.examples:
            digest.update(json.dumps([example.as_row(), getattr(example, "document", None)]).encode())
        return digest.hexdigest()

    def summary(self) -> dict[str, Any]:
        kind, golds = self.reading.task.kind, [example.gold for example in self.examples if example.gold is not None]
        summary = {"split": self.name, "source": self.location, "examples": len(self.examples), "labelled": bool(golds)}
        summary |= self.reading.details | self.reading.used
        counts = self.label_counts()
        if kind == "tags":
            summary["words"] = sum(len(example.tokens) for example in self.examples)
            summary["documents"] = len(self.documents)
            if golds and marks_entities(counts):
                counts = Counter(entity.type for tags in golds for entity in find_entities(tags))
                summary["entities"] = counts.total()
        elif kind == "answers":
            summary["contexts"] = len({example.context for example in self.examples})
            summary["unanswerable"] = sum(not answers for answers in golds)
        elif kind == "choices":
            summary["most_choices"] = max(len(example.choices) for example in self.examples)
        elif kind == "value" and golds:
            summary["range"] = [min(golds), max(golds)]
        elif golds:
            summary["multi_label"] = self.multi_label
        return summary | ({"labels": dict(counts.most_common())} if counts else {}) | self.reading.oddities


def read_split(
    task: Task, name: str, sources: Sequence[Source], given: DataSettings, known: DataSettings | None = None
) -> Split:
    """Read and check every row, and report what was odd."""
    reading = Reading(task, given, known or DataSettings())
    examples: list[Any] = [example for source in sources for example in READERS[task.kind](source, reading)]
    split = Split(name, sources, examples, reading)
    if not examples:
        raise UserError(f"{split.location} holds no examples. Check that it was saved in full.")
    if len({example.gold is None for example in examples}) > 1:
        raise UserError(f"Only some of these files have labels: {split.location}.")
    if any(isinstance(example.gold, tuple) for example in examples):
        split.make_multi_label()
    if reading.oddities["empty_texts"] == len(examples):
        raise UserError(f"Every row of {split.location} has an empty text. Name the right column with --text-column.")
    if len(split.documents) == 1:  # labelling tools put one -DOCSTART- above sentences that are unrelated
        for example in examples:
            example.document = None
    for oddity, count in reading.oddities.items():
        warn(f"{_ODDITIES[oddity]}: {count:,}. The first is at {reading.first_oddity[oddity]}.")
    return split


def hold_out(split: Split, share: float) -> tuple[Split, Split | None]:
    """Take a stratified part for validation, keeping each context, document or repeated text on one side.

    The choice does not depend on the training seed, so that runs can be compared.
    """
    groups: dict[Hashable, list[int]] = defaultdict(list)
    for number, example in enumerate(split.examples):
        groups[example.group].append(number)
    shuffled = random.Random(0).sample(list(groups.values()), len(groups))
    kind = split.reading.task.kind
    if kind in ("classes", "value"):
        shuffled.sort(key=lambda group: split.examples[group[0]].gold)
    # Every class keeps at least one example for training.
    spared = {name: group[0] for group in shuffled for name in _classes(split.examples[group[0]].gold, kind)}
    kept = set(spared.values())
    eligible = [group for group in shuffled if group[0] not in kept]
    count = min(max(round(share * len(groups)), 2), len(groups) // 2, len(eligible))
    if not share or not count:
        if share:
            warn(f"{split.location} has too few examples to hold any out, so the model will not be scored.")
        return split, None
    held = {number for i in range(count) for number in eligible[(2 * i + 1) * len(eligible) // (2 * count)]}
    parts = [[example for i, example in enumerate(split.examples) if (i in held) == side] for side in (False, True)]
    how = ", stratified by label" if kind in ("classes", "value") else ""
    notice(f"There is no validation file, so {len(held):,} of the {len(split.examples):,} examples are held out{how}.")
    return replace(split, examples=parts[0]), replace(split, name="validation", examples=parts[1])


def _classes(gold: Any, kind: str) -> Sequence[str]:
    return () if kind != "classes" else (gold,) if isinstance(gold, str) else gold
