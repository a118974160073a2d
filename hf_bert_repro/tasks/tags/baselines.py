"""The baselines for tagging are the commonest tag, and a lookup of the phrases that were tagged in training."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from hf_bert_repro.tasks.data.splits import Split
from hf_bert_repro.tasks.examples import Prediction
from hf_bert_repro.tasks.tags.schemes import OUTSIDE, Entity, find_entities, marks_entities
from hf_bert_repro.tasks.tags.sentence import Sentence

_Phrase = tuple[str, ...]
_LONGEST_MENTION = 20  # words


def commonest(train: Split, examples: Sequence[Sentence]) -> list[Prediction]:
    tag = _commonest_of(train.label_counts())
    return [{"tags": [tag] * len(example.tokens)} for example in examples]


def lookup(train: Split, examples: Sequence[Sentence]) -> list[Prediction]:
    """Tag the longest phrases that were mostly entities in training or, for parts of speech, each word as usual."""
    as_entities = marks_entities(counts := train.label_counts())
    seen: dict[_Phrase, Counter[str]] = defaultdict(Counter)
    for example in train.examples:
        words, tags = _folded(example), example.tags
        found = find_entities(tags) if as_entities else [Entity(tag, i, i + 1) for i, tag in enumerate(tags)]
        for kind, start, stop in found:
            seen[words[start:stop]][kind] += 1
    usual = {phrase: _commonest_of(kinds) for phrase, kinds in seen.items()}
    if not as_entities:
        other = _commonest_of(counts)
        return [{"tags": [usual.get((word,), other) for word in _folded(example)]} for example in examples]

    met = Counter(words[a:b] for words in map(_folded, train.examples) for _, a, b in _matches(words, usual))
    usual = {phrase: kind for phrase, kind in usual.items() if 2 * seen[phrase].total() >= met[phrase]}
    predictions = []
    for words in map(_folded, examples):
        tags = [OUTSIDE] * len(words)
        for kind, start, stop in _matches(words, usual):
            tags[start:stop] = [f"B-{kind}"] + [f"I-{kind}"] * (stop - start - 1)
        predictions.append({"tags": tags})
    return predictions


def _matches(words: _Phrase, types: Mapping[_Phrase, str]) -> Iterator[Entity]:
    start = 0
    while start < len(words):
        stops = range(min(len(words), start + _LONGEST_MENTION), start, -1)
        if stop := next((stop for stop in stops if words[start:stop] in types), None):
            yield Entity(types[words[start:stop]], start, stop)
        start = stop or start + 1


def _folded(example: Sentence) -> _Phrase:
    """Return the words in lower case. Those that are all capitals stay, which tells AS and US from as and us."""
    return tuple(word if word.isupper() else word.casefold() for word in example.tokens)


def _commonest_of(counts: Counter[str]) -> str:
    return counts.most_common(1)[0][0]
