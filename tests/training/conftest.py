import pytest

from hf_bert_repro.training.step import Stepper
from tests.support.commands import make_commands


@pytest.fixture(scope="session")
def commands(tmp_path_factory):
    return make_commands(tmp_path_factory.mktemp("inputs"))


@pytest.fixture(scope="session")
def commands_with_dropout(tmp_path_factory):
    return make_commands(tmp_path_factory.mktemp("inputs"), dropout=0.1, fitted=True)


@pytest.fixture
def succeed(cli):
    """Like `cli`, for a command that must succeed. Returns stdout."""

    def run(*arguments):
        code, out, err = cli(*arguments)
        assert code == 0, err
        return out

    return run


@pytest.fixture
def around_steps(monkeypatch):
    """Takes a context manager, called with the stepper and the step's number from 0, to run around every step."""
    step = Stepper.step

    def install(manager):
        def wrapped(stepper, stage, progress, rate):
            with manager(stepper, progress.step):
                return step(stepper, stage, progress, rate)

        monkeypatch.setattr(Stepper, "step", wrapped)

    return install
