"""A cache that another library filled may hold only a part of a model."""

import json

import numpy as np
import pytest
import transformers
from huggingface_hub import constants

from hf_bert_repro import BertForPreTraining, BertModel, UserError, embed, export, finetune, locate
from tests.support.hub_server import Repository, local_hub
from tests.support.models import make_model_folder
from tests.support.tasks import reviews

MODULES = {"": "Transformer", "1_Pooling": "Pooling", "2_Normalize": "Normalize"}
SENTENCE_FILES = {
    "modules.json": [{"path": path, "type": f"sentence_transformers.models.{kind}"} for path, kind in MODULES.items()],
    "1_Pooling/config.json": {"pooling_mode_mean_tokens": True},
}


@pytest.fixture
def cached(monkeypatch, tmp_path):
    """Put a model on a local Hub, and into the cache as AutoModel does."""

    def cache(cls, extra_files):
        files = {path.name: path.read_bytes() for path in make_model_folder(tmp_path / "model", cls).iterdir()}
        files |= {name: json.dumps(content).encode() for name, content in extra_files.items()}
        hub.repositories["user/model"] = Repository(files=files)
        transformers.AutoModel.from_pretrained("user/model", trust_remote_code=False)
        transformers.AutoTokenizer.from_pretrained("user/model", trust_remote_code=False)

    monkeypatch.setattr(locate, "_snapshots", {})
    with local_hub(monkeypatch, tmp_path / "home") as hub:
        yield cache


def set_offline(monkeypatch, offline):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", offline)
    monkeypatch.setattr(locate, "_snapshots", {})


@pytest.mark.parametrize("files", [SENTENCE_FILES, {}], ids=["sentence encoder", "plain encoder"])
def test_an_encoder_is_refused_offline_until_its_files_are_known(cached, monkeypatch, tmp_path, files):
    cached(BertModel, files)
    set_offline(monkeypatch, True)
    with pytest.raises(UserError, match="whether it is a sentence encoder"):
        embed("user/model", "a b")
    with pytest.raises(UserError, match="whether it is a sentence encoder"):
        finetune("classify", model="user/model", train=reviews(40, 0), output=tmp_path / "run")
    mean = embed("user/model", "a b", pooling="mean")
    for offline in (False, True):
        set_offline(monkeypatch, offline)
        np.testing.assert_allclose(
            embed("user/model", "a b"), mean / np.linalg.norm(mean) if files else mean, atol=1e-6
        )


def test_a_model_with_a_head_runs_offline(cached, monkeypatch, tmp_path):
    cached(BertForPreTraining, {})
    set_offline(monkeypatch, True)
    np.testing.assert_array_equal(embed("user/model", "a b"), embed(tmp_path / "model", "a b"))


def test_an_early_setfit_model_is_known_without_downloading_its_pickle(cached, tmp_path):
    cached(BertModel, SENTENCE_FILES | {"model_head.pkl": "a pickle"})
    with pytest.raises(UserError, match="SetFit's head"):
        export("user/model", output=tmp_path / "export")
    assert not list(tmp_path.glob("home/**/snapshots/*/model_head.pkl"))


def test_a_copy_without_its_pooling_folder_is_refused(tmp_path):
    folder = make_model_folder(tmp_path / "model", BertModel)
    (folder / "modules.json").write_text(json.dumps(SENTENCE_FILES["modules.json"]))
    with pytest.raises(UserError, match="1_Pooling"):
        embed(folder, "a")
    with pytest.raises(UserError, match="1_Pooling"):
        finetune("classify", model=folder, train=reviews(40, 0), output=tmp_path / "run")
