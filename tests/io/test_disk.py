import pytest

from hf_bert_repro.errors import RunFailed
from hf_bert_repro.io import disk


def test_a_failed_write_leaves_what_was_there(tmp_path):
    (tmp_path / "result").write_text("before")
    with pytest.raises(RunFailed, match="No space left"), disk.replacing(tmp_path / "result") as draft:  # noqa: PT012
        draft.write_text("half")
        raise OSError(28, "No space left on device")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("result", "before")]


def test_a_folder_that_exists_is_filled_with_the_weights_last(tmp_path, monkeypatch):
    (tmp_path / "notes.txt").write_text("mine")
    order, rename = [], disk._rename
    monkeypatch.setattr(disk, "_rename", lambda source, target: (order.append(target.name), rename(source, target)))
    with disk.replacing(tmp_path) as draft:
        draft.mkdir()
        for name in ("a.json", "model.safetensors", "z.json"):
            (draft / name).write_text(name)
        assert draft.match(disk.DRAFTS)
    assert order[-1] == "model.safetensors"
    assert {path.name for path in tmp_path.iterdir()} == {"notes.txt", *order}
