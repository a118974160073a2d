"""Published scores, times 100: Devlin et al. (2018) for Base and Large, and google-research/bert for Tiny."""

_SIZES = ((2, 128), (12, 768), (24, 1024))  # layers and width of Tiny, Base and Large, in the order of each row
_DEV: dict[tuple[str, str], tuple[float | None, ...]] = {
    ("mnli", "accuracy"): (None, 84.4, None),
    ("qnli", "accuracy"): (None, 88.4, None),
    ("mrpc", "accuracy"): (None, 86.7, None),
    ("sst2", "accuracy"): (None, 92.7, None),
    ("squad", "exact_match"): (None, 80.8, 84.1),
    ("squad", "f1"): (None, 88.5, 90.9),
    ("squad_v2", "exact_match"): (None, None, 78.7),
    ("squad_v2", "f1"): (None, None, 81.9),
    ("swag", "accuracy"): (None, 81.6, 86.6),
    ("ner", "f1"): (None, 96.4, None),
}
_TEST = {
    ("mnli", "accuracy"): (70.2, 84.6, 86.7),
    ("mnli", "accuracy_mismatched"): (70.3, 83.4, 85.9),
    ("qqp", "f1"): (62.2, 71.2, 72.1),
    ("qnli", "accuracy"): (81.5, 90.5, 92.7),
    ("sst2", "accuracy"): (83.2, 93.5, 94.9),
    ("cola", "matthews_correlation"): (0.0, 52.1, 60.5),
    ("stsb", "spearmanr"): (73.6, 85.8, 86.5),
    ("mrpc", "f1"): (81.1, 88.9, 89.3),
    ("rte", "accuracy"): (57.2, 66.4, 70.1),
}


def published(task: str, metric: str, *, layers: int, width: int) -> tuple[float, str] | None:
    """The score of Google's model of this size, and the set that it was taken on: dev where there is one."""
    for name, table in (("CoNLL-2003 dev" if task == "ner" else "dev", _DEV), ("test", _TEST)):
        if (score := dict(zip(_SIZES, table.get((task, metric), ()), strict=False)).get((layers, width))) is not None:
            return score, name
    return None
