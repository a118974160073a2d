"""The table of kinds is all that stands between a new kind and the commands."""

from dataclasses import dataclass

import numpy as np
import pytest

from hf_bert_repro import evaluate, predict
from hf_bert_repro.tasks.catalogue import KINDS, TASKS, Task, find_kind
from hf_bert_repro.tasks.data.predictions import align, read_saved
from hf_bert_repro.tasks.encoding.head import inputs, named_outputs
from hf_bert_repro.tasks.encoding.sequences import SequenceHead
from hf_bert_repro.tasks.kind import Kind, kind_of
from tests.support.models import make_model_folder
from tests.support.tasks import WORDS, fit, phrases, scores_of, summary_of
from tests.support.training import private


@dataclass(frozen=True)
class CountHead(SequenceHead):
    """Poisson regression. It saves the class and the single output that `regress` does."""

    def model_config(self):
        return named_outputs(["log_count"])

    def loss(self, model, batch):
        logarithms = model(**inputs(batch)).logits[:, 0]
        return (logarithms.exp() - batch["labels"] * logarithms).sum()

    def prediction(self, example, logits):
        return {"count": round(float(np.exp(logits[0])))}


class Counts(Kind):
    head = CountHead
    field = "count"

    def read(self, source, reading):
        return find_kind("numbers").read(source, reading)

    def score(self, split, predictions):
        return {"accuracy": float(np.mean(np.equal(self.predicted(predictions), split.golds)))}

    def read_predictions(self, path, split):
        found = read_saved(path, self.field, lambda table, row, column: table.number(row, column))
        return align(found, split.examples, path)


def test_a_kind_that_is_only_added_to_the_tables_works_in_the_commands(tmp_path, monkeypatch):
    monkeypatch.setattr("tests.support.tasks.Counts", Counts, raising=False)  # this file cannot be imported by name
    monkeypatch.setitem(KINDS, "counts", "tests.support.tasks:Counts")
    monkeypatch.setitem(TASKS, "count", Task("count", "counts", "table"))
    base = make_model_folder(tmp_path / "base", words=WORDS, num_hidden_layers=1, initializer_range=0.1)
    rows = [{"text": text, "label": {"good": 3, "bad": 1}[cue]} for text, cue in phrases(100, "good", "bad")]

    result = fit(tmp_path, "count", base, rows[:80], rows[80:])
    assert scores_of(result.metrics) == {"accuracy": 1, "examples": 20}
    assert predict(result.folder, ["the good day", "the bad day"]) == [{"count": 3}, {"count": 1}]
    data = tmp_path / "validation.jsonl"
    assert evaluate("count", model=result.folder, data=data) == scores_of(result.metrics)
    assert evaluate("count", predictions=private(result.folder) / "predictions.jsonl", data=data) == scores_of(
        result.metrics
    )
    assert summary_of("count", data)["examples"] == 20


def test_an_unknown_kind_is_an_error():
    with pytest.raises(LookupError, match="no kind of task 'spans'"):
        _ = kind_of(Task("quote", "spans", "table"))
