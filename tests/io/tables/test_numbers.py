import pytest

from hf_bert_repro.errors import UserError
from hf_bert_repro.io.tables import open_table
from hf_bert_repro.io.tables.numbers import parse_number

SPELLINGS = {
    **{"3.5": 3.5, " 3,5 ": 3.5, "4.750": 4.75, "0,125": 0.125, "-,5": -0.5, "\u22122": -2, "1,5E-3": 0.0015},
    **{
        "1,234.5": 1234.5,
        "1.234,5": 1234.5,
        "1\xa0234,5": 1234.5,
        "1,234,567": 1234567,
        "４．５": 4.5,
        7: 7,
        1e-9: 1e-9,
    },
}


def test_spellings():
    assert {text: parse_number(text, "here") for text in SPELLINGS} == SPELLINGS


@pytest.mark.parametrize("value", ["", ".", "NaN", "inf", "1e999", "1_0", "1,2,3", "5%", None, True, [1], float("nan")])
def test_what_is_not_a_number_is_refused(value):
    with pytest.raises(UserError, match=r"^here: .* is not a number"):
        parse_number(value, "here")


@pytest.mark.parametrize(
    ("column", "numbers"), [("4,750 0,500", [4.75, 0.5]), ("4,750 0.5", [4750, 0.5]), ("4.750 0,5", [4750, 0.5])]
)
def test_the_column_settles_an_ambiguous_number(tmp_path, column, numbers):
    (tmp_path / "a.csv").write_text("text;score\n" + "".join(f"a;{cell}\n" for cell in column.split()))
    table = open_table(tmp_path / "a.csv")
    assert [table.number(row, "score") for row in table] == numbers


def test_an_ambiguous_number_is_never_guessed():
    with pytest.raises(UserError, match=r"could be 4\.75 or 4750"):
        parse_number("4,750", "here")
