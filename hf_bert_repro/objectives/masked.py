"""Train on masked-LM and next-sentence prediction (§3.1), and score both on held-out text."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from hf_bert_repro.batch import IGNORED, Batch, Examples
from hf_bert_repro.console import notice, warn
from hf_bert_repro.corpus.pretraining import PretrainingExamples
from hf_bert_repro.corpus.store import CorpusStore, Mark
from hf_bert_repro.recipe.corpus import ObjectiveSettings

if TYPE_CHECKING:
    from transformers import PreTrainedConfig, PreTrainedModel
    from transformers.utils import ModelOutput

_SAMPLES = 3


class MaskedWords:
    """BERT's objective, with the terms `mlm` and `nsp`. Each is a mean over its own targets, and `nsp` needs pairs.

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
    def required_by(config: PreTrainedConfig) -> dict[str, Any]:
        """Return the recipe fields that a model of this configuration settles."""
        return {}

    def model_config(self) -> dict[str, Any]:
        """Return the fields that a new model's configuration needs besides its size."""
        return {}

    def examples(self, store: CorpusStore, max_length: int, seed: int) -> Examples:
        return self.rows(store, self.settings, max_length=max_length, seed=seed)

    def held_out(self, store: CorpusStore, max_length: int) -> Examples:
        """Return the held-out examples. They always have the paper's masking and one seed, so runs can be compared."""
        settings = ObjectiveSettings(next_sentence=self.settings.next_sentence)
        return self.rows(store, settings, max_length=max_length, seed=0, held_out=True)

    def counts(self, batch: Batch) -> dict[str, int]:
        counts = {"mlm": int((batch["labels"] != IGNORED).sum())}
        return counts | ({"nsp": len(batch["labels"])} if "next_sentence_label" in batch else {})

    def losses(self, model: torch.nn.Module, batch: Batch) -> dict[str, torch.Tensor]:
        return self.losses_of(self.run(model, batch), batch)

    def run(self, model: torch.nn.Module, batch: Batch, **options: Any) -> ModelOutput:
        """Run the model without the pairs' labels, so that the output's `loss` is the masked-LM loss alone."""
        return model(**_without(batch, "next_sentence_label"), **options, return_dict=True)

    def losses_of(self, output: ModelOutput, batch: Batch) -> dict[str, torch.Tensor]:
        losses = {"mlm": output.loss * (batch["labels"] != IGNORED).sum()}
        if "next_sentence_label" in batch:
            losses["nsp"] = _losses(output.seq_relationship_logits, batch["next_sentence_label"]).sum()
        return losses

    def outputs(self, model: torch.nn.Module, batch: Batch) -> dict[str, torch.Tensor]:
        output = model(**_without(batch, "labels", "next_sentence_label"), return_dict=True)
        logits, targets = output[0], batch["labels"].gather(1, batch["masked_positions"])  # [batch, reads, ...]
        outputs = {"targets": targets, "mlm_loss": _losses(logits, targets), "mlm_accuracy": _correct(logits, targets)}
        if "next_sentence_label" in batch:
            logits, targets = output.seq_relationship_logits, batch["next_sentence_label"]
            outputs |= {"nsp_loss": _losses(logits, targets), "nsp_accuracy": _correct(logits, targets)}
        return outputs

    def score(self, outputs: Mapping[str, Sequence[NDArray[Any]]], store: CorpusStore) -> dict[str, float]:
        """Return the mean scores over the targets of `outputs`. The unigram loss is taken on the very same targets."""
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
    def samples(self, model: PreTrainedModel, store: CorpusStore) -> list[tuple[str, str, list[str]]]:
        """Return (sentence, hidden word, best guesses) for evenly spaced held-out sentences, whether right or wrong."""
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


def _correct(logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    return (logits.argmax(-1) == targets).float()
