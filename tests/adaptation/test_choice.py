"""Which model `adapt` keeps, given what is known of each."""

from types import SimpleNamespace

import pytest

from hf_bert_repro.adaptation.choice import Choice
from hf_bert_repro.distillation.selection import EXPECTED
from hf_bert_repro.tasks.metrics.paired import Difference

SIZES = {"teacher": 24e6, "direct": 4.8e6, "nano": 3.7e6, "distilled": 4.8e6}
SPLIT = SimpleNamespace(main_metric="accuracy", kind=SimpleNamespace(to_percent=100))


def choice(expected, lead=None, baseline=0.5, is_auto=True):
    """`lead` is that of one model over another on held-out rows. The teacher scores 80."""
    metrics = {name: {} if loss is None else {EXPECTED + name: loss} for name, loss in expected.items()}
    metrics["teacher"] = {"accuracy": 0.8, "baseline/tfidf/accuracy": baseline}
    models = {
        name: SimpleNamespace(metrics=own, record=SimpleNamespace(parameters=SIZES[name]))
        for name, own in metrics.items()
    }
    return Choice(SimpleNamespace(lead=lambda *pair: lead), models, None, SPLIT, is_auto)


@pytest.mark.parametrize(
    ("nano", "distilled", "baseline", "kept"),
    [
        (1.1, 1.0, 0.5, "nano"),
        (1.4, 0.5, 0.5, "distilled"),
        (3.0, 2.0, 0.5, "teacher"),
        (0.0, -2.0, 0.5, "distilled"),
        (1.1, 1.0, 0.795, "teacher"),  # a student would lose to TF-IDF
    ],
)
def test_the_smallest_model_that_is_about_as_good_is_kept(nano, distilled, baseline, kept):
    expected = {"direct": 9, "nano": nano, "distilled": distilled}
    assert choice(expected, baseline=baseline).chosen == kept
    assert choice(expected, baseline=baseline, is_auto=False).chosen == "distilled"


def test_one_lucky_row_does_not_choose_between_students():
    unjudged = {"direct": None, "distilled": None}
    assert choice(unjudged, Difference(17, 29, 6)).student == "distilled"
    assert choice(unjudged, Difference(50, 29, 6)).student == "direct"
    assert choice({}).student is None
