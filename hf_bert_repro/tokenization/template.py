"""Find how a tokenizer frames a text or a pair.

BERT's frames a pair as `[CLS] A [SEP] B [SEP]`, and XLM-R's as `<s> A </s></s> B </s>`.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from tokenizers.processors import TemplateProcessing

from hf_bert_repro.errors import UserError

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase


@dataclass(frozen=True)
class Template:
    """The ids of the control tokens around a text or a pair. One token opens every sequence, and one closes it."""

    opening: int
    middle: tuple[int, ...]  # between the texts of a pair
    closing: int
    padding: int
    middle_in_first: int  # how many of `middle` belong to the first segment
    second_type: int  # 0 where the tokenizer does not tell the segments apart
    segment_types: int | None  # how many the tokenizer's model has, if that is known

    @classmethod
    def of(cls, tokenizer: PreTrainedTokenizerBase) -> Self:
        """Read off what the tokenizer itself makes of a text and of a pair."""
        text = tokenizer("a", add_special_tokens=False, verbose=False)["input_ids"]
        single, encoded = tokenizer("a", verbose=False)["input_ids"], tokenizer("a", "a", verbose=False)
        pair, edge = encoded["input_ids"], 1 + len(text)
        types = encoded.get("token_type_ids") or [0] * len(pair)
        if single[1:-1] != text or len(single) != edge + 1 or pair[:edge] + pair[-edge:] != single[:-1] + single[1:]:
            raise UserError("it does not put one control token before a text and one after, as BERT needs")
        padding = single[-1] if tokenizer.pad_token_id is None else tokenizer.pad_token_id  # the mask hides it
        middle, known = tuple(pair[edge:-edge]), getattr(tokenizer, "segment_types", None)
        return cls(single[0], middle, single[-1], padding, types[edge:-edge].count(0), types[-1], known)

    def overhead(self, segments: int) -> int:
        """Return the number of control tokens in a sequence of one segment or two."""
        return 2 + len(self.middle) * (segments - 1)

    def frame(self, segments: Sequence[Sequence[int]]) -> tuple[list[int], int]:
        """Return the segments' ids with the control tokens added, and how many tokens have the first segment type."""
        if len(segments) == 1:
            return [self.opening, *segments[0], self.closing], len(segments[0]) + 2
        if self.second_type and self.segment_types == 1:
            raise UserError(
                "This model has one segment type (type_vocab_size is 1), so it cannot read pairs of texts, questions "
                "or choices. Give it single texts, or use another model."
            )
        first, second = segments
        return [self.opening, *first, *self.middle, *second, self.closing], 1 + len(first) + self.middle_in_first


def complete_template(tokenizer: PreTrainedTokenizerBase) -> None:
    """Give BERT's template to a tokenizer that was trained without one. A head reads [CLS], so it cannot go without."""
    if not tokenizer.is_fast or tokenizer.num_special_tokens_to_add(pair=True):
        return
    cls, sep = tokenizer.cls_token, tokenizer.sep_token
    if cls is None or sep is None:
        raise UserError("it has no [CLS] and [SEP], nor any other tokens to put around a text")
    tokenizer.backend_tokenizer.post_processor = TemplateProcessing(
        single=[cls, "$A", sep],
        pair=[cls, "$A", sep, "$B:1", f"{sep}:1"],
        special_tokens=[(cls, tokenizer.cls_token_id), (sep, tokenizer.sep_token_id)],
    )
