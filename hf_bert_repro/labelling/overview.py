"""Show what a model with no labelled rows has made of the classes, since it has no score to show."""

from collections.abc import Sequence

import numpy as np

from hf_bert_repro.labelling.linear import Floats, unit
from hf_bert_repro.tasks.examples import text_key

UNKNOWN_ACCURACY = "The model's accuracy is unknown, because no labelled rows were given to check it against."

_TYPICAL, _WIDTH = 2, 90
_MOST_LISTED = 100


def class_shares(names: Sequence[str], probabilities: Floats) -> dict[str, float]:
    """Return the share of the texts that each class gets, largest first. `probabilities` is [texts, classes]."""
    shares = np.bincount(probabilities.argmax(axis=1), minlength=len(names)) / len(probabilities)
    return {names[number]: round(float(shares[number]), 4) for number in np.argsort(-shares, kind="stable")}


def typical_texts(texts: Sequence[str], probabilities: Floats, vectors: Floats, number: int) -> list[str]:
    """Return a few different texts from the middle of the class `number`. The surest ones would flatter it."""
    members = np.flatnonzero(probabilities.argmax(axis=1) == number)
    own, found = unit(vectors[members]), dict[str, str]()
    for place in members[np.argsort(-own @ own.sum(axis=0), kind="stable")]:
        found.setdefault(text_key(texts[place]), texts[place])
        if len(found) == _TYPICAL:
            break
    return list(found.values())


def describe_unscored(
    names: Sequence[str], texts: Sequence[str], probabilities: Floats, vectors: Floats, data: str, classes: str
) -> str:
    """Return the report for a model that was trained with no labels. It quotes the user's texts, so it is private.

    `data` and `classes` are the files to name in the commands that lead to a score.
    """
    shares = class_shares(names, probabilities)
    lines = [
        UNKNOWN_ACCURACY,
        f"It divides {len(texts):,} of your texts as follows. Check that they fit their classes.",
    ]
    used = [name for name, share in shares.items() if share]
    for name in used[:_MOST_LISTED]:
        lines.append(f"{shares[name]:6.1%}  {name}")
        found = typical_texts(texts, probabilities, vectors, names.index(name))
        lines += [f"          {_shortened(text)}" for text in found]
    if len(used) > _MOST_LISTED:
        lines.append(f"{len(used) - _MOST_LISTED:,} smaller classes are not listed.")
    if unused := [name for name in names if name not in used]:
        lines.append(f"No text went to: {', '.join(unused)}. If some should have, describe the class or label a row.")
    return "\n".join(
        [
            *lines,
            "To get a score and a better model, fill in the labels of the first rows of the file that this writes:",
            f"  bert-repro suggest classify --data {data} --classes {classes} --output labels.xlsx",
            "Then run `adapt` again with --train labels.xlsx. Or score this model on labelled rows with `evaluate`.",
        ]
    )


def _shortened(text: str) -> str:
    line = " ".join(text[: 4 * _WIDTH].split())
    return line if len(line) <= _WIDTH else f"{line[: _WIDTH - 1]}…"
