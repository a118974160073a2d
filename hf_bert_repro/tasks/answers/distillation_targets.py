"""To distil answers, the student learns the teacher's best spans, as places in the context, with their shares."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import expit

from hf_bert_repro.tasks.answers.head import AnswerHead, pieces_between
from hf_bert_repro.tasks.answers.read import Answer, Question
from hf_bert_repro.tasks.encoding.decoder import Outputs
from hf_bert_repro.tasks.encoding.distillation_targets import DistillationTargets, SoftLabel
from hf_bert_repro.tasks.encoding.encoded import Encoded
from hf_bert_repro.tasks.encoding.head import Tensor


@dataclass(frozen=True)
class AnswerTargets(DistillationTargets):
    """The targets for answers. A soft label has a row (start, end, share) for each span, and the rest is no answer."""

    head: AnswerHead

    @property
    def reads_prose(self) -> bool:
        return False

    def is_teachable(self, example: Question) -> bool:
        return not example.answers or any(answer.start is not None for answer in example.answers)

    def with_gold(self, example: Question, gold: Any) -> Question:
        return replace(example, answers=gold)

    def soft_labels(self, examples: Sequence[Question], encoded: Encoded, outputs: Outputs) -> list[SoftLabel]:
        threshold, found = self.head.settings.task.null_threshold, []
        for prediction in self.head.decode(examples, encoded, outputs):
            spans = np.array([[each[key] for key in ("start", "end", "score")] for each in prediction["candidates"]])
            spans = spans.reshape(-1, 3)
            answered = 1 if threshold is None else expit(threshold - prediction["null_margin"])
            spans[:, 2] *= answered / max(spans[:, 2].sum(), 1e-9)
            found.append(spans)
        return found

    def certain(self, example: Question) -> SoftLabel:
        spans = [(start, start + len(text), 1.0) for text, start in example.answers or () if start is not None]
        return np.array(spans[:1]).reshape(-1, 3)

    def gold_of(self, example: Question, soft_label: SoftLabel) -> tuple[Answer, ...]:
        best = soft_label[:1, :2].astype(int).tolist() if soft_label[:, 2].sum() >= 0.5 else []
        return tuple(Answer(example.context[start:end], start) for start, end in best)

    def targets(self, encoded: Encoded, soft_labels: Sequence[SoftLabel]) -> list[SoftLabel]:
        """Return each row's [start and end, positions]. [CLS] takes the share of the spans outside its window."""
        rows = []
        for owner, window in zip(encoded.owners, encoded.windows, strict=True):
            first_position, offsets = encoded.notes[owner]
            row = np.zeros((2, first_position + window.stop - window.start), np.float32)
            for start, end, share in soft_labels[owner]:
                if (span := pieces_between(start, end, offsets)) and window.start <= span[0] and span[1] < window.stop:
                    row[[0, 1], np.array(span) - window.start + first_position] += share
            row[:, 0] = (1 - row.sum(axis=1)).clip(min=0)
            rows.append(row)
        return rows

    def target_shape(self, length: int) -> tuple[int, int]:
        return 2, length

    def loss(self, outputs: dict[str, Tensor], targets: Tensor) -> Tensor:
        ends = zip(self.head.output_names, targets.unbind(1), strict=True)
        start, end = (-(outputs[name].log_softmax(-1) * wanted).sum() for name, wanted in ends)
        return (start + end) / 2
