"""Time in which the process sleeps or compiles is not training time."""

import os
import signal
import subprocess
import sys

import pytest

from hf_bert_repro import clock
from tests.support.training import at_call, read_log, train


@pytest.mark.skipif(not hasattr(signal, "SIGSTOP"), reason="needs SIGSTOP")
def test_a_pause_longer_than_the_limit_costs_no_step(tmp_path, forks):
    assert forks.one(train_with_a_pause, tmp_path).result() == 12


def train_with_a_pause(folder):
    def pause():
        wake = f"import os, time; time.sleep(3.5); os.kill({os.getpid()}, {int(signal.SIGCONT)})"
        with subprocess.Popen([sys.executable, "-c", wake]):
            signal.raise_signal(signal.SIGSTOP)

    train(folder, {"before": at_call(3, pause)}, time_limit=3)
    return read_log(folder)[-1][0]


def test_compiling_the_first_step_costs_no_step_but_slow_steps_do(tmp_path, capsys):
    train(tmp_path / "compiled", {"before": at_call(1, lambda: clock.leave_out(-45))}, time_limit=40)
    assert (read_log(tmp_path / "compiled")[-1][0], "cut training short" in capsys.readouterr().err) == (12, False)
    train(tmp_path / "slow", {"before": lambda call: clock.leave_out(-8)}, time_limit=40)
    assert (steps := read_log(tmp_path / "slow")[-1][0]) <= 6
    assert f"cut training short, to {steps} of its 12 steps" in capsys.readouterr().err
