"""Define the `adapt` and `distill` commands."""

from typing import Annotated, Any

from typer import Argument, Option

import hf_bert_repro
from hf_bert_repro.cli.options import as_arguments, command, print_json
from hf_bert_repro.errors import UserError

Plan = Annotated[
    str | None, Option(metavar="JSON", help="Take the steps that a model's card records, however long they take.")
]
Unlabelled = Annotated[
    list[str] | None,
    Option(metavar="TEXT...", help="Files, folders, globs or Hub data sets. For pairs and questions, tables of them."),
]
MoreUnlabelled = Annotated[list[str] | None, Argument(hidden=True, metavar="")]  # an option takes only one value
Student = Annotated[
    str,
    Option(
        metavar="SIZE|MODEL",
        help="auto suits the budget. Or nano, tiny (under 5M parameters), mini (under 15M), a recipe or a model.",
    ),
]
Budget = Annotated[str, Option(help="For all the stages together, such as 90s, 10m or 2h.")]


@command("output", "validation", "COLUMNS", "seed", "device", "allow_pickle", "overrides")
def adapt(
    task: Annotated[str, Argument(metavar="TASK", help="classify, regress, ner, squad, squad_v2 or search.")],
    more: MoreUnlabelled = None,
    train: Annotated[
        str | None, Option(metavar="FILE", help="Labelled rows. Those with a blank label count as unlabelled.")
    ] = None,
    classes: Annotated[
        str | None, Option(metavar="FILE", help="Class names, one a line, or a table of names and descriptions.")
    ] = None,
    unlabelled: Unlabelled = None,
    teacher: Annotated[
        str | None, Option(metavar="MODEL", help="Any encoder. Default: one for the task, language and budget.")
    ] = None,
    student: Annotated[
        str,
        Option(
            metavar="SIZE|MODEL",
            help="auto gives the smallest model that is about as good as the best, which may be the teacher. "
            "nano (one layer), tiny (under 5M parameters), mini (under 15M), a recipe or a model is always kept.",
        ),
    ] = "auto",
    time_budget: Budget = "10m",
    plan: Plan = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Check the data, and show the plan.")] = False,
    **shared: Any,
) -> None:
    """Make a small model for your task from a few labels, or class names, and unlabelled text.

    Tunes a teacher, has it label the text, and trains a small BERT on both. Prints the model's scores.

    \b
    Example:
      bert-repro adapt classify --train labelled.csv --unlabelled my-texts/ --output runs/mine
      bert-repro adapt classify --classes classes.txt --unlabelled messages.csv --output runs/first
      bert-repro adapt search --unlabelled reports/ --output runs/encoder
    """
    print_json(hf_bert_repro.adapt(**_arguments(locals())).metrics)


@command("output", "validation", "COLUMNS", "seed", "device", "allow_pickle", "overrides")
def distill(
    teacher: Annotated[str, Option(metavar="MODEL", help="A fine-tuned encoder: a folder or a Hub id.")],
    more: MoreUnlabelled = None,
    unlabelled: Unlabelled = None,
    train: Annotated[str | None, Option(metavar="FILE", help="Labelled rows to learn from as well.")] = None,
    task: Annotated[str | None, Option(help="Such as squad_v2, if the teacher does not say. Default: its own.")] = None,
    student: Student = "auto",
    time_budget: Budget = "10m",
    plan: Plan = None,
    **shared: Any,
) -> None:
    """Turn a fine-tuned model into a small one, on unlabelled text.

    Prints the student's scores or, with no labels, its agreement with the teacher.

    \b
    Example:
      bert-repro distill --teacher runs/reviews --unlabelled my-texts/ --student mini --output runs/small
    """
    print_json(hf_bert_repro.distill(**_arguments(locals())).metrics)


def _arguments(flags: dict[str, Any]) -> dict[str, Any]:
    """Return the function's arguments, joining the files to which a shell expands `--unlabelled *.txt`."""
    arguments = as_arguments(flags)
    if (more := arguments.pop("more")) and not arguments["unlabelled"]:
        raise UserError(f"{more[0]} follows no flag. Name unlabelled text after --unlabelled.")
    return arguments | {"unlabelled": [*(arguments["unlabelled"] or ()), *(more or ())]}
