"""sentence-transformers, PEFT, torch.export and ONNX, with stock BERT as the oracle."""

import numpy as np
import pytest
import torch
import transformers

import hf_bert_repro
from tests.support.models import make_model_folder

ONNX_HEADS = ["BertForPreTraining", "BertModel", "BertForSequenceClassification", "BertForQuestionAnswering"]
HEADS = [*ONNX_HEADS, "BertForMaskedLM", "BertForNextSentencePrediction", "BertForTokenClassification"]


def both(tmp_path, name, **config):
    folder = make_model_folder(tmp_path / "model", getattr(hf_bert_repro, name), initializer_range=0.2, **config)
    return [getattr(library, name).from_pretrained(folder) for library in (hf_bert_repro, transformers)]


def batch(*lengths):
    generator = torch.Generator().manual_seed(sum(lengths))
    mask = (torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]).long()
    ids = torch.randint(5, 90, mask.shape, generator=generator) * mask
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": (ids % 2) * mask}


def assert_equal_at_real_tokens(outputs, stock, inputs):
    real = inputs["attention_mask"].bool()
    with torch.no_grad():
        expected = stock(**inputs)
    for found, (name, wanted) in zip(outputs, expected.items(), strict=True):
        found = torch.as_tensor(found)
        if name in ("pooler_output", "seq_relationship_logits") or (name == "logits" and wanted.dim() == 2):
            torch.testing.assert_close(found, wanted, atol=1e-4, rtol=1e-4)
        else:
            torch.testing.assert_close(found[real], wanted[real], atol=1e-4, rtol=1e-4)


def free_shapes(inputs):
    return dict.fromkeys(inputs, (torch.export.Dim("batch"), torch.export.Dim("length", max=512)))


@pytest.mark.parametrize("remote", [False, True])
def test_sentence_transformers_gives_the_mean_of_stocks_token_vectors(tmp_path, remote):
    from sentence_transformers import SentenceTransformer

    folder = make_model_folder(tmp_path / "model")
    texts = ["a much longer text than the other", "short"]
    encoder = SentenceTransformer(str(folder), trust_remote_code=remote, device="cpu", local_files_only=True)
    assert type(encoder[0].auto_model).__module__.startswith("transformers_modules.") == remote
    tokenizer, stock = (
        transformers.AutoTokenizer.from_pretrained(folder),
        transformers.BertModel.from_pretrained(folder),
    )
    expected = [stock(**tokenizer(text, return_tensors="pt"))[0][0].mean(0).detach() for text in texts]
    np.testing.assert_allclose(encoder.encode(texts), torch.stack(expected), atol=1e-5)


@pytest.mark.parametrize("targets", [None, "all-linear"])
def test_lora_trains_only_its_adapters_and_stock_reads_them(tmp_path, targets):
    from peft import LoraConfig, PeftModel, get_peft_model

    ours, stock = both(tmp_path, "BertForSequenceClassification")
    frozen = {name: weight.clone() for name, weight in ours.bert.state_dict().items()}
    torch.manual_seed(0)
    model = get_peft_model(ours, LoraConfig(task_type="SEQ_CLS", r=4, target_modules=targets))
    inputs, labels = batch(20, 5, 9, 3), torch.tensor([0, 1, 1, 0])
    before = model.eval()(**inputs, labels=labels).loss
    optimizer = torch.optim.Adam([weight for weight in model.parameters() if weight.requires_grad], lr=0.01)
    for _ in range(20):
        model.train()(**inputs, labels=labels).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    trained = model.eval()(**inputs, labels=labels)
    assert trained.loss < before / 2
    # The second factor starts at zero, and stays there if the model reads a layer's weight past its adapter.
    assert {bool(weight.any()) for name, weight in model.named_parameters() if "lora_B" in name} == {True}

    model.save_pretrained(tmp_path / "adapter")
    torch.testing.assert_close(PeftModel.from_pretrained(stock, tmp_path / "adapter")(**inputs).logits, trained.logits)
    torch.testing.assert_close(model.unload().bert.state_dict(), frozen, atol=0, rtol=0)


@pytest.mark.parametrize("name", [HEADS[0], *(pytest.param(name, marks=pytest.mark.slow) for name in HEADS[1:])])
def test_torch_export_holds_at_other_shapes(tmp_path, name):
    ours, stock = both(tmp_path, name)
    example = batch(6, 3)
    exported = torch.export.export(ours, (), example, dynamic_shapes=free_shapes(example)).module()
    for inputs in (batch(40, 2, 17, 40, 9), batch(4), batch(512, 512)):
        assert_equal_at_real_tokens(exported(**inputs).values(), stock, inputs)


@pytest.mark.slow
@pytest.mark.parametrize("name", ONNX_HEADS)
def test_onnx_holds_at_other_shapes(tmp_path, name):
    from onnxruntime import InferenceSession

    ours, stock = both(tmp_path, name)
    example = batch(6, 3)
    torch.onnx.export(ours, (), tmp_path / "bert.onnx", kwargs=example, dynamic_shapes=free_shapes(example))
    session = InferenceSession(tmp_path / "bert.onnx")
    for inputs in (batch(40, 2, 17, 40, 9), batch(4), batch(512, 512)):
        outputs = session.run(None, {key: values.numpy() for key, values in inputs.items()})
        assert_equal_at_real_tokens(outputs, stock, inputs)
