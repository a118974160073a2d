"""Parse arguments and display errors. Each command imports its function when it runs, so `--help` is instant."""

import io
import sys
from typing import Annotated

import typer

from hf_bert_repro import __version__
from hf_bert_repro.cli import distillation, experiments, hub, labelling, pretraining, search, serving, tasks  # noqa: F401 (they add the commands)
from hf_bert_repro.cli.options import app, print_once
from hf_bert_repro.console import as_text, stderr
from hf_bert_repro.errors import BertReproError


@app.callback(invoke_without_command=True)
def _options(version: Annotated[bool, typer.Option("--version", help="Show the version and exit.")] = False) -> None:
    if version:
        print_once(f"bert-repro {__version__}")
        raise typer.Exit


def main(arguments: list[str] | None = None) -> None:
    """Run `bert-repro` with `arguments`, or with those of the process. It always ends in `SystemExit`."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # results are JSON, whatever the locale
    try:
        app(args=arguments, prog_name="bert-repro")
    except BertReproError as error:
        stderr.print(as_text(f"Error: {error}"))
        sys.exit(error.exit_code)
