import pytest

from hf_bert_repro import UserError
from hf_bert_repro.hub.contents import is_public
from hf_bert_repro.locate import is_sentence_encoder, model_folder, public_name


def test_public_names_hold_no_local_path(tmp_path, monkeypatch):
    (tmp_path / "texts").mkdir()
    monkeypatch.chdir(tmp_path / "texts")
    assert public_name(tmp_path / "texts") == public_name(".") == "texts"
    assert public_name(f"{tmp_path}/texts/**/wiki_*") == "texts/**/wiki_*"
    assert public_name(f"{tmp_path}/pruned/step-900") == "step-900"
    assert public_name("*.txt") == "*.txt"
    assert public_name("owner/name:config") == "owner/name:config"


@pytest.mark.parametrize("name", ["runs/tpyo", "./typo", "/no/such/folder", "a/b/c"])
def test_a_mistyped_path_is_not_sent_to_the_hub(name, tmp_path, monkeypatch):
    (tmp_path / "runs").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda *_, **__: pytest.fail("asked the Hub"))
    with pytest.raises(UserError, match=f"There is no folder {name}. Check the path"):
        model_folder(name)


def test_the_hub_is_asked_once_and_never_for_code_or_pickles(tmp_path, monkeypatch):
    (tmp_path / "model.safetensors").touch()
    asked = []

    def download(repo_id, allow_patterns, **_):
        asked.append(allow_patterns)
        return tmp_path

    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    assert model_folder("someone/asked-once") == model_folder("someone/asked-once") == tmp_path
    assert len(asked) == 1
    assert all(pattern.endswith((".json", ".txt", ".yaml", ".safetensors")) for pattern in asked[0])


def test_a_sentence_encoders_pooling_is_downloaded_and_published(tmp_path, monkeypatch):
    from huggingface_hub.utils import filter_repo_objects

    pooling = ["modules.json", "1_Pooling/config.json", "sentence_bert_config.json"]
    repos = {"someone/encoder": ["config.json", *pooling, "onnx/config.json"], "someone/plain": ["config.json"]}

    def download(repo_id, allow_patterns, **_):
        for name in filter_repo_objects(repos[repo_id], allow_patterns=allow_patterns):
            (tmp_path / repo_id / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / repo_id / name).touch()
        return tmp_path / repo_id

    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    assert [is_sentence_encoder(name) for name in repos] == [True, False]
    folder = tmp_path / "someone/encoder"
    assert {path.relative_to(folder).as_posix() for path in folder.rglob("*.json")} == {"config.json", *pooling}
    assert all(map(is_public, pooling))
    assert not any(map(is_public, ["onnx/config.json", "1_Pooling/old/config.json"]))
