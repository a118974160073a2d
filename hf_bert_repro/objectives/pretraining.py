"""Find the pre-training objective that a recipe or a model calls for."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from hf_bert_repro.objectives.left_to_right import LeftToRight
from hf_bert_repro.objectives.masked import MaskedWords
from hf_bert_repro.recipe.corpus import ObjectiveSettings

if TYPE_CHECKING:
    from transformers import PreTrainedConfig

OBJECTIVES: tuple[type[MaskedWords], ...] = (LeftToRight, MaskedWords)  # the first that applies is taken


def find_objective(settings: ObjectiveSettings) -> MaskedWords:
    return next(objective for objective in OBJECTIVES if objective.applies(settings))(settings)


def required_by(config: PreTrainedConfig) -> dict[str, Any]:
    """Return the `objective.*` recipe fields that a model of this configuration must be trained and scored with."""
    return {key: value for objective in OBJECTIVES for key, value in objective.required_by(config).items()}
