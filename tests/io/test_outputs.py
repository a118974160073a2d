import pytest

from hf_bert_repro.errors import UserError
from hf_bert_repro.io.outputs import check_output, remove_output, replacing_output


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("BERT_REPRO_CACHE", str(folder := tmp_path_factory.mktemp("cache")))
    return folder


def write(path, text):
    with replacing_output(path) as draft:
        draft.write_text(text)


def test_our_own_output_is_replaced_and_leaves_no_trace_of_itself(tmp_path, cache):
    (path := tmp_path / "private.csv").touch()
    write(path, "first secret")
    write(path, "second secret")
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "second secret")
    (entry,) = (cache / "outputs").iterdir()
    assert set(entry.name + entry.read_text()) <= set("0123456789abcdef")
    remove_output(path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("destroy", [check_output, remove_output, lambda path: write(path, "new")])
def test_a_changed_file_a_copy_and_a_link_are_kept(tmp_path, destroy):
    write(ours := tmp_path / "ours", "1")
    (copy := tmp_path / "copy").write_text("1")
    (link := tmp_path / "link").symlink_to(ours)
    for path in (copy, link):
        with pytest.raises(UserError, match=r"no record that bert-repro wrote it.*choose another --output"):
            destroy(path)
    ours.write_text("2")
    with pytest.raises(UserError, match="has been changed since"):
        destroy(ours)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"ours": "2", "copy": "1", "link": "2"}


def test_a_file_that_is_saved_during_the_work_is_kept(tmp_path):
    with pytest.raises(UserError, match="already exists"), replacing_output(tmp_path / "a") as draft:  # noqa: PT012
        draft.write_text("ours")
        (tmp_path / "a").write_text("theirs")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["theirs"]


def test_an_unwritable_cache_does_not_cost_the_output(tmp_path, cache):
    (cache / "outputs").touch()
    write(tmp_path / "a", "ours")
    assert (tmp_path / "a").read_text() == "ours"
