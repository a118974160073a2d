"""Judge and display multiple-choice rows in an audit."""

from hf_bert_repro.tasks.choices.read import Choices
from hf_bert_repro.tasks.examples import Prediction
from hf_bert_repro.tasks.metrics.review import Reviewer, Shown, Span, Verdict, shortened


class ChoiceReviewer(Reviewer):
    def verdict(self, example: Choices, prediction: Prediction) -> Verdict:
        if prediction["label"] is None:  # the model could not read the text, so it disputes nothing
            return Verdict(str(example.label), "", 0.0)
        return Verdict(str(example.label), str(prediction["label"]), 1 - prediction["probabilities"][example.label])

    def show(self, example: Choices, prediction: Prediction | None = None) -> Shown:
        styles = {prediction["label"]: "wrong", example.label: "missed"} if prediction else {}
        choices = enumerate(example.choices)
        return super().show(example) + [[Span(shortened(text), styles.get(n, ""), str(n))] for n, text in choices]
