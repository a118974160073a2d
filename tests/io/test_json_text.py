import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hf_bert_repro.errors import UserError
from hf_bert_repro.io import json_text
from hf_bert_repro.io.files import read_json

TEXTS = st.text('a"\\\n[{}],é😀', max_size=20)
SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | TEXTS
RECORDS = st.lists(st.dictionaries(TEXTS, SCALARS | st.lists(SCALARS, max_size=3), max_size=3), max_size=4)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(records=RECORDS, array=st.booleans(), indent=st.sampled_from([None, 1]), block=st.integers(1, 30))
def test_streaming_gives_what_was_dumped(records, array, indent, block):
    text = json.dumps(records, indent=indent) if array else "\n".join(json.dumps(r, indent=indent) for r in records)
    blocks = (text[start : start + block] for start in range(0, len(text), block))
    assert [value for _, _, value in json_text.records(blocks, "a")] == records


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"a": 1}\n\n{"a": oops}\n{"a": 3}', "line 3 is not valid JSON"),
        ('{"a": 1}\n{"a": "cut', "line 2 .* cut short"),
        ('[{"a": 1},\n{"a": 2}', "cut short"),
        ('{"a":' * 101 + "1" + "}" * 101, "limit of 100 levels"),
        ("[" * 200_000, "limit of 100 levels"),
        ('{"a": ' + "9" * 5000 + "}", "number too long"),
    ],
    ids=range(6),
)
def test_bad_json_is_explained(text, message):
    with pytest.raises(UserError, match=message):
        list(json_text.records(iter([text]), "a"))


def test_an_endless_value_is_refused(monkeypatch):
    monkeypatch.setattr(json_text, "MAX_VALUE", 10_000)
    with pytest.raises(UserError, match="limit of 10,000 characters"):
        json_text.single_value(iter(lambda: '{"a": [' + "1," * 500 + '1], "b":', None), "a")


def test_half_an_emoji_is_replaced_and_reported(tmp_path, capsys):
    (tmp_path / "a.json").write_text(r'{"text": "whole \ud83d\ude00 half \ud83d"}')
    assert read_json(tmp_path / "a.json") == {"text": "whole 😀 half \ufffd"}
    assert "U+FFFD" in capsys.readouterr().err


def test_read_json_wants_one_value(tmp_path, cases):
    assert read_json(cases / "qa_offsets.json") == json.loads((cases / "qa_offsets.json").read_bytes())
    (tmp_path / "a.json").write_text("{}\n{}")
    with pytest.raises(UserError, match="line 2 goes on"):
        read_json(tmp_path / "a.json")
