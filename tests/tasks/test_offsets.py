import html
import random
from functools import partial
from unicodedata import normalize

import pytest

from tests.support.tasks import rows_of, summary_of, write_csv

NAMES = ["Ada Moss", "Oslo", "Zoë Brandt", "Tarn Mills Group", "Lima"]
FILLER = ["the", "café", "went", "to", "🍰", "note\r\n", "and"]
# Each gives the offset that a tool would write for the place after this much text.
UNITS = {
    "characters": len,
    "utf-16": lambda before: len(before.encode("utf-16-le")) // 2,
    "bytes": lambda before: len(before.encode()),
    "crlf as one": lambda before: len(before.replace("\r\n", "\n")),
    "browser": lambda before: len(before.replace("\r\n", "\n").encode("utf-16-le")) // 2,
    "words": lambda before: len(before.split()),
}
CHINESE = [
    ("患者头痛，服用布洛芬。", ["头痛", "布洛芬"]),
    ("左膝肿胀，考虑滑膜炎。", ["左膝", "滑膜炎"]),
    ("咳嗽伴低热，诊断为肺炎", ["咳嗽", "低热", "肺炎"]),
]


def texts(seed):
    """Yield a text, and the text before each of its names with the name."""
    draw = random.Random(seed)
    for number in range(12):
        text, marked = f"{number} ", []
        for name in draw.sample(NAMES, 2):
            text += " ".join(draw.choices(FILLER, k=draw.randint(1, 5))) + " "
            marked.append((text, name))
            text += name + " "
        yield text + "again .", marked


def mentions(data):
    return [entity["text"] for row in rows_of("ner", data) for entity in row["entities"]]


@pytest.mark.parametrize(
    ("unit", "first", "inclusive"),
    [(unit, first, last) for unit in UNITS for first in (0, 1) for last in (0, 1) if unit != "words" or not first],
)
def test_each_way_of_counting_gives_the_same_entities(unit, first, inclusive, capsys):
    count, made = UNITS[unit], list(texts(len(unit)))
    rows = [
        {"text": text, "spans": [[count(a) + first, count(a + name) + first - inclusive, "X"] for a, name in marked]}
        for text, marked in made
    ]
    assert mentions(rows) == [name for _, marked in made for _, name in marked]
    assert ("Warning" in capsys.readouterr().err) == ((unit, first, inclusive) != ("characters", 0, 0))


@pytest.mark.parametrize("unit", UNITS)
def test_answers_that_recur_are_found_where_the_file_meant(unit):
    before = "🍰🍰🍰🍰 café\r\n\r\n\r\n\r\n" * 2 + "so 7 or "
    row = {"context": before + "7 or 7 or 7", "answer": "7", "answer_start": UNITS[unit](before)}
    rows = rows_of("squad", [row | {"question": f"Which {number}?"} for number in range(4)])
    assert [row["answers"][0]["answer_start"] for row in rows] == [len(before)] * 4


def chinese(shape, inclusive=1):
    return [
        {"text": text, "label": [shape(text.index(n), text.index(n) + len(n) - inclusive, n) for n in names]}
        for text, names in CHINESE
    ]


@pytest.mark.parametrize("key", ["text", "entity", "mention", "word", "value"])
def test_a_span_s_own_text_settles_its_ends(key):
    rows = chinese(lambda start, end, name: {"start_idx": start, "end_idx": end, "type": "X", key: name})
    assert mentions(rows) == [name for _, names in CHINESE for name in names]


def test_bare_inclusive_ends_in_chinese_are_named(capsys):
    assert len(mentions(chinese(lambda start, end, _: [start, end, "X"], inclusive=0))) == 7
    assert "Warning" not in capsys.readouterr().err
    mentions(chinese(lambda start, end, _: [start, end, "X"]))
    assert "have inclusive ends" in capsys.readouterr().err


def test_spans_that_stop_before_an_ending_are_no_shift(capsys):
    korean = [{"text": f"{name}는 {n} 왔다", "label": [[0, 2, "X"]]} for n in range(9) for name in ["철수"]]
    assert mentions(korean) == ["철수"] * 9
    german = [{"text": f"Oslos Hafen {n} und Lima.", "label": [[0, 4, "X"], [18, 22, "X"]]} for n in range(9)]
    assert mentions(german) == ["Oslo", "Lima"] * 9


def test_a_synonym_beside_a_span_does_not_move_it():
    span = {"start": 3, "end": 16, "entity": "city", "value": "New York"}
    assert mentions([{"text": "to New York City", "entities": [span]}]) == ["New York City"]


def test_words_with_no_text():
    words = ["Ada", "Moss", "left", "O'Hare", "."]
    gliner = {"tokenized_text": words, "ner": [[0, 1, "PER"], [3, 3, "LOC"]]}
    spert = {
        "tokens": words,
        "entities": [{"start": 0, "end": 2, "type": "PER"}, {"start": 3, "end": 4, "type": "LOC"}],
    }
    for row in (gliner, spert):
        [read] = rows_of("ner", [row])
        assert (read["tokens"], read["tags"]) == (words, ["B-PER", "I-PER", "O", "B-LOC", "O"])


def test_word_numbers_that_split_the_text_in_an_unknown_way_are_named(capsys):
    rows = [{"text": f"Adam Moss left Oslo, then Lima {n}.", "label": [[0, 2, "X"], [3, 4, "X"]]} for n in range(6)]
    mentions([*rows, {"text": "Moss left", "label": [{"span": [0, 1], "type": "X"}]}])
    assert "look as if their offsets count words" in capsys.readouterr().err


def test_a_row_for_each_span(tmp_path):
    text = "Ada left Oslo."
    rows = [["text", "start", "end", "label"], [text, 0, 3, "PER"], ["None.", "", "", ""], [text, 9, 13, "LOC"]]
    path = write_csv(tmp_path / "a.csv", rows)
    assert (mentions(path), summary_of("ner", path)["examples"]) == (["Ada", "Oslo"], 2)


def test_brat_with_windows_line_ends(tmp_path):
    made = list(texts(0))
    for number, (text, marked) in enumerate(made):
        (tmp_path / f"{number:02}.txt").write_bytes(text.encode())
        lines = [f"T{i}\tX {len(a)} {len(a + name)}\t{name}\n" for i, (a, name) in enumerate(marked)]
        (tmp_path / f"{number:02}.ann").write_text("".join(lines) + "R1\tKnows Arg1:T0 Arg2:T1\n", encoding="utf-8")
    assert mentions(tmp_path) == [name for _, marked in made for _, name in marked]


TRIPS = [("Jürgen Müller", "Köln"), ("Zoë Ångström", "Malmö"), ("Éloïse Faure", "São Paulo"), ("Tom Hill", "York")]


def trips(written, counted):
    """Return rows whose texts are in one form, with offsets from a function of the text before them."""
    rows = []
    for number, (name, city) in enumerate(TRIPS * 2):
        text = f"R&D{' <é가>' * number} sent {name} to {city} today."
        spans = [[counted(text[: text.index(n)]), counted(text[: text.index(n)] + n), "X"] for n in (name, city)]
        rows.append({"text": written(text), "entities": spans})
    return rows


@pytest.mark.parametrize(
    ("written", "counted", "told"),
    [
        (str, lambda before: len(before) - 1, "are 1 too low"),
        (str, lambda before: len(before) + 2, "are 2 too high"),
        (str, lambda before: len("Subject: " + before), "are 9 too high"),
        (html.escape, len, "HTML escape"),
        (str, lambda before: len(html.escape(before)), "HTML escape"),
        (partial(normalize, "NFD"), len, "NFC"),
        (str, lambda before: len(normalize("NFD", before)), "NFD"),
    ],
)
def test_offsets_into_another_form_of_the_text_are_corrected(capsys, written, counted, told):
    assert mentions(trips(written, counted)) == [written(name) for trip in TRIPS * 2 for name in trip]
    assert told in capsys.readouterr().err


def test_a_shift_of_no_known_kind_is_named(capsys):
    mentions(trips(str, lambda before: len(before) * 9 // 10))
    assert "look shifted" in capsys.readouterr().err


def test_any_key_that_holds_the_spans_texts_settles_their_ends():
    rows = chinese(lambda start, end, name: {"start": start, "end": end, "type": "X", "surface_form": name})
    assert mentions(rows) == [name for _, names in CHINESE for name in names]


def test_a_key_that_holds_other_words_of_the_text_moves_nothing(capsys):
    spans = [{"start": 0, "end": 3, "type": "X", "knows": "Bob"}, {"start": 8, "end": 11, "type": "X", "knows": "Ada"}]
    assert mentions([{"text": f"Ada met Bob {n}", "entities": spans} for n in range(6)]) == ["Ada", "Bob"] * 6
    assert "Warning" not in capsys.readouterr().err
