import platform
import socket

import numpy as np
import pytest
import torch

from hf_bert_repro.devices import runtime as runtime_module
from hf_bert_repro.devices.launch import check_address
from hf_bert_repro.devices.memory import forbid_spilling
from hf_bert_repro.devices.runtime import Runtime
from hf_bert_repro.errors import UserError
from hf_bert_repro.model import BertForSequenceClassification
from hf_bert_repro.training.batches import Batches, BatchRequest
from hf_bert_repro.training.plan import Stage
from tests.support.training import Rows, TwoTerms, as_first_release, make_model, make_recipe, train


def test_collect_returns_example_order_whatever_the_order_of_visits():
    model, examples = make_model(dropout=0.5).train(), Rows(11)
    order = np.random.default_rng(0).permutation(11)
    found = Runtime().collect(model, TwoTerms(), examples, batch_size=4, order=order)
    assert examples.seen == [(0, row) for row in order]
    assert found["row"] == list(range(11))
    assert model.training
    alone = Runtime().collect(model, TwoTerms(), Rows(11), batch_size=1)
    np.testing.assert_allclose(found["loss"], alone["loss"], rtol=1e-5)
    assert Runtime().collect(model, TwoTerms(), Rows(0), batch_size=4) == {}


def test_collect_retries_smaller_batches_and_returns_floats_that_numpy_has():
    class Hungry:
        def outputs(self, model, batch):
            if len(batch["rows"]) > 3:
                raise torch.OutOfMemoryError("CUDA out of memory.")
            return {"row": batch["rows"].bfloat16()}

    assert Runtime().collect(make_model(), Hungry(), Rows(11), batch_size=10)["row"] == list(range(11))


def compiling(setting):
    runtime = Runtime()
    runtime.set_compile(setting)
    return runtime


@pytest.mark.parametrize(("has_bf16", "expected"), [(True, "bf16"), (False, "fp16")])
def test_a_gpu_gets_bf16_if_it_has_it_and_fp16_if_not(monkeypatch, has_bf16, expected):
    runtime = Runtime()
    runtime.device = torch.device("cuda")
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: has_bf16 or including_emulation)
    assert runtime._choose_precision("auto") == expected


def test_the_launchers_precision_counts_unless_the_recipe_names_one(monkeypatch):
    Runtime()  # Accelerate reads the variable once, and should not keep this test's value
    monkeypatch.setenv("ACCELERATE_MIXED_PRECISION", "bf16")
    assert (Runtime().precision, Runtime(precision="fp32").precision) == ("bf16", "fp32")


def test_processes_that_would_each_train_alone_are_refused(monkeypatch):
    Runtime()  # Accelerate has now settled on one process
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(UserError, match="WORLD_SIZE is 2, but this process found 1"):
        Runtime()


def test_building_a_step_ahead_gives_the_same_batches_once_each():
    ahead, examples = Runtime(), Rows()
    ahead.device = torch.device("meta")
    prefetching, plain = Batches(ahead, seed=0), Batches(Runtime(), seed=0)
    for position, micro in [(0, 4), (7, 4), (14, 4), (14, 2), (21, 2)]:  # the fourth is a retry, which nobody foresaw
        got = prefetching.get(BatchRequest(Stage(examples, 16, 7), 0, position, micro))
        torch.testing.assert_close(got, plain.get(BatchRequest(Stage(Rows(), 16, 7), 0, position, micro)))
    prefetching.close()
    assert len(examples.seen) <= 7 * 7


@pytest.mark.parametrize(
    ("native", "asked", "width", "expected"),
    [
        (True, "auto", 256, "bf16"),
        (True, "auto", 128, "fp32"),
        (False, "auto", 768, "fp32"),
        (True, "fp32", 768, "fp32"),
    ],
)
def test_a_cpu_trains_in_bf16_where_it_pays_and_scores_in_fp32(monkeypatch, native, asked, width, expected):
    monkeypatch.setattr(runtime_module, "has_native_bf16", lambda: native)
    runtime = Runtime(precision=asked)
    runtime.suit_precision(width, Rows(max_length=20), batch_size=16, max_length=256)  # some 190 real tokens
    assert runtime.precision == expected
    with runtime.autocast():
        assert torch.is_autocast_enabled("cpu") == (expected == "bf16")
    with runtime.autocast(scoring=True):
        assert not torch.is_autocast_enabled("cpu")


@pytest.mark.parametrize("first_release", [False, True])
def test_a_run_that_auto_began_in_fp32_goes_on_in_fp32(monkeypatch, tmp_path, capsys, first_release):
    train(tmp_path, steps=2, save_every=1)
    if first_release:
        as_first_release(tmp_path)
    monkeypatch.setattr(runtime_module, "has_native_bf16", lambda: True)
    monkeypatch.setattr(runtime_module, "_LEAST_WORK_FOR_BF16", 1)
    capsys.readouterr()
    train(tmp_path, steps=2, save_every=1)
    assert ("in fp32" if first_release else "in bf16") in capsys.readouterr().err


def test_a_head_that_predicts_numbers_is_not_rounded_under_autocast():
    model = make_model(cls=BertForSequenceClassification, num_labels=1).eval()
    model.classifier.bias.detach().fill_(2019.25)
    with torch.autocast("cpu", dtype=torch.bfloat16):
        output = model(torch.tensor([[2, 7, 3]]), labels=torch.tensor([2019.25]))
    assert output.logits.item() == pytest.approx(2019.25, abs=0.05)
    assert output.loss.item() < 0.01


@pytest.mark.parametrize(
    ("fixed_shape", "scoring", "allowed"), [(False, False, False), (True, True, False), (True, False, True)]
)
def test_a_gpu_may_use_cudnns_attention_only_on_fixed_shapes(fixed_shape, scoring, allowed):
    runtime = compiling(fixed_shape)
    runtime.device = torch.device("cuda")
    with runtime.autocast(scoring=scoring):
        assert torch.backends.cuda.cudnn_sdp_enabled() == allowed
        assert torch.backends.cuda.mem_efficient_sdp_enabled()
    assert torch.backends.cuda.cudnn_sdp_enabled()


@pytest.mark.parametrize(
    ("device", "usable", "expected"), [("cuda", True, True), ("cuda", False, False), ("cpu", True, False)]
)
def test_compiling_is_the_default_on_a_gpu_that_can(monkeypatch, device, usable, expected):
    monkeypatch.setattr(Runtime, "device", property(lambda _: torch.device(device), lambda *_: None), raising=False)
    monkeypatch.setattr(Runtime, "_choose_precision", lambda *_: "fp32")
    monkeypatch.setattr(runtime_module, "forbid_spilling", lambda _: None)
    monkeypatch.setattr("hf_bert_repro.devices.processes.check_kernels", lambda _: None)
    assert runtime_module.can_compile_for_gpu() <= torch.cuda.is_available()
    monkeypatch.setattr(runtime_module, "can_compile_for_gpu", lambda: usable)
    runtime = compiling(make_recipe().training.compile)
    assert (runtime.compile, runtime.fixed_shape, compiling(False).compile) == (expected, expected, False)


@pytest.mark.parametrize(
    ("system", "release", "shares"),
    [("Windows", "11", [0.57]), ("Linux", "6.6-microsoft-standard-WSL2", [0.57]), ("Linux", "6.8", [])],
)
def test_a_driver_that_would_spill_is_held_to_the_gpus_free_memory(monkeypatch, system, release, shares):
    asked = []
    monkeypatch.setattr(platform, "system", lambda: system)
    monkeypatch.setattr(platform, "release", lambda: release)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (50, 100))
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda _: 10)
    monkeypatch.setattr(torch.cuda, "set_per_process_memory_fraction", lambda share, _: asked.append(share))
    forbid_spilling(torch.device("cuda"))
    assert asked == pytest.approx(shares)


def test_a_machine_that_would_give_the_others_a_loopback_address_is_told_what_to_set(monkeypatch):
    addresses = ["192.0.2.7", "127.0.1.1"]
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_: [(0, 0, 0, "", (addresses.pop(0), 0))])
    monkeypatch.delenv("GLOO_SOCKET_IFNAME", raising=False)
    for variable in {"WORLD_SIZE": "4", "LOCAL_WORLD_SIZE": "2", "MASTER_ADDR": "first"}.items():
        monkeypatch.setenv(*variable)
    check_address()
    with pytest.raises(UserError, match="GLOO_SOCKET_IFNAME"):
        check_address()
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "eth0")
    check_address()
