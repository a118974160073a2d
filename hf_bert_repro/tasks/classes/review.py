"""Judge class labels in an audit, and tabulate the scores by class and the confused pairs."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from hf_bert_repro.tasks.examples import Prediction, Text
from hf_bert_repro.tasks.metrics.review import Reviewer, Section, Span, Verdict, scores_by_label, shortened

_EXAMPLES = 3  # the examples to show for each confused pair


class ClassReviewer(Reviewer):
    judge = "tfidf"

    def verdict(self, example: Text, prediction: Prediction) -> Verdict:
        """Compare the row's label with the predicted one.

        The doubt is the probability that the label is wrong or, with several labels, that the least likely decision is.
        """
        if not (shares := prediction["probabilities"]):  # the model could not read the text, so it disputes nothing
            return Verdict(", ".join(sorted(self.kind.labels_in(example.label))), "", 0.0)
        if not self.split.multi_label:
            return Verdict(example.label, prediction["label"], 1 - shares.get(example.label, 0.0))
        doubt = max(abs((name in example.label) - shares.get(name, 0.0)) for name in {*shares, *example.label})
        return Verdict(", ".join(sorted(example.label)), ", ".join(sorted(prediction["labels"])), doubt)

    def confidences(self, example: Text, prediction: Prediction) -> Iterator[tuple[float, bool]]:
        if not self.split.multi_label or not prediction["probabilities"]:
            yield from super().confidences(example, prediction)
            return
        shares = (p if name in prediction["labels"] else 1 - p for name, p in prediction["probabilities"].items())
        yield math.prod(shares), self.is_right(example, prediction)  # of the whole set

    def sections(self, examples: Sequence[Text], predictions: Sequence[Prediction]) -> list[Section]:
        golds = [set(self.kind.labels_in(example.label)) for example in examples]
        founds = [set(self.kind.labels_in(found or ())) for found in self.kind.predicted(predictions)]
        items = [tuple([(name, None) for name in each] for each in pair) for pair in zip(founds, golds, strict=True)]
        confused = defaultdict(list)
        for example, prediction, found, gold in zip(examples, predictions, founds, golds, strict=True):
            for pair in ((true, other) for true in gold - found for other in found - gold):
                confused[pair].append((-prediction["probabilities"][pair[1]], example.text, example.text_pair or ""))
        sizes = Counter(name for gold in golds for name in gold)
        pairs = [
            {
                "label": true,
                "taken for": other,
                "rows": len(rows),
                "share of label": len(rows) / sizes[true],
                "surest examples": [
                    [Span(shortened(text)), Span(shortened(second), "aside")] if second else [Span(shortened(text))]
                    for _, text, second in sorted(rows)[:_EXAMPLES]
                ],
            }
            for (true, other), rows in sorted(confused.items(), key=lambda each: (-len(each[1]), each[0]))
        ]
        note = "Two labels that are often confused both ways may be one label, or may need a clearer rule."
        return [
            scores_by_label("Scores by class", items),
            Section("Most confused pairs", note, pairs, "confused_pairs.csv", picture="confusion.png"),
        ]
