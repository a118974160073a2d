"""To distil tags, the student learns the teacher's probabilities for each word, at its own first piece of the word."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from hf_bert_repro.tasks.data.splits import Split
from hf_bert_repro.tasks.encoding.decoder import Outputs
from hf_bert_repro.tasks.encoding.distillation_targets import DistillationTargets, SoftLabel
from hf_bert_repro.tasks.encoding.encoded import Encoded
from hf_bert_repro.tasks.encoding.head import Tensor
from hf_bert_repro.tasks.tags.head import TagHead, word_logits
from hf_bert_repro.tasks.tags.sentence import Sentence
from hf_bert_repro.tasks.words import WORD


@dataclass(frozen=True)
class TagTargets(DistillationTargets):
    head: TagHead

    @property
    def by_sentence(self) -> bool:
        return not self.head.settings.row_words[0]

    @property
    def obstacle(self) -> str | None:
        return "its spans lie inside words, and a student learns tags for whole words" if self.head.by_piece else None

    def example_of(self, text: str) -> Sentence:
        """Split as BERT does and not as either tokenizer does, so that both models tag the same words."""
        words = list(WORD.finditer(text))
        sentence = Sentence([word[0] for word in words])
        return sentence if self.by_sentence else replace(sentence, source=text, places=[word.span() for word in words])

    def with_gold(self, example: Sentence, gold: Any) -> Sentence:
        return replace(example, tags=gold, document=None)

    def soft_labels(self, examples: Sequence[Sentence], encoded: Encoded, outputs: Outputs) -> list[SoftLabel]:
        ends = np.cumsum([len(example.tokens) for example in examples])
        return np.split(self.from_logits(word_logits(encoded, outputs)), ends[:-1])

    def certain(self, example: Sentence) -> SoftLabel:
        right = np.array(self.head.decisions(example, np.empty(0))[1])
        return (right[:, None] == np.arange(len(self.head.labels))).astype(np.float32)

    def gold_of(self, example: Sentence, soft_label: SoftLabel) -> list[str]:
        return [self.head.labels[number] for number in soft_label.argmax(axis=1)]

    def fitted(self, train: Split) -> Self:
        return replace(self, head=self.head.fitted_to_texts(train))

    def targets(self, encoded: Encoded, soft_labels: Sequence[SoftLabel]) -> list[SoftLabel]:
        """Put each word's soft label at its first piece. The passages hold the examples' words in order."""
        sizes = [len(firsts) for firsts in encoded.notes[1]]
        by_passage = np.split(np.concatenate(soft_labels), np.cumsum(sizes)[:-1]) if soft_labels else []
        rows = []
        for owner, window in zip(encoded.owners, encoded.windows, strict=True):
            firsts = encoded.notes[1][owner]
            owned = (window.own_start <= firsts) & (firsts < window.own_stop)
            rows.append(np.zeros((1 + window.stop - window.start, len(self.head.labels)), np.float16))
            rows[-1][1 + firsts[owned] - window.start] = by_passage[owner][owned]
        return rows

    def target_shape(self, length: int) -> tuple[int, int]:
        return length, len(self.head.labels)

    def count(self, targets: Tensor) -> int:
        return int(targets.any(-1).sum())
