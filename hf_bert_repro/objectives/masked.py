"""Masked-LM and next-sentence prediction (§3.1) as an objective, with its held-out scores."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from hf_bert_repro.batch import IGNORED, Batch, Examples
from hf_bert_repro.console import notice, warn
from hf_bert_repro.corpus.pretraining import PretrainingExamples
from hf_bert_repro.corpus.store import CorpusStore, Mark
from hf_bert_repro.recipe.corpus import ObjectiveSettings

_SAMPLES = 3


class MaskedWords:
    """Two terms, `mlm` and `nsp`, each a mean over its own targets. Batches without pairs have only the first.

    The other objectives that learn from a corpus derive from this one.
    """

    splittable = True
    rows = PretrainingExamples
    predicts = "masked words"
    fills_masks = True
    best_metric = "mlm_loss"
    scored_at_once = 4096  # tokens

    def __init__(self, settings: ObjectiveSettings) -> None:
        self.settings = settings

    @staticmethod
    def applies(settings: ObjectiveSettings) -> bool:
        return True

    @staticmethod
    def required_by(config: Any) -> dict[str, Any]:
        """Recipe fields that a model of this configuration settles."""
        return {}

    def model_config(self) -> dict[str, Any]:
        """What a new model's configuration needs beside its size."""
        return {}

    def examples(self, store: CorpusStore, max_length: int, seed: int) -> Examples:
        return self.rows(store, self.settings, max_length=max_length, seed=seed)

    def held_out(self, store: CorpusStore, max_length: int) -> Examples:
        """Under the paper's masking and one fixed seed, whatever training uses, so that runs can be compared."""
        settings = ObjectiveSettings(next_sentence=self.settings.next_sentence)
        return self.rows(store, settings, max_length=max_length, seed=0, held_out=True)

    def counts(self, batch: Batch) -> dict[str, int]:
        counts = {"mlm": int((batch["labels"] != IGNORED).sum())}
        return counts | ({"nsp": len(batch["labels"])} if "next_sentence_label" in batch else {})

    def losses(self, model: torch.nn.Module, batch: Batch) -> dict[str, torch.Tensor]:
        return self.losses_of(self.run(model, batch), batch)

    def run(self, model: torch.nn.Module, batch: Batch, **options: Any) -> Any:
        """Without the pairs' labels, so that the output's `loss` is the masked words' alone."""
        return model(**_without(batch, "next_sentence_label"), **options, return_dict=True)

    def losses_of(self, output: Any, batch: Batch) -> dict[str, torch.Tensor]:
        losses = {"mlm": output.loss * (batch["labels"] != IGNORED).sum()}
        if "next_sentence_label" in batch:
            losses["nsp"] = _losses(output.seq_relationship_logits, batch["next_sentence_label"]).sum()
        return losses

    def outputs(self, model: torch.nn.Module, batch: Batch) -> dict[str, torch.Tensor]:
        output = model(**_without(batch, "labels", "next_sentence_label"), return_dict=True)
        logits, targets = output[0], batch["labels"].gather(1, batch["masked_positions"])  # [batch, reads, ...]
        outputs = {"targets": targets, "mlm_loss": _losses(logits, targets), "mlm_accuracy": _hits(logits, targets)}
        if "next_sentence_label" in batch:
            logits, targets = output.seq_relationship_logits, batch["next_sentence_label"]
            outputs |= {"nsp_loss": _losses(logits, targets), "nsp_accuracy": _hits(logits, targets)}
        return outputs

    def score(self, outputs: Mapping[str, Sequence[NDArray[Any]]], store: CorpusStore) -> dict[str, float]:
        """Means over the targets of `outputs`. The unigram loss is taken on the very same targets."""
        flat = {name: np.hstack(rows) for name, rows in outputs.items()}
        counted = flat["targets"] != IGNORED
        return {
            **{name: float(flat[name][counted].mean(dtype=np.float64)) for name in ("mlm_loss", "mlm_accuracy")},
            **{name: float(flat[name].mean(dtype=np.float64)) for name in ("nsp_loss", "nsp_accuracy") if name in flat},
            "unigram_loss": float(-store.log_unigram()[flat["targets"][counted]].mean()),
            "examples": len(outputs["targets"]),
        }

    def report(self, metrics: Mapping[str, float]) -> None:
        """Say what the held-out scores mean."""
        start = f"at the start: {metrics['start/mlm_loss']:.2f}; " if "start/mlm_loss" in metrics else ""
        notice(
            f"  {self.predicts:16}accuracy {metrics['mlm_accuracy']:.1%}, loss {metrics['mlm_loss']:.2f}"
            f" ({start}word frequencies alone: {metrics['unigram_loss']:.2f})"
        )
        if "nsp_loss" in metrics:
            loss, accuracy = metrics["nsp_loss"], metrics["nsp_accuracy"]
            notice(f"  next sentence   accuracy {accuracy:.1%} (chance: 50%), loss {loss:.2f}")
        if metrics["mlm_loss"] > metrics["unigram_loss"] - 0.1:
            warn("The model hardly uses context yet. Train for longer, or on more text.")
        elif metrics["mlm_loss"] > metrics.get("start/mlm_loss", math.inf):
            warn("The model is worse on held-out text than it was at the start. Try a lower --lr, or a shorter run.")

    @torch.no_grad()
    def samples(self, model: Any, store: CorpusStore) -> list[tuple[str, str, list[str]]]:
        """(sentence, hidden word, best guesses) for evenly spaced held-out sentences. None is picked for success."""
        tokenizer = store.tokenizer
        tokens, marks = store.tokens[store.training_tokens :], store.marks[store.training_tokens :]
        edges = np.flatnonzero(marks >= Mark.SENTENCE)
        longest = min(30, model.config.max_position_embeddings - 2)
        sentences = [(start, end) for start, end in pairwise(edges) if 8 <= end - start <= longest]
        filled = []
        for start, end in sentences[:: max(1, len(sentences) // _SAMPLES)][:_SAMPLES]:
            ids = tokens[start:end].tolist()
            pieces = tokenizer.convert_ids_to_tokens(ids)
            words = [i for i, piece in enumerate(pieces) if piece.isalpha() and marks[start + i + 1] >= Mark.WORD]
            if not words:
                continue
            where = words[len(words) // 2]
            ids[where] = tokenizer.mask_token_id
            row = torch.tensor([[tokenizer.cls_token_id, *ids, tokenizer.sep_token_id]], device=model.device)
            logits = model.eval()(row, return_dict=True)[0][0, where + 1, : len(tokenizer)]
            filled.append(
                (tokenizer.decode(ids), pieces[where], tokenizer.convert_ids_to_tokens(logits.topk(3)[1].tolist()))
            )
        return filled


def _without(batch: Batch, *names: str) -> Batch:
    return {name: value for name, value in batch.items() if name not in names}


def _losses(logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    return functional.cross_entropy(logits.flatten(0, -2).float(), targets.flatten(), reduction="none").view_as(targets)


def _hits(logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    return (logits.argmax(-1) == targets).float()
