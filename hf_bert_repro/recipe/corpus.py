"""Define the `corpus` and `objective` sections of a pre-training recipe."""

import os
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from hf_bert_repro.recipe.base import Section

# A corpus file can hold its documents in these layouts. docs/formats.md describes each.
TextLayout = Literal[
    "auto",
    "sentence-lines",
    "paragraph-lines",
    "article-lines",
    "wrapped",
    "file",
    "wikiextractor",
    "wikitext",
    "table",
]


class CorpusSettings(Section):
    """The settings for turning text into a prepared corpus."""

    layout: TextLayout = "auto"
    text_column: str | None = None
    encoding: str | None = None
    tokenizer: str | None = None  # a folder or a Hub id; without one, a vocabulary is trained
    vocab_size: int | None = Field(default=None, gt=0)  # the size of a trained vocabulary; None suits it to the corpus
    # Only this many of `tokenizer`'s pieces are kept: those that the corpus uses most.
    keep_pieces: int | None = Field(default=None, gt=0)
    cased: bool | None = None  # whether a trained vocabulary is cased; None means uncased
    add_words: str | None = None  # a file with one word a line, or "auto"
    auto_words: int = Field(default=1000, gt=0)  # the most words that "auto" adds
    held_out: float = Field(default=0.05, gt=0, le=0.25)  # the share of tokens kept for evaluation
    held_out_tokens: int = Field(default=100_000, gt=0)  # caps that share, so that evaluation stays quick
    workers: int | None = Field(default=None, gt=0)  # None uses every core; the result is the same


class ObjectiveSettings(Section):
    """The settings for masking and sentence pairs. The defaults are the paper's (section 3.1 and appendix A)."""

    mask_rate: float = Field(default=0.15, gt=0, le=1)  # the share of a row's positions that are predicted
    mask_token_rate: float = Field(default=0.8, ge=0, le=1)  # the share of targets that are shown as [MASK]
    # This share of targets is shown as a random token. The rest stay as they are.
    random_token_rate: float = Field(default=0.1, ge=0, le=1)
    whole_word: bool = False
    next_sentence: bool = True  # without it, a row is one run of text
    not_next_rate: float = Field(default=0.5, ge=0, le=1)
    left_to_right: bool = False  # predict each next token and mask nothing (section 5.1); the result is not BERT
    short_rate: float = Field(default=0.1, ge=0, le=0.9)  # the share of rows that aim at a random shorter length

    @property
    def target_rate(self) -> float:
        """Return the share of positions that are predicted."""
        return 1 if self.left_to_right else self.mask_rate

    @model_validator(mode="after")
    def _check_shares(self) -> Self:
        if self.mask_token_rate + self.random_token_rate > 1 + 1e-9:
            raise ValueError("mask_token_rate and random_token_rate add up to more than 1; lower one of them")
        if self.left_to_right and self.next_sentence:
            raise ValueError("left_to_right goes with next_sentence: false, as in --recipe tiny+left-to-right")
        return self


def corpus_overrides(**arguments: Any) -> dict[str, Any]:
    """Return those of a command's arguments that name a corpus setting, as overrides. None means not given."""
    return {
        f"corpus.{name}": os.fspath(value) if isinstance(value, os.PathLike) else value
        for name, value in arguments.items()
        if name in CorpusSettings.model_fields and value is not None
    }
