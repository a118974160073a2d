"""A classifier's scope, from its fit to the predictions, tables, exports and audits that show it."""

import csv
import random
import shutil
from functools import partial

import numpy as np
import pandas
import pytest
import transformers
from safetensors.numpy import load_file, save_file
from sklearn.metrics import roc_auc_score

from hf_bert_repro import Predictor, UserError, audit, evaluate, export, predict, publish
from hf_bert_repro.checkpoint.scope import directions
from hf_bert_repro.devices.runtime import Runtime
from hf_bert_repro.inference.scope import fit_scope
from hf_bert_repro.inference.stored import StoredModel
from hf_bert_repro.tasks.classes.scope_fitting import Readings, fit_statistics
from hf_bert_repro.tasks.examples import Text
from tests.support import tasks
from tests.support.models import make_model_folder
from tests.support.records import assert_holds

NEW = [row["text"] for row in tasks.reviews(3000, seed=7)]
FOREIGN = [" ".join(random.Random(seed).choices(["red", "blue", "ada", "moss", "oslo"], k=5)) for seed in range(50)]


def examples(count, seed):
    return [Text(row["text"]) for row in tasks.reviews(count, seed)]


@pytest.fixture(scope="module", params=[1, 2])
def scoped(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("scoped")
    base = make_model_folder(folder / "base", words=tasks.WORDS, num_hidden_layers=request.param, initializer_range=0.1)
    model = tasks.fit(folder, "classify", base, tasks.reviews(160), tasks.reviews(30, 1), steps=30).folder
    fit_scope(StoredModel(model), Runtime(), labelled=examples(160, 0), unseen=examples(1000, 2)).save(model)
    return model


def test_new_texts_are_kept_and_foreign_ones_refused(scoped):
    new, foreign = predict(scoped, NEW), predict(scoped, FOREIGN)
    assert np.mean([each["in_scope"] for each in new]) >= 0.95
    assert np.mean([each["in_scope"] for each in foreign]) <= 0.3
    assert all(each["label"] and each["in_scope"] is (each["scope_score"] >= 0) for each in new + foreign)
    assert_holds(predict(scoped, " "), [{"label": None, "scope_score": None, "in_scope": None}])


def test_an_export_scores_as_torch_does_and_a_long_text_goes_by_its_start(scoped, in_torch, tmp_path):
    texts = [*NEW[:20], *FOREIGN[:5], "the good day " * 8, "the good day " * 8 + "oslo " * 99]
    expected = in_torch(scoped, texts)
    assert expected[-1]["scope_score"] == pytest.approx(expected[-2]["scope_score"], abs=1e-3)
    for int8, tolerance in ((False, 2e-3), (True, 0.3)):
        export(scoped, output=tmp_path / str(int8), int8=int8)
        found = [each["scope_score"] for each in predict(tmp_path / str(int8), texts)]
        assert found == pytest.approx([each["scope_score"] for each in expected], abs=tolerance, rel=tolerance)


@pytest.mark.parametrize("scoped", [1], indirect=True)
@pytest.mark.parametrize("ending", [".csv", ".xlsx", ".parquet", ".jsonl"])
def test_a_table_has_the_columns_and_is_read_back_without_them(scoped, tmp_path, ending):
    rows = [{"text": NEW[0], "label": "down"}, {"text": FOREIGN[0], "label": "up"}, {"text": NEW[1], "label": "up"}]
    predictor, path = Predictor(scoped), tmp_path / f"out{ending}"
    predictor.write(path, input=rows)
    read = {
        ".csv": pandas.read_csv,
        ".xlsx": partial(pandas.read_excel, engine="calamine"),
        ".parquet": pandas.read_parquet,
    }
    table = read[ending](path) if ending in read else pandas.read_json(path, lines=True)
    assert table["predicted_in_scope"].tolist() == [each["in_scope"] for each in predictor(rows)] == [True, False, True]
    assert table["predicted_scope_score"].tolist() == pytest.approx([each["scope_score"] for each in predictor(rows)])
    assert tasks.rows_of("classify", path) == rows
    predictor.write(path, [row["text"] for row in rows])
    with pytest.raises(UserError, match="predict"):  # `in_scope` looks like a label of two classes
        evaluate("classify", model=scoped, data=path)


@pytest.mark.parametrize("scoped", [1], indirect=True)
def test_an_audit_lists_the_rows_that_are_out_of_scope(scoped, tmp_path):
    rows = [*tasks.reviews(40, seed=7), *({"text": text, "label": "up"} for text in FOREIGN[:8])]
    metrics = audit("classify", model=scoped, data=rows, output=tmp_path)
    refused = {row["text"] for row, found in zip(rows, predict(scoped, rows), strict=True) if not found["in_scope"]}
    listed = list(csv.DictReader((tmp_path / "out_of_scope.csv").read_text().splitlines()))
    assert refused >= {row["text"] for row in listed} >= refused & set(FOREIGN) != set()
    assert metrics["in_scope"] == pytest.approx(1 - len(listed) / metrics["examples"])
    assert (scores := [float(row["scope_score"]) for row in listed]) == sorted(scores)
    assert "Out of scope" in (tmp_path / "audit.html").read_text()


@pytest.mark.parametrize("scoped", [1], indirect=True)
def test_the_scope_is_published_and_goes_only_with_its_own_weights(scoped, tmp_path, capsys):
    assert "scope.safetensors" in publish(scoped, "someone/model", dry_run=True)["files"]
    assert type(transformers.AutoModelForSequenceClassification.from_pretrained(scoped)).__module__.startswith("trans")
    folder = shutil.copytree(scoped, tmp_path / "model")
    weights = load_file(folder / "model.safetensors")
    save_file(weights | {"classifier.weight": weights["classifier.weight"] * 1.1}, folder / "model.safetensors")
    assert_holds(predict(folder, NEW[0]), [{"label": "up", "scope_score": None, "in_scope": None}])
    assert "fitted to other weights" in capsys.readouterr().err
    (folder / "scope.safetensors").write_text("damaged")
    with pytest.raises(UserError, match=r"scope\.safetensors is damaged"):
        predict(folder, NEW[0])
    (folder / "scope.safetensors").unlink()
    assert_holds(predict(folder, NEW[0]), [{"label": "up", "scope_score": None, "in_scope": None}])


@pytest.mark.parametrize("scoped", [2], indirect=True)
def test_without_unseen_texts_or_with_too_few(scoped, trained):
    model, runtime = StoredModel(scoped), Runtime()
    assert fit_scope(model, runtime, labelled=examples(10, 0) * 9) is None
    assert fit_scope(StoredModel(trained("regress").folder), runtime, labelled=examples(99, 0)) is None
    assert np.isfinite(fit_scope(model, runtime, unlabelled=examples(40, 0)).weights).all()


def clustered(classes, chance, centres):
    vectors = centres[classes] + 0.5 * chance.normal(size=(len(classes), 24))
    return Readings(vectors[:, None].astype("f"), (4 * np.eye(len(centres))[classes][:, :12]).astype("f"))


def test_the_threshold_keeps_95_percent_and_an_unknown_cluster_scores_low():
    chance, kept = np.random.default_rng(0), []
    for _ in range(20):
        centres = chance.normal(size=(13, 24))
        own, new = (clustered(chance.integers(12, size=count), chance, centres) for count in (400, 4000))
        unknown = clustered(np.full(200, 12), chance, centres)
        scope = fit_statistics(own, own, np.arange(0), np.zeros((1, 24), "f"), multi_label=True)
        inside, outside = (scope.scores(each.vectors, each.logits) for each in (new, unknown))
        assert roc_auc_score([1] * len(inside) + [0] * len(outside), [*inside, *outside]) > 0.98
        kept.append(np.mean(inside >= 0))
    assert sum(share < 0.95 for share in kept) <= 1
    assert np.mean(kept) < 0.985


@pytest.mark.parametrize("rows_a_class", [1, 2, 3])
def test_no_centre_is_the_vector_of_one_row(rows_a_class):
    chance = np.random.default_rng(0)
    own = clustered(
        np.r_[np.zeros(12, int), np.repeat(np.arange(1, 12), rows_a_class)], chance, chance.normal(size=(12, 24))
    )
    scope = fit_statistics(own, own, np.arange(0), np.zeros((1, 24), "f"), multi_label=False)
    centres = scope.centres @ np.linalg.inv(scope.whitening)
    assert np.linalg.norm(centres[:, None] - directions(own.vectors, scope.means), axis=2).min() > 0.1
