"""Compute SQuAD's exact match and F1, from 0 to 100, as its two official scripts do. Chinese goes by character."""

import re
import string
from collections import Counter
from collections.abc import Sequence

import numpy as np
import regex
from numpy.typing import NDArray

from hf_bert_repro.tasks.metrics.intervals import Interval, share_interval

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLE = re.compile(r"\b(?:a|an|the)\b")
_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]")
_ANY_PUNCTUATION = regex.compile(r"\p{P}")
# English SQuAD quotes a few Chinese names. Below this share of answers, a set is scored exactly as the scripts do.
_UNSPACED_SHARE = 0.05

References = Sequence[Sequence[str]]


def score_answers(
    predictions: Sequence[str],
    references: References,
    *,
    no_answer: bool = False,
    margins: Sequence[float] | None = None,
    spans: Sequence[str] | None = None,
) -> dict[str, float]:
    """Return the exact match and F1 of the predictions.

    With `no_answer`, score as SQuAD 2.0, where an empty list of references marks an unanswerable question.

    Given each question's best span and its margin (the null score less the span's), also find the best threshold.
    """
    exact, f1 = _score_each(predictions, references, no_answer)
    scores = {"f1": f1.mean(), "exact_match": exact.mean()}
    if no_answer:
        answerable = np.array([len(answers) > 0 for answers in references])
        if answerable.any():
            scores.update(HasAns_f1=f1[answerable].mean(), HasAns_exact=exact[answerable].mean())
        if not answerable.all():
            scores.update(NoAns_exact=exact[~answerable].mean())
        if margins is not None:
            scores["best_f1"], scores["best_f1_thresh"] = best_threshold(spans or predictions, margins, references)
    return {name: float(value) for name, value in scores.items()}


def f1_interval(predictions: Sequence[str], references: References, *, no_answer: bool) -> Interval:
    low, high = share_interval((_score_each(predictions, references, no_answer)[1] / 100).tolist())
    return 100 * low, 100 * high


def best_threshold(spans: Sequence[str], margins: Sequence[float], references: References) -> tuple[float, float]:
    """Return the best F1 that the rule "answer if the margin is at most t" can reach, and that t."""
    _, answering = _score_each(spans, references, no_answer=True)
    _, abstaining = _score_each([""] * len(spans), references, no_answer=True)
    levels, level_of = np.unique(margins, return_inverse=True)  # equal margins pass a threshold together
    totals = abstaining.sum() + np.cumsum([0, *np.bincount(level_of, weights=answering - abstaining)])
    # Thresholds lie halfway between margins, so that rounding on another device does not flip an answer.
    thresholds = [levels[0] - 1, *(levels[:-1] + levels[1:]) / 2, levels[-1] + 1]
    best = int(totals.argmax())
    return float(totals[best] / len(spans)), float(thresholds[best])


def _score_each(predictions: Sequence[str], references: References, no_answer: bool) -> NDArray[np.float64]:
    unspaced = [any(map(_UNSPACED.search, answers)) for answers in references if answers]
    by_character = sum(unspaced) > _UNSPACED_SHARE * len(unspaced)
    scores = []
    for prediction, answers in zip(predictions, references, strict=True):
        characters = by_character and any(map(_UNSPACED.search, [prediction, *answers]))
        found, *golds = (_tokens(text, characters) for text in [prediction, *answers])
        if no_answer:
            golds = [gold for gold in golds if gold]
        golds = golds or [[]]
        both_empty = no_answer and not found and not golds[0]  # the 1.1 script gives that an F1 of 0
        scores.append((found in golds, both_empty or max(_f1(found, gold) for gold in golds)))
    return 100 * np.array(scores, dtype=np.float64).T  # [2, questions]


def _tokens(text: str, characters: bool) -> list[str]:
    text = text.lower().translate(_NO_PUNCTUATION)
    if characters:
        text = _UNSPACED.sub(r" \g<0> ", _ANY_PUNCTUATION.sub("", text))
    return _ARTICLE.sub(" ", text).split()


def _f1(found: list[str], gold: list[str]) -> float:
    return 2 * (Counter(found) & Counter(gold)).total() / max(len(found) + len(gold), 1)
