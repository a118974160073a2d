import json
import re
import shutil
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import torch
from transformers import AutoModel, AutoModelForPreTraining, AutoTokenizer

from hf_bert_repro import UserError, convert
from hf_bert_repro.checkpoint import tensorflow_import

GOOGLE = Path(__file__).parent / "google_checkpoint"
needs_tensorflow = pytest.mark.skipif(find_spec("tensorflow") is None, reason="install the tensorflow extra")


@pytest.fixture
def checkpoint(tmp_path):
    return shutil.copytree(GOOGLE, tmp_path / "google")


@pytest.fixture
def variables(monkeypatch):
    """Stands in for TensorFlow's reader with the weights that TensorFlow saved beside the checkpoint."""
    values = dict(np.load(GOOGLE / "variables.npz"))
    monkeypatch.setattr(tensorflow_import, "read_variables", lambda prefix: values)
    return values


def drop(variables, prefix):
    for name in [name for name in variables if name.startswith(prefix)]:
        del variables[name]


def assert_computes_what_tensorflow_did(folder):
    expected = np.load(GOOGLE / "expected.npz")
    inputs = AutoTokenizer.from_pretrained(folder)("The cats [MASK]", "the dog ran", return_tensors="pt")
    assert inputs["input_ids"].tolist() == expected["input_ids"].tolist()
    model, report = AutoModelForPreTraining.from_pretrained(folder, output_loading_info=True)
    assert not report["missing_keys"]
    assert not report["unexpected_keys"]
    with torch.no_grad():
        output = model(**inputs, output_hidden_states=True)
    np.testing.assert_allclose(output.hidden_states[-1][0], expected["hidden"], atol=1e-5)
    np.testing.assert_allclose(output.prediction_logits[0], expected["mlm"], atol=1e-5)
    np.testing.assert_allclose(output.seq_relationship_logits, expected["nsp"], atol=1e-5)


@needs_tensorflow
def test_tensorflows_own_checkpoint_with_its_optimiser_slots(cli, tmp_path):
    assert cli("convert", GOOGLE, "--output", tmp_path / "out")[0] == 0
    assert_computes_what_tensorflow_did(tmp_path / "out")


@needs_tensorflow
@pytest.mark.parametrize("part", ["index", "data-00000-of-00001"])
def test_a_cut_off_download_is_reported(checkpoint, tmp_path, part):
    path = checkpoint / f"bert_model.ckpt.{part}"
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(UserError, match="TensorFlow could not read"):
        convert(checkpoint, output=tmp_path / "out")


@pytest.mark.parametrize(
    "name", ["", "bert_model.ckpt", "bert_model.ckpt.index", "bert_model.ckpt.data-00000-of-00001"]
)
def test_outputs_equal_tensorflows(cli, variables, tmp_path, name):
    code, out, _ = cli("convert", GOOGLE / name, "--output", tmp_path / "out")
    assert code == 0
    assert json.loads(out)["parameters"] == sum(values.size for values in variables.values())
    assert_computes_what_tensorflow_did(tmp_path / "out")


def test_only_optimiser_state_is_skipped(variables):
    state = [f"{name}/{slot}" for name in variables for slot in ("adam_m", "adam_v")] + ["global_step"]
    assert [name for name in [*variables, *state] if re.search(tensorflow_import.OPTIMISER_STATE, name)] == state


@pytest.mark.parametrize(
    ("scope", "outputs", "architecture", "head"),
    [
        ("cls/squad/", 2, "BertForQuestionAnswering", "qa_outputs"),
        ("", 3, "BertForSequenceClassification", "classifier"),
    ],
)
def test_fine_tuned_heads(variables, tmp_path, scope, outputs, architecture, head):
    import transformers

    drop(variables, "cls/")
    weights = np.arange(outputs * 8, dtype=np.float32).reshape(outputs, 8)
    variables.update({f"{scope}output_weights": weights, f"{scope}output_bias": np.ones(outputs, np.float32)})
    assert convert(GOOGLE, output=tmp_path)["architecture"] == architecture
    model = getattr(transformers, architecture).from_pretrained(tmp_path)
    assert getattr(model, head).weight.tolist() == weights.tolist()


@pytest.mark.parametrize(("absent", "architecture"), [("cls/", "BertModel"), ("cls/seq_", "BertForMaskedLM")])
def test_a_head_that_is_absent_is_not_invented(variables, tmp_path, absent, architecture):
    drop(variables, absent)
    assert convert(GOOGLE, output=tmp_path)["architecture"] == architecture
    expected = np.load(GOOGLE / "expected.npz")
    inputs = {name: torch.tensor(expected[name]) for name in ("input_ids", "token_type_ids")}
    np.testing.assert_allclose(
        AutoModel.from_pretrained(tmp_path)(**inputs)[0][0].detach(), expected["hidden"], atol=1e-5
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda values: values.update({"crf/transitions": np.ones(2)}), "unknown variable crf/transitions"),
        (lambda values: drop(values, "bert/encoder/layer_1/output/dense/b"), "no variable for .*1.output.dense.bias"),
        (lambda values: drop(values, "cls/predictions/output_bias"), "no variable for cls.predictions.bias"),
        (
            lambda values: values.update({"bert/pooler/dense/bias": np.ones(1)}),
            r"pooler/dense/bias has the shape \[1\]",
        ),
    ],
)
def test_unknown_missing_and_misshapen_weights_are_refused(variables, tmp_path, change, message):
    change(variables)
    with pytest.raises(UserError, match=message):
        convert(GOOGLE, output=tmp_path / "out")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("vocab.txt", None, "has no vocab.txt"),
        ("vocab.txt", b"a\nb\n", "lacks [PAD]"),
        ("vocab.txt", (GOOGLE / "vocab.txt").read_bytes() + b"more\n", "14 lines"),
        ("vocab.txt", b"\xff\xfe[\0", "not UTF-8"),
        ("bert_config.json", None, "has no bert_config.json"),
        ("bert_config.json", b"{", "bert_config.json cannot be read"),
        ("bert_config.json", b'{"hidden_size": "wide"}', "does not describe a BERT"),
        ("bert_model.ckpt.index", None, "holds no TensorFlow checkpoint"),
        ("model.ckpt-9.index", b"", "several checkpoints"),
    ],
)
def test_a_bad_folder_is_named(cli, variables, checkpoint, tmp_path, name, content, message):
    (checkpoint / name).unlink() if content is None else (checkpoint / name).write_bytes(content)
    code, _, err = cli("convert", checkpoint, "--output", tmp_path / "out")
    assert code == 2
    assert message in err


@pytest.mark.parametrize(("asked", "ids"), [(None, [3, 8, 4]), (False, [3, 2, 4])])
def test_case_follows_the_vocabulary_and_line_separators_keep_ids(variables, checkpoint, tmp_path, asked, ids):
    text = (GOOGLE / "vocab.txt").read_text().replace("cat", "Cat").replace("[unused0]", "\u2028")
    (checkpoint / "vocab.txt").write_text(text, encoding="utf-8-sig", newline="\r\n")
    convert(checkpoint, output=tmp_path / "out", cased=asked)
    assert AutoTokenizer.from_pretrained(tmp_path / "out")("Cat")["input_ids"] == ids


def test_other_work_a_mistyped_path_and_a_missing_extra(checkpoint, tmp_path, monkeypatch):
    with pytest.raises(UserError, match="holds other work"):
        convert(checkpoint, output=checkpoint)
    with pytest.raises(UserError, match="There is no folder or checkpoint"):
        convert(tmp_path / "typo", output=tmp_path / "out")
    monkeypatch.setattr(tensorflow_import, "find_spec", lambda name: None)
    with pytest.raises(UserError, match="`tensorflow` extra"):
        convert(checkpoint, output=tmp_path / "out")
