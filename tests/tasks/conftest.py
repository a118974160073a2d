import pytest

from tests.support.tasks import WORDS


@pytest.fixture(scope="session")
def make_head():
    """A head over a vocabulary that spells ASCII letter by letter."""
    from hf_bert_repro.recipe.finetune import HeadSettings
    from tests.support.models import make_tokenizer

    tokenizer = make_tokenizer([*WORDS, *"北京很好在"])

    def make(cls, labels=(), max_length=32, multi_label=False, **task):
        return cls(tokenizer, HeadSettings(max_length=max_length, task=task), labels, multi_label=multi_label)

    return make
