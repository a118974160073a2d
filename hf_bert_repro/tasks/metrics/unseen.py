"""Keep the rows that a model was trained on out of its score."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from hf_bert_repro.console import notice, warn
from hf_bert_repro.tasks.data.splits import Split, score_splits
from hf_bert_repro.tasks.examples import Prediction

T = TypeVar("T")

SHARED = "shared/examples"
_MANY_SHARED = 0.01


class UnseenRows:
    """The rows of a split that count in its score: those that the model has not seen or, if there are none, all.

    `trained` says for each row whether the model was trained on it. None means that the model keeps no record.
    """

    def __init__(self, whole: Split, trained: Sequence[bool] | None) -> None:
        self.whole, self.known, self.shared = whole, trained is not None, sum(trained or ())
        unseen = [number for number, seen in enumerate(trained or ()) if not seen]
        self._numbers: Sequence[int] = unseen or range(len(whole.examples))
        self.split = replace(whole, examples=self.select(whole.examples))

    @property
    def leaves_some_out(self) -> bool:
        return len(self._numbers) < len(self.whole.examples)

    def select(self, values: Sequence[T]) -> list[T]:
        """Return the values of the rows that count, given one value for each row of the whole split."""
        return [values[number] for number in self._numbers]

    def metrics(self) -> dict[str, int]:
        return {SHARED: self.shared} if self.known else {}

    def report(self) -> None:
        count = len(self.whole.examples)
        if self.leaves_some_out:
            tell = warn if self.shared > _MANY_SHARED * count else notice
            tell(
                f"{self.shared:,} of the {count:,} examples to score are ones that the model was trained on, "
                f"so the score is of the other {count - self.shared:,}."
            )
        elif self.shared:
            warn(f"The model was trained on all {count:,} of these examples, so its score says little about new ones.")


def score_unseen(splits: Sequence[UnseenRows], predictions: Sequence[Sequence[Prediction]]) -> dict[str, float]:
    """Return the scores of the rows that count. If any were left out, those of all rows follow under `all/`."""
    counted = [rows.select(found) for rows, found in zip(splits, predictions, strict=True)]
    scores = score_splits([rows.split for rows in splits], counted)
    if any(rows.leaves_some_out for rows in splits):
        overall = score_splits([rows.whole for rows in splits], predictions)
        scores |= {f"all/{name}": value for name, value in overall.items() if "/" not in name}
    return scores
