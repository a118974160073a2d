import csv
import io
import json
import pickle
import random
import textwrap
import tracemalloc
from itertools import chain

import pytest

from hf_bert_repro.corpus.documents import find_sources
from hf_bert_repro.errors import UserError
from hf_bert_repro.recipe.corpus import CorpusSettings
from tests.support.files import documents_of


def make_articles(chinese):
    """40 articles of 4 paragraphs of 3 sentences. Each article has words of its own, as real ones do."""
    rng = random.Random(0)
    letters = [chr(code) for code in range(0x4E00, 0x5000)] if chinese else "abcdefghiklmnoprstu"

    def sentence(words):
        chosen = rng.choices(words, k=rng.randint(4, 14))
        return "".join(chosen) + "。" if chinese else " ".join(chosen).capitalize() + "."

    vocabularies = (["".join(rng.choices(letters, k=2 if chinese else 6)) for _ in range(30)] for _ in range(40))
    return [[[sentence(words) for _ in range(3)] for _ in range(4)] for words in vocabularies]


def as_csv(texts):
    csv.writer(out := io.StringIO()).writerows([["n", "story"], *enumerate(texts)])
    return out.getvalue()


def as_json_lines(texts, **more):
    return "".join(json.dumps({"text": text, **more}) + "\n" for text in texts)


# form: (layout, file name, whether articles stay apart, text from articles as lists of paragraphs)
FORMS = {
    "paragraphs": ("paragraph-lines", "a.txt", True, lambda A: "\n\n".join(map("\n".join, A))),
    "articles": ("article-lines", "a.txt", True, lambda A: "\n".join(map(" ".join, A))),
    "spaced articles": ("article-lines", "a.txt", True, lambda A: "\n\n".join(map(" ".join, A))),
    "book": ("file", "a.txt", False, lambda A: "\n\n".join(chain(*A))),
    "dense book": ("file", "a.txt", False, lambda A: "\n".join(chain(*A))),
    "wrapped": ("wrapped", "a.txt", False, lambda A: "\n\n".join(textwrap.fill(p, 30) for p in chain(*A))),
    "wiki": (
        *("wikiextractor", "wiki_00", True),
        lambda A: "".join('<doc id="1" title="T">\n' + "\n\n".join(a) + "\n</dl>\n</doc>\n" for a in A),
    ),
    "wiki json": ("wikiextractor", "wiki_00", True, lambda A: as_json_lines(map("\n".join, A), id=1, url="", title="")),
    "json lines": ("table", "a.jsonl", True, lambda A: as_json_lines(map("\n\n".join, A))),
    "json lists": ("table", "a.jsonl", True, as_json_lines),
    "json wrapped": ("wrapped", "a.jsonl", True, lambda A: as_json_lines(textwrap.fill(" ".join(a), 30) for a in A)),
    "csv": ("table", "a.csv", True, lambda A: as_csv(map("\n".join, A))),
    "excel text": ("table", "a.txt", True, lambda A: "n\tText\n" + "".join(f"1\t{' '.join(a)}\n" for a in A)),
}
SPLITTABLE = {
    "paragraphs",
    "articles",
    "spaced articles",
    "wiki",
    "wiki json",
    "json lines",
    "json lists",
    "json wrapped",
}


@pytest.mark.parametrize("chinese", [False, True])
@pytest.mark.parametrize("form", FORMS)
def test_each_form_is_detected_and_gives_the_same_sentences_whole_or_in_shards(source_of, form, chinese):
    layout, name, apart, write = FORMS[form]
    articles = make_articles(chinese)
    text = write([[("" if chinese else " ").join(paragraph) for paragraph in article] for article in articles])
    expected = [list(chain(*article)) for article in articles]
    expected = expected if apart else [list(chain(*expected))]

    source = source_of(text.replace("\n", "\r\n") if chinese and form != "csv" else text, name)
    assert source.layout == layout
    assert documents_of(source) == expected
    shards = pickle.loads(pickle.dumps(source.split(3000)))
    assert (len(shards) > 3) == (form in SPLITTABLE)
    assert documents_of(*shards) == expected
    assert sum(shard.size for shard in shards) == source.size


@pytest.mark.parametrize("ending", [".", ""])
def test_sentence_lines_are_kept_as_they_are(source_of, ending):
    expected = [[sentence[:-1] + ending for sentence in chain(*article)] for article in make_articles(False)]
    source = source_of("\n \n\n".join(map("\n".join, expected)))
    assert source.layout == "sentence-lines"
    assert documents_of(source) == documents_of(*source.split(500)) == expected


def test_one_sentence_documents_stay_apart(cases):
    sources = find_sources([cases / "one_sentence_documents.txt"], CorpusSettings())
    assert documents_of(*sources) == [["The tide came in."], ["The boats rose."], ["The gulls left."]]


def test_wikitext(source_of):
    article = " \n = Crab = \n \n It is 1 @.@ 5 cm . A well @-@ known one . \n = x = \n \n = = Diet = = \n \n Kelp . \n"
    source = source_of(article * 30)
    expected = [["Crab", "It is 1.5 cm .", "A well-known one .", "= x =", "Diet", "Kelp ."]] * 30
    assert (source.layout, len(source.split(500)) > 3) == ("wikitext", True)
    assert documents_of(source) == documents_of(*source.split(500)) == expected
    assert documents_of(source_of(as_json_lines((article * 30).splitlines(True)), "rows.jsonl")) == expected


def test_wikiextractor_counts_empty_articles_and_notices_a_cut(source_of):
    text = '<doc id="1" title="A">\n</doc>\n<doc id="2" title="B">\nAT&amp;T grew.\n'
    assert documents_of(source_of(text + "</doc>\n")) == [[], ["AT&T grew."]]
    with pytest.raises(UserError, match=r'cut short: <doc id="2"'):
        documents_of(source_of(text))


@pytest.mark.parametrize(
    ("layout", "expected"),
    [
        ("sentence-lines", [["It rains. We", "stay."], ["Go."]]),
        ("paragraph-lines", [["It rains.", "We", "stay."], ["Go."]]),
        ("article-lines", [["It rains.", "We"], ["stay."], ["Go."]]),
        ("wrapped", [["It rains.", "We stay.", "Go."]]),
        ("file", [["It rains.", "We", "stay.", "Go."]]),
    ],
)
def test_the_layout_can_be_overridden(source_of, layout, expected):
    assert documents_of(source_of("It rains. We\nstay.\n\nGo.\n", layout=layout)) == expected


def test_the_text_column(source_of):
    text = "pros,cons\nIt is very cheap.,It is very loud.\n,It is far away.\n"
    assert documents_of(source_of(text, "a.csv", text_column="PROS")) == [["It is very cheap."], []]
    with pytest.raises(UserError, match=r"several columns \(pros, cons\).*--text-column"):
        source_of(text, "a.csv")
    with pytest.raises(UserError, match=r"no column 'body'\. Its columns are: pros, cons"):
        source_of(text, "a.csv", text_column="body")
    with pytest.raises(UserError, match="line 1: the column 'text' does not hold text"):
        source_of('{"text": {"en": "Hello"}}\n', "a.jsonl")


def test_a_shard_names_the_line_of_the_whole_file(source_of):
    source = source_of(as_json_lines(["Fine."] * 2000) + '{"text": oops}\n', "a.jsonl")
    with pytest.raises(UserError, match="line 2001 is not valid JSON"):
        documents_of(source.split(5000)[-1])


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig"])
def test_shards_keep_the_files_encoding(source_of, encoding):
    lines = ["Plain words fill this line of the file."] * 15_000 + ["The café's crème brûlée was superb."]
    source = source_of("\n".join(lines), saved_as=encoding, layout="article-lines")
    assert documents_of(*source.split(100_000)) == [[line] for line in lines]


@pytest.mark.parametrize("form", ["file", "wrapped", "array"])
def test_memory_does_not_grow_with_the_file(source_of, form):
    line = "The tide came in over the long flat sands and the boats rose with it one by one " * 12

    def peak(lines):
        if form == "array":
            source = source_of(json.dumps([{"text": line}] * lines), "a.json")
        else:
            source = source_of((line + "\n") * lines, layout=form)
        tracemalloc.start()
        words = sum(sentence.count("tide") for document in source.documents() for sentence in document)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert words == 12 * lines
        return most

    assert peak(6000) < 1.3 * peak(1500)


@pytest.mark.parametrize(
    ("folder", "layout", "count"),
    [
        ("enwiki", "wikiextractor", 1664),
        ("enwiki-json", "wikiextractor", 424),
        ("wikitext-2-raw", "wikitext", 60),
        ("zh-hant", "paragraph-lines", 506),
    ],
)
def test_real_corpora_read_to_their_counts(real_data, folder, layout, count):
    sources = find_sources([real_data / "corpus" / folder], CorpusSettings())
    documents = documents_of(*sources)
    assert ({source.layout for source in sources}, len(documents)) == ({layout}, count)
    assert documents_of(*(shard for source in sources for shard in source.split(200_000))) == documents
    assert sum(len(sentence.encode()) for sentence in chain(*documents)) > 0.85 * sum(s.size for s in sources)


def test_real_chinese_loses_no_character(real_data):
    path = real_data / "corpus/zh-hant/drcd_contexts.txt"
    documents = documents_of(*find_sources([path], CorpusSettings()))
    expected = ["".join(text.split()) for text in path.read_text("utf-8").split("\n\n")]
    assert ["".join("".join(document).split()) for document in documents] == expected
