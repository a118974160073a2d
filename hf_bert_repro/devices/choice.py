"""Hold the device that the user chose, for every `Runtime` that a command makes. Nothing here imports torch."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import ParamSpec, TypeVar

from hf_bert_repro.errors import UserError

P = ParamSpec("P")
T = TypeVar("T")

_NAME = re.compile(r"auto|cpu|xla|(cuda|mps|xpu)(:(0|[1-9][0-9]?))?")
_chosen = ContextVar("device", default="auto")


def chosen_device() -> str:
    """Return the name of the device that the running command was given, or `auto`."""
    return _chosen.get()


@contextmanager
def using_device(device: object) -> Iterator[None]:
    """Choose a device, by its name or as a `torch.device`. None and `auto` keep an enclosing command's choice."""
    name = "auto" if device is None else str(device).strip().lower()
    if not _NAME.fullmatch(name):
        raise UserError(f"--device takes auto, cpu, cuda, cuda:N, mps, xpu or xla, but got {str(device)!r}.")
    token = _chosen.set(_chosen.get() if name == "auto" else name)
    try:
        yield
    finally:
        _chosen.reset(token)


def on_device(function: Callable[P, T]) -> Callable[P, T]:
    """Make a function run its models on the device that its keyword-only argument `device` names."""

    @wraps(function)
    def call(*arguments: P.args, **options: P.kwargs) -> T:
        with using_device(options.get("device")):
            return function(*arguments, **options)

    return call


def require_cpu(export: object) -> None:
    """Refuse any other device for an exported model, which would otherwise run on the CPU unnoticed."""
    if chosen_device() not in ("auto", "cpu"):
        raise UserError(
            f"{export} is an export, which runs on the CPU. Leave out --device, or name the model that it came from."
        )
