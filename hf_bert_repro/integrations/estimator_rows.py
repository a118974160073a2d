"""Check scikit-learn's `X` and `y`, and turn them into the rows of the task `classify`."""

import os
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from itertools import compress

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, issparse
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import column_or_1d

from hf_bert_repro.console import warn
from hf_bert_repro.errors import UserError
from hf_bert_repro.io.tables.memory import MemoryTable, is_missing
from hf_bert_repro.tasks.catalogue import TASKS
from hf_bert_repro.tasks.data.label_types import type_of_names
from hf_bert_repro.tasks.data.reading import Findings, ReadOptions, name_of, text_of
from hf_bert_repro.tasks.data.splits import Split
from hf_bert_repro.tasks.examples import Text

Texts = Iterable[str] | ArrayLike

_SEVERAL_LABELS = (
    "For several labels a text, y must be a matrix of zeros and ones with a column for each label. "
    "sklearn.preprocessing.MultiLabelBinarizer makes one."
)


@dataclass(frozen=True)
class Targets:
    """The labels that `fit` was given."""

    classes: np.ndarray  # in the user's own type
    names: list[str]  # what the model calls each class
    values: np.ndarray  # [rows] of places in `classes`, or [rows, classes] of booleans
    columns: list[str]  # the names that the labels had in the user's table

    @property
    def multi_label(self) -> bool:
        return self.values.ndim == 2

    def priors(self) -> np.ndarray:
        """Return the share of the rows that have each class."""
        return self.values.mean(axis=0) if self.multi_label else np.bincount(self.values) / len(self.values)

    def labels(self) -> list[str] | list[tuple[str, ...]]:
        """Return each row's label, or its labels, under the model's names."""
        if self.multi_label:
            return [tuple(compress(self.names, row)) for row in self.values]
        return [self.names[place] for place in self.values]


def read_texts(X: Texts) -> list[str]:
    """Return the texts by position, whatever their index is. A missing one is blank."""
    if isinstance(X, str | bytes):
        raise UserError("X is one string, but must be a list of texts. For one text, pass [text].")
    if isinstance(X, os.PathLike | Mapping | Set) or issparse(X) or not isinstance(X, Iterable):
        raise UserError(f"X is a {type(X).__name__}, but must be a list, a Series or one column of texts.")
    cells = np.asarray(X if hasattr(X, "__array__") else list(X), dtype=object)
    if cells.shape[1:] not in ((), (1,)):
        raise UserError(
            f"X has the shape {cells.shape}, but must be one column of texts. Select that column, or join several "
            "into one. The model reads the text itself, so it needs no vectorizer."
        )
    cells = cells.ravel()
    texts = [
        "" if is_missing(cell) else str(text_of(cell, f"X, row {number}", "text"))
        for number, cell in enumerate(cells, 1)
    ]
    if any(texts) and not any(isinstance(cell, str) for cell in cells):
        raise UserError("X holds numbers, but must hold texts. The model reads the text itself, with no vectorizer.")
    return texts


def read_targets(y: ArrayLike) -> Targets:
    """Return the classes, sorted as scikit-learn sorts them, or the columns of an indicator matrix."""
    if y is None:
        raise UserError("TextClassifier requires y to be passed, but the target y is None.")
    cells = np.asarray(csr_array(y).toarray() if issparse(y) else y, dtype=object)  # as objects, 1 and "1" differ
    if cells.ndim == 2 and cells.shape[1] > 1:
        return _indicator_targets(cells, [str(column) for column in getattr(y, "columns", ())])
    if cells.ndim not in (1, 2):
        raise UserError(f"y is a {type(y).__name__}, but must be a list, an array or a Series with a label a text.")
    labels = column_or_1d(cells, warn=True).tolist()
    if missing := [number for number, label in enumerate(labels, 1) if _is_unlabelled(label)]:
        raise UserError(
            f"y has no label in {len(missing):,} of its rows, of which the first is row {missing[0]:,}. "
            "Label those rows, or remove them."
        )
    if any(isinstance(label, list | tuple | Set | np.ndarray) for label in labels):
        raise UserError(_SEVERAL_LABELS)
    if len({isinstance(label, str) for label in labels}) > 1:
        raise UserError("y mixes strings with other labels, which cannot be sorted together. Give them all one type.")
    typed = np.asarray(y).ravel()
    if typed.dtype == object and not isinstance(labels[0], str):  # scikit-learn's metrics refuse numbers as objects
        typed = np.array(labels)
    if (kind := type_of_target(typed, input_name="y")) not in ("binary", "multiclass"):
        raise UserError(f"Unknown label type: {kind}. y must hold classes. For numbers, use `finetune('regress')`.")
    classes, places = np.unique(typed, return_inverse=True)
    if len(classes) < 2:
        raise UserError(f"y has {len(classes)} class, so there is nothing to learn. Give rows of two classes or more.")
    return Targets(classes, _class_names(classes.tolist()), places, [column_name(y, "label")])


def training_split(texts: Sequence[str], targets: Targets, text_column: str) -> Split:
    """Return the rows as they are. No label is parsed, and no row is merged or left out, as those of a file may be."""
    if len(texts) != len(targets.values):
        raise UserError(f"X has {len(texts):,} texts, but y has {len(targets.values):,} labels. Give one for each.")
    examples = [Text(text, label=label) for text, label in zip(texts, targets.labels(), strict=True)]
    if (blank := sum(example.is_blank for example in examples)) == len(examples):
        raise UserError("Every text of X is blank or missing. Check that it is the right column.")
    if blank:
        warn(f"{blank:,} of the {len(examples):,} training texts are blank or missing.")
    used: dict[str, object] = {"text_column": text_column, "label_columns": targets.columns}
    if not targets.multi_label and not isinstance(targets.classes[0], str):
        used["label_type"] = type_of_names(targets.names)
    options, found = ReadOptions(TASKS["classify"]), Findings(used=used, label_order=targets.names)
    return Split("train", [MemoryTable([example.as_row() for example in examples])], examples, options, found)


def column_name(data: object, default: str) -> str:
    """Return the name of a Series or of a frame's only column, by which a saved model later finds it in a file."""
    [name] = getattr(data, "columns", [getattr(data, "name", None)])
    return name if isinstance(name, str) else default


def _indicator_targets(cells: np.ndarray, columns: list[str]) -> Targets:
    if any(is_missing(cell) or cell not in (0, 1) for cell in cells.flat):
        raise UserError(f"y has {cells.shape[1]:,} columns, and values other than 0 and 1. {_SEVERAL_LABELS}")
    if len(set(columns)) < len(columns):
        raise UserError("y has two columns of the same name. Rename or remove one of them.")
    classes = np.arange(cells.shape[1])
    return Targets(classes, columns or list(map(str, classes)), cells.astype(bool), columns or ["labels"])


def _is_unlabelled(label: object) -> bool:
    return is_missing(label) or (isinstance(label, str) and not label.strip())


def _class_names(classes: Sequence[object]) -> list[str]:
    """Return the names that the same labels would have in a file, unless two of them would then be one."""
    names = [str(name_of(label, "y")) for label in classes]
    return names if len(set(names)) == len(names) else list(map(str, classes))
