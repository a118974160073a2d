"""On outputs that are mostly noise, a tuned threshold flatters its own rows, and the cross-fitted score does not."""

import numpy as np
import pytest

from hf_bert_repro.finetuning.assessment import intervals
from hf_bert_repro.io.tables import MemoryTable
from hf_bert_repro.recipe.finetune import DataSettings
from hf_bert_repro.tasks.answers.head import AnswerHead
from hf_bert_repro.tasks.catalogue import TASKS
from hf_bert_repro.tasks.classes import ClassHead
from hf_bert_repro.tasks.data.splits import read_split
from hf_bert_repro.tasks.encoding.decoder import ValidationOutputs
from hf_bert_repro.tasks.kind import kind_of
from hf_bert_repro.tasks.metrics.cross_fitting import cross_fitted_scores
from hf_bert_repro.tasks.metrics.unseen import UnseenRows


def split_of(task, rows):
    return read_split(TASKS[task], "validation", [MemoryTable(rows)], DataSettings())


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
    return head, rows, lambda encoded: {"logits": logits}, lambda head: [head.prediction(None, row) for row in logits]


def answers(make_head, chance, count):
    has_answer = chance.random(count) < 0.5
    golds = [{"text": ["oslo"] * int(has), "answer_start": [0] * int(has)} for has in has_answer]
    rows = [{"question": "who", "context": f"oslo {n}", "answers": gold} for n, gold in enumerate(golds)]
    margins = chance.normal(size=count) - has_answer / 2
    found = [{"null_margin": margin, "candidates": [{"answer": "oslo"}]} for margin in margins]

    def outputs(encoded):
        ends = np.full((count, 32), -50.0)
        ends[:, [0, 3]] = 0  # [CLS], and the first piece of the context
        return {"start_logits": ends + np.outer(margins, np.arange(32) == 0), "end_logits": ends}

    return make_head(AnswerHead), rows, outputs, lambda head: list(map(head.choose, found))


@pytest.mark.parametrize(("task", "make"), [("classify", label_sets), ("squad_v2", answers)])
def test_the_cross_fitted_score_is_what_new_rows_get(make_head, capsys, task, make):
    chance, scores, ends = np.random.default_rng(0), [], []
    _, new_rows, _, predict_new = make(make_head, chance, 400)
    new = split_of(task, new_rows)
    for _ in range(25):
        head, rows, outputs, predict = make(make_head, chance, 30)
        split = split_of(task, rows)
        encoded = head.encode(split.examples)
        validation = ValidationOutputs(UnseenRows(split, None), encoded, outputs(encoded))
        head = head.for_task(TASKS[task]).tuned(validation)
        found, fair = predict(head), head.cross_fitted_predictions(validation)
        metrics = split.score(found) | cross_fitted_scores(split, fair)
        ends.append([intervals(split, found, given)["f1"] for given in ([], fair)])
        scores.append([metrics["f1"], metrics["cross_fitted/f1"], new.score(predict_new(head))["f1"]])
    tuned, cross_fitted, true = np.mean(scores, axis=0) * kind_of(split.task).to_percent
    assert tuned - true > 4
    assert abs(cross_fitted - true) < (tuned - true) / 2
    lows, highs = np.moveaxis(ends, 2, 0)  # each [trials, without and with cross-fitting]
    new_scores = np.array(scores)[:, 2:]
    without, covered = ((lows <= new_scores) & (new_scores <= highs)).mean(axis=0)
    assert covered >= 0.8
    assert covered > without
    kind_of(split.task).explain(split, metrics)
    assert f"f1 is {kind_of(split.task).to_percent * metrics['cross_fitted/f1']:.1f}" in capsys.readouterr().err


def test_rows_that_were_trained_on_do_not_shift_the_others_when_pooling_is_cross_fitted(make_head):
    split = split_of("classify", [{"text": f"{n} " + "day " * 40, "label": "ab"[n % 2]} for n in range(9)])
    head = make_head(ClassHead, "ab", long_text="auto").fitted_to_texts(split)
    encoded = head.encode(split.examples)
    perfect = {"logits": [np.eye(2)[owner % 2] for owner in encoded.owners]}
    validation = ValidationOutputs(UnseenRows(split, [True] + [False] * 8), encoded, perfect)
    assert head.cross_fitted_predictions(validation) == [{"label": gold} for gold in split.golds[1:]]
