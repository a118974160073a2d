import json

import pytest
import torch

from hf_bert_repro import UserError
from hf_bert_repro import model as bert
from hf_bert_repro.checkpoint.loading import load_config, load_model, saved_class
from tests.support.models import make_model_folder


def edit_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize("name", [name for name in dir(bert) if name.startswith(("BertFor", "BertModel"))])
def test_the_saved_head_is_recognised(name, tmp_path):
    assert saved_class(make_model_folder(tmp_path, getattr(bert, name))) is getattr(bert, name)


def test_an_untrained_head_is_refused_unless_it_is_to_be_trained(tmp_path):
    make_model_folder(tmp_path)
    with pytest.raises(UserError, match="no trained weights for classifier"):
        load_model(tmp_path, bert.BertForSequenceClassification)
    assert load_model(tmp_path, bert.BertForSequenceClassification, new_head=True, num_labels=5).num_labels == 5


def test_a_head_of_another_size_is_replaced(tmp_path):
    make_model_folder(tmp_path, bert.BertForTokenClassification, num_labels=9)
    model = load_model(tmp_path, bert.BertForTokenClassification, new_head=True, id2label={0: "O", 1: "B-X"})
    assert model.classifier.weight.shape == (2, 32)


def test_an_encoder_that_does_not_fit_is_never_made_up(tmp_path):
    edit_config(make_model_folder(tmp_path), num_hidden_layers=3)
    with pytest.raises(UserError, match="do not fit"):
        load_model(tmp_path, bert.BertForPreTraining, new_head=True)


def test_other_architectures_and_damaged_files_are_named(tmp_path):
    make_model_folder(tmp_path)
    weights = tmp_path / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:5000])
    with pytest.raises(UserError, match="cannot be read"):
        load_model(tmp_path, bert.BertModel)
    edit_config(tmp_path, model_type="roberta")
    with pytest.raises(UserError, match="roberta"):
        load_config(tmp_path)
    with pytest.raises(UserError, match="There is no folder"):
        load_config(str(tmp_path / "typo"))


def test_pickles_load_only_when_allowed(tmp_path):
    model = load_model(make_model_folder(tmp_path), bert.BertForPreTraining)
    torch.save(model.state_dict(), tmp_path / "pytorch_model.bin")
    (tmp_path / "model.safetensors").unlink()
    with pytest.raises(UserError, match="--allow-pickle"):
        load_model(tmp_path, bert.BertModel)
    loaded = load_model(tmp_path, saved_class(tmp_path, allow_pickle=True), allow_pickle=True)
    torch.testing.assert_close(loaded.state_dict(), model.state_dict())
