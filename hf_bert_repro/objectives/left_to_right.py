"""Predict each next token and mask nothing, as in the paper's left-to-right ablation (§5.1). This is not BERT."""

from dataclasses import asdict
from typing import Any

import numpy as np
from transformers import PreTrainedConfig

from hf_bert_repro.batch import IGNORED, Indices
from hf_bert_repro.corpus.draws import KeyedRandom
from hf_bert_repro.corpus.pretraining import PretrainingExamples
from hf_bert_repro.model.bert_repro_configuration import Variant
from hf_bert_repro.objectives.masked import MaskedWords
from hf_bert_repro.recipe.corpus import ObjectiveSettings


class _NextTokens(PretrainingExamples):
    def targets(self, ids: Indices, lengths: Indices, draws: KeyedRandom) -> tuple[Indices, Indices, Indices]:
        following = np.where(self.masker.is_text[ids], ids, IGNORED)[:, 1:]  # [B, L - 1]
        labels = np.pad(following, ((0, 0), (0, 1)), constant_values=IGNORED)
        return ids, labels, np.tile(np.arange(ids.shape[1]), (len(ids), 1))


class LeftToRight(MaskedWords):
    """An objective with the masked-LM head and loss, at every position of a model that sees only earlier ones."""

    rows = _NextTokens
    predicts = "next words"
    fills_masks = False
    scored_at_once = MaskedWords.scored_at_once // 6  # every token has logits

    @staticmethod
    def applies(settings: ObjectiveSettings) -> bool:
        return settings.left_to_right

    @staticmethod
    def required_by(config: PreTrainedConfig) -> dict[str, Any]:
        causal = Variant.of(config).left_to_right
        return {"objective.left_to_right": causal} | ({"objective.next_sentence": False} if causal else {})

    def model_config(self) -> dict[str, Any]:
        return {"bert_variant": asdict(Variant(left_to_right=True))}
