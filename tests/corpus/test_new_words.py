import string

import pytest
from transformers import AutoTokenizer

from hf_bert_repro.errors import UserError
from hf_bert_repro.tokenization.new_words import read_words
from tests.support.corpora import make_store, prose

LETTERS = [*string.ascii_lowercase, *(f"##{letter}" for letter in string.ascii_lowercase)]
PIECES = [*LETTERS, "general", *".-，。我们在研究蛋白质"]


def with_words(tmp_path, words, documents):
    (tmp_path / "words.txt").write_text("\n".join(words), encoding="utf-8")
    return make_store(tmp_path, documents, PIECES, add_words=str(tmp_path / "words.txt"))


def test_added_words_match_whole_words_and_know_their_old_pieces(tmp_path, capsys):
    words = ["ner", "", " NER ", "general", "[MASK]", "Covid-x", "蛋白质", "in  vivo"]
    store = with_words(tmp_path, words, [*prose(), ["NER is general.", "我们在研究蛋白质。"]])
    assert "Not adding 3" in capsys.readouterr().err
    tokenizer = AutoTokenizer.from_pretrained(store.path)  # stock, without this package
    ner, covid, protein, phrase = range(len(PIECES) + 5, len(PIECES) + 9)

    def ids(text):
        return tokenizer(text, add_special_tokens=False).input_ids

    assert ids("general") == [tokenizer.convert_tokens_to_ids("general")]
    assert not {ner, covid} & set(ids("nerve owner covid-xy"))
    assert ids("Ner. COVID-X in vivo") == [ner, *ids("."), covid, phrase]
    assert ids("研究蛋白质ner，a蛋白质") == [*ids("研究"), protein, ner, *ids("，a"), protein]
    assert {index: tokenizer.convert_ids_to_tokens(old) for index, old in store.added_words.items()} == {
        ner: ["n", "##e", "##r"],
        covid: ["c", "##o", "##v", "##i", "##d", "-", "x"],
        protein: ["蛋", "白", "质"],
        phrase: ["i", "##n", "v", "##i", "##v", "##o"],
    }
    assert {ner, protein} <= set(store.tokens.tolist())
    assert len(store.token_counts) == len(tokenizer)


def test_a_chinese_word_keeps_its_place_in_the_text(tmp_path):
    tokenizer = with_words(tmp_path, ["蛋白质"], prose()).tokenizer
    encoded = tokenizer("研究蛋白质。", add_special_tokens=False, return_offsets_mapping=True)
    assert encoded.offset_mapping == [(0, 1), (1, 2), (2, 5), (5, 6)]
    assert tokenizer.decode(encoded.input_ids).replace(" ", "") == "研究蛋白质。"


def test_auto_adds_the_words_that_save_most_tokens(tmp_path):
    documents = [["general Phosphorylation kinase ox 1984 .", "我们在研究蛋白质。"] for _ in range(12)] + [["rarity a"]]

    def added(limit):
        store = make_store(tmp_path / str(limit), documents, PIECES, add_words="auto", auto_words=limit)
        return [token.replace(" ", "") for token in store.tokenizer.convert_ids_to_tokens(list(store.added_words))]

    assert added(3) == ["phosphorylation", "kinase", "蛋白质"]
    assert set(added(100)[3:]) == {"ox", "我们", "研究"}


@pytest.mark.parametrize(("content", "message"), [("\n \n", "words.txt"), ("one\ntwo\t12\n", "line 2 has several")])
def test_a_file_that_is_no_word_list_is_refused(tmp_path, content, message):
    (tmp_path / "words.txt").write_text(content)
    with pytest.raises(UserError, match=message):
        read_words(tmp_path / "words.txt")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_word_list_from_windows_reads_the_same(tmp_path, encoding):
    (tmp_path / "words.txt").write_bytes("kinase\r\n\r\nZürich \r\n".encode(encoding))
    assert read_words(tmp_path / "words.txt") == ["kinase", "Zürich"]
