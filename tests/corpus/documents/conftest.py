import pytest

from hf_bert_repro.corpus.documents import find_sources
from hf_bert_repro.recipe.corpus import CorpusSettings


@pytest.fixture
def source_of(tmp_path):
    """Write one file and open it as a corpus."""

    def make(text, name="a.txt", saved_as="utf-8", **settings):
        (tmp_path / name).write_bytes(text.encode(saved_as))
        (source,) = find_sources([tmp_path / name], CorpusSettings(**settings))
        return source

    return make
