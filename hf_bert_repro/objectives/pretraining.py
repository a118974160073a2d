"""The table of objectives that learn from a corpus."""

from typing import Any

from hf_bert_repro.objectives.left_to_right import LeftToRight
from hf_bert_repro.objectives.masked import MaskedWords
from hf_bert_repro.recipe.corpus import ObjectiveSettings

OBJECTIVES: tuple[type[MaskedWords], ...] = (LeftToRight, MaskedWords)  # the first that applies is taken


def find_objective(settings: ObjectiveSettings) -> MaskedWords:
    return next(objective for objective in OBJECTIVES if objective.applies(settings))(settings)


def required_by(config: Any) -> dict[str, Any]:
    """The `objective.*` recipe fields that a model of this configuration can only be trained and scored with."""
    return {key: value for objective in OBJECTIVES for key, value in objective.required_by(config).items()}
