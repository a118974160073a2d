"""Hold a user's classes, judge whether their names mean anything, and check them against the labels."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Self

import regex

from hf_bert_repro.console import notice, some, warn
from hf_bert_repro.errors import UserError
from hf_bert_repro.io.tables.names import LABEL_WORDS, words_of
from hf_bert_repro.tasks.examples import text_key

_CODE = regex.compile(r"(?<![a-z])[a-z]{1,3}(?=\d)", regex.IGNORECASE)  # as in L7 or CAT12
_WORD_IN_ONE_CHARACTER = regex.compile(r"[\p{Han}\p{Hangul}]")
_JOINT = regex.compile(r"[_/|]+|(?<=\p{Ll}\p{Ll})(?=\p{Lu}\p{Ll})|(?<=\p{L})[.:](?=\p{L})")


@dataclass(frozen=True)
class Classes:
    """The classes in the order of a model's outputs. `source` names their origin in messages."""

    names: tuple[str, ...]
    descriptions: tuple[str, ...]  # empty where a class has none
    source: str

    @classmethod
    def of_labels(cls, labels: Iterable[str]) -> Self:
        """Return the classes of a user who gave no list of them."""
        names = tuple(labels)
        return cls(names, ("",) * len(names), "the labels")

    def meaningless(self) -> list[str]:
        """Return the names that have no description, and no word that tells them from the other names."""
        codes = self._codes()
        return [name for name, said in zip(self.names, self.descriptions, strict=True) if name in codes and not said]

    def texts(self) -> list[str]:
        """Return the text that stands for each class, or an empty list if most names mean nothing."""
        if 2 * len(self.meaningless()) > len(self.names):
            return []
        codes, texts = self._codes(), []
        for name, description in zip(self.names, self.descriptions, strict=True):
            words = " ".join(_JOINT.sub(" ", name).split())
            if not description:
                texts.append(words or name)
            else:
                texts.append(description if name in codes else f"{words}: {description}")
        return texts

    def checked_against(self, labels: Mapping[str, int], location: str, *, may_grow: bool = False) -> Self:
        """Return the classes spelt as `labels` spells them, and refuse labels that are not among them.

        `labels` counts the rows of each label. With `may_grow`, a few unknown labels become classes, with a warning.
        """
        spellings = {class_key(label): label for label in labels if label not in self.names}
        names = tuple(name if name in labels else spellings.get(class_key(name), name) for name in self.names)
        if respelt := [f"{new!r} for {old!r}" for old, new in zip(self.names, names, strict=True) if old != new]:
            notice(f"The classes are spelt as in the labels of {location}: {some(respelt)}.")
        unknown = [label for label in labels if label not in names]
        if unknown:
            listed = some([_with_nearest(label, labels[label], names) for label in unknown])
            cause = f"{location} has labels that are not among the classes of {self.source}: {listed}."
            if not may_grow or 2 * len(unknown) > len(labels):
                raise UserError(f"{cause} Add them to the classes, or correct the labels.")
            warn(f"{cause} They are taken for new classes. Before `adapt`, add them to the classes or correct them.")
        return replace(self, names=(*names, *unknown), descriptions=self.descriptions + ("",) * len(unknown))

    def _codes(self) -> set[str]:
        words = {name: _words(name) for name in self.names}
        counts = Counter(words.values())
        return {name for name, own in words.items() if counts[own] > 1 or LABEL_WORDS.issuperset(own)}


def class_key(name: str) -> str:
    """Return what spellings of one class share. An underscore counts as a space."""
    return text_key(name.replace("_", " ")) or name


def _words(name: str) -> tuple[str, ...]:
    words = (word for word in words_of(_CODE.sub(" ", name)) if not word.isdecimal())
    return tuple(word for word in words if len(word) > 1 or _WORD_IN_ONE_CHARACTER.match(word))


def _with_nearest(label: str, rows: int, names: tuple[str, ...]) -> str:
    by_key = {class_key(name): name for name in names}
    nearest = [f"; the nearest class is {by_key[key]!r}" for key in get_close_matches(class_key(label), by_key, 1, 0.8)]
    return f"{label!r} ({rows:,} {'row' if rows == 1 else 'rows'}{''.join(nearest)})"
