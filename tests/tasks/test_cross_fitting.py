"""On outputs that are mostly noise, a tuned threshold flatters its own rows, and the cross-fitted score does not."""

import numpy as np
import pytest

from hf_bert_repro.io.tables import MemoryTable
from hf_bert_repro.recipe.finetune import DataSettings
from hf_bert_repro.tasks.answers.head import AnswerHead
from hf_bert_repro.tasks.catalogue import TASKS
from hf_bert_repro.tasks.classes import ClassHead
from hf_bert_repro.tasks.data.splits import read_split
from hf_bert_repro.tasks.kind import kind_of


def label_sets(make_head, chance, count):
    holds = chance.random((count, 3)) < 0.25
    rows = [
        {"text": f"t{n}", "labels": [name for name, on in zip("abc", row, strict=True) if on]}
        for n, row in enumerate(holds)
    ]
    head, logits = (
        make_head(ClassHead, "abc", multi_label=True, calibrate=True),
        holds + chance.normal(size=holds.shape),
    )
    return head, rows, lambda head: [head.prediction(None, row) for row in logits]


def answers(make_head, chance, count):
    has_answer = chance.random(count) < 0.5
    golds = [{"text": ["oslo"] * int(has), "answer_start": [0] * int(has)} for has in has_answer]
    rows = [{"question": "who", "context": f"oslo {n}", "answers": gold} for n, gold in enumerate(golds)]
    found = [
        {"null_margin": margin, "candidates": [{"answer": "oslo"}]}
        for margin in chance.normal(size=count) - has_answer / 2
    ]
    return make_head(AnswerHead), rows, lambda head: list(map(head.choose, found))


@pytest.mark.parametrize(("task", "make"), [("classify", label_sets), ("squad_v2", answers)])
def test_the_cross_fitted_score_is_what_new_rows_get(make_head, capsys, task, make):
    def split_of(rows):
        return read_split(TASKS[task], "validation", [MemoryTable(rows)], DataSettings())

    chance, scores = np.random.default_rng(0), []
    _, new_rows, predict_new = make(make_head, chance, 400)
    new = split_of(new_rows)
    for _ in range(25):
        head, rows, predict = make(make_head, chance, 30)
        head.start_scoring(TASKS[task])
        split = split_of(rows)
        metrics = split.score(head.tune([split], [predict(head)])[0]) | head.unbiased_scores()
        scores.append([metrics["f1"], metrics["cross_fitted/f1"], new.score(predict_new(head))["f1"]])
    tuned, cross_fitted, true = np.mean(scores, axis=0) * kind_of(split.task).to_percent
    assert tuned - true > 4
    assert abs(cross_fitted - true) < (tuned - true) / 2
    kind_of(split.task).explain(split, metrics)
    assert f"f1 is {kind_of(split.task).to_percent * metrics['cross_fitted/f1']:.1f}" in capsys.readouterr().err
