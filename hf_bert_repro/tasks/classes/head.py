"""The likeliest class or, where several may apply, each that is more likely than not."""

from typing import Any, Self

import numpy as np
from scipy.special import expit, softmax

from hf_bert_repro.batch import IGNORED
from hf_bert_repro.recipe.finetune import HeadSettings
from hf_bert_repro.tasks.examples import Prediction, Text
from hf_bert_repro.tasks.head import label_names, named_outputs, rounded
from hf_bert_repro.tasks.sequences import SequenceHead

_MULTI_LABEL = "multi_label_classification"


class ClassHead(SequenceHead):
    @classmethod
    def suits(cls, config: Any) -> bool:
        return config.problem_type == _MULTI_LABEL or (config.problem_type != "regression" and config.num_labels != 1)

    @classmethod
    def of_saved(cls, name: str, config: Any, tokenizer: Any, settings: HeadSettings) -> Self:
        return cls(tokenizer, settings, label_names(config), multi_label=config.problem_type == _MULTI_LABEL)

    def model_config(self) -> dict[str, Any]:
        return named_outputs(self.labels, _MULTI_LABEL if self.multi_label else "single_label_classification")

    def target(self, label: Any) -> Any:
        if self.multi_label:
            return np.array([name in label for name in self.labels], dtype=np.float32)
        return self.label_ids.get(label, IGNORED)  # a validation file may hold a label that training lacks

    def prediction(self, example: Text, logits: np.ndarray) -> Prediction:
        probabilities = expit(logits) if self.multi_label else softmax(logits)
        ranked = {self.labels[i]: rounded(probabilities[i]) for i in np.argsort(-logits, kind="stable")}
        if self.multi_label:
            return {"labels": [name for name, share in ranked.items() if share >= 0.5], "probabilities": ranked}
        label, share = next(iter(ranked.items()))
        return {"label": label, "score": share, "probabilities": ranked}
