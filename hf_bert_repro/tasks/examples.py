"""Examples as they were read, before any tokenizer sees them. A missing label is None."""

import unicodedata
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, cast

Prediction = dict[str, Any]
"""One line of `predict`'s output. Scores are computed from these, so a saved file scores as the model does."""

_INVISIBLE = dict.fromkeys(map(ord, "\u00ad\u200b\u2060\ufeff"))  # a soft hyphen, and spaces of no width


def is_blank(text: str) -> bool:
    """Whether nothing of it would show: a zero-width space is not printable."""
    return not any(character.isprintable() for character in text.lstrip() if character != " ")


def text_key(text: str) -> str:
    """Return what all copies of a text share. This is the one rule for "the same text".

    Copies may differ in case, spacing, the width of their characters and a final full stop.
    """
    folded = "".join(unicodedata.normalize("NFKC", text).casefold().translate(_INVISIBLE).split())
    return folded.rstrip(".。") or folded


def _key_of(part: Any) -> Any:
    return tuple(map(_key_of, part)) if isinstance(part, tuple) else text_key(part) if isinstance(part, str) else part


class Example:
    """What shared code may ask of any kind's example. The defaults suit a dataclass with a `text` and a `label`."""

    __slots__ = ()
    id: str | None
    text: str
    label: Any
    text_pair: str | None = None
    document: int | None = None  # neighbours in one document can serve each other as context

    @property
    def gold(self) -> Any:
        return self.label

    @property
    def content(self) -> Hashable:
        """What the model is given, exactly."""
        return self.text, self.text_pair

    @property
    def key(self) -> Hashable:
        """Two examples with the same key are copies, whatever their labels and ids."""
        return _key_of(self.content)

    @property
    def prose(self) -> str:
        """Its content as one text."""
        return " ".join(part for part in cast(tuple[Any, ...], self.content) if isinstance(part, str))

    @property
    def group(self) -> Hashable:
        """Examples of one group stay on the same side of a hold-out, or its score would flatter the model."""
        return _key_of((self.text, self.text_pair))

    @property
    def size(self) -> int:
        """In characters. It sets how many examples go through the model in one chunk."""
        return len(self.text)

    @property
    def is_blank(self) -> bool:
        """Whether there is nothing to predict from."""
        return is_blank(self.text) and is_blank(self.text_pair or "")

    def words(self) -> list[str] | None:
        """The text's words, if it came already split."""
        return None

    def fields(self) -> dict[str, Any]:
        return {"text": self.text, "text_pair": self.text_pair, "label": self.label}

    def as_row(self) -> dict[str, Any]:
        """What `inspect --rows` prints, and what a fingerprint is taken of."""
        row = {"id": self.id, **self.fields()}.items()
        return {name: list(value) if isinstance(value, tuple) else value for name, value in row if value is not None}


@dataclass(slots=True)
class Text(Example):
    """A text or a pair. Its label is a name, a tuple of names (multi-label) or a number (regression)."""

    text: str
    text_pair: str | None = None
    label: Any = None
    id: str | None = None
