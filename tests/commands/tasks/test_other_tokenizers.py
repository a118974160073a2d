"""Other people's tokenizers are used and saved as they are. `AutoTokenizer` is the oracle."""

import json

import numpy as np
import pytest
import torch
from transformers import AutoModel, AutoModelForSequenceClassification, AutoTokenizer, BertTokenizer

import hf_bert_repro
from hf_bert_repro.corpus.store import CorpusStore
from hf_bert_repro.errors import UserError
from hf_bert_repro.recipe.finetune import HeadSettings
from hf_bert_repro.tasks.classes import ClassHead
from hf_bert_repro.tasks.encoding.vocabulary import Vocabulary
from hf_bert_repro.tasks.examples import Text
from hf_bert_repro.tasks.tags.head import TagHead
from hf_bert_repro.tokenization import encoder
from hf_bert_repro.tokenization.alignment import align
from hf_bert_repro.tokenization.tokenizer import load_tokenizer, tokenizer_fingerprint
from tests.support import tasks
from tests.support.models import make_model_folder
from tests.support.tokenizers import KINDS, model_with

TEXTS = ["Müller went home, Köln", "[E1] the day [/E1] was long", "東京で パンダ 北京", "ｇood  day "]


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return {kind: model_with(kind, tmp_path_factory.mktemp(kind)) for kind in KINDS}


@pytest.mark.parametrize("kind", KINDS)
def test_rows_are_those_of_the_tokenizer_and_controls_stay_text(folders, kind):
    stock, head = AutoTokenizer.from_pretrained(folders[kind]), load_tokenizer(folders[kind])
    head = ClassHead(Vocabulary.of(head), HeadSettings(max_length=64), ("a", "b"))
    for text in TEXTS:
        for pair in (None, TEXTS[0]):
            row, expected = head.encode([Text(text, text_pair=pair)])[0], stock(text, pair)
            assert row["input_ids"] == expected["input_ids"]
            assert row["token_type_ids"] == expected.get("token_type_ids", [0] * len(row["input_ids"]))
    controls = [stock.cls_token, stock.sep_token, stock.mask_token, stock.pad_token]
    ids = next(head.vocabulary.splitter.texts([" ".join(controls) + "".join(controls)])).ids
    assert not set(ids) & set(stock.convert_tokens_to_ids(controls))


@pytest.mark.parametrize("kind", KINDS)
def test_a_fine_tuned_model_keeps_its_tokenizer_and_predicts_as_stock_does(folders, kind, tmp_path):
    rows = [row | {"text_pair": "who went"} for row in tasks.reviews(16)]
    folder = tasks.fit(tmp_path, "classify", folders[kind], rows, rows, steps=2, max_length=64).folder
    before, after = (AutoTokenizer.from_pretrained(each) for each in (folders[kind], folder))
    assert type(after) is type(before)
    assert after(TEXTS, TEXTS).data == before(TEXTS, TEXTS).data
    assert tokenizer_fingerprint(load_tokenizer(folder)) == tokenizer_fingerprint(load_tokenizer(folders[kind]))
    assert len(after("day " * 100, truncation=True)["input_ids"]) == 64
    assert (folder / "vocab.txt").exists() == (kind != "unigram")
    if kind != "unigram":
        pieces = (folder / "vocab.txt").read_text(encoding="utf-8").split("\n")[:-1]
        assert pieces == before.convert_ids_to_tokens(list(range(before.vocab_size)))
    with torch.no_grad():
        inputs = after(TEXTS[0], TEXTS[1], return_tensors="pt")
        expected = AutoModelForSequenceClassification.from_pretrained(folder)(**inputs).logits.softmax(-1).max()
    [found] = hf_bert_repro.predict(model=folder, input=[{"text": TEXTS[0], "text_pair": TEXTS[1]}])
    assert found["score"] == pytest.approx(expected.item(), abs=1e-5)


@pytest.mark.parametrize("kind", ["unigram", "japanese"])
def test_answers_are_exact_spans_with_any_template(folders, kind):
    rows = tasks.questions(12)
    data = hf_bert_repro.TaskData("squad", folders[kind], train=rows, validation=rows, max_length=12)
    logits = tasks.perfect_logits(list(data.validation))
    found = data.validation.decode((logits["start_logits"], logits["end_logits"]))
    assert [each["answer"] for each in found] == [row["answers"]["text"][0] for row in rows]
    assert max(len(row["input_ids"]) for row in data.validation) == 12


def test_words_end_at_punctuation_and_chinese_characters_with_sentencepiece(folders):
    head = TagHead(Vocabulary.of(load_tokenizer(folders["unigram"])), HeadSettings(max_length=64), ("NOUN",))
    examples = [Text("ada,  oslo 北京")]
    rows = head.encode(examples)
    [found] = head.decode(examples, rows, {"logits": [np.zeros((64, 1))] * len(rows)})
    assert [word["text"] for word in found["words"]] == ["ada", ",", "oslo", "北", "京"]


@pytest.mark.parametrize("kind", ["unigram", "japanese"])
def test_vectors_are_stocks(folders, kind):
    inputs = AutoTokenizer.from_pretrained(folders[kind])(TEXTS[2], return_tensors="pt")
    expected = AutoModel.from_pretrained(folders[kind])(**inputs).last_hidden_state[0].mean(0).detach()
    [found] = hf_bert_repro.embed(folders[kind], TEXTS[2:3])
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_pieces_are_found_in_the_text_through_normalising_and_unknown_words():
    text = "Ｃafé  ☃☃ ☂ ﾊﾟンダ goes"
    spans = align(text, ["cafe", None, None, "パン", "ダ", "go", None])
    assert [text[start:end] for start, end in spans] == ["Ｃafé", "☃☃", "☂", "ﾊﾟン", "ダ", "go", "es"]


@pytest.mark.parametrize("kind", ["unigram", "markers"])
def test_a_text_that_is_encoded_in_parts_has_the_same_pieces(folders, kind, monkeypatch):
    monkeypatch.setattr(encoder, "_LONGEST_TEXT", 20)
    text = " ".join(text for text, _ in tasks.phrases(9, "Köln,"))
    expected = AutoTokenizer.from_pretrained(folders[kind])(text, add_special_tokens=False).encodings[0]
    _, found, _ = encoder.Splitter(load_tokenizer(folders[kind])).texts(["a", text, "b"], offsets=True)
    assert (found.ids, found.offsets, found.word_ids) == (expected.ids, expected.offsets, expected.word_ids)


def test_a_bare_tokenizer_file_keeps_its_rules_and_code_is_never_run(tmp_path):
    folder = model_with("own_normaliser", tmp_path)
    definition = json.loads((folder / "tokenizer.json").read_bytes()) | {"post_processor": None}
    (folder / "tokenizer.json").write_text(json.dumps(definition))
    (folder / "theirs.py").write_text("raise SystemExit")
    for settings in ({}, {"tokenizer_class": "Theirs", "auto_map": {"AutoTokenizer": ["theirs.Theirs", None]}}):
        (folder / "tokenizer_config.json").write_text(json.dumps(settings))
        assert load_tokenizer(folder)("Müller").tokens() == ["[CLS]", "Müller", "[SEP]"]
    (folder / "tokenizer.json").rename(folder / "vocab.txt")
    with pytest.raises(UserError, match="Theirs is not part of transformers"):
        load_tokenizer(folder)


@pytest.mark.parametrize("kind", KINDS)
def test_a_corpus_has_the_tokenizers_pieces_or_says_that_it_needs_wordpiece(folders, kind, tmp_path):
    documents = [f"{TEXTS[0]} {TEXTS[1]} {number}" for number in range(30)]
    (corpus := tmp_path / "corpus.txt").write_text("\n\n".join(documents), encoding="utf-8")
    if kind in ("unigram", "japanese"):
        with pytest.raises(UserError, match="Pre-training needs a fast WordPiece"):
            hf_bert_repro.prepare([corpus], tokenizer=folders[kind], output=tmp_path / "out")
        return
    hf_bert_repro.prepare([corpus], tokenizer=folders[kind], output=tmp_path / "out")
    expected = AutoTokenizer.from_pretrained(folders[kind])(documents, add_special_tokens=False)["input_ids"]
    assert sorted(CorpusStore(tmp_path / "out").tokens) == sorted(np.concatenate(expected))


@pytest.mark.parametrize(
    ("text", "words", "merged"),
    [
        ("कल बारिश हुई और कुल दस लोग आए", "कल कुल", False),
        ("かぎ を みた かき を たべた", "かぎ かき", False),
        ("ma của tôi và má của bạn", "ma má", False),
        ("we sat in the café all day", "cafe café", True),
    ],
)
def test_a_new_vocabulary_keeps_the_marks_that_tell_words_apart(tmp_path, text, words, merged):
    (tmp_path / "corpus.txt").write_text("\n\n".join(f"{text} {number}" for number in range(30)), encoding="utf-8")
    hf_bert_repro.prepare([tmp_path / "corpus.txt"], output=tmp_path / "out")
    stock = BertTokenizer.from_pretrained(tmp_path / "out")
    first, second = map(stock.tokenize, words.split())
    assert (first == second) == merged
    assert "[UNK]" not in first + second
    assert stock.model_max_length == 512


def test_a_model_with_one_segment_type_refuses_pairs_only(tmp_path):
    base = make_model_folder(tmp_path / "base", type_vocab_size=1)
    assert tasks.fit(tmp_path / "single", "classify", base, tasks.reviews(8), steps=1).folder.is_dir()
    pairs = [row | {"text_pair": "who"} for row in tasks.reviews(8)]
    for task, rows in (("classify", pairs), ("squad", tasks.questions(8)), ("swag", tasks.choices(8))):
        with pytest.raises(UserError, match="one segment type"):
            tasks.fit(tmp_path / task, task, base, rows, steps=1)
