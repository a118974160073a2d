"""Define the `pretrain` and `prepare` commands."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import hf_bert_repro
from hf_bert_repro.cli.options import as_arguments, command, print_json

_CORPUS_HELP = "Files, folders, globs or Hub data sets"


@command("output", "CORPUS", "TRAINING", "REPORTING", "allow_pickle", "device", "overrides")
def pretrain(
    corpus: Annotated[
        list[str] | None, Argument(help=f"{_CORPUS_HELP}, or a prepared corpus. Default: Python's documentation.")
    ] = None,
    recipe: Annotated[
        str | None,
        Option(
            metavar="NAME|FILE",
            help="tiny, mini, small, medium, base, large, paper-base, paper-large or a YAML file. Default: chosen. "
            "Add an ablation as in tiny+no-nsp.",
        ),
    ] = None,
    from_model: Annotated[str | None, Option("--from", metavar="MODEL", help="Continue this BERT checkpoint.")] = None,
    teacher: Annotated[
        str | None, Option(metavar="MODEL", help="Learn this larger encoder's features, which gives far better models.")
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Time a few steps, and print the run's expected time, memory and tokens.")
    ] = False,
    **shared: Any,
) -> None:
    """Pre-train a BERT on raw text, or continue one.

    \b
    Examples:
      bert-repro pretrain
      bert-repro pretrain my-texts/ --teacher google-bert/bert-base-uncased --recipe tiny --time-budget 15m
      bert-repro pretrain my-texts/ --time-budget 30m --output runs/mine
      bert-repro pretrain my-texts/ --from google-bert/bert-base-uncased --add-words auto
    """
    print_json(hf_bert_repro.pretrain(**as_arguments(locals(), corpus=corpus or ())).metrics)


@command("CORPUS", "overrides")
def prepare(
    corpus: Annotated[list[str], Argument(help=f"{_CORPUS_HELP}.")],
    output: Annotated[Path, Option(help="The prepared corpus's folder; the same command resumes it.")],
    **shared: Any,
) -> None:
    """Tokenise a corpus once, for any number of runs.

    \b
    Example:
      bert-repro prepare my-texts/ --vocab-size 16000 --output corpora/mine
      bert-repro pretrain corpora/mine
    """
    print_json(hf_bert_repro.prepare(**as_arguments(locals())))
