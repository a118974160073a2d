"""Fit the scope of a trained classifier, by which its predictions say whether a text belongs to any of its classes."""

import random
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from hf_bert_repro.batch import Batch, Indices
from hf_bert_repro.checkpoint.scope import Scope
from hf_bert_repro.devices.runtime import Runtime
from hf_bert_repro.inference.stored import StoredModel
from hf_bert_repro.tasks.classes.head import SCOPE_VECTORS, ClassHead, scoped_outputs
from hf_bert_repro.tasks.classes.scope_fitting import FEWEST_TEXTS, Readings, fit_statistics
from hf_bert_repro.tasks.encoding.encoded import Encoded
from hf_bert_repro.tasks.examples import Example, Text

_WORK = 3e11  # tokens × the encoder's weights: a few seconds on one fast core
_FEWEST_READ, _MOST_READ = 300, 5000  # texts, whatever the work
_FEWEST_UNSEEN = 100  # Fewer texts than this hardly show where the lowest 5% begin.
_BATCH_SIZE = 64


def fit_scope(
    model: StoredModel,
    runtime: Runtime,
    *,
    labelled: Sequence[Example] = (),
    unlabelled: Sequence[Example] = (),
    unseen: Sequence[Example] = (),
) -> Scope | None:
    """Return the scope of a finished model, or None if it is no BERT classifier or has too few texts.

    The model was trained on the `labelled` and `unlabelled` examples, and never on the `unseen` ones. No label is read.
    It has memorised its own texts, so they cannot say how low a new one may score. The unseen texts say that or, if
    they are too few, training texts whose rarest pieces have been changed. Every process calls this function.
    """
    if not (model.is_bert and model.task and isinstance(head := model.head(), ClassHead)):
        return None
    network = runtime.place(model.network())
    sample = _Sample.of(head, [labelled, unlabelled, unseen], network.bert.encoder)
    if len(sample.unseen) + len(sample.labelled) + len(sample.unlabelled) < FEWEST_TEXTS:
        return None
    # In a model of one layer, [CLS] is itself a mean of the embeddings.
    readout = _Readout(parts=2 if model.config.num_hidden_layers > 1 else 1)

    def read(rows: Encoded | _Reworded, order: Indices) -> Readings:
        found = runtime.collect(network, readout, rows, batch_size=_BATCH_SIZE, order=order)
        return Readings(np.stack(found[SCOPE_VECTORS]), np.stack(found["logits"]))

    examples = [*sample.unseen, *sample.unlabelled, *sample.labelled]  # the newest to the model come first
    rows = head.encode([Text(each.text, each.text_pair) for each in examples], truncate=True)
    own, count = read(rows, rows.longest_first()), len(sample.unseen)
    probes = own[:count]
    if count < _FEWEST_UNSEEN:
        reworded = _Reworded(rows, min(len(rows), 2 * _FEWEST_READ), model.config.vocab_size)
        probes = read(reworded, np.argsort(-rows.lengths()[: len(reworded)], kind="stable"))
        probes.vectors[:count], probes.logits[:count] = own.vectors[:count], own.logits[:count]
    classifier = network.classifier.weight.detach().cpu().numpy()
    labelled_rows = np.arange(len(rows) - len(sample.labelled), len(rows))
    return runtime.on_main(lambda: fit_statistics(own, probes, labelled_rows, classifier, multi_label=head.multi_label))


@dataclass(frozen=True)
class _Sample:
    """As many different, readable texts of each kind as the model reads in `_WORK`."""

    labelled: list[Example]
    unlabelled: list[Example]
    unseen: list[Example]

    @classmethod
    def of(cls, head: ClassHead, kinds: list[Sequence[Example]], encoder: torch.nn.Module) -> Self:
        chance, keys, drawn = random.Random(0), set[Hashable](), []
        for examples in kinds:
            by_key = {each.key: each for each in chance.sample(list(examples), min(len(examples), _MOST_READ))}
            fresh = [each for key, each in by_key.items() if key not in keys and not each.is_blank]
            keys |= by_key.keys()
            drawn.append([each for each, lost in zip(fresh, head.unreadable(fresh), strict=True) if not lost])
        some = [Text(each.text, each.text_pair) for examples in drawn for each in examples[:50]]
        lengths = head.encode(some, truncate=True).lengths()
        work = lengths.sum() * sum(weight.numel() for weight in encoder.parameters()) / max(len(lengths), 1)
        room, counts = int(np.clip(_WORK / max(work, 1), _FEWEST_READ, _MOST_READ)), [0] * len(drawn)
        for done, kind in enumerate(sorted(range(len(drawn)), key=lambda kind: len(drawn[kind]))):
            counts[kind] = min(len(drawn[kind]), (room - sum(counts)) // (len(drawn) - done))  # an even share
        return cls(*(examples[:count] for examples, count in zip(drawn, counts, strict=True)))


@dataclass(frozen=True)
class _Readout:
    parts: int

    def outputs(self, model: torch.nn.Module, batch: Batch) -> dict[str, torch.Tensor]:
        return scoped_outputs(model, batch, self.parts)


class _Reworded:
    """The first `count` rows, in which each piece that no other row has is exchanged for another such piece.

    By Good and Turing's estimate, a new text has as many pieces that training never saw. It is those that a model
    memorises a row by.
    """

    def __init__(self, rows: Encoded, count: int, vocab_size: int) -> None:
        self._rows, self._count = rows, count
        pieces = np.concatenate([np.unique(rows[row]["input_ids"]) for row in range(len(rows))])
        spread = np.bincount(pieces, minlength=vocab_size)
        lone, self._exchanged = np.flatnonzero(spread == 1), torch.arange(len(spread))
        self._exchanged[lone] = torch.from_numpy(np.random.default_rng(0).permutation(lone))

    def __len__(self) -> int:
        return self._count

    def batch(self, rows: Indices, epochs: Indices, *, fixed_shape: bool) -> Batch:
        batch = self._rows.batch(rows, epochs, fixed_shape=fixed_shape)
        return {**batch, "input_ids": self._exchanged[batch["input_ids"]]}
