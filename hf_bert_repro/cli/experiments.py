"""Define the `sweep` and `reproduce` commands."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import hf_bert_repro
from hf_bert_repro.cli.options import as_arguments, command, parse_numbers, print_json, print_once


@command("FILES", "max_length", "recipe", "COLUMNS", "allow_pickle", "device", "overrides")
def sweep(
    tasks: Annotated[list[str], Argument(metavar="TASK...", help="Tasks, as for finetune; glue means all nine.")],
    model: Annotated[list[str], Option(help="A model folder or a Hub id. Repeat it to compare others with the first.")],
    output: Annotated[Path, Option(help="The sweep's folder; the same command resumes it.")],
    lr: Annotated[list[str] | None, Option(metavar="X,X,...", help="Peak rates. Default: the paper's.")] = None,
    batch_size: Annotated[list[str] | None, Option(metavar="N,N,...", help="Default: the paper's.")] = None,
    epochs: Annotated[list[str] | None, Option(metavar="N,N,...", help="Default: the paper's.")] = None,
    seeds: Annotated[int, Option(help="Runs of each setting.")] = 3,
    **shared: Any,
) -> None:
    """Fine-tune over a grid and several seeds, and compare models.

    Prints a table of scores. Only the best run of each task and model keeps its weights.

    \b
    Examples:
      bert-repro sweep classify --model google-bert/bert-base-uncased --model runs/mine --train rows.csv --output cmp
      bert-repro sweep glue --model runs/mine --data glue --lr 1e-4,3e-4 --output runs/glue
    """
    arguments = as_arguments(locals())
    for name, kind in (("lr", float), ("batch_size", int), ("epochs", float)):
        expected = f"--{name.replace('_', '-')} takes numbers between commas"
        arguments[name] = parse_numbers(",".join(arguments[name] or ()), kind, expected)
    hf_bert_repro.sweep(**arguments)
    _print_results(output)


@command("device", "overrides")
def reproduce(
    corpus: Annotated[list[str], Argument(help="Files, folders, globs or Hub data sets.")],
    output: Annotated[Path, Option(help="The folder for everything; the same command resumes it.")],
    data: Annotated[
        Path | None,
        Option(metavar="FOLDER", help="Holds glue/, squad/, swag/ and ner/. Default: the Hub; it lacks NER."),
    ] = None,
    recipe: Annotated[
        str, Option(metavar="NAME|FILE", help="paper, small (a rehearsal on a CPU) or a YAML file.")
    ] = "paper",
    only: Annotated[list[str] | None, Option(metavar="NAME", help="One model or experiment. Repeatable.")] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Check the recipes and the tasks' data, and list what would run.")
    ] = False,
    **shared: Any,
) -> None:
    """Run the whole paper: corpus, pre-training, tasks and ablations.

    \b
    Examples:
      bert-repro reproduce wikipedia/ --data benchmarks --recipe small --output runs/rehearsal
      bert-repro reproduce wikipedia/ books/ --data benchmarks --only objectives --output runs/paper
    """
    results = hf_bert_repro.reproduce(**as_arguments(locals(), only=only or ()))
    if dry_run:
        print_json(results)
    else:
        _print_results(output)


def _print_results(output: Path) -> None:
    print_once((output.expanduser() / "results.md").read_text(encoding="utf-8").rstrip())
