import re

import pytest

from hf_bert_repro.tasks.catalogue import find_task
from hf_bert_repro.tasks.kind import kind_of
from tests.support.tasks import fit, reviews


@pytest.mark.parametrize(
    ("task", "metric", "learners"),
    [
        ("classify", "accuracy", {"tfidf"}),
        ("regress", "pearson", {"tfidf"}),
        ("ner", "f1", {"lookup"}),
        ("squad", "f1", set()),
        ("squad_v2", "f1", set()),
        ("swag", "accuracy", set()),
    ],
)
def test_every_kind_has_an_interval_and_baselines(trained, task, metric, learners):
    metrics, perfect = trained(task).metrics, 100 / kind_of(find_task(task)).to_percent
    assert metrics[f"baseline/trivial/{metric}"] < metrics[f"interval/{metric}/low"] < metrics[metric]
    assert metrics[metric] <= metrics[f"interval/{metric}/high"] <= perfect
    assert metrics[f"train/{metric}"] > 0.95 * perfect
    baselines = {
        key.split("/")[1]: value for key, value in metrics.items() if re.fullmatch(f"baseline/.*/{metric}", key)
    }
    assert baselines.keys() == {"trivial"} | learners
    assert {name for name, score in baselines.items() if score > 0.9 * perfect} == learners


def test_a_poor_run_says_so_and_a_good_one_does_not(tmp_path, base, capsys):
    rows = list({row["text"]: row for row in reviews(120)}.values())
    poor = fit(
        tmp_path / "a", "classify", base, rows[:80], rows[77:], steps=1, lr=1e-6, overrides={"head.start": "random"}
    )
    err = capsys.readouterr().err
    assert (poor.metrics["shared/examples"], poor.metrics["baseline/tfidf/accuracy"]) == (3, 1)
    assert all(part in err for part in ("underfits", "loses to the tfidf baseline", "Warning: 3 of the"))
    fit(tmp_path / "b", "classify", base, rows[:80], rows[80:])
    err = capsys.readouterr().err
    assert "Validation accuracy: 100.0 (95% interval" in err
    assert "Warning" not in err
