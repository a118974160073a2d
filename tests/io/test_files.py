import bz2
import gzip
import lzma
import os
import pickle
import random
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hf_bert_repro.errors import UserError
from hf_bert_repro.io import files
from hf_bert_repro.io.encoding import NoText
from hf_bert_repro.io.files import read_lines

FRENCH = ["The café's crème brûlée was superb", "It’s “fine”, at £5"]
TRADITIONAL = ["這家餐廳的服務很周到，菜色也很新鮮。", "等了一個小時還沒有上菜，非常失望。"]
SIMPLIFIED = ["这家餐厅的服务很周到，菜色也很新鲜。", "等了一个小时还没有上菜，非常失望。"]
COMPRESSORS = [gzip.compress, bz2.compress, lzma.compress]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.txt"


@pytest.mark.parametrize(
    ("encoding", "lines"),
    [
        *((name, FRENCH) for name in ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]),
        ("utf-16", TRADITIONAL),
        ("cp950", TRADITIONAL),
        ("cp950", [*TRADITIONAL, "很好～"]),
        ("big5hkscs", ["佢哋嘅服務好好，我哋下次再嚟食飯。"]),
        ("gbk", SIMPLIFIED),
        ("cp1251", ["Очень хороший ресторан, вкусная еда и приятные люди"]),
        ("cp932", ["このレストランはとても美味しいです。"]),
    ],
)
def test_encodings_are_detected(path, encoding, lines):
    path.write_bytes("\r\n".join(lines).encode(encoding))
    assert list(read_lines(path)) == lines


@pytest.mark.parametrize(
    ("name", "encoding", "word"),
    [
        ("turkish_cp1254.csv", "cp1254", "teşekkürler"),
        ("greek_cp1253.csv", "cp1253", "προϊόν"),
        ("cp1250_read_as_cp1252.csv", "cp1250", "időben"),
    ],
)
def test_code_pages_that_resemble_the_western_one(cases, name, encoding, word):
    lines = list(read_lines(cases / name))
    assert lines == (cases / name).read_text(encoding).splitlines()
    assert word in lines[1]


def test_accents_that_lie_far_apart_are_all_weighed(path):
    rows = ["A csomag időben megérkezett", "Kitűnő minőség ezért az árért", "A doboz gyűrött és piszkos volt"]
    lines = [line for row in ["café", *rows] for line in (row, *["1234567890"] * 2000)]
    path.write_bytes("\n".join(lines).encode("cp1250"))
    assert list(read_lines(path)) == lines


def test_a_code_page_is_found_however_late_it_shows_and_is_announced(path, capsys):
    lines = ["Plain words in a line."] * 30_000 + FRENCH
    path.write_bytes("\n".join(lines).encode("cp1252"))
    assert list(read_lines(path)) == list(read_lines(path)) == lines
    assert capsys.readouterr().err.count("reading it as cp1252") == 1


def test_a_byte_order_mark_inside_a_line_stays_because_offsets_count_it(path):
    path.write_bytes("\ufeff47°N\ufeff / 9°E\n\ufeffnext".encode())
    assert list(read_lines(path)) == ["47°N\ufeff / 9°E", "next"]


def test_a_folder_of_code_page_files_does_not_flood_the_terminal(tmp_path, capsys):
    for number in range(10):
        (tmp_path / f"{number}.txt").write_bytes(FRENCH[0].encode("cp1252"))
        assert list(read_lines(tmp_path / f"{number}.txt")) == FRENCH[:1]
    *named, last = capsys.readouterr().err.splitlines()
    assert (len(named), last.startswith("More files")) == (3, True)


def test_a_named_encoding_is_obeyed_and_checked(path):
    path.write_bytes("Ελλάδα".encode("cp1253"))
    assert list(read_lines(path, encoding="windows-1253")) == ["Ελλάδα"]
    for wrong in ["klingon", "base64", "utf-8"]:
        with pytest.raises(UserError, match="--encoding"):
            list(read_lines(path, encoding=wrong))


@pytest.mark.parametrize("damage", [b"\xff more", "這".encode()[:2]])
def test_damaged_utf8_is_named_by_line_and_not_taken_for_a_code_page(path, damage):
    path.write_bytes("\n".join([*TRADITIONAL, ""]).encode() + damage)
    with pytest.raises(UserError, match="line 3 is not valid utf-8"):
        list(read_lines(path))


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    lines=st.lists(st.text("ab é中😀\t\u2028\x0c", max_size=9), max_size=6),
    end=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]),
    block=st.integers(4, 17),
)
def test_lines_survive_any_block_boundary(tmp_path_factory, lines, end, encoding, block):
    path, lines = tmp_path_factory.getbasetemp() / "blocks.txt", ["x", *lines]
    path.write_bytes("".join(line + end for line in lines).encode(encoding))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(files, "_BLOCK", block)
        assert list(read_lines(path)) == lines


@pytest.mark.parametrize("compress", COMPRESSORS)
def test_compression_is_known_by_content_and_joined_files_are_read_whole(path, compress):
    path.write_bytes(compress("één\n".encode("utf-8-sig")) + compress("two\n".encode("utf-8-sig")))
    assert list(read_lines(path)) == ["één", "two"]


@pytest.mark.parametrize("compress", COMPRESSORS)
@pytest.mark.parametrize("spoil", [lambda data: data[:-20], lambda data: data[:40] + bytes(30) + data[70:]])
def test_a_damaged_archive_is_refused(path, compress, spoil):
    path.write_bytes(spoil(compress("\n".join(map(str, range(2000))).encode())))
    with pytest.raises(UserError, match=r"a\.txt is cut short or damaged"):
        list(read_lines(path))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"\xef\xbb\xbf \r\n\n", "is empty"),
        (random.Random(0).randbytes(3000), "binary"),
        (bytes(3000), "binary"),
        (bytes(byte for number in range(200) for byte in (number, 0)), "binary"),
        (b"%PDF-1.7\nobj", "PDF"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
    ids=range(7),
)
def test_files_without_text_are_refused(path, content, message):
    path.write_bytes(content)
    with pytest.raises(UserError, match=message):
        list(read_lines(path))


def test_zstd_is_read(path):
    import pyarrow

    path.write_bytes(pyarrow.compress("één\ntwo".encode(), "zstd", asbytes=True))
    assert list(read_lines(path)) == ["één", "two"]


def test_a_missing_file_and_a_folder_are_refused(path):
    with pytest.raises(UserError, match="There is no file"):
        list(read_lines(path))
    with pytest.raises(UserError, match="is a folder"):
        list(read_lines(path.parent))


def test_an_overlong_line_is_refused_before_its_end_is_read(path, monkeypatch):
    monkeypatch.setattr(files, "MAX_LINE", 300_000)
    path.write_bytes(gzip.compress(b"ok\n" + b"a" * 3_000_000)[:-10])
    with pytest.raises(UserError, match="line 2 is longer than the limit of 300,000"):
        list(read_lines(path))


def test_a_pipe_can_be_read(path):
    os.mkfifo(path)
    threading.Thread(target=path.write_bytes, args=[gzip.compress(b"one\ntwo")], daemon=True).start()
    assert list(read_lines(path)) == ["one", "two"]


def test_errors_can_cross_from_a_worker_process():
    assert str(pickle.loads(pickle.dumps(NoText("a", "is empty", "Fill it.")))) == "a is empty. Fill it."
