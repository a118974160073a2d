"""Real batches for the step benchmark, with the 30,522-piece vocabulary."""

import csv
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from transformers.trainer_pt_utils import get_length_grouped_indices

from hf_bert_repro.batch import Batch, Indices
from hf_bert_repro.corpus.pretraining import PretrainingExamples
from hf_bert_repro.pretraining.prepared_corpus import ensure_store
from hf_bert_repro.recipe.corpus import CorpusSettings, ObjectiveSettings
from hf_bert_repro.tokenization.tokenizer import load_tokenizer

VOCABULARY = "google-bert/bert-base-uncased"
_POOL = 50  # batches; Trainer groups by length within as many


@dataclass(frozen=True)
class Work:
    title: str
    layers: int
    width: int
    batch_size: int
    pretraining: bool
    batches_a_round: int

    @property
    def config(self) -> dict[str, int]:
        return {
            "num_hidden_layers": self.layers,
            "hidden_size": self.width,
            "num_attention_heads": self.width // 64,
            "intermediate_size": 4 * self.width,
        }

    def operations(self, batch: Batch) -> float:
        """The arithmetic that one step cannot do without: 2 operations a multiply-add forward, and 4 backward."""
        width, lengths = self.width, batch["attention_mask"].sum(1).double()
        targets = (batch["labels"] != -100).sum(1).double() if self.pretraining else torch.zeros_like(lengths)
        queries = (self.layers - 1) * lengths + targets + 1
        encoder = self.layers * lengths * 2 * width**2 + queries * (10 * width**2 + 2 * width * lengths)
        return 6 * float((encoder + targets * width * (width + 30522)).sum())


WORKS = {
    "tiny": Work("Pre-training, Tiny, 32 × 128", 2, 128, 32, pretraining=True, batches_a_round=2),
    "mini": Work("Pre-training, Mini, 32 × 128", 4, 256, 32, pretraining=True, batches_a_round=1),
    "base": Work("Pre-training, Base, 16 × 128", 12, 768, 16, pretraining=True, batches_a_round=1),
    "sst2": Work("Fine-tuning Base on SST-2, 32 rows", 12, 768, 32, pretraining=False, batches_a_round=3),
    "gpu": Work("Pre-training, Base, 256 × 128", 12, 768, 256, pretraining=True, batches_a_round=5),
}


def draw_batches(work: Work, data: Path | None) -> dict[str, list[Batch]]:
    """Typical `shuffled` and length-`grouped` batches: evenly spaced, by padded size, among 50 of each."""
    with tempfile.TemporaryDirectory() as scratch:
        size, build = _pretraining(data, Path(scratch)) if work.pretraining else _sst2(data)
        rows = np.resize(np.random.default_rng(0).permutation(size), _POOL * work.batch_size)
        lengths = build(rows)["attention_mask"].sum(1).tolist()
        grouping = get_length_grouped_indices(lengths, work.batch_size, _POOL, torch.Generator().manual_seed(0))
        drawn = {}
        for name, order in (("shuffled", rows), ("grouped", rows[grouping])):
            pool = [build(part) for part in order.reshape(_POOL, -1)]
            pool.sort(key=lambda batch: (batch["input_ids"].numel(), batch["token_count"]))
            drawn[name] = [pool[int((i + 0.5) * _POOL / work.batches_a_round)] for i in range(work.batches_a_round)]
        return drawn


def _pretraining(data: Path | None, scratch: Path) -> tuple[int, Callable[[Indices], Batch]]:
    corpus = [data / "corpus/enwiki/AA/wiki_00"] if data else []
    store = ensure_store(corpus, CorpusSettings(tokenizer=VOCABULARY), scratch / "corpus")
    examples = PretrainingExamples(store, ObjectiveSettings(), max_length=128, seed=0)
    return len(examples), lambda rows: examples.batch(rows, 0 * rows, fixed_shape=False)


def _sst2(data: Path | None) -> tuple[int, Callable[[Indices], Batch]]:
    if data is None:
        raise SystemExit("The SST-2 benchmark needs --data, or BERT_REPRO_DATA.")
    with (data / "glue/SST-2/train.tsv").open(encoding="utf-8") as file:
        table = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
    tokenizer = load_tokenizer(VOCABULARY)

    def build(rows: Indices) -> Batch:
        batch = tokenizer([table[row]["sentence"] for row in rows], padding=True, return_tensors="pt")
        labels = torch.tensor([int(table[row]["label"]) for row in rows])
        return {**batch, "labels": labels, "token_count": int(batch["attention_mask"].sum())}

    return len(table), build
