"""Exports, against stock BERT and against the folders that they came from."""

import functools
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
import transformers
from scipy.special import softmax

import hf_bert_repro
from hf_bert_repro import RunFailed, UserError, embed, evaluate, export, predict, publish
from hf_bert_repro.checkpoint.export.writing import to_onnx
from hf_bert_repro.hub.cards import LISTINGS
from hf_bert_repro.inference.compiled import CompiledModel
from hf_bert_repro.inference.stored import StoredModel
from tests.support.models import make_model_folder
from tests.support.records import assert_holds
from tests.support.tokenizers import model_with

CLOSE = 1e-4


@pytest.fixture(scope="module")
def exported(trained, tmp_path_factory):
    @functools.cache
    def make(task, int8=False):
        source, folder = trained(task).folder, tmp_path_factory.mktemp("export")
        return folder, export(source, output=folder, int8=int8, data=source.parent / "validation.jsonl")

    return make


@pytest.mark.parametrize(
    ("architecture", "activation", "depth"),
    [(name, "gelu", 2) for name in LISTINGS]
    + [("BertModel", name, 2) for name in ("gelu_new", "relu", "silu")]
    + [("BertForSequenceClassification", "gelu", 1), ("BertForMultipleChoice", "gelu", 1)],
)
def test_the_graph_gives_what_stock_gives(architecture, activation, depth):
    sizes = {"hidden_size": 32, "num_hidden_layers": depth, "num_attention_heads": 4, "intermediate_size": 48}
    settings = {"vocab_size": 50, "hidden_act": activation, "initializer_range": 0.1, **sizes}
    torch.manual_seed(0)
    ours = getattr(hf_bert_repro, architecture)(hf_bert_repro.BertConfig(**settings))
    for parameter in ours.parameters():  # or biases and norms would be all alike
        parameter.data += 0.05 * torch.randn_like(parameter)
    stock = getattr(transformers, architecture)(transformers.BertConfig(**settings)).eval()
    stock.load_state_dict(ours.state_dict())
    chance = np.random.default_rng(0)
    mask = np.array([[1] * 7, [1] * 3 + [0] * 4, [1] + [0] * 6, [0, 0, 1, 1, 0, 1, 1]])
    batch = {"input_ids": chance.integers(50, size=(4, 7)), "token_type_ids": chance.integers(2, size=(4, 7))}
    shape = (2, 2, 7) if architecture == "BertForMultipleChoice" else (4, 7)
    batch = {name: values.reshape(shape) for name, values in (batch | {"attention_mask": mask}).items()}
    with torch.no_grad():
        expected = stock(**{name: torch.from_numpy(values) for name, values in batch.items()})
    for int8, tolerance in ((False, 1e-5), (True, 0.1)):
        onnx.checker.check_model(graph := to_onnx(ours, int8=int8))
        session = onnxruntime.InferenceSession(graph)
        assert [each.name for each in session.get_outputs()] == [name.removeprefix("prediction_") for name in expected]
        for found, values in zip(session.run(None, batch), expected.values(), strict=True):
            real = mask == 1 if found.shape[:2] == mask.shape else ...
            np.testing.assert_allclose(found[real], values.numpy()[real], atol=tolerance)


def test_a_one_layer_graph_gives_what_stock_gives_by_either_way():
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 4, "intermediate_size": 48}
    torch.manual_seed(0)
    stock = transformers.BertForSequenceClassification(transformers.BertConfig(vocab_size=50, **sizes)).eval()
    for parameter in stock.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)
    ids, mask = torch.randint(50, (3, 7)), torch.tensor([[1] * 7, [1] * 3 + [0] * 4, [1, 0, 1, 1, 0, 1, 1]])
    for int8, tolerance in ((False, 1e-5), (True, 0.1)):
        onnx.checker.check_model(graph := to_onnx(stock, int8=int8, opening=2))
        assert "If" in {node.op_type for node in onnx.load_from_string(graph).graph.node}
        for starts, second in (([2, 2, 2], 7), ([2, 3, 2], 7), ([2, 2, 2], 5)):
            ids[:, 0] = torch.tensor(starts)
            batch = {"input_ids": ids, "attention_mask": mask, "token_type_ids": mask * (torch.arange(7) >= second)}
            [found] = onnxruntime.InferenceSession(graph).run(None, {name: batch[name].numpy() for name in batch})
            np.testing.assert_allclose(found, stock(**batch).logits.detach(), atol=tolerance)


@pytest.mark.parametrize("task", ["classify", "regress", "ner", "squad_v2", "swag"])
def test_an_export_predicts_and_scores_as_its_source(trained, exported, in_torch, task):
    source, (folder, report) = trained(task).folder, exported(task)
    data = source.parent / "validation.jsonl"
    expected = in_torch(source, input=data, top_k=1)
    scopes = [each.pop("scope_score", 0) for each in expected]  # a difference of large squares, so less exact
    for found in (predict(folder, input=data, batch_size=7, top_k=1), predict(source, input=data, top_k=1)):
        assert_holds(found, expected, CLOSE)
        assert [each.get("scope_score", 0) for each in found] == pytest.approx(scopes, abs=0.005)
    assert CompiledModel.open(source, is_brief=False).fingerprint() == StoredModel(source).fingerprint()
    scores = evaluate(task, model=source, data=data)
    assert evaluate(task, model=folder, data=data) == pytest.approx(scores, rel=1e-3, abs=1e-4)
    assert report["score"] == pytest.approx(report["source_score"]) == pytest.approx(scores[report["metric"]])
    assert report["bytes"] == (folder / "onnx/model.onnx").stat().st_size


def test_int8_is_smaller_and_reports_its_own_score(trained, exported):
    folder, report = exported("regress", int8=True)
    data = trained("regress").folder.parent / "validation.jsonl"
    assert report["score"] == evaluate("regress", model=folder, data=data)["pearson"] != report["source_score"]
    assert report["score_change"] == pytest.approx(0, abs=0.007)
    assert report["bytes"] < 0.6 * exported("regress")[1]["bytes"]  # a toy's graph outweighs its weights


def test_masks_and_pairs(base, tmp_path, cli):
    code, out, _ = cli("export", base, "--output", tmp_path / "a")
    assert (code, json.loads(out)["output_error"] < 1e-4) == (0, True)
    texts = ["The [MASK] was [SEP] [MASK]", ("we went", "home then"), "the day " * 60 + "[MASK]"]
    assert_holds(predict(tmp_path / "a", texts), predict(base, texts), CLOSE)


@pytest.mark.parametrize("form", ["export", "checkpoint"])
def test_predicting_imports_neither_torch_nor_transformers(trained, exported, tmp_path, form):
    model = exported("classify")[0] if form == "export" else trained("classify").folder
    arguments = ["--model", model, "we ate good", "--output", tmp_path / "a.csv"]
    command = [sys.executable, "-X", "importtime", "-m", "hf_bert_repro", "predict", *arguments]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert imported & {"onnx", "onnxruntime", "torch", "transformers"} == {"onnxruntime"}
    assert "we ate good,up," in (tmp_path / "a.csv").read_text()


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("tokenizer_config.json", {"do_lower_case": False}),
        ("tokenizer_config.json", {"tokenizer_class": "MPNetTokenizer"}),
        ("config.json", {"is_decoder": True}),
        ("config.json", {"hidden_act": "mish"}),
        ("config.json", {"num_hidden_layers": 2}),
        ("config.json", {"id2label": {"0": "a", "1": "b", "2": "c"}}),
    ],
)
def test_a_checkpoint_that_was_changed_is_left_to_torch(trained, tmp_path, name, change):
    path = shutil.copytree(trained("classify").folder, tmp_path / "m") / name
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    assert CompiledModel.open(path.parent, is_brief=True) is None


@pytest.mark.parametrize("task", ["classify", "swag"])
def test_it_can_be_published_and_its_card_runs(exported, monkeypatch, capsys, task):
    folder, _ = exported(task)
    files = set(publish(folder, "someone/model", dry_run=True)["files"])
    assert files >= {"onnx/model.onnx", "export.json", "README.md"}
    assert {path.relative_to(folder).as_posix() for path in folder.rglob("*.*")} == {*files, "trained_rows.json"}
    card = (folder / "README.md").read_text()
    assert "model-index" not in card
    monkeypatch.chdir(folder)
    exec(re.search(r"```python\n(.*?)```", card, re.DOTALL)[1], {})
    assert "array([[" in capsys.readouterr().out


def test_the_manuals_snippet_runs_with_a_tokenizer_that_gives_no_segment_types(tmp_path, monkeypatch):
    source = model_with("unigram", tmp_path / "source", cls=hf_bert_repro.BertForSequenceClassification)
    page = (Path(__file__).parents[3] / "docs/deploying.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    export(source, output="runs/reviews-int8", int8=True)
    exec(re.search(r"### In other programs.*?```python\n(.*?)```", page, re.DOTALL)[1], names := {})
    assert softmax(names["logits"][0]).max() == pytest.approx(predict(source, "Superb.")[0]["score"], abs=1e-3)


def flip_a_bit(content):
    return content[:-999] + bytes([content[-999] ^ 1]) + content[-998:]


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("onnx/model.onnx", flip_a_bit, "model.onnx is cut short, damaged or changed"),
        ("onnx/model.onnx", lambda content: content[:500], "model.onnx is cut short"),
        ("onnx/model.onnx", None, "model.onnx cannot be read"),
        ("export.json", None, "export.json is missing"),
        ("export.json", lambda content: content.replace(b'"version": 2', b'"version": 3'), "newer release"),
        ("tokenizer.json", lambda content: content[:500], "tokenizer.json cannot be read"),
        ("tokenizer.json", lambda content: content.replace(b'"vocab": {', b'"vocab": {"new": 999,'), "exported with"),
        ("config.json", lambda content: content.replace(b"id2label", b"names"), "no usable `id2label`"),
        ("config.json", lambda content: content.replace(b'"id2label": {', b'"id2label": {"2": "c",'), "names 3 labels"),
    ],
)
def test_a_damaged_export_is_refused(exported, tmp_path, cli, name, damage, message):
    path = shutil.copytree(exported("classify")[0], tmp_path / "m") / name
    path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
    code, out, err = cli("predict", "--model", tmp_path / "m", "a")
    assert (code, out) == (2, "")
    assert message in err


def test_what_is_refused_leaves_nothing(base, trained, exported, tmp_path, monkeypatch):
    source, output = trained("classify").folder, tmp_path / "new"
    variant = make_model_folder(tmp_path / "variant", bert_variant={"left_to_right": True})
    for model, arguments, message in (
        (source, {"output": source}, "already holds other work"),
        (source, {"data": "absent.csv"}, "There is no file"),
        (source, {"text_column": "a"}, "go with --data"),
        (base, {"data": source.parent / "validation.jsonl"}, "not fine-tuned"),
        (variant, {}, "Only plain BERT"),
        (exported("classify")[0], {}, "is an export"),
    ):
        with pytest.raises(UserError, match=message):
            export(model, **{"output": output} | arguments)
    with pytest.raises(UserError, match="is an export"):
        embed(exported("classify")[0], "a")
    monkeypatch.setattr("hf_bert_repro.checkpoint.export.bert.EXCLUDED", 0.0)  # a graph that attends to padding
    with pytest.raises(RunFailed, match="outputs differ"):
        export(source, output=output)
    assert not output.exists()


def test_the_missing_extra_is_named(exported, base, tmp_path, monkeypatch):
    folder, _ = exported("classify")
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    for command in (lambda: export(base, output=tmp_path), lambda: predict(folder, "a")):
        with pytest.raises(UserError, match="pip install onnxruntime"):
            command()


def test_int8_products_fit_in_16_bits():
    """As x86 without VNNI adds them: two neighbours at a time, with inputs of up to 255."""
    model = hf_bert_repro.BertModel(hf_bert_repro.BertConfig(vocab_size=9, hidden_size=48, num_hidden_layers=1))
    graph = onnx.load_from_string(to_onnx(model, int8=True)).graph
    used = {node.input[1] for node in graph.node if node.op_type == "MatMulIntegerToFloat"}
    matrices = [onnx.numpy_helper.to_array(each).astype(int) for each in graph.initializer if each.name in used]
    pairs = [side.reshape(-1, 2, side.shape[1]) for each in matrices for side in (each.clip(0), (-each).clip(0))]
    assert 30_000 < 255 * max(each.sum(axis=1).max() for each in pairs) < 2**15


def test_rows_that_the_model_was_trained_on_stay_out_of_the_score(trained, exported, tmp_path, capsys):
    source, unseen = trained("regress").folder, exported("regress")[1]
    train, validation = ((source.parent / f"{name}.jsonl").read_text() for name in ("train", "validation"))
    (tmp_path / "both.jsonl").write_text(train + validation)
    report = export(source, output=tmp_path / "a", data=tmp_path / "both.jsonl")
    assert (report["examples"], report["shared/examples"]) == (unseen["examples"], 160 + unseen["shared/examples"])
    assert report["score"] == pytest.approx(unseen["score"])
    assert (tmp_path / "a/trained_rows.json").read_bytes() == (source / "trained_rows.json").read_bytes()

    capsys.readouterr()
    report = export(source, output=tmp_path / "b", data=source.parent / "train.jsonl")
    assert (report["examples"], report["shared/examples"], report["trained_on_all"]) == (160, 160, True)
    assert "was trained on all 160" in capsys.readouterr().err
    assert "was trained on all of those" in (tmp_path / "b/README.md").read_text()


def test_an_export_can_be_repeated_after_a_kill_at_any_rename(base, tmp_path, monkeypatch):
    """A kill runs no clean-up, so it leaves the folder as a copy taken at that moment shows it."""
    output, replace, states = tmp_path / "whole", Path.replace, []

    def replace_and_copy(path, target):
        replace(path, target)
        states.append(shutil.copytree(output, tmp_path / str(len(states))))

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace_and_copy)
        export(base, output=output)
    names = sorted(path.name for path in output.iterdir())
    assert len(states) > len(names)

    edited = shutil.copytree(states[-1], tmp_path / "edited")
    (edited / "README.md").write_text("the user's")
    with pytest.raises(UserError, match=r"holds other work \(README.md\)"):
        export(base, output=edited)
    assert (edited / "README.md").read_text() == "the user's"

    for state in states:
        export(base, output=state)
        assert sorted(path.name for path in state.iterdir()) == names
        assert (state / "onnx/model.onnx").read_bytes() == (output / "onnx/model.onnx").read_bytes()


def test_a_plain_encoders_export_embeds_as_its_source(tmp_path):
    source, folder = make_model_folder(tmp_path / "source", hf_bert_repro.BertModel), tmp_path / "export"
    export(source, output=folder)
    texts = ["a b", "", "c " * 600]
    embed(folder, texts, output=tmp_path / "a.npy")
    np.testing.assert_allclose(np.load(tmp_path / "a.npy"), embed(source, texts), atol=CLOSE)
    with pytest.raises(UserError, match="only its last layer"):
        embed(folder, texts, layers=0)
    record = json.loads((folder / "export.json").read_text())
    del record["left_out"], record["sentence"]  # as earlier releases wrote it, whatever the source was
    (folder / "export.json").write_text(json.dumps(record))
    with pytest.raises(UserError, match="any pooling"):
        embed(folder, texts)


@pytest.mark.parametrize("mark", ["config_setfit.json", "model_head.pkl"])
def test_setfits_head_is_named_and_never_read(trained, tmp_path, cli, mark):
    folder, output = make_model_folder(tmp_path / "model", hf_bert_repro.BertModel), tmp_path / "new"
    (folder / mark).write_text("neither JSON nor a pickle")
    data = trained("classify").folder.parent / "validation.jsonl"
    for command in (
        ("export", folder, "--output", output),
        ("predict", "--model", folder, "--allow-pickle", "a"),
        ("evaluate", "classify", "--model", folder, "--data", data),
        ("distill", "--teacher", folder, "--train", data, "--output", output),
    ):
        code, _, err = cli(*command)
        assert (code, "SetFit's head" in err, "finetune classify" in err) == (2, True, True), err
    assert not output.exists()
    assert embed(folder, "a").shape == (1, 32)
