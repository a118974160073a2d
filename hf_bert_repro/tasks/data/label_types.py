"""A model's labels are names. This gives them back the type that they had in the user's table."""

import re
from collections.abc import Callable, Collection
from typing import Any

from hf_bert_repro.recipe.finetune import DataSettings, LabelType
from hf_bert_repro.tasks.examples import Prediction

_LABEL_FIELD = re.compile(r"labels?|label_\d+")
_INTEGER = r"-?(0|[1-9][0-9]*)"  # 01 is a code, and stays text
_TYPES: dict[LabelType, tuple[re.Pattern[str], Callable[[str], Any]]] = {
    "bool": (re.compile("true|false", re.IGNORECASE), lambda name: name.lower() == "true"),
    "int": (re.compile(_INTEGER), int),
    "float": (re.compile(rf"{_INTEGER}(\.[0-9]+)?"), float),
}


def type_of_names(names: Collection[str]) -> LabelType | None:
    """Return the type that all the names spell, unless two of them would then be one value."""
    for label_type, (spelling, convert) in _TYPES.items():
        if all(map(spelling.fullmatch, names)) and len(set(map(convert, names))) == len(names):
            return label_type
    return None


def with_typed_labels(prediction: Prediction, columns: DataSettings) -> Prediction:
    """Return a prediction's cells with each label in the type of the training column."""
    if columns.label_type is None:
        return prediction
    spelling, convert = _TYPES[columns.label_type]

    def typed(label: Any) -> Any:
        if isinstance(label, list):
            return list(map(typed, label))
        return convert(label) if isinstance(label, str) and spelling.fullmatch(label) else label

    return {name: typed(value) if _LABEL_FIELD.fullmatch(name) else value for name, value in prediction.items()}
