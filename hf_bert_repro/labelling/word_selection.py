"""Tag words with a linear model on their frozen vectors, and choose the texts whose words are most in doubt."""

import heapq
import math
from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy.special import softmax

from hf_bert_repro.labelling.linear import Floats, softmax_regression

_C, _STEPS = 10.0, 40
_MOST_WORDS = 40_000  # that a tagger learns from
_BLOCK = 20_000  # words that are held in float32 at a time
_SEEN_SHARE = 0.3  # of a word's worth is left, each time that it is labelled or chosen
_FIXED_COST, _COST_POWER = 10, 0.75  # a text of n words costs (10 + n) ** 0.75 to label


def word_features(sentences: Sequence[Sequence[str]], vectors: Sequence[Floats]) -> Floats:
    """Return [words, width + 4]: each vector, the word's case and digits, which an uncased model lacks, and a 1."""
    shapes = [
        (place > 0 and word[:1].isupper(), len(word) > 1 and word.isupper(), any(map(str.isdigit, word)), True)
        for words in sentences
        for place, word in enumerate(words)
    ]
    return np.concatenate([np.concatenate(vectors), 0.4 * np.array(shapes, np.float16)], axis=1)


def fit_tagger(features: Floats, targets: Floats) -> Floats:
    """Return the weights [width, tags] for these soft labels [words, tags]."""
    kept = slice(None, None, math.ceil(len(features) / _MOST_WORDS))
    return softmax_regression(features[kept].astype(np.float32), targets[kept], _C, _STEPS)


def word_scores(features: Floats, weights: Floats) -> Floats:
    starts = range(0, len(features), _BLOCK)
    return np.concatenate([features[start : start + _BLOCK].astype(np.float32) @ weights for start in starts])


def tag_probabilities(features: Floats, weights: Floats) -> Floats:
    return softmax(word_scores(features, weights), axis=1)


def choose_sentences(
    pool: Sequence[Sequence[str]], doubt: Floats, labelled: Sequence[Sequence[str]], count: int
) -> list[int]:
    """Return the numbers of the sentences that settle the most `doubt` [words] for their length.

    A word counts once in a sentence, more if the pool has it often, and less each time that it has been seen.
    """
    forms = [[word.casefold() for word in words] for words in pool]
    frequency = Counter(form for words in forms for form in set(words))
    seen = Counter(form for words in labelled for form in {word.casefold() for word in words})
    worths: list[dict[str, float]] = []
    doubts = iter(doubt.tolist())
    for words in forms:
        worths.append(own := dict[str, float]())
        for form in words:
            own[form] = max(own.get(form, 0), next(doubts) * math.log2(1 + frequency[form]))

    def gain(number: int) -> float:
        total = sum(worth * _SEEN_SHARE ** seen[form] for form, worth in worths[number].items())
        return total / (_FIXED_COST + len(forms[number])) ** _COST_POWER

    heap, chosen = sorted((-gain(number), number) for number in range(len(pool))), list[int]()
    while heap and len(chosen) < count:
        bound, number = heapq.heappop(heap)
        if (now := -gain(number)) > bound:  # gains only fall, so only the best one needs measuring again
            heapq.heappush(heap, (now, number))
        else:
            chosen.append(number)
            seen.update(worths[number].keys())
    return chosen
