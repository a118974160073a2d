"""Judge and display tagged sentences in an audit."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from hf_bert_repro.tasks.data.splits import Split
from hf_bert_repro.tasks.examples import Prediction
from hf_bert_repro.tasks.metrics.review import Reviewer, Section, Shown, Span, Verdict, scores_by_label, shortened
from hf_bert_repro.tasks.tags.schemes import Entity, find_entities, marks_entities
from hf_bert_repro.tasks.tags.sentence import Sentence

_WORDS_SHOWN = 80
_EXAMPLES = 5  # the examples to show for each confused pair
_NOTHING = "(nothing)"


class TagReviewer(Reviewer):
    judge = "lookup"
    marks_labels = quotes_text = True

    def __init__(self, split: Split) -> None:
        super().__init__(split)
        self._as_entities = marks_entities(split.label_counts())
        self.unit = "predicted entities" if self._as_entities else "words"

    def _mentions(self, tags: Any) -> list[Entity]:
        return find_entities(tags) if self._as_entities else [Entity(tag, i, i + 1) for i, tag in enumerate(tags)]

    def verdict(self, example: Sentence, prediction: Prediction) -> Verdict:
        """Compare the row's mentions with the predicted ones.

        The doubt is the sum of the scores of the mentions that the row lacks. Those that only the row has count little.
        """
        gold, found = self._mentions(example.tags), self._mentions(prediction["tags"])
        scores = self._scores(prediction) or [1.0] * len(found)
        doubt = sum(score for each, score in zip(found, scores, strict=True) if each not in gold)
        label, other = (
            "; ".join(f"{kind}: {' '.join(example.tokens[a:b])} @{a + 1}" for kind, a, b in each)
            for each in (gold, found)
        )
        return Verdict(label, other, doubt + 0.1 * any(each not in found for each in gold))

    def confidences(self, example: Sentence, prediction: Prediction) -> Iterator[tuple[float, bool]]:
        gold, found = set(self._mentions(example.tags)), self._mentions(prediction["tags"])
        return zip(self._scores(prediction), (each in gold for each in found), strict=False)

    def _scores(self, prediction: Prediction) -> list[float]:
        return [each["score"] for each in prediction.get("entities" if self._as_entities else "words", ())]

    def show(self, example: Sentence, prediction: Prediction | None = None) -> Shown:
        gold, words = self._mentions(example.tags), example.tokens
        found = self._mentions(prediction["tags"]) if prediction else gold
        first = min((each.start for each in set(gold) ^ set(found)), default=0)
        low = max(0, min(first - _WORDS_SHOWN // 2, len(words) - _WORDS_SHOWN))
        # There are two lines, since a wrong mention may overlap the right one.
        lines = [("labelled", gold, found, "missed"), ("predicted", found, gold, "wrong")][: 2 if prediction else 1]
        shown = []
        for title, own, other, style in lines:
            owners = {place: each for each in own for place in range(each.start, each.stop)}
            line = [Span(title, "aside")] if prediction else []
            if low:
                line.append(Span("…"))
            for mention, places in groupby(range(low, min(low + _WORDS_SHOWN, len(words))), owners.get):
                text = shortened(" ".join(words[place] for place in places))
                line += [Span(text, "right" if mention in other else style, mention.type) if mention else Span(text)]
            if low + _WORDS_SHOWN < len(words):
                line.append(Span("…"))
            shown.append([each for span in line for each in (span, Span(" "))])
        return shown

    def sections(self, examples: Sequence[Sentence], predictions: Sequence[Prediction]) -> list[Section]:
        items, confused = [], defaultdict(list)
        for example, prediction in zip(examples, predictions, strict=True):
            found, gold = (
                {each[1:]: each.type for each in self._mentions(tags)} for tags in (prediction["tags"], example.tags)
            )
            items.append(tuple([(kind, place) for place, kind in each.items()] for each in (found, gold)))
            for place in sorted(found.keys() | gold.keys()):
                if (pair := (gold.get(place, _NOTHING), found.get(place, _NOTHING)))[0] != pair[1]:
                    confused[pair].append(shortened(" ".join(example.tokens[slice(*place)])))
        pairs = [
            {
                "label": true,
                "taken for": other,
                "count": len(texts),
                "examples": "; ".join(list(dict.fromkeys(texts))[:_EXAMPLES]),
            }
            for (true, other), texts in sorted(confused.items(), key=lambda each: (-len(each[1]), each[0]))
        ]
        note = f"A mention with a wrong start or end is counted twice against {_NOTHING}: as missed, and as made up."
        return [
            scores_by_label("Scores by type", items),
            Section("Most confused pairs", note, pairs, "confused_pairs.csv"),
        ]
