"""Put a table's texts in a random order that is the same in every round, wherever their rows have moved.

The order is that of the texts' digests. A large table is cut to its start, and each round draws its random rows from
the start too. So the labelled rows there are a random sample, and nothing needs to record which they were.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from hf_bert_repro.labelling.trend import Mask
from hf_bert_repro.labelling.vectors import text_digest
from hf_bert_repro.tasks.examples import Example

_MOST_PASSED_OVER = 0.4  # the share of its random rows that a user may leave blank


class Limits(NamedTuple):
    rows: int
    size: int  # in bytes, which follow the number of tokens in any script
    longest: int  # the most characters that one text counts for


class Sample(NamedTuple):
    examples: list[Example]  # labelled or not, with no two of the same text
    candidates: list[int]  # the places of the unlabelled ones among all the examples
    left: int  # the number of different unlabelled texts, including those outside the sample
    labelled: list[Example]  # all of them, unless they too pass the limits
    is_random: Mask  # for each of those


def draw_sample(examples: Sequence[Example], labelled: Sequence[Example], limits: Limits, fewest: int) -> Sample:
    """Return a sample within the limits, unless it would then have under `fewest` candidates or be mostly labelled."""
    labelled_keys = [example.key for example in labelled]
    done, copies = set(labelled_keys), dict[Hashable, int]()
    for number, example in enumerate(examples):
        if not example.is_blank:
            earlier = examples[copies.setdefault(key := example.key, number)]
            if example.prose < earlier.prose:
                copies[key] = number
    keys = sorted(copies, key=_rank)
    candidates, sample, size = list[int](), list[Example](), 0
    for key in keys:
        is_full = len(sample) >= limits.rows or size >= limits.size
        if is_full and len(candidates) >= max(fewest, min(limits.rows, len(sample)) // 2):
            break
        sample.append(example := examples[copies[key]])
        size += _size(example, limits)
        if key not in done:
            candidates.append(copies[key])
    drawn = set(keys[: _drawn_count(np.array([key in done for key in keys]))])
    # If no round has drawn any, the labels did not come from rounds, and are taken for the user's own random sample.
    is_random = np.array([key in drawn or not drawn for key in labelled_keys], bool)
    order = sorted(range(len(labelled)), key=lambda row: _rank(labelled_keys[row]))[: limits.rows]
    sizes = np.cumsum([0, *(_size(labelled[row], limits) for row in order)])
    kept = sorted(order[: np.searchsorted(sizes, limits.size)])
    return Sample(sample, candidates, len(copies.keys() - done), [labelled[row] for row in kept], is_random[kept])


def _rank(key: Hashable) -> int:
    return text_digest(repr(key))


def _size(example: Example, limits: Limits) -> int:
    return len(example.prose[: limits.longest].encode())


def _drawn_count(is_labelled: Mask) -> int:
    """Return the length of the start that is nearly all labelled."""
    surplus = np.cumsum(np.where(is_labelled, _MOST_PASSED_OVER, _MOST_PASSED_OVER - 1))
    return int(np.argmax(np.concatenate([[0], surplus])))
