"""Tell whether a model from elsewhere has learnt to abstain. Nothing that such a model saves says so."""

from collections.abc import Callable, Sequence

from hf_bert_repro.tasks.answers.read import Question
from hf_bert_repro.tasks.examples import Prediction

# As in SQuAD 2.0, each context has a tempting span of the right type. A model that was only ever asked answerable
# questions takes it. An unrelated context would not tell the two apart, since both kinds may then point at [CLS].
_UNANSWERABLE = (
    ("When was the museum closed?", "The museum was opened in 1921, and it has never been closed."),
    ("Who designed the tower?", "The bridge was designed by Anna Berg. Nobody knows who designed the tower."),
    ("How many teachers does the school have?", "The school has 450 pupils, and it stands beside the river."),
    ("Where did Peter's sister move to?", "Peter moved to Lisbon in 1998, where he worked as a baker."),
    ("What does the farm import?", "The farm exports wheat and barley. It was founded by two brothers."),
    ("Which team lost the final in 2010?", "The final in 2014 was won by the Falcons, who beat the Bears."),
)


def has_learnt_to_abstain(predict: Callable[[Sequence[Question]], list[Prediction]]) -> bool:
    """Return whether the model prefers no answer for any of a few questions that have none."""
    predictions = predict([Question(question, context) for question, context in _UNANSWERABLE])
    return any((prediction["null_margin"] or 0.0) > 0 for prediction in predictions)
