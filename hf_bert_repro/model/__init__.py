"""BERT, with stock's names and results.

These files are copied into every checkpoint for `trust_remote_code=True`, so they stay flat, import each other only
as `from .sibling import name`, and need nothing but torch, NumPy and transformers. Their prefix keeps them from
hiding a package (transformers imports one called `kernels`) or overwriting a user's own file in a model's folder.
"""

from .bert_repro_configuration import BertConfig
from .bert_repro_modeling import (
    BertForMaskedLM,
    BertForMultipleChoice,
    BertForNextSentencePrediction,
    BertForPreTraining,
    BertForQuestionAnswering,
    BertForSequenceClassification,
    BertForTokenClassification,
    BertModel,
    BertPreTrainedModel,
)
from .shipping import ship_code
