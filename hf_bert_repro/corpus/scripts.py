"""Tell a document's writing system from its tokens, so that a negative's language cannot give the NSP label away."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import regex
from numpy.typing import NDArray

SCRIPTS = (
    *("Other", "Latin", "Han", "Kana", "Hangul", "Cyrillic", "Greek", "Arabic", "Hebrew", "Devanagari", "Bengali"),
    *("Gujarati", "Gurmukhi", "Kannada", "Malayalam", "Tamil", "Telugu", "Thai", "Lao", "Khmer", "Myanmar"),
    *("Tibetan", "Sinhala", "Georgian", "Armenian", "Ethiopic"),
)
_LETTER = regex.compile(
    "|".join(r"([\p{Hiragana}\p{Katakana}])" if name == "Kana" else rf"(\p{{Script={name}}})" for name in SCRIPTS[1:])
)
# Digits and punctuation have no vote. Japanese can hold more Han than kana, so kana counts for more.
_VOTES = np.array([{"Other": 0, "Kana": 5}.get(name, 1) for name in SCRIPTS])
_LANGUAGES = {"Han": "zh", "Kana": "ja", "Hangul": "ko", "Greek": "el", "Hebrew": "he", "Thai": "th"}


def script_table(pieces: Sequence[str]) -> NDArray[np.uint8]:
    """Return, for each piece, the index in SCRIPTS of its first letter's script."""
    matches = (_LETTER.match(piece.removeprefix("##")) for piece in pieces)
    return np.array([match.lastindex if match else 0 for match in matches], dtype=np.uint8)


def main_script(ids: NDArray[Any], table: NDArray[np.uint8]) -> int:
    """Return the index in SCRIPTS of the script that most of these tokens are written in."""
    return int((np.bincount(table[ids], minlength=len(SCRIPTS)) * _VOTES).argmax())


def languages(tokens_by_script: Mapping[str, int], count: Callable[[str], int]) -> list[str]:
    """Return a corpus's ISO 639-1 codes, but only where the script or the commonest words leave little doubt."""
    total = sum(tokens_by_script.values())
    common = {script: tokens for script, tokens in tokens_by_script.items() if tokens > total / 20}
    found = [_LANGUAGES[script] for script in common if script in _LANGUAGES]
    if "Latin" in common and sum(map(count, ("the", "and", "of"))) > common["Latin"] / 30:
        found.append("en")
    return sorted(found)
