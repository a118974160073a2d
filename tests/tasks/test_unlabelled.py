import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hf_bert_repro.devices.runtime import Runtime
from hf_bert_repro.distillation import unlabelled
from hf_bert_repro.io.tables import MemoryTable
from hf_bert_repro.recipe.finetune import DataSettings, HeadSettings
from hf_bert_repro.tasks.catalogue import TASKS
from hf_bert_repro.tasks.data.reading import Reading, ReadOptions
from hf_bert_repro.tasks.data.splits import read_split
from hf_bert_repro.tasks.encoding.vocabulary import Vocabulary
from hf_bert_repro.tasks.kind import kind_of
from hf_bert_repro.teachers import choice as teacher_choice
from tests.support.models import make_tokenizer


def split_of(rows, task="classify"):
    return read_split(TASKS[task], "train", [MemoryTable(rows)], DataSettings(skip_unlabelled=True))


def read(sources, labelled=(), task="classify"):
    kind = kind_of(TASKS[task])
    head = kind.head(Vocabulary.of(make_tokenizer()), HeadSettings(max_length=16), ("a", "b"))
    distiller = kind.distillation_targets(head)
    return unlabelled.read_unlabelled(sources, distiller, Reading(ReadOptions(TASKS[task], labelled=False)), labelled)


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.lists(st.text("ab", min_size=1, max_size=30), max_size=20), st.integers(0, 40), st.integers(0, 80))
def test_cutting_loses_nothing_and_leaves_short_passages_whole(sentences, usual, most):
    parts = list(unlabelled._cut(iter(sentences), usual, most))
    assert " ".join(parts).split() == sentences
    if sum(map(len, sentences)) <= most:
        assert len(parts) == bool(sentences)
    else:
        assert all(len(part) <= usual + 31 for part in parts)


def test_lines_stay_apart_and_labelled_texts_stay_out(tmp_path):
    rows = [{"text": "Where is my card? It is late.", "label": "a"}, {"text": "The fee is too high here", "label": "b"}]
    lines = ["It broke. Send one.", "Where is my card? It is late.", "", "It broke. Send one.", "Close it"]
    (tmp_path / "lines.txt").write_text("\n".join(lines))
    found = read([tmp_path / "lines.txt"], [split_of([*rows, {"text": "No label yet", "label": None}])])
    assert sorted(each.text for each in found) == ["Close it", "It broke. Send one.", "No label yet"]


def test_text_to_tag_is_cut_into_sentences_and_words():
    found = read([[{"text": "Dr. O'Neil left. 北京很大"}]], task="ner")
    assert sorted(each.tokens for each in found) == [["Dr", ".", "O", "'", "Neil", "left", "."], list("北京很大")]


def test_too_many_examples_are_sampled_from_all(monkeypatch):
    monkeypatch.setattr(unlabelled, "MOST_EXAMPLES", 50)
    numbers = [int(each.text.split()[1]) for each in read([[{"text": f"text {n}"} for n in range(1000)]])]
    assert (len(set(numbers)), 350 < np.mean(numbers) < 650) == (50, True)


@pytest.mark.parametrize(
    ("text", "rows", "seconds", "expected"),
    [
        ("What is the fee for this card?", 20, 1e6, "all-MiniLM-L6-v2"),
        ("What is the fee for this card?", 200, 1e6, "bert-base-uncased"),
        ("What is the fee for this card?", 200, 10, "all-MiniLM-L6-v2"),
        ("质量很差，iPhone 贴上去就翘边", 200, 1e6, "bert-base-chinese"),
        ("この商品は品質が悪いです", 200, 1e6, "bert-base-multilingual-cased"),
        ("Wie hoch ist die Gebühr für diese Karte?", 20, 1e6, "paraphrase-multilingual-MiniLM-L12-v2"),
    ],
)
def test_the_teacher_suits_the_language_the_rows_and_the_time(text, rows, seconds, expected, monkeypatch):
    monkeypatch.setattr(teacher_choice, "_peak_rate", lambda runtime: 3e11)
    train = split_of([{"text": f"{text} {n}", "label": "ab"[n % 2]} for n in range(rows)])
    assert teacher_choice.choose_teacher(train, seconds, Runtime())[0].endswith(f"/{expected}")


def test_a_labelled_text_is_known_however_its_sentences_were_joined(monkeypatch):
    rows = [{"text": "很好。下次再买。", "label": "a"}, {"text": "太差了。不会再买。", "label": "b"}]
    found = read([[{"text": "很好。下次再买。"}, {"text": "一般"}]], [split_of(rows)])
    assert [each.text for each in found] == ["一般"]
    monkeypatch.setattr(unlabelled, "MOST_CHARACTERS", 80)
    assert len(read([[{"text": f"text {n:03}"} for n in range(1000)]])) == 11
