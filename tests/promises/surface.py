"""The public interface as plain data. `make.py` stores a release's, and the tests compare today's with it."""

import dataclasses
import inspect
import json
import typing
from pathlib import Path

import typer

import hf_bert_repro

_SPECIAL_METHODS = ("__init__", "__call__", "__getitem__", "__len__")
_UNPROMISED = ("TaskDataset.__init__",)  # its docstring says so


def describe_name(name):
    value = getattr(hf_bert_repro, name)
    if not inspect.isclass(value):
        return {"parameters": parameters(value)}
    own = [cls for cls in value.__mro__ if cls.__module__.startswith("hf_bert_repro.")]
    members = {key for cls in own for key in vars(cls) if not key.startswith("_") or key in _SPECIAL_METHODS}
    methods = {key for key in members if inspect.isroutine(getattr(value, key))}
    return {
        "bases": [label for label, cls in known_bases().items() if issubclass(value, cls) and cls is not value],
        "methods": {
            key: parameters(getattr(value, key)) for key in sorted(methods) if f"{name}.{key}" not in _UNPROMISED
        },
        "attributes": sorted(members - methods),
        "fields": field_names(value),
        "exit_code": getattr(value, "exit_code", None),
    }


def known_bases():
    """The classes that a program may use in `except` or `isinstance`, or whose methods it may count on."""
    import evaluate
    import torch
    import transformers

    foreign = (Exception, ValueError, evaluate.Metric, torch.utils.data.Dataset, transformers.PreTrainedModel)
    exported = [getattr(hf_bert_repro, name) for name in hf_bert_repro.__all__]
    ours = {cls.__name__: cls for cls in exported if inspect.isclass(cls)}
    return {cls.__name__: cls for cls in foreign} | {"transformers.BertConfig": transformers.BertConfig} | ours


def field_names(cls):
    """Those of a result. A configuration's fields belong to `transformers`."""
    is_result = dataclasses.is_dataclass(cls) and not hasattr(cls, "model_type")
    return [field.name for field in dataclasses.fields(cls)] if is_result else []


def parameters(function):
    """In order, each as `[kind, name]`, with its default's `repr` after them if it has one."""
    return [
        [each.kind.name.lower(), each.name, *([] if each.default is each.empty else [repr(each.default)])]
        for each in inspect.signature(function).parameters.values()
    ]


def describe_commands():
    """The arguments and flags of each command. The name "" holds those that come before a command."""
    [app] = [value for value in hf_bert_repro.main.__globals__.values() if isinstance(value, typer.Typer)]
    root = typer.main.get_command(app)
    return {name: _describe_command(command) for name, command in {"": root, **root.commands}.items()}


def _describe_command(command):
    arguments, flags, hints = [], {}, typing.get_type_hints(command.callback)
    for each in filter(lambda each: each.expose_value, command.params):  # the others are Typer's own
        many = bool(each.multiple or each.nargs == -1)
        facts = {"type": _value_type(hints[each.name]), "required": each.required, "many": many}
        facts["default"] = json.loads(json.dumps(each.default, default=str))
        if each.param_type_name == "argument":
            arguments.append(facts)
        else:
            flags |= dict.fromkeys([*each.opts, *each.secondary_opts], facts | {"switch": each.is_flag})
    return {"arguments": arguments, "flags": flags}


def _value_type(hint):
    """`str`, for `list[str] | None`."""
    inner = [each for each in typing.get_args(hint) if each is not type(None)]
    return _value_type(inner[0]) if inner else getattr(hint, "__name__", type(hint).__name__).lower()


def check_recipe(kind, folder, *, name=None, key=None, value=None):
    """Have `reproduce` check a recipe of this kind, by name or with one key set. It raises if that is refused."""
    folder = Path(folder)
    rows = folder / "rows.csv"
    rows.write_text("text,other,label\n" + "".join(f"row {n} of text,more {n},{'ab'[n % 2]}\n" for n in range(20)))
    experiment = {"models": ["m"], "tasks": ["classify"]}
    plan = {"models": {"m": "tiny"}, "finetune": {"data": {"text_column": "text", "label_columns": ["label"]}}}
    if kind == "pretrain":
        plan["models"]["m"] = name or "tiny"
    else:
        plan["experiments"] = {"e": experiment | {"recipe": name if kind == "finetune" else None}}
    (folder / "plan.yaml").write_text(json.dumps(plan))
    recipe, only, changes = folder / "plan.yaml", (), {}
    if key is not None:
        changes = {key: value} | ({"variant.lstm_layers": 1} if key == "variant.features" else {})
        changes = changes if kind == "reproduce" else {f"{kind}.{each}": value for each, value in changes.items()}
    elif kind == "reproduce":  # its experiments need the benchmarks' data, so only a model of the test's is chosen
        recipe, only, changes = name, "m", {"models.m": "tiny"}
    return hf_bert_repro.reproduce(
        "unread.txt", output=folder / "unused", data=rows, recipe=recipe, only=only, dry_run=True, overrides=changes
    )
