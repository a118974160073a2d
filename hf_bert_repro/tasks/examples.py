"""Define examples as they were read, before any tokenizer sees them. A missing label is None."""

import unicodedata
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, cast

Prediction = dict[str, Any]
"""A prediction is one line of `predict`'s output. Scores come from these, so a saved file scores as the model does."""

_BYTES_A_TOKEN = 4
_INVISIBLE = dict.fromkeys(map(ord, "\u00ad\u200b\u2060\ufeff"))  # a soft hyphen, and spaces of no width


def is_blank(text: str) -> bool:
    """Return whether none of the text would be visible. A zero-width space is not printable, so it counts as blank."""
    if text[:1].isalnum():
        return False
    return not any(character.isprintable() for character in text.lstrip() if character != " ")


def text_key(text: str) -> str:
    """Return what all copies of a text share. This is the one rule for "the same text".

    Copies may differ in case, spacing, the width of their characters and a final full stop.
    """
    folded = "".join(unicodedata.normalize("NFKC", text).casefold().translate(_INVISIBLE).split())
    return folded.rstrip(".。") or folded


def _key_of(part: Hashable) -> Hashable:
    return tuple(map(_key_of, part)) if isinstance(part, tuple) else text_key(part) if isinstance(part, str) else part


class Example:
    """The base class of every kind's examples. The defaults suit a dataclass with a `text` and a `label`."""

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
        """Return exactly what the model is given."""
        return self.text, self.text_pair

    @property
    def key(self) -> Hashable:
        """Return a key that is equal for copies of an example, whatever their labels and ids."""
        return _key_of(self.content)

    @property
    def prose(self) -> str:
        """Return the content joined into one text."""
        return " ".join(part for part in cast(tuple[object, ...], self.content) if isinstance(part, str))

    @property
    def group(self) -> Hashable:
        """Return a key for the examples that must stay on one side of a hold-out, or its score would be too high."""
        return _key_of((self.text, self.text_pair))

    @property
    def size(self) -> int:
        """Return the length in characters, which sets how many examples go through the model in one chunk."""
        return len(self.text)

    @property
    def rough_tokens(self) -> float:
        """Return about how many tokens the content has, in any language, for planning work before there is a model."""
        return len(self.prose.encode()) / _BYTES_A_TOKEN + 2

    @property
    def is_blank(self) -> bool:
        """Return whether there is nothing to predict from."""
        return is_blank(self.text) and is_blank(self.text_pair or "")

    def words(self) -> list[str] | None:
        """Return the text's words, if it came already split."""
        return None

    def fields(self) -> dict[str, Any]:
        return {"text": self.text, "text_pair": self.text_pair, "label": self.label}

    def as_row(self) -> dict[str, Any]:
        """Return the row that `inspect --rows` prints, and that a fingerprint is taken of."""
        row = {"id": self.id, **self.fields()}.items()
        return {name: list(value) if isinstance(value, tuple) else value for name, value in row if value is not None}


@dataclass(slots=True)
class Text(Example):
    """A text or a pair. Its label is a name, a tuple of names (multi-label) or a number (regression)."""

    text: str
    text_pair: str | None = None
    label: Any = None
    id: str | None = None
