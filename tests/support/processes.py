"""Real processes that start at once, because they are forked from a server that has already imported everything."""

import multiprocessing
import os
import pickle
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from hf_bert_repro.errors import BertReproError

LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
PATIENCE = 120  # seconds, on a busy machine; only a test that is failing waits this long

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [
        *(f"hf_bert_repro.commands.{name}" for name in ("pretrain", "finetune", "evaluate")),
        *("hf_bert_repro.cli", "matplotlib.backends.backend_agg", "matplotlib.figure", "pytest", "torch._dynamo"),
        "sklearn.metrics",
    ]
)


class Child:
    """Runs `function(*arguments, **options)`, which must be importable, in a process group of its own."""

    def __init__(self, folder, environment, function, arguments, options):
        self._files = Path(tempfile.mkdtemp(dir=folder))
        for name in ("stdout", "stderr"):
            (self._files / name).touch()
        environment = {**os.environ, **environment}
        self._process = _CONTEXT.Process(target=_run, args=(self._files, environment, function, arguments, options))
        self._process.start()
        self.pid = self._process.pid

    def wait(self, seconds=PATIENCE):
        """The exit code, or None if the process is still running."""
        self._process.join(seconds)
        return self._process.exitcode

    def result(self):
        assert self.wait() == 0, self.stderr
        return pickle.loads((self._files / "result").read_bytes())

    def send(self, number):
        with suppress(ProcessLookupError):
            os.kill(self.pid, number)

    def wait_until(self, condition):
        """Return whether `condition()` came true while the process was still running."""
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert time.monotonic() < deadline, self.stderr
            if self.wait(0.001) is not None:
                return False
        return True

    def end(self):
        if self._process.exitcode is None:
            with suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
            self._process.kill()
            self._process.join()

    @property
    def stdout(self):
        return (self._files / "stdout").read_text()

    @property
    def stderr(self):
        return (self._files / "stderr").read_text()


class Forks:
    def __init__(self, folder):
        self._folder, self._children = folder, []

    def one(self, function, /, *arguments, **options):
        return self._start({}, function, arguments, options)

    def group(self, size, function, /, *arguments, **options):
        """`size` processes, with the environment that torchrun gives them."""
        shared = {**LOOPBACK, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port()), "WORLD_SIZE": str(size)}
        ranks = [{"RANK": str(rank), "LOCAL_RANK": str(rank), "LOCAL_WORLD_SIZE": str(size)} for rank in range(size)]
        return [self._start(shared | rank, function, arguments, options) for rank in ranks]

    def close(self):
        for child in self._children:
            child.end()

    def _start(self, environment, function, arguments, options):
        self._children.append(Child(self._folder, environment, function, arguments, options))
        return self._children[-1]


def command(*arguments):
    """`bert-repro` with these arguments."""
    from hf_bert_repro.cli import main

    try:
        main([str(argument) for argument in arguments])
    except SystemExit as stopped:
        if stopped.code:
            raise


def commands_elsewhere(lines, **variables):
    """Run commands in one new process with these environment variables, since Accelerate chooses its device once."""
    script = f"from {__name__} import command\nfor line in {lines!r}: command(*line)"
    subprocess.run(
        [sys.executable, "-c", script], env={**os.environ, **variables}, cwd=Path(__file__).parents[2], check=True
    )


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def _run(files, environment, function, arguments, options):
    os.setsid()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)  # the tests themselves may run under `nohup`
    os.environ.clear()
    os.environ.update(environment)
    for descriptor, name in ((1, "stdout"), (2, "stderr")):
        os.dup2(os.open(files / name, os.O_WRONLY), descriptor)
    try:
        result = function(*arguments, **options)
    except BertReproError as error:  # as the command line ends
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
    (files / "result").write_bytes(pickle.dumps(result))
