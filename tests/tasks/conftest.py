import pytest

from tests.support.tasks import WORDS


@pytest.fixture(scope="session")
def make_head():
    """A head over a vocabulary that spells ASCII letter by letter."""
    from hf_bert_repro.recipe.finetune import HeadSettings
    from hf_bert_repro.tasks.encoding.vocabulary import Vocabulary
    from tests.support.models import make_tokenizer

    vocabulary = Vocabulary.of(make_tokenizer([*WORDS, *"北京很好在"]))

    def make(cls, labels=(), max_length=32, multi_label=False, **task):
        return cls(vocabulary, HeadSettings(max_length=max_length, task=task), tuple(labels), multi_label)

    return make
