"""In int8, a text's prediction does not depend on the other texts."""

import json
import random

import pytest

import hf_bert_repro
from hf_bert_repro import Predictor, export
from hf_bert_repro.checkpoint.export.session import Session
from tests.support import tasks
from tests.support.models import make_model_folder
from tests.support.records import assert_holds

_CHANCE = random.Random(0)
TEXTS = [" ".join(_CHANCE.choices(tasks.WORDS, k=_CHANCE.randint(1, 70))) for _ in range(120)]


def exported(folder, architecture):
    sizes = {"num_hidden_layers": 3, "hidden_size": 64, "max_position_embeddings": 60, "initializer_range": 0.2}
    source = make_model_folder(folder / "source", getattr(hf_bert_repro, architecture), words=tasks.WORDS, **sizes)
    export(source, output=folder / "int8", int8=True)
    return folder / "int8"


@pytest.mark.parametrize("architecture", ["BertForSequenceClassification", "BertForTokenClassification"])
def test_a_text_gets_the_same_alone_and_in_any_order(tmp_path, architecture):
    predictor = Predictor(exported(tmp_path, architecture))
    alone = [next(predictor(text)) for text in TEXTS]
    assert len({json.dumps(each) for each in alone}) > 100
    assert_holds(list(predictor(TEXTS)), alone, 1e-5)
    assert_holds(list(predictor(TEXTS[::-3])), alone[::-3], 1e-5)


def test_an_int8_export_of_version_1_runs_a_text_at_a_time(tmp_path, monkeypatch, capsys):
    folder = exported(tmp_path, "BertForSequenceClassification")
    expected = list(Predictor(folder)(TEXTS[:9]))
    (folder / "onnx/model_quantized.onnx").rename(folder / "model.onnx")
    (folder / "export.json").write_text((folder / "export.json").read_text().replace('"version": 2', '"version": 1'))
    sizes, run = set(), Session.__call__
    monkeypatch.setattr(Session, "__call__", lambda self, batch: sizes.add(len(batch["input_ids"])) or run(self, batch))
    assert_holds(list(Predictor(folder)(TEXTS[:9])), expected, 0.02)
    assert sizes == {1}
    assert "Export the model again" in capsys.readouterr().err
