from collections import Counter

from hf_bert_repro.auditing.folds import out_of_fold
from hf_bert_repro.io.tables import MemoryTable
from hf_bert_repro.recipe.finetune import DataSettings
from hf_bert_repro.tasks.catalogue import TASKS
from hf_bert_repro.tasks.data.splits import read_split


def folds_of(rows):
    """Return, for each row, the text that was asked about and the examples that its baseline was fitted to."""
    table = MemoryTable([{"text": text, "label": label} for text, label in rows])
    split = read_split(TASKS["classify"], "train", [table], DataSettings())
    return out_of_fold(lambda rest, asked: [(each.text, rest.examples) for each in asked], split)


def test_no_row_is_judged_by_a_baseline_that_saw_it_or_a_copy():
    rows = [(f"{word} {number}", "ab"[number % 2]) for number in range(12) for word in ("row", "ROW")]
    found = folds_of(rows)
    assert [text for text, _ in found] == [text for text, _ in rows]
    assert all(text.lower() not in {each.text.lower() for each in fitted} for text, fitted in found)


def test_every_class_is_spread_over_the_folds():
    rows = [(f"row {number}", label) for number, label in enumerate("abc" * 5)]
    assert [Counter(each.label for each in fitted) for _, fitted in folds_of(rows)] == [Counter("abc" * 4)] * 15


def test_copies_of_one_text_cannot_be_divided():
    assert folds_of([("same", "a"), ("Same", "b")]) is None
