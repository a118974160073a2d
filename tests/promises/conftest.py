import json
import shlex
import tarfile

import pytest

from tests.promises.hooks import without_int8


@pytest.fixture
def stored(release, tmp_path, monkeypatch):
    """Work in a fresh copy of the folder that the release left."""
    with tarfile.open(release / "stored.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    with without_int8():
        yield


@pytest.fixture
def run(cli):
    """Run a command that should succeed, and return the lines of JSON that it prints."""

    def run(command):
        code, printed, messages = cli(*shlex.split(command))
        assert code == 0, messages
        return [json.loads(line) for line in printed.splitlines() if line.startswith("{")]

    return run
