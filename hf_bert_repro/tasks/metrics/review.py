"""Define what `audit` needs from a kind of task: how wrong a prediction is, how to show a row, and its own tables."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from hf_bert_repro.tasks.data.splits import Split
from hf_bert_repro.tasks.examples import Prediction
from hf_bert_repro.tasks.metrics.intervals import share_interval

LONGEST_SHOWN = 400  # characters of one text


class Span(NamedTuple):
    """A stretch of a row's text. Its `style` is `right`, `missed`, `wrong`, `aside` or nothing."""

    text: str
    style: str = ""
    caption: str = ""


Shown = list[list[Span]]
"""A row is shown as paragraphs, each of which is a list of spans."""


class Verdict(NamedTuple):
    label: str  # the row's own, in a form that is equal for labels that mean the same
    found: str
    doubt: float  # more means that the label is harder to believe


@dataclass
class Section:
    """A table on the page. A float is a share unless its column is among `plain`, and a pair is an interval."""

    title: str
    note: str
    rows: list[dict[str, Any]]
    file: str  # the CSV file that has all of it
    plain: Sequence[str] = ()
    chart: str | None = None  # the column to draw `accuracy` and its `interval` against
    diagonal: bool = False  # whether the two should be equal
    picture: str | None = None  # a file that the kind's `write_reports` may have made
    # The file has these rows, if they differ from `rows`.
    file_rows: list[dict[str, Any]] | None = field(default=None, repr=False)
    file_columns: Sequence[str] = ()  # those that the file has even with no rows


class Reviewer:
    """The base class of each kind's reviewer, which judges and displays its rows.

    The defaults suit a kind whose prediction equals its label when it is right, and has a `score`.
    """

    judge: str | None = None  # the baseline that is good enough to judge labels, out of fold
    unit = "rows"  # what has a confidence
    marks_labels = False  # whether `show` says all that a verdict does
    quotes_text = False  # whether a label is part of the text, and so differs where a copy's case does

    def __init__(self, split: Split) -> None:
        self.split, self.kind = split, split.kind

    def verdict(self, example: Any, prediction: Prediction) -> Verdict:
        return Verdict(str(example.gold), str(self.kind.predicted([prediction])[0]), prediction.get("score") or 0.0)

    def is_right(self, example: Any, prediction: Prediction) -> bool:
        verdict = self.verdict(example, prediction)
        return verdict.label == verdict.found

    def confidences(self, example: Any, prediction: Prediction) -> Iterator[tuple[float, bool]]:
        """Yield the model's confidence in each `unit`, and whether it was right."""
        if prediction.get("score") is not None:
            yield prediction["score"], self.is_right(example, prediction)

    def show(self, example: Any, prediction: Prediction | None = None) -> Shown:
        """Return the row's text, with the prediction's errors marked in it where the kind allows that."""
        return [[Span(shortened(text))] for text in (example.text, example.text_pair) if text is not None]

    def sections(self, examples: Sequence[Any], predictions: Sequence[Prediction]) -> list[Section]:
        return []


def shortened(text: str) -> str:
    return text if len(text) <= LONGEST_SHOWN else text[:LONGEST_SHOWN] + "…"


def scores_by_label(title: str, pairs: Sequence[tuple[Sequence[tuple[str, Hashable]], ...]]) -> Section:
    """Return a table of each label's precision, recall and F1, given each row's predicted and right items.

    An item is a label and whatever else must match, such as an entity's place.
    """
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for found, gold in pairs:
        for name, items in (("predicted", found), ("labelled", gold), ("right", set(found) & set(gold))):
            for label, _ in items:
                counts[label][name] += 1
    rows: list[dict[str, Any]] = []
    for label, count in counts.items():
        right, labelled, predicted = count["right"], count["labelled"], count["predicted"]
        rows.append(
            {
                "label": label,
                "labelled": labelled,
                "predicted": predicted,
                "f1": 2 * right / (labelled + predicted),
                "precision": right / predicted if predicted else None,
                "recall": right / labelled if labelled else None,
                "recall interval": share_interval([1] * right + [0] * (labelled - right)) if labelled else None,
            }
        )
    rows.sort(key=lambda row: (row["f1"], row["label"]))
    return Section(title, "Worst first. A rare label's scores are rough, as its interval shows.", rows, "by_label.csv")
