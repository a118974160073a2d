import gzip
import json
import os
import pickle
import subprocess
import sys

import pytest

from hf_bert_repro.corpus.documents import find_sources
from hf_bert_repro.errors import UserError
from hf_bert_repro.recipe.corpus import CorpusSettings
from tests.support.files import documents_of

TEXT = b"The tide came in. The boats rose.\n"


def find(*corpus, **settings):
    return find_sources(corpus, CorpusSettings(**settings))


def fill(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def test_a_folder_is_read_in_order_and_what_is_skipped_is_reported(tmp_path, capsys):
    clutter = {"empty.txt": b"", "photo.png": bytes(99), "README.md": TEXT, ".hidden": TEXT, "clean.py": TEXT}
    clutter |= {"sizes.csv": b"w,h\n1,2\n"}
    fill(tmp_path, {"b.txt": TEXT, "a/c.txt.gz": gzip.compress(TEXT), "runs/x/recipe.yaml": b"", **clutter})
    fill(tmp_path, {"runs/x/vocab.txt": TEXT, "runs/y/checkpoints/bert-repro.json": TEXT, "runs/y/a.txt": TEXT})
    fill(tmp_path, {"half/.preparing/0": TEXT, "half/vocab.txt": TEXT})
    (tmp_path / "a/loop").symlink_to(tmp_path)
    os.mkfifo(tmp_path / "pipe")

    sources = find(tmp_path)
    assert [source.name for source in sources] == ["c.txt.gz", "b.txt"]
    assert documents_of(*sources) == [["The tide came in.", "The boats rose."]] * 2
    report = capsys.readouterr().err
    assert all(str(tmp_path / name) in report for name in [*clutter, "pipe", "runs/x"])
    assert len(find(tmp_path / "README.md", tmp_path / "clean.py")) == 2


def test_small_files_in_a_folder_are_a_document_each(tmp_path):
    fill(tmp_path, {f"{number}.txt": b"Title\n" + TEXT + b"\nPart two\n" + TEXT for number in range(6)})
    assert [len(document) for document in documents_of(*find(tmp_path))] == [6] * 6


def test_globs_and_overlapping_arguments_give_each_file_once(tmp_path):
    fill(tmp_path, {"a.txt": TEXT, "deep/b.txt": TEXT, "c.md": TEXT, "[1].md": TEXT})
    assert [source.name for source in find(f"{tmp_path}/**/*.txt")] == ["a.txt", "b.txt"]
    sources = find(tmp_path / "[1].md", f"{tmp_path}/**", tmp_path / "deep", tmp_path / "a.txt")
    assert [source.name for source in sources] == ["[1].md", "a.txt", "c.md", "b.txt"]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("typo", "no file or folder typo"),
        ("absent/typo.txt", "no file or folder"),
        ("junk/typo", "no file or folder"),
        ("*.none", "No file matches"),
        ("", "is empty"),
        ("junk/empty.txt", "is empty"),
        ("junk/photo.png", "binary"),
        ("junk", r"holds no text(?s:.*)photo\.png is a binary file"),
        ("cut", "cut short"),
    ],
)
def test_a_corpus_without_text_is_refused(tmp_path, monkeypatch, name, message):
    fill(tmp_path, {"junk/empty.txt": b"", "junk/photo.png": bytes(99), "cut/a.gz": gzip.compress(TEXT)[:-9]})
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UserError, match=message):
        find(name)


def test_a_fingerprint_follows_content_and_layout_but_not_place(source_of):
    first = source_of("One. Two.").fingerprint()
    assert source_of("One. Two.", "moved.txt").fingerprint() == first
    assert source_of("One. Too.").fingerprint() != first
    assert source_of("One. Two.", layout="sentence-lines").fingerprint() != first


def test_a_hub_data_set_is_streamed_by_config_and_split(tmp_path, monkeypatch):
    import datasets

    card = b"---\nconfigs:\n- config_name: en\n  data_dir: en\n- config_name: zh\n  data_dir: zh\n---\n"
    texts = {"en/train": "It rains. We stay.", "zh/train": "下雨了。我們不走。", "zh/test": "天晴了。"}
    fill(tmp_path, {f"{part}.jsonl": json.dumps({"n": 1, "text": text}).encode() for part, text in texts.items()})
    fill(tmp_path, {"README.md": card})
    load, hub = datasets.load_dataset_builder, {"someone/weather": str(tmp_path)}
    monkeypatch.setattr(datasets, "load_dataset_builder", lambda name, config: load(hub[name], config))

    sources = pickle.loads(pickle.dumps(find("someone/weather:en", "someone/weather:zh", "someone/weather:zh:test")))
    assert documents_of(*sources) == [["It rains.", "We stay."], ["下雨了。", "我們不走。"], ["天晴了。"]]
    assert {source.hub_id for source in sources} == {"someone/weather"}
    assert len({source.fingerprint() for source in sources}) == 3
    with pytest.raises(UserError, match=r"'en', 'zh'.*owner/name:config"):
        find("someone/weather")


def test_the_first_run_corpus_is_prose_without_repeats():
    (source,) = find()
    documents = documents_of(source)
    sentences = [sentence for document in documents for sentence in document]
    assert len(documents) > 200
    assert 180_000 < sum(len(sentence.split()) for sentence in sentences) < 350_000
    assert len(set(sentences)) > 0.9 * len(sentences)
    assert not any(">>>" in sentence for sentence in sentences)
    assert " ".join(gzip.open.__doc__.split("\n\n")[0].split()) in sentences


def test_the_first_run_corpus_is_the_same_in_every_process_and_imports_nothing_heavy():
    code = (
        "import sys; from hf_bert_repro.corpus.documents import find_sources;"
        "print(find_sources([], None)[0].fingerprint(), *{'tkinter', 'this', 'torch', 'datasets'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == [find()[0].fingerprint()]
