"""Define the program, the flags that several of its commands share, and its output."""

import json
import os
import sys
from collections.abc import Callable, Mapping
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

from typer import Option, Typer
from typer.core import TyperCommand, TyperGroup

from hf_bert_repro.console import as_text, silence, warn
from hf_bert_repro.errors import RunFailed, UserError

COMMAND_SECTIONS = {
    "Make a model from your labels": ("adapt", "suggest", "finetune", "distill"),
    "Check data and models": ("inspect", "evaluate", "audit"),
    "Use a model": ("predict", "search", "embed", "serve", "export", "publish"),
    "Pre-train on your text": ("pretrain", "prepare", "convert"),
    "Run experiments": ("sweep", "reproduce"),
}


class _Program(TyperGroup):
    """A program whose help lists its commands in sections, by the user's job."""

    def format_commands(self, context: Any, formatter: Any) -> None:
        for title, names in COMMAND_SECTIONS.items():
            with formatter.section(title):
                listed = [name for name in names if name in self.commands]
                formatter.write_dl([(name.ljust(9), self.commands[name].get_short_help_str(90)) for name in listed])

    def format_options(self, context: Any, formatter: Any) -> None:
        self.format_commands(context, formatter)
        with formatter.section("Options"):
            formatter.write_dl([option.get_help_record(context) or ("", "") for option in self.get_params(context)])


app = Typer(
    cls=_Program,
    help="Turn a few labelled rows and your own text into a small, plain BERT for your task, in minutes on a CPU. "
    "Start with `adapt`, then `predict`. `bert-repro COMMAND --help` has examples.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)

_GROUPS = {
    "CORPUS": ("tokenizer", "vocab_size", "cased", "add_words", "layout", "text_column", "encoding"),
    "FILES": ("data", "train", "validation"),
    "COLUMNS": ("text_column", "pair_column", "label_column", "label_separator", "encoding", "sheet"),
    "TRAINING": ("steps", "epochs", "time_budget", "lr", "batch_size", "max_length", "seed", "save_every"),
    "REPORTING": ("report_to", "push_to_hub", "private", "public"),
}
# Each flag's type and option, by the name of the function's argument that it stands for.
_SHARED: dict[str, tuple[Any, Any]] = {
    "output": (Path, Option(help="The run's folder; the same command resumes it. Default: under runs/.")),
    "recipe": (str, Option(metavar="NAME|FILE", help="Settings over the task's own, or an ablation such as +bilstm.")),
    "overrides": (list[str], Option("--set", metavar="SECTION.KEY=VALUE", help="Set any recipe field. Repeatable.")),
    "allow_pickle": (
        bool,
        Option("--allow-pickle", help="Load pytorch_model.bin, or a SetFit teacher's head. Trusted sources only."),
    ),
    "device": (
        str,
        Option(metavar="NAME", help="cpu, cuda, cuda:N, mps, xpu or xla. Default: an accelerator if there is one."),
    ),
    "tokenizer": (str, Option(metavar="MODEL", help="Take this model's vocabulary. Default: train one.")),
    "vocab_size": (int, Option(help="Pieces in a trained vocabulary. Default: suited to the corpus.")),
    "cased": (bool | None, Option("--cased/--uncased", help="Keep case and accents in a trained vocabulary.")),
    "add_words": (
        str,
        Option(metavar="FILE|auto", help="Add words to the vocabulary: one a line, or the corpus's commonest."),
    ),
    "layout": (str, Option(help="How a corpus's files divide into documents. Default: detected.")),
    "data": (
        str,
        Option(
            metavar="PATH|HUB_ID", help="A file, a task's folder or owner/name[:config]. Default: the benchmark's own."
        ),
    ),
    "train": (str, Option(metavar="FILE", help="The training file, in place of --data.")),
    "validation": (str, Option(metavar="FILE", help="Default: a tenth of the training rows.")),
    "text_column": (
        list[str],
        Option(
            metavar="NAME", help="The column of the text, in a table. Repeat it to join several. Default: inferred."
        ),
    ),
    "pair_column": (str, Option(help="The column of a pair's second text, or of a question's context.")),
    "label_column": (
        list[str],
        Option(metavar="NAME", help="The column of the label. Repeat it for several labels a row."),
    ),
    "label_separator": (str, Option(help="What separates several labels in one cell, such as '|'.")),
    "encoding": (str, Option(help="The text files' encoding, such as big5. Default: detected.")),
    "sheet": (str, Option(metavar="NAME", help="The sheet to read, in a workbook that has several.")),
    "steps": (int, Option(help="Train for this many optimiser steps.")),
    "epochs": (float, Option(help="Train for this many passes over the data.")),
    "time_budget": (str, Option(help="Train for this long, such as 90s, 10m or 2h.")),
    "lr": (float, Option(help="The peak learning rate.")),
    "batch_size": (int, Option(help="Examples in a step, over all devices.")),
    "max_length": (int, Option(help="The most tokens in an example.")),
    "seed": (int, Option(help="Seeds the weights, the order of examples, masks and dropout.")),
    "save_every": (int, Option(help="Steps between checkpoints.")),
    "report_to": (list[str], Option(help="Also log to wandb or tensorboard. Repeat for both.")),
    "push_to_hub": (str, Option(metavar="REPO", help="Publish the finished model to this Hub repository.")),
    "private": (bool, Option("--private", help="With --push-to-hub, refuse a repository that is public.")),
    "public": (bool, Option("--public", help="With --push-to-hub, make a new repository public. Default: private.")),
}
# Whoever repeats one of these means both values. A repeated setting, as in `$FLAGS --lr 0.5`, means the last one.
_SUBJECTS = ("model", "data", "train", "validation", "input", "predictions")


class _Command(TyperCommand):
    """A command that refuses or warns of two values for a flag that takes one. The parser drops the first silently."""

    def parse_args(self, context: Any, arguments: list[str]) -> list[str]:
        single = [each for each in self.params if each.param_type_name == "option" and not each.multiple]
        valued = [each for each in single if not getattr(each, "is_flag", False)]
        for option in valued:
            option.multiple = True
        try:
            values, _, _ = self.make_parser(context).parse_args(list(arguments))
        finally:
            for option in valued:
                option.multiple = False
        for option in valued if not context.resilient_parsing else ():
            if len(given := list(dict.fromkeys(values.get(option.name) or ()))) > 1:
                message = f"{option.opts[0]} takes one value, but got {' and '.join(map(repr, given))}."
                if option.name in _SUBJECTS:
                    raise UserError(f"{message} Give it once, or run the command once for each.")
                warn(f"{message} The last one counts.")
        return super().parse_args(context, arguments)


def command(*names: str) -> Callable[[Any], Any]:
    """Add a command that takes these shared flags, or groups of them, as `**shared`. They default to None or False."""

    def declare(function: Any) -> Any:
        parameters = [each for each in signature(function).parameters.values() if each.name != "shared"]
        for name in (flag for each in names for flag in _GROUPS.get(each, [each])):
            kind, option = _SHARED[name]
            hint, default = Annotated[kind, option], False if kind is bool else None
            function.__annotations__[name] = hint
            parameters.append(Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=hint))
        function.__signature__ = Signature(parameters)  # Typer has no groups of options, but reads this
        needs_arguments = any(each.default is each.empty for each in parameters)
        return app.command(cls=_Command, no_args_is_help=needs_arguments)(function)

    return declare


def as_arguments(flags: Mapping[str, Any], **changes: Any) -> dict[str, Any]:
    """Return a command's `locals()` as the arguments of the function of the same name, with `changes`."""
    from hf_bert_repro.recipe.base import parse_assignments

    arguments = {name: value for name, value in flags.items() if name != "shared"} | flags["shared"] | changes
    if "text_column" in arguments and len(columns := arguments["text_column"] or [None]) == 1:
        arguments["text_column"] = columns[0]
    if "overrides" in arguments:
        arguments["overrides"] = parse_assignments(arguments["overrides"] or ())
    return arguments


def parse_numbers(text: str, kind: Callable[[str], float], expected: str) -> list[float]:
    """Return the numbers between commas or spaces. `expected` opens the message that refuses anything else."""
    try:
        return [kind(value) for value in text.replace(",", " ").split()]
    except ValueError:
        raise UserError(f"{expected}, but got {text!r}.") from None


def print_json(value: Mapping[str, Any]) -> None:
    """Write one result to stdout, on one line."""
    print_once(json.dumps(value, ensure_ascii=False))


def print_once(text: str) -> None:
    """Write to stdout, once however many processes run."""
    if os.environ.get("RANK", "0") == "0":
        try:
            print(as_text(text), flush=True)
        except BrokenPipeError:  # the reader has seen enough, as `head` does, and Typer ends quietly
            raise
        except OSError as error:
            silence(sys.stdout)
            raise RunFailed(
                f"Could not write to standard output ({error.strerror}). If its disk is full, free some space and "
                "repeat the command. A finished run is not trained again."
            ) from error
