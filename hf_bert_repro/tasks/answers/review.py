"""Judge and display answers in an audit."""

from itertools import pairwise

from hf_bert_repro.tasks.answers.read import Question
from hf_bert_repro.tasks.answers.score import score_answers
from hf_bert_repro.tasks.examples import Prediction
from hf_bert_repro.tasks.metrics.review import LONGEST_SHOWN, Reviewer, Shown, Span, Verdict, shortened

_AROUND = 120  # characters of context on each side of an answer


class AnswerReviewer(Reviewer):
    unit = "answers"
    quotes_text = True

    def _scores(self, example: Question, prediction: Prediction) -> dict[str, float]:
        return score_answers([prediction["answer"]], [example.gold or []], no_answer=True)

    def verdict(self, example: Question, prediction: Prediction) -> Verdict:
        """Compare the two answers. The doubt is the model's confidence times one minus its F1 with the row's answer."""
        doubt = (prediction["score"] or 0.5) * (1 - self._scores(example, prediction)["f1"] / 100)
        return Verdict(" | ".join(sorted(set(example.gold or ()))), prediction["answer"], doubt)

    def is_right(self, example: Question, prediction: Prediction) -> bool:
        return self._scores(example, prediction)["exact_match"] > 0

    def show(self, example: Question, prediction: Prediction | None = None) -> Shown:
        context = example.context
        gold = next((range(at, at + len(text)) for text, at in example.answers or () if at is not None), range(0))
        found = range(prediction["start"], prediction["end"]) if prediction and prediction["answer"] else range(0)
        cuts = sorted({0, len(context), gold.start, gold.stop, found.start, found.stop})
        line = []
        for start, stop in pairwise(cuts):
            text = context[start:stop]
            if start in gold:
                line.append(Span(shortened(text), "right" if start in found or not prediction else "missed"))
            elif start in found:
                line.append(Span(shortened(text), "wrong"))
            else:
                head = text[: _AROUND if start else 0 if len(cuts) > 2 else LONGEST_SHOWN]
                tail = text[-_AROUND:] if stop < len(context) else ""
                line.append(Span(text if len(text) <= len(head + tail) + 20 else f"{head} … {tail}"))
        return [[Span(shortened(example.question), "aside")], line]
