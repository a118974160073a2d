"""Several real processes, over gloo on loopback. The functions that are not tests run inside them."""

import os
import signal
import time
from datetime import timedelta

import pytest
import torch

from hf_bert_repro.devices.runtime import Runtime
from hf_bert_repro.errors import UserError
from tests.support.training import (
    TWO_PHASES,
    Hungry,
    Rows,
    TwoTerms,
    assert_identical,
    at_call,
    gpu_is_full,
    make_model,
    read_log,
    saved_steps,
    train,
)

RUNS = {
    "whole shares": {},
    "accumulation": {"micro_batch_size": 2, "phases": TWO_PHASES, "eval_every": 4},
    "fewer examples than processes": {"batch_size": 1},
    "lamb": {"optimizer": {"name": "lamb"}},
    "muon": {"optimizer": {"name": "muon"}},
}


def rank():
    return int(os.environ.get("RANK", "0"))


def assert_close(weights, expected):
    torch.testing.assert_close(weights, expected, rtol=0, atol=1e-5)


def train_each(folder):
    results = {}
    for name, settings in RUNS.items():
        seen = []
        results[name] = (*train(folder / name, {"seen": seen}, log_every=1, **settings), seen)
    return results


@pytest.mark.parametrize("size", [2, 3])
def test_any_number_of_processes_sees_the_same_examples_and_reaches_the_same_weights(tmp_path, forks, size):
    children = forks.group(size, train_each, tmp_path / "many")
    alone, parts = train_each(tmp_path / "one"), [child.result() for child in children]
    for name, (weights, metrics, seen) in alone.items():
        assert_close(parts[0][name][0], weights)
        assert parts[0][name][1] == pytest.approx(metrics, rel=1e-5)
        for part in parts[1:]:
            assert_identical(part[name][0], parts[0][name][0])
            assert part[name][1] == parts[0][name][1]
        if name != "fewer examples than processes":
            assert sorted(example for part in parts for example in part[name][2]) == sorted(seen)
        for key in ("train/lr", "tokens", "train/mlm_loss", "train/nsp_loss", "train/grad_norm"):
            together, single = (read_log(tmp_path / how / name, key) for how in ("many", "one"))
            assert dict(together) == pytest.approx(dict(single), rel=1e-4), key
    assert [child.stderr for child in children[1:]] == [""] * (size - 1)


class MaskedTokensOnly(TwoTerms):
    def counts(self, batch):
        return {"mlm": super().counts(batch)["mlm"]}


def train_awkwardly(folder):
    torch.manual_seed(0)
    unused, _ = train(folder / "unused", {"objective": MaskedTokensOnly(), "model": make_model()})
    torch.manual_seed(rank())
    differently_made, _ = train(folder / "start", {"model": make_model()})
    out_of_memory, _ = train(folder / "memory", {"objective": Hungry(1 if rank() else 99, gpu_is_full)})
    return unused, differently_made, out_of_memory


def test_unused_parameters_unequal_starts_and_one_full_device_do_no_harm(tmp_path, forks):
    children = forks.group(2, train_awkwardly, tmp_path / "many")
    expected = train_awkwardly(tmp_path / "one")
    for child in children:
        assert_close(child.result(), expected)
    torch.manual_seed(0)
    assert_identical(children[1].result()[0]["bert.pooler.dense.weight"], make_model().bert.pooler.dense.weight)


def collect_each(sizes):
    results = []
    for size in sizes:
        examples = Rows(size)
        found = Runtime().collect(make_model(), TwoTerms(), examples, batch_size=2, order=range(size)[::-1])
        results.append(([int(row) for row in found["row"]], [row for _, row in examples.seen]))
    return results


def test_evaluation_counts_each_example_once_even_with_fewer_than_processes(forks):
    sizes = [1, 2, 5, 13]
    parts = [child.result() for child in forks.group(3, collect_each, sizes)]
    for size, results in zip(sizes, zip(*parts, strict=True), strict=True):
        assert [rows for rows, _ in results] == [list(range(size))] * 3
        assert sorted(row for _, built in results for row in built) == list(range(size))


def prepare_slowly(folder):
    torch.distributed.init_process_group("gloo")
    runtime = Runtime()
    torch.distributed.distributed_c10d._set_pg_timeout(timedelta(seconds=0.2))

    def prepare():
        time.sleep(1)
        (folder / "corpus").write_text("ready")

    def refuse():
        raise UserError(f"the corpus is empty, says process {runtime.rank}")

    runtime.on_main(prepare)
    print((folder / "corpus").read_text(), flush=True)
    runtime.on_main(refuse)


def test_the_others_outwait_the_time_limit_on_collectives_and_share_the_main_ones_failure(tmp_path, forks):
    for child in forks.group(2, prepare_slowly, tmp_path):
        assert (child.wait(), child.stdout) == (2, "ready\n")
        assert child.stderr == "Error: the corpus is empty, says process 0\n"


def train_until(folder, victim, call, number, **settings):
    hook = at_call(call, lambda: os.kill(os.getpid(), number)) if rank() == victim else None
    return train(folder, {"before": hook}, **settings)[0]


def test_a_signal_to_one_process_stops_all_and_the_run_resumes_on_another_number(tmp_path, forks):
    for size, saved in [(2, 3), (1, 6), (3, 9)]:
        children = forks.group(size, train_until, tmp_path / "a", size - 1, 3, signal.SIGTERM, phases=TWO_PHASES)
        assert [child.wait() for child in children] == [75] * size
        assert saved_steps(tmp_path / "a")[-1] == saved
    assert_close(train(tmp_path / "a", phases=TWO_PHASES)[0], train(tmp_path / "b", phases=TWO_PHASES)[0])


@pytest.mark.parametrize("victim", [0, 1])
def test_when_one_process_dies_the_rest_exit_promptly(tmp_path, forks, victim):
    children = forks.group(3, train_until, tmp_path, victim, 4, signal.SIGKILL, save_every=3)
    assert children.pop(victim).wait() == -signal.SIGKILL
    for child in children:
        assert child.wait(15) == 1
        assert "Lost contact with another process" in child.stderr
        assert "Traceback" not in child.stderr
    assert saved_steps(tmp_path) == [3]


def die_while_preparing():
    Runtime().on_main(lambda: os.kill(os.getpid(), signal.SIGKILL))


def test_a_death_ends_the_wait_for_a_preparation(forks):
    main, other = forks.group(2, die_while_preparing)
    assert (main.wait(), other.wait(15)) == (-signal.SIGKILL, 1)


def train_on_a_disk_of_ones_own(folder):
    (folder / str(rank())).mkdir()
    os.chdir(folder / str(rank()))
    train("run")


def test_machines_that_do_not_share_the_output_folder_are_told(tmp_path, forks):
    for child in forks.group(2, train_on_a_disk_of_ones_own, tmp_path):
        assert child.wait() == 2
        assert "a file system that they share" in child.stderr
