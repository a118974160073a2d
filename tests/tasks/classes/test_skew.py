from collections import Counter

import pytest
from sklearn.metrics import f1_score

from hf_bert_repro.io.tables import MemoryTable
from hf_bert_repro.recipe.finetune import DataFlags, DataSettings
from hf_bert_repro.tasks.catalogue import TASKS
from hf_bert_repro.tasks.data.hold_out import hold_out
from hf_bert_repro.tasks.data.splits import read_split
from hf_bert_repro.tasks.kind import kind_of


def split_of(counts, trained=(), settings=None):
    labels = [f"class {number}" for number, count in enumerate(counts) for _ in range(count)]
    rows = [{"text": f"text {number}", "label": label} for number, label in enumerate(labels)]
    split = read_split(TASKS["classify"], "validation", [MemoryTable(rows)], settings or DataFlags().settings())
    split.training_counts = Counter({f"class {number}": count for number, count in enumerate(trained)})
    return split


@pytest.mark.parametrize(
    ("counts", "trained", "expected"),
    [
        ([99, 1], [], "f1"),
        ([100], [895, 5], "f1"),
        ([99, 1], [500, 500], "f1"),
        ([50, 50], [440, 450, 5], "f1"),
        ([90, 4, 3, 2, 1], [], "f1"),
        ([50, 50], [450, 450], "accuracy"),
        ([70, 30], [630, 270], "accuracy"),
        ([2, 1], [10, 10], "accuracy"),
        ([1, 2, 4, 1, 3] * 4, [10] * 25, "accuracy"),
        ([20] * 9 + [1], [], "accuracy"),
    ],
)
def test_skewed_classes_go_by_macro_f1(counts, trained, expected):
    assert split_of(counts, trained).main_metric == expected
    assert split_of(counts, trained, DataSettings()).main_metric == "accuracy"  # as a recipe without the key has it


def test_the_score_and_its_interval_show_a_recall_of_two_in_five(capsys):
    split = split_of([495, 5])
    found = ["class 0"] * 498 + ["class 1"] * 2
    predictions = [{"label": label} for label in found]
    metrics, intervals = split.score(predictions), kind_of(split.task).intervals(split, predictions)
    assert metrics["f1"] == pytest.approx(f1_score(split.golds, found, average="macro"))
    assert (metrics["accuracy"], metrics["recall/class 1"], metrics["precision/class 1"]) == (0.994, 0.4, 1)
    assert intervals["f1"][0] < 0.65 < 0.98 < intervals["accuracy"][0]
    kind_of(split.task).explain(split, metrics)
    assert "Warning: The model finds 2 of the 5 rows of 'class 1'" in capsys.readouterr().err


@pytest.mark.parametrize("counts", [[99, 1], [100]])
def test_a_perfect_score_on_one_positive_or_none_proves_little(counts, capsys):
    split = split_of(counts, [895, 5])
    predictions = [{"label": gold} for gold in split.golds]
    assert split.interval(predictions)[0] < 0.7
    kind_of(split.task).explain(split, split.score(predictions))
    assert ("No validation row has the class 'class 1'" in capsys.readouterr().err) == (counts == [100])


def test_a_rare_class_with_five_rows_has_one_held_out():
    train, held = hold_out(split_of([490, 5, 5, 5]), 0.1)
    for name in ("class 1", "class 2", "class 3"):
        assert (train.label_counts()[name], held.label_counts()[name]) == (4, 1)
