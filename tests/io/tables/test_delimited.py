import csv

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hf_bert_repro.errors import UserError
from hf_bert_repro.io.tables import open_table

REVIEWS = [
    ["The café's crème brûlée was superb", "positive"],
    ["Waited an hour, then left", "negative"],
    ["NA", "negative"],
    ['She said "never again"', "negative"],
    ["Worth every cent", "positive"],
    ["null", "positive"],
]
GLUE = {
    "CoLA": {"train": 8551, "dev": 1043, "test": 1063},
    "SST-2": {"train": 67349, "dev": 872, "test": 1821},
    "MRPC": {"train": 3668, "dev": 408, "test": 1725},
    "STS-B": {"train": 5749, "dev": 1500, "test": 1379},
    "RTE": {"train": 2490, "dev": 277, "test": 3000},
    "WNLI": {"train": 635, "dev": 71, "test": 146},
    "QNLI": {"train": 1024, "dev": 5463, "test": 5463},
    "MNLI": {"train": 1536, "dev_matched": 1000, "dev_mismatched": 1000},
    "QQP": {"train": 1024, "dev": 1000, "test": 9},
}


def cells(table):
    return [list(row.values.values()) for row in table]


@pytest.fixture
def table_of(tmp_path):
    def make(text, name="a.csv"):
        (tmp_path / name).write_bytes(text.encode())
        return open_table(tmp_path / name)

    return make


@pytest.mark.parametrize("name", ["reviews.csv", "reviews_excel.csv", "reviews_utf16.txt"])
def test_the_same_rows_however_they_were_saved(cases, name):
    table = open_table(cases / name)
    assert [[row.values[table.find("text")], row.values[table.find("label")]] for row in table] == REVIEWS


def test_how_a_file_was_read_is_described(cases):
    table = open_table(cases / "reviews_excel.csv")
    assert next(iter(table)).where.endswith("reviews_excel.csv, line 4")
    assert len(list(table)) == len(list(table)) == 6
    assert table.describe() == {
        **{"format": "csv", "encoding": "cp1252", "separator": ";", "quoting": True, "header": True},
        "rows_skipped": {"title": 1, "empty": 1},
    }


def test_awkward_cases(cases):
    big5 = cases / "reviews_big5.csv"
    assert cells(open_table(big5)) == list(csv.reader(big5.read_text("big5").splitlines()))[1:]
    assert [row[1] for row in cells(open_table(cases / "labels_as_names.csv"))] == ["01", "1", "001", "None"]
    unlabelled = [where for where, label in open_table(cases / "missing_label.csv").cells("label") if not label]
    assert unlabelled == [f"{cases / 'missing_label.csv'}, line 3"]
    assert cells(open_table(cases / "bare_quotes.tsv"))[1:] == [
        ['"We will rebuild, she said.', "She promised to rebuild.", "1"],
        ["Prices rose.", 'A 12" pipe burst.', "0"],
    ]


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(
    rows=st.lists(st.tuples(st.text('ab ,;|\t"\né中', max_size=12), st.sampled_from(["yes", "no"])), max_size=5),
    separator=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    title=st.sampled_from([[], [["Shop reviews, 2024"]], [["Review", ""], []], [["By", "Ann"], ["On", "Monday"], []]]),
)
def test_whatever_a_csv_writer_saves_is_read_back(tmp_path_factory, rows, separator, quoting, encoding, title):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    with path.open("w", newline="", encoding=encoding) as file:
        csv.writer(file, delimiter=separator, quoting=quoting).writerows([*title, ["text", "label"], *rows])
    assert cells(open_table(path)) == list(map(list, rows))


@pytest.mark.parametrize(
    ("text", "columns", "rows"),
    [
        ("sep=;\nx;y\na,b;c\n", ["x", "y"], [["a,b", "c"]]),
        ('text, label\n"a, b", c\nd, "e"\n', ["text", "label"], [["a, b", "c"], ["d", "e"]]),
        (",,,\n,text,label,\n,a,b,\n", ["text", "label"], [["a", "b"]]),
        (",text\n0,a\n", ["1", "text"], [["0", "a"]]),
        ("text,label\na,b\n\ntext,label\nc,d", ["text", "label"], [["a", "b"], ["c", "d"]]),
        ("text,label\ntext,b\n", ["text", "label"], [["text", "b"]]),
        ("comment\nfine\ncomment\n", ["comment"], [["fine"], ["comment"]]),
        ("text,spam\nWin now,spam\n", ["text", "spam"], [["Win now", "spam"]]),
        ("0,1\na,1\nb,0\n", ["0", "1"], [["a", "1"], ["b", "0"]]),
        ("Survey\nWhat did you think of us?,stars\nok,3\n", ["What did you think of us?", "stars"], [["ok", "3"]]),
        ("good;3,5\nbad;1,5\n", ["1", "2"], [["good", "3,5"], ["bad", "1,5"]]),
        ("why,question\nhow,question\n", ["1", "2"], [["why", "question"], ["how", "question"]]),
        ("It was good.,yes\nbad,no\n", ["1", "2"], [["It was good.", "yes"], ["bad", "no"]]),
        ('text\n"a, b"\nc; d\n', ["text"], [["a, b"], ["c; d"]]),
        ('text\tlabel\n"Hi"\t1\n5" nail\t0\n', ["text", "label"], [['"Hi"', "1"], ['5" nail', "0"]]),
        ('text\tlabel\n"Open\t1\nshut"\t0\n', ["text", "label"], [['"Open', "1"], ['shut"', "0"]]),
    ],
)
def test_headers_separators_and_quotes(table_of, text, columns, rows):
    table = table_of(text)
    assert (table.columns, cells(table)) == (columns, rows)


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, None])
def test_quote_marks_in_tab_separated_prose(tmp_path, quoting):
    texts = ['" It is , " he said .', "Plain , as is .", 'The world \'s " best " .', '"All of it"', "C:\\new\\"]
    rows = [[text, "yes"] for text in texts]
    with (path := tmp_path / "a.tsv").open("w", newline="") as file:
        if quoting is None:
            file.writelines("\t".join(row) + "\n" for row in rows)
        else:
            csv.writer(file, delimiter="\t").writerows(rows)
    assert cells(open_table(path)) == rows


def test_commas_do_not_divide_a_lone_column_of_prose_and_nul_is_text(table_of):
    lines = ["It rained, so we stayed.", "We left; they did not.", "One, two, three.", "Fine\0."]
    assert cells(table_of("\n".join(lines), "a.tsv")) == [[line] for line in lines]


def test_a_first_row_that_may_be_data_is_not_taken_silently(table_of, capsys):
    table_of("text\nslow service\n")
    table_of("Quality\t#1 ID\t#2 ID\t#1 String\t#2 String\n1\t7\t8\tIt rained.\tRain fell.\n", "mrpc.tsv")
    assert not capsys.readouterr().err
    table_of("Great food\nslow service\n")
    assert "line 1 (Great food) is read as the header" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('text,label\n"two\nlines",a\none, two,b\n', "line 4 has 3 cells, but the table has 2"),
        ("text,label\na, b,x\nc, d,y\n", "line 2 has 3 cells"),
        ("text,label\na,b\ncut sho", "line 3 has 1 cell,"),
        ("text\none, two\nthree, four\n", "line 2 has 2 cells"),
        ('text,label\na,b\n"never closed,c\nd,e\n', "line 3 has a quoted cell"),
        ('text\tlabel\n"bare\t1\nshort\nok\t0\n', "line 3 has 1 cell"),
        ("text,text,label\na,b,c\n", "line 1 names two columns 'text'"),
        (",,\n,,\n", "only empty rows"),
    ],
)
def test_malformed_rows_are_named(table_of, text, message):
    with pytest.raises(UserError, match=message):
        list(table_of(text))


def test_a_title_and_a_row_of_totals_are_pointed_out(table_of, capsys):
    assert len(list(table_of("Scores\ntext,score\na,1\nTotal,1\n"))) == 2
    notices = capsys.readouterr().err
    assert "the header is line 2" in notices
    assert "line 4 looks like a row of totals" in notices


def test_a_long_article_fits_in_a_cell(table_of):
    assert cells(table_of('text,label\n"' + "word, " * 300_000 + '",a\n')) == [["word, " * 300_000, "a"]]


def test_columns_are_found_by_any_spelling_unless_two_fit(table_of):
    table = table_of("Sentence 1,Label,LABEL\na,b,c\n")
    assert (table.find("nothing", "sentence_1"), table.find("nothing")) == ("Sentence 1", None)
    with pytest.raises(UserError, match="'Label' and 'LABEL'"):
        table.find("label")


@pytest.mark.parametrize("task", GLUE)
def test_glue_files_read_to_their_official_counts_with_no_hints_or_notices(real_data, task, capsys):
    for split, count in GLUE[task].items():
        path = real_data / "glue" / task / f"{split}.tsv"
        lines = path.read_text("utf-8-sig").removesuffix("\n").split("\n")
        rows = cells(open_table(path))
        assert len(rows) == count
        quoting = csv.QUOTE_MINIMAL if task == "QQP" else csv.QUOTE_NONE  # only QQP's files quote their cells
        assert rows == list(csv.reader(lines[-count:], delimiter="\t", quoting=quoting))
    assert not capsys.readouterr().err


@pytest.mark.parametrize("separator", ["@", "|||", "_!_", "::"])
def test_an_unusual_separator_is_found_by_the_labels_beside_it(table_of, separator):
    rows = [["Up, up, it goes.", "good"], [f"Mail me{separator}home, please.", "bad"], ["Fine, then.", "good"]]
    for order in (rows, [row[::-1] for row in rows]):
        assert cells(table_of("\n".join(map(separator.join, order)), "a.txt")) == order


def test_symbols_inside_a_column_separate_nothing(table_of):
    rows = [["It was cold.", "FOOD#HEAT"], ["It was dear.", "FOOD#PRICE"], ["So dear.", "WINE#PRICE"]]
    assert cells(table_of("\n".join(map(",".join, rows)))) == rows


@pytest.mark.parametrize(
    "options",
    [
        {"quotechar": "'"},
        {"quotechar": "'", "quoting": csv.QUOTE_ALL},
        {"doublequote": False, "escapechar": "\\", "quoting": csv.QUOTE_ALL},
        {"doublequote": False, "escapechar": "\\", "quoting": csv.QUOTE_ALL, "quotechar": "'"},
    ],
)
def test_other_ways_of_quoting(tmp_path, options):
    rows = [['A "new" lid, it\'s said', "a"], ["C:\\new, or not", "b"], ["Plain", "a"]]
    with (path := tmp_path / "a.csv").open("w", newline="") as file:
        csv.writer(file, **options).writerows([["text", "label"], *rows])
    assert cells(open_table(path)) == rows


def test_a_backslash_that_escapes_nothing_is_text(table_of):
    assert cells(table_of('text,label\n"C:\\new \\"x\\" y",a\n')) == [['C:\\new "x" y', "a"]]
    assert cells(table_of('text,label\n"C:\\",a\n')) == [["C:\\", "a"]]


@pytest.mark.parametrize("options", [{"quotechar": "'"}, {"doublequote": False, "escapechar": "\\"}])
def test_quoting_that_first_shows_far_down_is_found(tmp_path, options):
    rows = [["Plain", "a"]] * 1500 + [['A "new" lid, at last', "b"]]
    with (path := tmp_path / "a.csv").open("w", newline="") as file:
        csv.writer(file, **options).writerows([["text", "label"], *rows])
    assert cells(open_table(path)) == rows


def test_single_quotes_around_one_text_are_part_of_it(table_of, capsys):
    rows = [["'Great'", "a"], ["Fine", "b"], ["Good", "a"]]
    assert cells(table_of("\n".join(map(",".join, [["text", "label"], *rows])))) == rows
    assert not capsys.readouterr().err


def test_a_cell_past_the_limit_is_not_blamed_on_its_quotes(table_of):
    table = table_of('text,label\n"' + "word\n" * 50 + '",a\n')
    limit = csv.field_size_limit(100)
    try:
        with pytest.raises(UserError, match="line 2 starts a cell longer than the limit of 100 characters"):
            list(table)
    finally:
        csv.field_size_limit(limit)
