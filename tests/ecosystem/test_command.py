"""The program as a shell sees it."""

import os
import re
import shlex
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest
from typer.main import get_command

from hf_bert_repro.cli import app

COMMANDS = get_command(app).commands
PROGRAM = Path(sys.executable).with_name("bert-repro")
SLOW_IMPORTS = {"torch", "transformers", "numpy", "huggingface_hub", "accelerate", "datasets", "pyarrow"}


def run(*arguments, **environment):
    return subprocess.run(arguments, env={**os.environ, **environment}, capture_output=True, text=True, check=True)


def test_version():
    expected = f"bert-repro {version('hf_bert_repro')}\n"
    assert (
        run(PROGRAM, "--version").stdout == run(sys.executable, "-m", "hf_bert_repro", "--version").stdout == expected
    )


@pytest.mark.parametrize("arguments", [["--help"], ["pretrain", "--help"]])
def test_help_imports_nothing_slow(arguments):
    """What keeps --help under half a second. A clock would measure the other tests as well."""
    process = run(PROGRAM, *arguments, PYTHONPROFILEIMPORTTIME="1")
    imported = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & SLOW_IMPORTS
    assert "Usage: bert-repro" in process.stdout


def test_help_leads_with_the_purpose_and_lists_every_command_once(cli):
    code, out, _ = cli("--help")
    listed = re.findall(r"^  ([a-z]+)  ", out, flags=re.MULTILINE)
    assert (code, listed[0], sorted(listed)) == (0, "adapt", sorted(COMMANDS))
    assert out.index("a few labelled rows") < out.index("Make a model") < out.index("--version")


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_shows_an_example_that_parses(cli, name):
    code, out, _ = cli(name, "--help")
    examples = re.findall(rf"^ +bert-repro {name}\b(.*)$", out.replace("\\\n", " "), flags=re.MULTILINE)
    assert code == 0
    assert examples
    for example in examples:
        if arguments := shlex.split(re.split(r" [>|] ", example)[0], comments=True):
            COMMANDS[name].make_context(name, arguments)


@pytest.mark.parametrize(("typed", "offered"), [("pub", "publish"), ("publish a b --dr", "--dry-run")])
def test_completion_in_bash(typed, offered):
    script = run(PROGRAM, _BERT_REPRO_COMPLETE="source_bash").stdout
    function = re.search(r"-F (\w+) bert-repro", script)[1]
    ask = f"COMP_WORDS=(bert-repro {typed}); COMP_CWORD={len(typed.split())}; {function} {PROGRAM}; echo $COMPREPLY"
    assert run("bash", "-c", f"{script}\n{ask}").stdout.split() == [offered]
