"""Class lists as people write them, and the messages for those that cannot be used."""

import json

import pandas
import pytest
from openpyxl import Workbook

from hf_bert_repro.errors import UserError
from hf_bert_repro.labelling.class_file import read_classes
from hf_bert_repro.labelling.classes import Classes

DESCRIBED = {
    "billing": "Invoices, refunds and charges",
    "login": "Passwords and locked accounts",
    "bug": "It does not work",
}
NAMES = tuple(DESCRIBED)


def lines(form):
    return "".join(form.format(name, said) + "\n" for name, said in DESCRIBED.items())


def written(tmp_path, name, text, encoding="utf-8"):
    (path := tmp_path / name).write_bytes(text.encode(encoding))
    return path


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", lines("{}")),
        ("a.txt", "\ufeff billing \r\n\r\nlogin\r\nbug"),
        ("a.md", "Our classes:\n" + lines("- {}")),
        ("a.txt", "label\n" + lines("{}")),
        ("a.csv", lines("{}")),
        ("a.csv", "Class name\n" + lines("{}")),
        ("a.csv", "id,name\n0,billing\n1,login\n2,bug\n"),
        ("a.json", json.dumps(NAMES)),
    ],
)
def test_names_alone(tmp_path, name, text):
    classes = read_classes(written(tmp_path, name, text))
    assert (classes.names, classes.descriptions) == (NAMES, ("", "", ""))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", lines("{}: {}")),
        ("a.txt", lines("{}\t{}")),
        ("a.txt", "name,description\n" + lines('{},"{}"')),
        ("a.csv", lines('{},"{}"')),
        ("a.csv", "Description;Category\n" + lines("{1};{0}")),
        ("a.csv", "Klasse;Beschreibung\n" + lines("{};{}")),
        ("a.csv", "Our classes,\nname,description\n" + lines('{},"{}"')),
        ("a.json", json.dumps(DESCRIBED)),
        ("a.json", json.dumps([{"name": name, "description": said} for name, said in DESCRIBED.items()])),
        ("a.jsonl", lines('{{"label": "{}", "description": "{}"}}')),
    ],
)
def test_names_with_descriptions(tmp_path, name, text):
    classes = read_classes(written(tmp_path, name, text))
    assert list(zip(classes.names, classes.descriptions, strict=True)) == list(DESCRIBED.items())


def test_a_workbook_with_no_header_keeps_its_first_class(tmp_path):
    book = Workbook()
    for row in [("other",), *DESCRIBED.items()]:
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    assert read_classes(tmp_path / "a.xlsx").names == ("other", *NAMES)


def test_python_values():
    frame = pandas.DataFrame({"name": NAMES, "description": list(DESCRIBED.values())})
    assert read_classes(list(NAMES)).names == read_classes(frame["name"].unique()).names == NAMES
    assert read_classes(DESCRIBED).descriptions == read_classes(frame).descriptions == tuple(DESCRIBED.values())


def test_chinese_names_and_names_of_two_levels(tmp_path, capsys):
    names = ("帳單問題", "登入失敗", "退貨與退款", "好")
    assert read_classes(written(tmp_path, "a.txt", "\n".join(names), "big5"), "big5").names == names
    names = ("Billing: refunds and credit notes", "Billing: invoices and receipts", "Account: login and passwords")
    assert read_classes(written(tmp_path, "b.txt", "\n".join(names))).names == names
    assert "Warning" not in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.txt", "", "is empty"),
        ("a.txt", "\n \n", "names no classes"),
        ("a.csv", "name,description\n", "is empty"),
        ("a.txt", "billing, login, bug\n", "only one class"),
        ("a.txt", "card fee\nlogin\nCard_Fee\n", "repeats the class 'card fee', the second time as 'Card_Fee'"),
        ("a.txt", "0\n1\n2\n", "mean nothing"),
        ("a.txt", "L7\nLABEL_3\nbilling\n", "mean nothing"),
        ("a.txt", "类别1\n类别2\n", "mean nothing"),
        ("a.csv", "name,description\nbilling,Invoices\n,Passwords\n", "row with no name"),
    ],
)
def test_a_file_that_cannot_be_used_names_the_cause(tmp_path, name, text, cause):
    with pytest.raises(UserError, match=cause):
        read_classes(written(tmp_path, name, text))


def test_a_few_odd_names_get_a_warning_and_described_codes_none(capsys):
    assert read_classes({"L1": "Invoices", "card_fee": "Charges"}).texts() == ["Invoices", "card fee: Charges"]
    assert "Warning" not in capsys.readouterr().err
    assert read_classes(["Sci/Tech", "cardArrival", "L7"]).texts() == ["Sci Tech", "card Arrival", "L7"]
    assert "Warning: These names in `classes` may mean nothing" in capsys.readouterr().err
    assert Classes.of_labels(["0", "1"]).texts() == []


def test_labels_keep_their_spelling_and_must_be_classes(capsys):
    classes = read_classes(NAMES)
    assert classes.checked_against({"Billing": 2, "bug": 1}, "a.csv").names == ("Billing", "login", "bug")
    labels = {"biling": 2, "bug": 1, "login": 1}
    with pytest.raises(UserError, match=r"'biling' \(2 rows; the nearest class is 'billing'\)"):
        classes.checked_against(labels, "a.csv")
    assert classes.checked_against(labels, "a.csv", may_grow=True).names == (*NAMES, "biling")
    assert "taken for new classes" in capsys.readouterr().err
    with pytest.raises(UserError, match="not among the classes"):
        classes.checked_against({"0": 5, "1": 5}, "a.csv", may_grow=True)
