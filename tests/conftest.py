import os
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import pytest

os.environ.update(
    WANDB_MODE="offline", WANDB_ERROR_REPORTING="false", HF_HUB_DISABLE_TELEMETRY="1", ORT_DISABLE_TELEMETRY="1"
)
# Test workers and their child processes share the cores, and OpenMP threads that spin for a core starve each other.
os.environ.setdefault("OMP_NUM_THREADS", "1")


def pytest_collection_modifyitems(items):
    if os.environ.get("BERT_REPRO_SLOW") != "1":
        for item in items:
            if item.get_closest_marker("slow"):
                item.add_marker(pytest.mark.skip(reason="set BERT_REPRO_SLOW=1"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Unless a test is marked `draws`, a plot is built and its file is left empty. Drawing is a sixth of a toy run."""
    if item.get_closest_marker("draws"):
        return (yield)
    with patch("matplotlib.figure.Figure.savefig", lambda figure, path, **options: Path(path).touch()):
        return (yield)


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """Keep the records of written files out of the real home folder, in child processes too."""
    os.environ["BERT_REPRO_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def forks(tmp_path_factory):
    """Starts real processes, and ends any that the test leaves running."""
    from tests.support.processes import Forks  # after the variables above are set

    with closing(Forks(tmp_path_factory.mktemp("processes"))) as starter:
        yield starter


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data sets that CONTRIBUTING.md describes."""
    folder = os.environ.get("BERT_REPRO_DATA")
    if not folder:
        pytest.skip("set BERT_REPRO_DATA to a folder of real data")
    assert Path(folder).is_dir(), f"BERT_REPRO_DATA names {folder}, which is not a folder"
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def cases():
    """Small awkward inputs."""
    return Path(__file__).parent / "cases"


@pytest.fixture
def cli(capsys):
    """Run the command line in this process, and return (exit code, stdout, stderr)."""
    from hf_bert_repro.cli import main

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main([str(argument) for argument in arguments])
        return (stopped.value.code or 0, *capsys.readouterr())

    return run
