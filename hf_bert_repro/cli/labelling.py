"""Define the `suggest` command."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import hf_bert_repro
from hf_bert_repro.cli.options import as_arguments, command, print_json


@command("COLUMNS", "allow_pickle", "device")
def suggest(
    task: Annotated[str, Argument(metavar="TASK", help="classify or ner.")],
    data: Annotated[str, Option(metavar="FILE", help="Your texts, with the labels that you have so far or with none.")],
    output: Annotated[
        Path,
        Option(
            metavar="FILE",
            help=".csv, .tsv, .xlsx, .parquet, .jsonl, or .json for Label Studio. If it is --data, a backup is kept.",
        ),
    ],
    classes: Annotated[
        str | None, Option(metavar="FILE", help="A name on each line, or a table of names and descriptions.")
    ] = None,
    model: Annotated[
        str | None, Option("--model", metavar="MODEL", help="Your model so far, to suggest the labels.")
    ] = None,
    train: Annotated[str | None, Option(metavar="FILE", help="Labelled rows that are not in --data.")] = None,
    count: Annotated[int, Option(help="The number of rows to choose.")] = 50,
    encoder: Annotated[
        str | None, Option(metavar="MODEL", help="Gives the vectors. Default: a small one for the texts' language.")
    ] = None,
    seed: Annotated[int, Option(help="Seeds the folds, and the sample that is searched.")] = 0,
    **shared: Any,
) -> None:
    """Choose the rows that are most worth labelling next.

    Writes your table again with those rows first and a suggested label beside each, and says how the score is moving.

    \b
    Examples:
      bert-repro suggest classify --data messages.csv --classes classes.txt --output labels.xlsx
      bert-repro suggest classify --data labels.xlsx --classes classes.txt --output labels.xlsx
      bert-repro suggest ner --data notes.txt --model runs/mine --output tasks.json
    """
    print_json(hf_bert_repro.suggest(**as_arguments(locals())))
