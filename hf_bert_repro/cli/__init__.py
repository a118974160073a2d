"""Arguments and error display. Each command imports its function when it runs, so `--help` is instant."""

import io
import sys
from typing import Annotated

import typer

from hf_bert_repro import __version__
from hf_bert_repro.cli import experiments, hub, pretraining, tasks
from hf_bert_repro.errors import BertReproError

app = typer.Typer(
    help="Pre-train BERT on your text, fine-tune it on your labels, and publish it.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for command in (
    pretraining.pretrain,
    pretraining.prepare,
    tasks.finetune,
    tasks.evaluate,
    tasks.predict,
    tasks.embed,
    tasks.inspect,
    experiments.sweep,
    experiments.reproduce,
    hub.publish,
    hub.convert,
):
    app.command(no_args_is_help=command.__name__ != "pretrain")(command)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"bert-repro {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Holds the options that come before a command."""


def main(arguments: list[str] | None = None) -> None:
    """Run `bert-repro` with `arguments`, or with those of the process. Ends in `SystemExit`."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # results are JSON, whatever the locale
    try:
        app(args=arguments, prog_name="bert-repro")
    except BertReproError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
