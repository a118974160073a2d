"""Each older form, written here by hand as its release wrote it. tests/promises opens the releases' real folders."""

import hashlib
import json

import numpy as np
import pytest
from safetensors.numpy import save_file

from hf_bert_repro.auditing.record import AuditRecord
from hf_bert_repro.migrations.chunks import (
    OldEvaluation,
    OldFeatures,
    OldLabels,
    OldPredictions,
    OldVectors,
    migrate_journal_file,
)
from hf_bert_repro.migrations.records import (
    migrate_audit,
    migrate_manifest,
    migrate_sweep,
    migrate_trained_length,
    migrate_trained_rows,
)
from hf_bert_repro.recipe.finetune import HeadSettings
from hf_bert_repro.runs.cache import ChunkCache
from hf_bert_repro.runs.manifest import RunManifest

TASK = {"window_step": 128, "max_question_length": 64, "max_answer_length": 30, "top_k": 5, "null_threshold": None}
TASK |= {"document_context": True, "calibrate": False, "long_text": None}
DATA = {"text_column": "text", "pair_column": None, "label_columns": ["label"], "label_separator": None}
DATA |= {"encoding": None, "skip_unlabelled": False, "validation_share": 0.1}
SETTINGS = {"version": 1, "name": "classify", "max_length": 24, "task": TASK, "data": DATA, "thresholds": []}


def digest(value):
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


def todays_head(**changes):
    return {"settings": HeadSettings.model_validate(SETTINGS | changes).model_dump(mode="json"), "labels": ["a", "b"]}


def write_journal(path, lines, ending=""):
    path.write_text("".join(json.dumps(line) + "\n" for line in lines) + ending)
    migrate_journal_file(path)
    return path


@pytest.mark.parametrize("migrate", [migrate_manifest, migrate_trained_rows, lambda each: migrate_sweep(each, None)])
@pytest.mark.parametrize("version", [2, 3])
def test_a_current_or_newer_record_is_unchanged(migrate, version):
    assert migrate({"version": version, "inputs": {"a": "b"}}) == {"version": version, "inputs": {"a": "b"}}


@pytest.mark.parametrize("rows", ["rows taught", "examples labelled"])
def test_a_run_s_state_leaves_its_fingerprints(rows):
    identity = {"corpus": "abc", rows: "384", "seconds before training": "2.5", "sized for": "cpu"}
    stored = {"version": 1, "identity": identity, "recipe": {"training": {"seed": 3}}, "asked": "key"}
    manifest = RunManifest.model_validate(stored)
    assert (manifest.inputs, manifest.recipe) == ({"corpus": "abc"}, {"training": {"seed": 3}})
    assert (manifest.workload.rows, manifest.seconds_before, manifest.choices) == (384, 2.5, {"device": "cpu"})
    assert (manifest.asked, manifest.may_take_bf16, manifest.may_compile) == (digest("key"), True, True)
    assert (manifest.finished, manifest.cleared) == (False, False)
    assert manifest.changed_inputs({"corpus": "abc", "teacher": "never recorded"}) == []


@pytest.mark.parametrize("compiled", [False, True])
def test_a_run_of_the_first_release_keeps_its_precision_and_its_files(compiled):
    stored = {"version": 1, "identity": {}, "recipe": {"training": {"compile": compiled}}, "finished": True}
    manifest = RunManifest.model_validate(stored)
    assert (manifest.asked, manifest.may_take_bf16, manifest.may_compile) == (None, False, compiled)
    assert (manifest.finished, manifest.cleared, manifest.workload.rows) == (True, True, None)


@pytest.mark.parametrize("reason", ["as asked", "it fits the budget"])
def test_adapt_keeps_its_stages_and_the_teacher_that_it_chose(reason):
    stored = {"version": 1, "identity": {"task": "ner"}, "teacher": "t", "reason": reason, "seconds": {"teacher": 9.0}}
    manifest = RunManifest.model_validate(stored)
    assert (manifest.inputs, manifest.stages["teacher"].seconds) == ({"task": "ner"}, 9.0)
    assert manifest.choices.get("teacher") == (None if reason == "as asked" else "t")
    assert manifest.choices["tagged text"] == "by sentence"


def test_a_sweep_takes_the_recipes_of_the_runs_that_have_begun(tmp_path):
    for group, mark in {"done": "metrics.json", "stopped": "checkpoints/step-3", "waiting": "log.jsonl"}.items():
        run = tmp_path / "task/model" / f"{group}_seed0"
        (run / mark).parent.mkdir(parents=True)
        (run / mark).touch()
        (run / "recipe.yaml").write_text(f"name: {group}\n")
    stored = {"version": 1, "identity": {"data": "abc"}, "trials": [7]}
    recipes = {"task/model/done": {"name": "done"}, "task/model/stopped": {"name": "stopped"}}
    expected = {"version": 2, "inputs": {"data": "abc"}, "trials": [7], "recipes": recipes}
    assert migrate_sweep(stored, tmp_path) == expected
    own = {"task/model/done": {"name": "its own"}}
    assert migrate_sweep(stored | {"recipes": own}, tmp_path)["recipes"] == recipes | own


def test_trained_rows_of_version_1_are_digests_of_exact_texts():
    assert migrate_trained_rows({"version": 1, "digests": ["ab"]}) == {"version": 2, "exact_digests": ["ab"]}


def test_an_audit_without_digests_stays_so_when_it_is_written_again():
    record = AuditRecord.model_validate_json('{"version": 1, "files": ["errors.csv"], "metrics": {"f1": 0.5}}')
    again = AuditRecord.model_validate_json(record.model_dump_json())
    assert (again.files, again.metrics, again.has_digests) == (["errors.csv"], {"f1": 0.5}, False)
    assert migrate_audit({"files": [], "digests": []}) == {"files": [], "digests": []}


@pytest.mark.parametrize(("from_hub", "length"), [(False, 128), (True, None)])
def test_a_model_s_trained_length_is_in_its_run_s_recipe(tmp_path, from_hub, length):
    (tmp_path / "recipe.yaml").write_text("training:\n  max_length: 128\n")
    assert migrate_trained_length(tmp_path) is None
    record = {"task": "pretrain", "base_model_on_hub": from_hub, "data": {"names": []}, "metrics": {}, "command": []}
    record |= dict.fromkeys(["parameters", "steps", "examples", "tokens", "seconds"], 1)
    (tmp_path / "run.json").write_text(json.dumps(record | {"hardware": "", "precision": "", "versions": {}}))
    assert migrate_trained_length(tmp_path) == length
    (tmp_path / "recipe.yaml").write_text("training: {}\n")
    assert migrate_trained_length(tmp_path) is None


def test_a_journal_becomes_a_folder_even_if_that_is_stopped_half_way(tmp_path, monkeypatch):
    (path := tmp_path / ".a.csv.resume").write_text("saved\n")
    with monkeypatch.context() as patch:
        patch.delattr("pathlib.Path.rename")
        with pytest.raises(AttributeError):
            migrate_journal_file(path)
    for _ in range(2):
        migrate_journal_file(path)
        assert list(tmp_path.iterdir()) == [path]
        assert (path / "chunks/journal.jsonl").read_text() == "saved\n"


def test_an_evaluation_gives_its_whole_chunks_to_the_same_evaluation(tmp_path):
    first = {key: value for key, value in SETTINGS.items() if key != "thresholds"}  # a key that came later
    title = {"version": 1, "data": "rows", "settings": first, "labels": ["a", "b"], "weights": "w"}
    path = write_journal(tmp_path / ".a.resume", [title, [0, [1, 2]], [2, [3]], [2, [3]], [3, [4]]], "[4, [5")
    same = {"data": "rows", "weights": "w"} | todays_head()
    old = OldEvaluation(path, same)
    assert [old.read(0, bounds) for bounds in [(0, 2), (2, 3), (2, 4)]] == [([1, 2], {}), ([3], {}), None]
    assert not ChunkCache(path / "chunks/key", old).discard_other_work()
    for changes in ({"data": "others"}, {"precision": "bf16"}, {"labels": ["b", "a"]}, todays_head(max_length=9)):
        other = OldEvaluation(path, same | changes)
        assert (other.is_other_work(), other.read(0, (0, 2))) == (True, None)
    assert ChunkCache(path / "chunks/key", other).discard_other_work()
    assert not list(path.glob("chunks/*"))


@pytest.mark.parametrize("precision", ["auto", "bf16"])
def test_a_prediction_gives_the_chunks_whose_keys_match(tmp_path, precision):
    identity = ["w", 3, {"settings": SETTINGS, "labels": ["a", "b"]}, *([] if precision == "auto" else [precision])]
    lines = [{"version": 1, "key": digest([digest(identity), text]), "predictions": [text]} for text in "abcd"]
    path = write_journal(tmp_path / ".a.resume", lines, '{"version": 1, "ke')
    old = OldPredictions(path, "w", [todays_head()], 3, precision)
    found = [old.read(*chunk) for chunk in [(1, "b"), (2, "changed"), (3, "d"), (4, "e"), (5, "f")]]
    assert found == [(["b"], {}), None, (["d"], {}), None, None]
    for head in (todays_head(max_length=9), todays_head(unknown_scripts=["Han"])):
        assert OldPredictions(path, "w", [head], 3, precision).read(0, "a") is None


def test_an_embedding_s_chunk_is_moved_into_the_cache_unless_it_is_cut(tmp_path, capsys):
    rows, vectors = [{"text": "a", "vectors": 2}], np.arange(6, dtype=np.float32).reshape(2, 3)
    key = digest([{"version": 1, "weights": "w"}, "a"])[:32]
    whole, cut = (tmp_path / f"chunks/{number}-{key}" for number in range(2))
    whole.parent.mkdir()
    with whole.open("wb") as file:
        file.write(json.dumps(rows).encode() + b"\n")
        np.save(file, vectors)
    cut.write_bytes(whole.read_bytes()[:-1])
    cache = ChunkCache(tmp_path / "chunks/key", OldVectors(tmp_path, {"weights": "w"}))
    assert (cache.holds(0, "a"), cache.holds(0, "b"), whole.exists()) == (True, False, True)
    for _ in range(2):
        assert cache.load(0, "a").values == rows
        np.testing.assert_array_equal(cache.load(0, "a").arrays["vectors"], vectors, strict=True)
        assert not whole.exists()
    assert cache.load(1, "a") is None
    assert "damaged" in capsys.readouterr().err


def test_a_teacher_s_labels_are_used_for_as_many_examples_as_they_were_made_for(tmp_path):
    stored = {"beliefs": np.ones((3, 2), np.float32), "ends": np.array([1, 3]), "vectors": np.ones((2, 4), np.float16)}
    save_file(stored | {"seconds": np.array([1.5])}, tmp_path / "256.safetensors")
    old = OldLabels(tmp_path)
    assert (old.read(0, ["a", "b"]), old.read(1, ["a", "b", "c"])) == (None, None)
    stored["soft_labels"] = stored.pop("beliefs")
    np.testing.assert_equal(old.read(1, ["a", "b"]), ({"seconds": 1.5}, stored))


def test_a_teacher_s_features_keep_their_rows_and_their_time(tmp_path):
    stored = {"128": np.arange(6, dtype=np.int8).reshape(3, 2)}
    save_file(stored, tmp_path / "1.safetensors", metadata={"rows": "1", "seconds": "2.5"})
    found = ChunkCache(tmp_path, OldFeatures(tmp_path)).load(1, None)
    np.testing.assert_equal(tuple(found), ({"rows": 1, "seconds": 2.5}, stored))
    assert len(list(tmp_path.iterdir())) == 1, "the disk never holds the whole cache twice"
