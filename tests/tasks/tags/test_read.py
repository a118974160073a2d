import json
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hf_bert_repro import UserError
from tests.support.tasks import rows_of, summary_of, write_jsonl


def words_and_tags(path, **flags):
    return [(row["tokens"], row["tags"]) for row in rows_of("ner", path, **flags)]


def test_iob1(cases):
    entities = [entity["text"] for row in rows_of("ner", cases / "iob1.conll") for entity in row["entities"]]
    assert entities == ["Ada Moss", "Lyon", "France", "Oslo"]
    assert summary_of("ner", cases / "iob1.conll").items() >= {"examples": 2, "words": 8, "entities": 4}.items()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("tabs.conll", 'Ada\tB-PER\n"\tO\n\t\n#\tO\n'),
        ("spaces.txt", 'Ada  B-PER \r\n"  O\r\n\r\n\r\n# O'),
        ("comments.conll", '# id = 1\nAda _ _ B-PER\n" _ _ O\n\n# text = #\n# _ _ O\n'),
        ("numbered.tsv", '1\tAda\tB-PER\n2\t"\tO\n\n1\t#\tO\n'),
        ("header.tsv", 'Token\tTag\nAda\tB-PER\n"\tO\n\n#\tO\n'),
        ("gaps.csv", 'word,tag\nAda,B-PER\n"""",O\n,\n#,O\n'),
        ("ids.csv", 'Sentence #,Word,POS,Tag\nSentence: 1,Ada,N,B-PER\n,"""",P,O\nSentence: 2,#,P,O\n'),
        ("spaced.csv", 'text,labels\n"Ada """,B-PER O\n#,O\n'),
        ("lists.csv", "tokens,ner_tags\n\"['Ada', '\"\"']\",\"['B-PER', 'O']\"\n['#'],['O']\n"),
        ("lists.jsonl", '{"tokens": ["Ada", "\\""], "tags": ["B-PER", "O"]}\n{"tokens": ["#"], "tags": ["O"]}\n'),
    ],
)
def test_forms_of_tagged_text(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert words_and_tags(tmp_path / name) == [(["Ada", '"'], ["B-PER", "O"]), (["#"], ["O"])]


WORD = st.tuples(st.text("a#,;\"'=好\xa0\u3000", min_size=1, max_size=3), st.sampled_from(["O", "B-X", "I-X"]))


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.lists(st.lists(WORD, min_size=1, max_size=4), min_size=1, max_size=4), st.sampled_from("\t "))
def test_any_word_survives_conll_columns(sentences, separator):
    with tempfile.TemporaryDirectory() as folder:
        text = "\n\n".join("\n".join(map(separator.join, sentence)) for sentence in sentences)
        (path := Path(folder, "a.conll")).write_text(text, encoding="utf-8")
        assert words_and_tags(path) == [tuple(map(list, zip(*sentence, strict=True))) for sentence in sentences]


def test_columns_go_by_number(cases):
    assert words_and_tags(cases / "iob1.conll", label_column="2")[1] == (["#rain", "in", "Oslo"], ["NN", "IN", "NNP"])
    with pytest.raises(UserError, match="from 1 to 4"):
        rows_of("ner", cases / "iob1.conll", label_column="pos")


def test_words_that_are_numbers_do_not_make_a_column_of_positions(tmp_path):
    (path := tmp_path / "a.conll").write_text("1 CD B-DATE\n2 CD I-DATE\n月 NN I-DATE\n", encoding="utf-8")
    assert words_and_tags(path)[0][0] == ["1", "2", "月"]


def test_a_word_a_row_with_documents(tmp_path):
    (path := tmp_path / "a.csv").write_text("document_id,sentence_id,word,tag\nx,1,Ada,B-PER\n,,left,O\ny,1,Hi,O\n")
    assert [words for words, _ in words_and_tags(path)] == [["Ada", "left"], ["Hi"]]
    assert summary_of("ner", path)["documents"] == 2


@pytest.mark.parametrize("indent", [None, 2])
def test_word_records_are_parted_by_blank_lines_and_not_by_their_own_length(tmp_path, indent):
    words = [json.dumps({"word": word, "tag": "O"}, indent=indent) for word in ("Ada", "left", "early", "Hi")]
    (path := tmp_path / "a.json").write_text("\n".join([*words[:3], "", words[3]]))
    assert [tokens for tokens, _ in words_and_tags(path)] == [["Ada", "left", "early"], ["Hi"]]
    path.write_text(f"[{','.join(words)}]")
    assert [tokens for tokens, _ in words_and_tags(path)] == [["Ada", "left", "early", "Hi"]]


def test_words_that_are_also_column_names_do_not_make_a_header(tmp_path):
    (path := tmp_path / "a.tsv").write_text("labels\tlabel\tO\ntokens\ttoken\tO\n")
    assert words_and_tags(path) == [(["labels", "tokens"], ["O", "O"])]


def test_conllu_gives_parts_of_speech(tmp_path):
    rest = "\t_" * 6
    (path := tmp_path / "a.conllu").write_text(
        f"# sent_id = 1\n1-2\tdu\t_\t_{rest}\n1\tde\tde\tADP{rest}\n2\tle\tle\tDET{rest}\n"
    )
    assert rows_of("ner", path) == [{"tokens": ["de", "le"], "tags": ["ADP", "DET"]}]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a O\nb\nc O\n", "line 2 has 1 column, but most lines have 2"),
        ("a O\nNew York B-LOC\nc O\n", "line 2 has 3 columns"),
        ("a O\nb B-PER\nc 0\n", "line 3: '0' does not fit the other tags"),
    ],
)
def test_bad_lines(tmp_path, text, message):
    (tmp_path / "a.conll").write_text(text)
    with pytest.raises(UserError, match=message):
        rows_of("ner", tmp_path / "a.conll")


def test_tags_must_match_words(tmp_path):
    with pytest.raises(UserError, match="line 1 has 2 words but 1 tags"):
        rows_of("ner", write_jsonl(tmp_path / "a.jsonl", [{"tokens": ["a", "b"], "tags": ["O"]}]))


def test_a_list_as_numpy_prints_it_is_not_run_together(tmp_path):
    (tmp_path / "a.csv").write_text("tokens,tags\n['Ada' 'left'],['B-PER' 'O']\n")
    assert words_and_tags(tmp_path / "a.csv") == [(["Ada", "left"], ["B-PER", "O"])]


@pytest.mark.parametrize(
    "name",
    [
        *("suffix_tags.conll", "lowercase_tags.conll", "tag_first.bio", "tag_not_last.conll", "nested_columns.tsv"),
        *("comma_tags.csv", "other_as_outside.csv", "empty_word.conll", "pos_in_header.csv"),
        *("doccano_spans.jsonl", "label_studio_spans.json"),
    ],
)
def test_the_same_entities_however_they_are_written(cases, name):
    found = [f"{e['type'].upper()} {e['text']}" for row in rows_of("ner", cases / name) for e in row["entities"]]
    expected = ["PER Mira Holt", "LOC Oslo", "ORG Tarn Mills", "PER Ivo Brandt", "LOC Lima", "PER Ana Ruiz"]
    assert found == expected + ["LOC Oslo"] * (name == "pos_in_header.csv")


@pytest.mark.parametrize(
    ("name", "text", "tags"),
    [
        ("a.txt", "a PER_B\nb PER_I\nc -\n", ["B-PER", "I-PER", "O"]),
        ("a.txt", "a B-PER\nb 0\nc 0\n", ["B-PER", "O", "O"]),
        ("a.txt", "a B_PER\nb O\n", ["B_PER", "O"]),
        ("a.txt", "a 1\nb 0\nc 0\n", ["1", "0", "0"]),
        ("a.txt", "a NOUN\nb NOUN\nc OTHER\n", ["NOUN", "NOUN", "OTHER"]),
        ("a.txt", "a N B-NP O\nb V B-VP O\n", ["O", "O"]),
        ("a.txt", "a N B-NP B-PER\nb V B-VP O\nc N B-NP O\n", ["B-PER", "O", "O"]),
        ("a.txt", "1 a B-PER O\n2 b O O\n", ["B-PER", "O"]),
        ("a.txt", "1.0 a B-PER\n2.0 b O\n", ["B-PER", "O"]),
        ("a.csv", "sentence,marks\na b,B-PER|O\n", ["B-PER", "O"]),
        ("a.csv", 'tokens,tags\n"a , b","N , N"\n', ["N", ",", "N"]),
    ],
)
def test_spellings_and_places_of_tags(tmp_path, name, text, tags):
    (tmp_path / name).write_text(text)
    [(words, found)] = words_and_tags(tmp_path / name)
    assert (words[0], found) == ("a", tags)


def test_an_empty_word_and_an_unknown_name_for_outside_are_pointed_out(cases, tmp_path, capsys):
    assert summary_of("ner", cases / "empty_word.conll")["empty_words"] == 1
    (tmp_path / "a.conll").write_text("a PER\nb REST\nc REST\n")
    summary_of("ner", tmp_path / "a.conll")
    assert "the tag 'REST', and words are scored, not entities" in capsys.readouterr().err
