"""One predictor serves several threads at once, and each gets what it would get alone."""

import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pandas
import pytest

from hf_bert_repro import Predictor, export
from tests.support.tasks import reviews


@pytest.fixture
def frequent_switches():
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(usual)


@pytest.mark.parametrize("form", ["checkpoint", "export"])
def test_calls_frames_and_files_at_once_equal_those_made_alone(trained, tmp_path, capsys, frequent_switches, form):
    folder = trained("classify").folder
    if form == "export":
        pytest.importorskip("onnxruntime")
        export(folder, output=(folder := tmp_path / "export"))
    predictor, texts = Predictor(folder, batch_size=4), [row["text"] for row in reviews(24)]

    def written(name):
        predictor.write(tmp_path / name, texts)
        return (tmp_path / name).read_text()

    calls = [
        lambda name: list(predictor([*texts, "😡😡😡"])),
        lambda name: predictor.frame(pandas.Series(texts, name="text")).to_dict(),
        lambda name: written(f"{name}.csv"),
        lambda name: written(f"{name}.jsonl"),
    ]
    alone, start, rounds = [call("alone") for call in calls], Barrier(len(calls)), 4
    capsys.readouterr()

    def repeat(call):
        start.wait()
        return [call(number) for number in range(rounds)]

    with ThreadPoolExecutor(len(calls)) as pool:
        assert list(pool.map(repeat, calls)) == [[result] * rounds for result in alone]
    assert capsys.readouterr().err.count("cannot read 1 of the texts") == rounds
