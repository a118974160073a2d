"""A sentence encoder is published with its modules, to a loopback server."""

import json

import numpy as np
import pytest

from hf_bert_repro import embed, publish
from hf_bert_repro.model import BertModel
from tests.support.hub_server import local_hub
from tests.support.models import make_model_folder, save_encoder


@pytest.fixture
def encoder(tmp_path):
    from sentence_transformers.sentence_transformer.modules import Dense

    base = make_model_folder(tmp_path / "base", BertModel)
    save_encoder(tmp_path / "encoder", base, "cls", Dense(32, 5))
    return tmp_path / "encoder"


def test_a_published_encoder_gives_the_same_vectors_and_a_later_model_removes_its_modules(
    encoder, monkeypatch, tmp_path
):
    with local_hub(monkeypatch, tmp_path / "home") as hub:
        repo_id = publish(encoder, "encoder")["repo_id"]
        np.testing.assert_array_equal(embed(repo_id, ["a b"]), embed(encoder, ["a b"]))
        assert "2_Dense/model.safetensors" in hub.repositories[repo_id].files
        publish(tmp_path / "base", "encoder")
        assert not [name for name in hub.repositories[repo_id].files if "/" in name or name == "modules.json"]


def test_modules_that_cannot_be_published_whole_are_all_left_out(encoder):
    modules = json.loads((encoder / "modules.json").read_text())
    (encoder / "modules.json").write_text(json.dumps([*modules, {"path": "3_Own", "type": "mine.Own"}]))
    files = publish(encoder, "someone/encoder", dry_run=True)["files"]
    assert "model.safetensors" in files
    assert not [name for name in files if "/" in name or name == "modules.json"]
