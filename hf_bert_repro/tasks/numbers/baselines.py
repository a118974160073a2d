"""The baselines for numbers are the mean, and ridge regression on TF-IDF features."""

from collections.abc import Sequence
from statistics import fmean

from hf_bert_repro.tasks.data.splits import Split
from hf_bert_repro.tasks.examples import Prediction, Text
from hf_bert_repro.tasks.metrics.tfidf import tfidf_features


def mean(train: Split, examples: Sequence[Text]) -> list[Prediction]:
    value = fmean(train.golds)
    return [{"value": value} for _ in examples]


def tfidf(train: Split, examples: Sequence[Text]) -> list[Prediction]:
    from sklearn.linear_model import Ridge

    known, golds, asked = tfidf_features(train.examples, examples)
    return [{"value": value} for value in Ridge(alpha=2).fit(known, golds).predict(asked).tolist()]
