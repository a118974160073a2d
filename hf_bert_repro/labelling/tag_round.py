"""Choose a round of texts to tag, and suggest the entities of each."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from itertools import groupby

import numpy as np

from hf_bert_repro.inference.model import Model
from hf_bert_repro.labelling.learner import FOLDS
from hf_bert_repro.labelling.linear import Floats, Integers
from hf_bert_repro.labelling.rounds import Advice, Request, Suggestion, predictions_of
from hf_bert_repro.labelling.sampling import Limits
from hf_bert_repro.labelling.selection import margin_doubt
from hf_bert_repro.labelling.trend import FEWEST_LABELS, Mask, Trend, calibrated
from hf_bert_repro.labelling.word_selection import choose_sentences, fit_tagger, tag_probabilities, word_features
from hf_bert_repro.labelling.words import Span, spans_of, words_of
from hf_bert_repro.tasks.examples import Example
from hf_bert_repro.tasks.tags.schemes import OUTSIDE, UNKNOWN, entity_types, find_entities, marks_entities, split_tag
from hf_bert_repro.tasks.tags.sentence import Sentence

LIMITS = Limits(rows=6000, size=700_000, longest=10_000)

_MOST_WORDS = 2000  # of one text are read
_FEWEST_TO_STOP = 100


def type_counts(examples: Sequence[Sentence]) -> Counter[str]:
    """Return how often each type of entity occurs or, with tags such as parts of speech, each tag."""
    tags = Counter(tag for example in examples for tag in example.tags or ())
    if not marks_entities(tags):
        return tags
    return Counter(entity.type for example in examples for entity in find_entities(example.tags or ()))


def advise_on_tags(request: Request) -> Advice:
    """Return the round. A word's class is the type of its entity, and class 0 is that of the words outside any."""
    pool, model = list(map(words_of, request.pool)), request.model
    tags = {tag for each in request.labelled for tag in each.tags} | set(model.head().labels if model else ())
    by_word = not marks_entities(tags)
    types = sorted(tags) if by_word else entity_types(tags)
    names = list(dict.fromkeys([*(request.classes.names if request.classes else ()), *types]))
    numbers = {name: number for number, name in enumerate(names, 1)}
    words = [sentence.tokens[:_MOST_WORDS] for sentence in pool]
    rows = list({each.key: row for row, each in enumerate(request.labelled) if each.tokens}.values())
    labelled = [request.labelled[row] for row in rows]
    seen = [each.tokens[:_MOST_WORDS] for each in labelled]

    probabilities, trend, spans = None, None, None
    if types:
        vectors = request.vectors.of_words([*words, *seen])
        features, known = np.split(word_features([*words, *seen], vectors), [sum(map(len, words))])
        del vectors
        owners = np.repeat(np.arange(len(seen)), list(map(len, seen)))
        golds = [tag for each in labelled for tag in each.tags[:_MOST_WORDS]]
        labels = np.array([numbers.get(tag if by_word else split_tag(tag)[1], 0) for tag in golds], int)
        usable = np.array([by_word or tag != UNKNOWN for tag in golds], bool)
        known, owners, labels = known[usable], owners[usable], labels[usable]
        targets = np.eye(len(names) + 1, dtype=np.float32)[labels]
        if type_counts(labelled):
            probabilities = tag_probabilities(features, fit_tagger(known, targets))
            if len(seen) >= FEWEST_LABELS:
                trend = _trend(known, targets, owners, request.is_random[rows], features, probabilities)
        if model:
            spans, predicted = _predicted(model, request.pool, pool, numbers)
            if probabilities is None:  # a tagger that imitates the model finds words like those that it marks
                probabilities = tag_probabilities(features, fit_tagger(features, predicted))
            probabilities = (probabilities + predicted) / 2

    starts = np.cumsum([0, *map(len, words)])
    doubt = np.ones(starts[-1]) if probabilities is None else margin_doubt(probabilities)
    taken = min(request.random_count, len(pool))
    found = choose_sentences(words[taken:], doubt[starts[taken] :], seen + words[:taken], request.count - taken)
    suggestions = []
    for row in [*(taken + number for number in found), *range(taken)]:
        if probabilities is None:
            suggestions.append(Suggestion(row))
            continue
        own = probabilities[starts[row] : starts[row + 1]]
        marked = spans[row] if spans else _spans(pool[row], own.argmax(axis=1), names, by_word)
        suggestions.append(Suggestion(row, marked, round(float(own.max(axis=1).min(initial=1)), 4)))
    report = trend.describe("tags learnt from these labels" if model else "the suggestions") if trend else ""
    return Advice(suggestions, names, by_word=by_word, report=report, summary=trend.summary() if trend else {})


def _spans(sentence: Sentence, classes: Integers, names: Sequence[str], by_word: bool) -> list[Span]:
    if by_word:
        return spans_of(sentence, [names[max(number, 1) - 1] for number in classes])
    tags = []
    for number, run in groupby(classes.tolist()):
        tags += [f"{'I' if place else 'B'}-{names[number - 1]}" if number else OUTSIDE for place, _ in enumerate(run)]
    return spans_of(sentence, tags)


def _predicted(
    model: Model, examples: Sequence[Example], pool: Sequence[Sentence], numbers: dict[str, int]
) -> tuple[list[list[Span]], Floats]:
    """Return the model's spans for each example, and the probabilities [words, classes] that their scores imply."""
    spans, parts = [], []
    for sentence, prediction in zip(pool, predictions_of(model, examples), strict=True):
        starts = [start for start, _ in sentence.laid_out()[1]]
        shares = np.zeros((len(starts), len(numbers) + 1), np.float32)
        spans.append(own := list[Span]())
        for mention in prediction.get("entities") or prediction.get("words") or ():
            own.append(Span(start=mention["start"], end=mention["end"], label=mention["type"], text=mention["text"]))
            covered = slice(bisect_left(starts, mention["start"]), bisect_left(starts, mention["end"]))
            shares[covered, numbers[mention["type"]]] = mention["score"]
        shares[:, 0] = 1 - shares.sum(axis=1)
        parts.append(shares[:_MOST_WORDS])
    return spans, np.concatenate(parts)


def _trend(known: Floats, targets: Floats, owners: Integers, is_random: Mask, pool: Floats, full: Floats) -> Trend:
    """Return the F1 over words to expect of `full`, the probabilities that all the labels give the `pool`."""
    held_out, earlier = np.zeros_like(targets), []
    for fold in range(FOLDS):
        left_out = owners % FOLDS == fold
        if left_out.any() and not left_out.all():
            weights = fit_tagger(known[~left_out], targets[~left_out])
            held_out[left_out] = tag_probabilities(known[left_out], weights)
            earlier.append(_expected_f1(full, tag_probabilities(pool, weights).argmax(axis=1)))
    labels, found, random = targets.argmax(axis=1), held_out.argmax(axis=1), is_random[owners]
    marked, answers = found > 0, full.argmax(axis=1)
    tops = full.max(axis=1)[answers > 0]
    hits, _ = calibrated(held_out.max(axis=1)[marked], (found == labels)[marked], random[marked], tops)
    inside, _ = calibrated(1 - held_out[:, 0], labels > 0, random, 1 - full[:, 0])
    score = float(2 * hits.sum() / (len(hits) + inside.sum()))
    # The words of a text are right or wrong together, so only texts count as trials.
    error = (max(score * (1 - score), 0.05) / max(len(set(owners[labels > 0])) / 2, 1)) ** 0.5
    gain = max(_expected_f1(full, answers) - float(np.mean(earlier or [0])), 0.0)
    may_stop = len(is_random) >= _FEWEST_TO_STOP
    return Trend("word_f1", score, error, gain, len(is_random), int(is_random.sum()), may_stop)


def _expected_f1(probabilities: Floats, answers: Integers) -> float:
    marked = np.flatnonzero(answers)
    return float(
        2 * probabilities[marked, answers[marked]].sum() / (len(marked) + (1 - probabilities[:, 0]).sum() + 1e-9)
    )
