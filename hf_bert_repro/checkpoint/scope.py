"""Define a classifier's scope, which scores how much a text is like those that the model was trained on.

The score falls with the Mahalanobis distance from the text's vector to the nearest centre of a group of training texts
(Lee et al., 2018), and rises with the model's confidence. A text is in scope from 0 up. `export/scope.py` computes the
same score in a graph.
"""

from contextlib import suppress
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load, save

from hf_bert_repro.console import warn
from hf_bert_repro.errors import UserError
from hf_bert_repro.locate import SCOPE_FILE, WEIGHTS_FILE

Floats = NDArray[np.float32]

SCORE, IN_SCOPE = "scope_score", "in_scope"  # the fields of a prediction. A graph's output has the first name.
LEAST_DISTANCE = 1e-6  # keeps logarithms and quotients finite
# Each squared distance gains this share of that from the mean. In a tight group it would be mere rounding.
SLACK = 0.003
_VERSION = 2


@dataclass(frozen=True, eq=False)
class Scope:
    """The statistics of the training texts' vectors. Each is taken over several texts.

    A text's vectors are the last state of [CLS] and, where `means` has two rows, the mean of the text's embeddings.
    """

    means: Floats  # [parts, width]
    whitening: Floats  # [parts × width, parts × width]
    centres: Floats  # [groups, parts × width], whitened
    tightness: Floats  # [groups]: the factor of the squared distance to each centre
    weights: Floats  # of the two `evidence` terms, and then a constant
    classifier: Floats  # the first row of the model's last layer, which ties the scope to its weights

    def whitened(self, vectors: Floats) -> Floats:
        """Turn `vectors` [texts, parts, width] into points [texts, parts × width] whose distances are Euclidean."""
        return directions(vectors, self.means) @ self.whitening

    def evidence(self, vectors: Floats, logits: Floats) -> Floats:
        """Return [texts, 2]: the log distance to the nearest group, and the top logit, centred."""
        points = self.whitened(vectors)
        overall = np.square(points).sum(axis=1)
        distances = (1 + SLACK) * overall[:, None] - 2 * points @ self.centres.T + np.square(self.centres).sum(axis=1)
        nearest = (distances * self.tightness).min(axis=1)
        lead = logits.max(axis=1) - logits.mean(axis=1)
        return np.column_stack([np.log(np.maximum(nearest, LEAST_DISTANCE)), lead])

    def scores(self, vectors: Floats, logits: Floats) -> Floats:
        return self.evidence(vectors, logits) @ self.weights[:-1] + self.weights[-1]

    def save(self, folder: Path) -> None:
        arrays = {each.name: np.ascontiguousarray(getattr(self, each.name), np.float32) for each in fields(self)}
        (folder / SCOPE_FILE).write_bytes(save(arrays | {"version": np.array([_VERSION])}))

    @classmethod
    def load(cls, folder: Path) -> Self | None:
        """Return the scope in a model's folder, or None if it has none for the weights that are there."""
        if not (path := folder / SCOPE_FILE).is_file():
            return None
        try:
            arrays = load(path.read_bytes())
            scope = cls(**arrays) if arrays.pop("version").tolist() == [_VERSION] else None
        except (OSError, SafetensorError, KeyError, TypeError):
            scope = None
        if scope is None:
            raise UserError(
                f"{path} is damaged, or comes from a newer release. Upgrade, or copy the folder again. "
                "Without that file the model still predicts, but gives no scope_score."
            )
        if not np.array_equal(scope.classifier, _first_row(folder)):
            warn(f"{path} was fitted to other weights than the model now has, so predictions get no scope_score.")
            return None
        return scope


def directions(vectors: Floats, means: Floats) -> Floats:
    """Centre each part of `vectors` [texts, parts, width], give it a length of 1, and join the parts."""
    centred = vectors - means
    lengths = np.maximum(np.linalg.norm(centred, axis=2, keepdims=True), LEAST_DISTANCE)
    return (centred / lengths).reshape(len(vectors), means.size)


def _first_row(folder: Path) -> Floats:
    """Return the first row of the stored classifier. It is empty if another tool has since saved another model."""
    with suppress(OSError, SafetensorError, TypeError), safe_open(folder / WEIGHTS_FILE, "numpy") as weights:
        return weights.get_tensor("classifier.weight")[0]
    return np.empty(0, np.float32)
