"""Have a teacher label a run's text once, and correct its labels with what else is known. All students share them."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from hf_bert_repro.console import notice
from hf_bert_repro.devices.runtime import Runtime
from hf_bert_repro.distillation.data import MOST_HELD_OUT, DistillationTask, LabelledText, Vector
from hf_bert_repro.distillation.labelling import VERSION, TeacherLabels, label_resumably
from hf_bert_repro.distillation.names import NameModel
from hf_bert_repro.io.files import digest
from hf_bert_repro.progress import duration
from hf_bert_repro.tasks.classes.baselines import tfidf_probabilities
from hf_bert_repro.tasks.classes.label_propagation import propagated, voted, with_probe
from hf_bert_repro.tasks.data.splits import Split
from hf_bert_repro.tasks.encoding.distillation_targets import SoftLabel
from hf_bert_repro.tasks.examples import Example
from hf_bert_repro.tasks.metrics.unseen import UnseenRows
from hf_bert_repro.teachers.teacher import Labeller

USUAL_WORD_WEIGHT = 0.5  # of TF-IDF's vote, where the teacher's has 1
_TRUSTED_POOL = 0.75  # of the vote in the model of the names
_MOST_KNOWN = 2000  # labelled examples that take part in propagation; from more, the teacher has learnt what they add


class Corrected(NamedTuple):
    text: LabelledText
    own_vectors: Sequence[Vector] = ()  # of the user's labelled rows
    is_changed: bool = False  # whether the labels are other than the teacher's own


@dataclass
class PseudoLabels:
    """The labels of `unlabelled` and then of `made_up`, as far as there is time. Every process calls every method."""

    task: DistillationTask
    unlabelled: Sequence[Example]
    made_up: Sequence[Example]
    folder: Path
    word_weight: float = USUAL_WORD_WEIGHT
    names: NameModel | None = None  # another voter
    name_weight: float = 1.0
    count: int | None = None  # the examples that an earlier stage has labelled, and that later ones keep to
    raw: TeacherLabels | None = field(default=None, init=False)
    _runtime: Runtime = field(init=False)
    _corrected: Corrected | None = field(default=None, init=False)
    _labelled_rows: dict[Hashable, tuple[SoftLabel, Vector]] = field(default_factory=dict, init=False)

    @cached_property
    def _labeller(self) -> Labeller:
        return self.task.teacher.labeller(self.task.targets, self._runtime)

    def label(self, runtime: Runtime, count: int | None, most_seconds: float) -> TeacherLabels:
        """Label `count` examples, or as many as the time allows. A later call returns the same labels."""
        if self.raw is None:
            self._runtime, examples = runtime, [*self.unlabelled, *self.made_up]
            folder = self.folder / labels_key(self.task, self.unlabelled)
            if self.count is not None:
                count, most_seconds = self.count, math.inf
            self.raw = label_resumably(self._labeller, examples[:count], runtime, folder, most_seconds)
            if examples:
                done, seconds = len(self.raw.soft_labels), duration(self.raw.seconds)
                made_up = f", {len(self.made_up):,} of them made up," if self.made_up else ""
                notice(f"The teacher labelled {done:,} of {len(examples):,} examples{made_up} in {seconds}.")
        return self.raw

    def corrected(self, task: DistillationTask) -> Corrected:
        """Return the labels after correction by `task`'s labelled rows, unless that does worse on held-out ones.

        A final task has no such rows, and follows the verdict of the run's own. With no labels at all, they are
        corrected if the text's clusters follow the classes.
        """
        if (first := self._corrected) is None:
            by_clusters = self.names is not None and self.names.fit(self.task.train).pool_weight >= _TRUSTED_POOL
            self._corrected = first = self._correct(self.task, is_tried=bool(self.task.validation) or by_clusters)
        return self._correct(task, is_tried=first.is_changed) if task.is_final else first

    def _correct(self, task: DistillationTask, *, is_tried: bool) -> Corrected:
        assert self.raw is not None
        targets, raw, augments = task.targets, self.raw, task.settings.augment
        examples = [*self.unlabelled, *self.made_up][: len(raw.soft_labels)]
        text = LabelledText(examples, raw.soft_labels, raw.vectors, min(len(examples), len(self.unlabelled)))
        known = own if len(own := task.teachable) <= _MOST_KNOWN else []
        if not (is_tried and targets.propagates and examples):
            return Corrected(text, self._read(known).vectors if augments else ())
        judges = self._judges(task)
        held, own_labels = self._read(judges), self._read(known)

        # The rows are the pool, the judges, the made-up texts, and last the labelled rows.
        rows: list[Any] = [*examples[: text.real], *judges, *examples[text.real :]]
        before = np.concatenate([*raw.soft_labels[: text.real], *held.soft_labels, *raw.soft_labels[text.real :]])
        vectors = np.array([*raw.vectors[: text.real], *held.vectors, *raw.vectors[text.real :], *own_labels.vectors])
        shares = np.concatenate([before, *map(targets.certain, known)], dtype=np.float32)
        shares = with_probe(shares, vectors, len(known))
        # TF-IDF would rule out a class that has no labelled row.
        if augments and task.train and task.train.label_counts().keys() >= set(targets.head.labels):
            words = tfidf_probabilities(task.train, rows, targets.head.labels)
            shares[: len(rows)] = voted(shares[: len(rows)], words, self.word_weight)
        if self.names and self.names.pool:
            named = self._by_names(task.train, rows, vectors[: len(rows)], slice(text.real, text.real + len(judges)))
            shares[: len(rows)] = voted(shares[: len(rows)], named, self.name_weight)
        linked = np.r_[: text.real + len(judges), len(rows) : len(shares)]  # made-up texts would echo their sources
        views = [vectors[linked]]
        if self.names and len(self.names.pool) >= text.real:  # neighbours before and after tuning are the surest
            views.append(self.names.frozen.vectors([*rows[: text.real + len(judges)], *known]))
        shares[linked] = propagated(shares[linked], *views)

        judged = slice(text.real, text.real + len(judges))
        if judges and not self._is_kept(task, judges, before[judged], shares[judged]):
            return Corrected(text, own_labels.vectors)
        after = np.delete(shares[: len(rows)], judged, axis=0)
        return Corrected(replace(text, soft_labels=list(after[:, None])), own_labels.vectors, True)

    def _by_names(self, train: Split | None, rows: Sequence[Example], vectors: np.ndarray, judged: slice) -> np.ndarray:
        """Return the names' probabilities. Where the frozen teacher has not read a row, the tuned one serves."""
        from sklearn.linear_model import Ridge
        from sklearn.preprocessing import normalize

        assert self.names is not None
        read, unit = np.r_[: min(len(self.names.pool), judged.start), judged], normalize(vectors.astype(np.float32))
        # A teacher may keep its own order of the classes.
        columns = list(map(self.names.classes.names.index, self.task.targets.head.labels))
        known = self.names.probabilities(train, [rows[row] for row in read])[:, columns]
        logits = np.log(known + 1e-12)
        shares = softmax(Ridge(0.1).fit(unit[read], logits - logits.mean(axis=1, keepdims=True)).predict(unit), axis=1)
        shares[read] = known
        return shares

    def _read(self, examples: Sequence[Example]) -> TeacherLabels:
        """Return the teacher's view of labelled rows. The last stage finds most of them read already."""
        known = self._labelled_rows
        if new := [self.task.targets.with_gold(each, None) for each in examples if each.content not in known]:
            folder = self.folder / labels_key(self.task, new)
            read = label_resumably(self._labeller, new, self._runtime, folder, math.inf)
            known |= {
                each.content: own
                for each, own in zip(new, zip(read.soft_labels, read.vectors, strict=True), strict=True)
            }
        found = [known[each.content] for each in examples]
        return TeacherLabels([label for label, _ in found], [vector for _, vector in found])

    @staticmethod
    def _judges(task: DistillationTask) -> list[Example]:
        if not task.validation:
            return []
        split, seen = task.validation[0], task.teacher.trained_rows() if task.settings.separate_copies else None
        examples = UnseenRows(split, list(map(seen.holds, split.examples)) if seen else None).split.examples
        return examples[:: math.ceil(len(examples) / MOST_HELD_OUT)]

    @staticmethod
    def _is_kept(task: DistillationTask, judges: Sequence[Example], before: SoftLabel, after: SoftLabel) -> bool:
        """Return whether the correction stands. It nearly always helps, so a loss must exceed its standard error."""
        was, now = (
            np.array(
                [task.targets.gold_of(each, own[None]) == each.gold for each, own in zip(judges, shares, strict=True)]
            )
            for shares in (before, after)
        )
        is_kept = bool(was.sum() - now.sum() <= (math.sqrt((was != now).sum()) if task.settings.augment else 0))
        change = f"from {was.mean():.1%} to {now.mean():.1%}"
        notice(
            f"Label propagation takes the teacher's held-out accuracy {change}: {'kept' if is_kept else 'not kept'}."
        )
        return is_kept


def labels_key(task: DistillationTask, examples: Sequence[Example]) -> str:
    return digest([VERSION, task.teacher.fingerprint(), [each.content for each in examples]])[:16]
