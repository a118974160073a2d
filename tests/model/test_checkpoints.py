"""Checkpoints pass between our classes and stock's."""

import json
import runpy

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from hf_bert_repro import model as ours
from hf_bert_repro.model import bert_repro_configuration as configuration
from tests.support.parity import HEADS, assert_same_gradients, inputs_for, twins


@pytest.mark.parametrize("head", HEADS)
def test_both_ways_with_no_missing_key(head, tmp_path):
    model, stock = twins(head)
    for writer, reader in ((model, type(stock)), (stock, type(model))):
        writer.save_pretrained(tmp_path / reader.__module__)
        loaded, report = reader.from_pretrained(tmp_path / reader.__module__, output_loading_info=True)
        assert not any(report.values())
        torch.testing.assert_close(loaded.state_dict(), writer.state_dict(), atol=0, rtol=0)


def test_auto_classes_stay_stock_unless_code_is_trusted(tmp_path):
    twins("pretraining")[0].save_pretrained(tmp_path)
    assert type(transformers.AutoModel.from_pretrained(tmp_path)) is transformers.BertModel
    config = json.loads((tmp_path / "config.json").read_text())
    assert config["model_type"] == "bert"
    assert len(config["auto_map"]) == 9
    assert {path.name for path in tmp_path.glob("*.py")} == set(ours.ship_code(tmp_path))


def test_code_can_be_added_to_a_stock_folder(tmp_path):
    twins("encoder")[1].save_pretrained(tmp_path)
    assert "bert_repro_modeling.py" in ours.ship_code(tmp_path)
    assert json.loads((tmp_path / "config.json").read_text())["auto_map"] == configuration.AUTO_MAP


def test_shipped_files_hide_no_package_and_no_likely_file_of_the_user_s(tmp_path):
    twins("encoder")[0].save_pretrained(tmp_path)
    assert {path.name.startswith("bert_repro_") for path in tmp_path.glob("*.py")} == {True}


def test_a_subclass_saves_neither_its_source_nor_a_map_to_missing_files(tmp_path):
    class Mine(ours.BertForSequenceClassification):
        pass

    twins("single-label")[0].save_pretrained(tmp_path / "base")
    Mine.from_pretrained(tmp_path / "base").save_pretrained(tmp_path / "mine")
    named = json.loads((tmp_path / "mine" / "config.json").read_text())["auto_map"].values()
    assert {path.stem for path in (tmp_path / "mine").glob("*.py")} == {name.partition(".")[0] for name in named}
    assert not (tmp_path / "mine" / "test_checkpoints.py").exists()


def test_legacy_names_load_and_are_not_written_back(tmp_path):
    model, _ = twins("pretraining")
    model.save_pretrained(tmp_path / "old")
    path = tmp_path / "old" / "model.safetensors"
    modern = load_file(path)
    legacy = {k.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): v for k, v in modern.items()}
    save_file({key: value.clone() for key, value in legacy.items()}, path, metadata={"format": "pt"})
    ours.BertForPreTraining.from_pretrained(tmp_path / "old").save_pretrained(tmp_path / "new")
    assert load_file(tmp_path / "new" / "model.safetensors").keys() == modern.keys()
    reloaded = ours.BertForPreTraining.from_pretrained(tmp_path / "new")
    torch.testing.assert_close(reloaded.state_dict(), model.state_dict())


def test_a_missing_head_is_initialised_and_tied(tmp_path):
    twins("encoder")[0].save_pretrained(tmp_path)
    model = ours.BertForPreTraining.from_pretrained(tmp_path)
    head = model.cls.predictions
    assert head.decoder.weight is model.get_input_embeddings().weight
    assert head.decoder.bias is head.bias
    assert head.bias.count_nonzero() == 0
    assert head.transform.dense.weight.std().item() == pytest.approx(0.02, rel=0.3)
    assert head.transform.LayerNorm.weight.eq(1).all()
    assert not list(model.buffers())


@pytest.mark.parametrize("head", ["pretraining", "masked-lm"])
def test_resized_embeddings_train_and_load_in_stock(head, tmp_path):
    model, stock = twins(head)
    old = model.get_input_embeddings().weight.detach().clone()
    model.resize_token_embeddings(len(old) + 7, mean_resizing=False)
    assert model.get_input_embeddings().weight[: len(old)].equal(old)
    model.save_pretrained(tmp_path)
    assert_same_gradients(model, type(stock).from_pretrained(tmp_path), inputs_for(head, len(old) + 7))


def test_an_old_transformers_gets_a_clear_error(monkeypatch):
    monkeypatch.setattr("transformers.__version__", "4.57.0")
    with pytest.raises(ImportError, match="needs transformers 5"):
        runpy.run_path(configuration.__file__)
