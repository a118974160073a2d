"""Score entities as CoNLL does: a mention counts only if its type and both its ends are right."""

from collections import Counter
from collections.abc import Sequence

from hf_bert_repro.tasks.metrics.intervals import Interval, overlap_interval
from hf_bert_repro.tasks.tags.schemes import OUTSIDE, UNKNOWN, Entity, find_entities, marks_entities, to_iob2

Tagged = Sequence[Sequence[str]]


def score_tags(predictions: Tagged, references: Tagged) -> dict[str, float]:
    """Return scores over all entities and for each type, as `f1/PER`. Tags that mark no spans get accuracy alone."""
    if not marks_entities({tag for tags in references for tag in tags}):
        return {"accuracy": _accuracy(predictions, references)}
    predictions = _where_known(predictions, references)
    found, gold = _mentions(predictions), _mentions(references)
    counts = [Counter(entity.type for _, entity in mentions) for mentions in (found & gold, found, gold)]
    scores = _precision_and_recall(*(count.total() for count in counts))
    known = ([[tag for tag in to_iob2(tags) if tag != UNKNOWN] for tags in each] for each in (predictions, references))
    scores["accuracy"] = _accuracy(*known)
    for kind in sorted(counts[1] | counts[2]):
        by_type = _precision_and_recall(*(count[kind] for count in counts))
        scores.update({f"{name}/{kind}": value for name, value in by_type.items()})
    return scores


def tags_interval(predictions: Tagged, references: Tagged) -> Interval:
    """Return the interval of the F1, or of the accuracy where tags mark no spans. Each sentence counts as a row."""
    as_entities = marks_entities({tag for tags in references for tag in tags})
    units = find_entities if as_entities else enumerate
    predictions = _where_known(predictions, references) if as_entities else predictions
    sets = [(set(units(found)), set(units(gold))) for found, gold in zip(predictions, references, strict=True)]
    return overlap_interval(sets)


def _where_known(predictions: Tagged, references: Tagged) -> Tagged:
    """Return the predictions with a tag for exactly those words that were annotated."""
    return [
        [
            UNKNOWN if gold == UNKNOWN else OUTSIDE if tag == UNKNOWN else tag
            for tag, gold in zip(*sentence, strict=True)
        ]
        for sentence in zip(predictions, references, strict=True)
    ]


def _mentions(sentences: Tagged) -> set[tuple[int, Entity]]:
    return {(number, entity) for number, tags in enumerate(sentences) for entity in find_entities(tags)}


def _precision_and_recall(right: int, found: int, gold: int) -> dict[str, float]:
    return {"f1": 2 * right / max(found + gold, 1), "precision": right / max(found, 1), "recall": right / max(gold, 1)}


def _accuracy(predictions: Tagged, references: Tagged) -> float:
    sentences = zip(predictions, references, strict=True)
    right = [found == gold for sentence in sentences for found, gold in zip(*sentence, strict=True)]
    return sum(right) / max(len(right), 1)
