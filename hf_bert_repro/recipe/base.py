"""Read a recipe from YAML, lay overrides on it and check it against its schema."""

import difflib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, create_model

from hf_bert_repro.errors import UserError
from hf_bert_repro.locate import StrPath, shipped
from hf_bert_repro.yaml_text import parse_yaml

Overrides = Mapping[str, Any]
"""Overrides are recipe fields by dotted name, such as `{"optimizer.lr": 1e-3}`."""

ONE_OR_MANY = BeforeValidator(lambda value: [value] if isinstance(value, str | int) else value or ())

# Each group has keys that answer the same question, with their empty values. Setting one key replaces the others that a
# recipe brought along.
_ALTERNATIVES: tuple[dict[str, Any], ...] = (
    {"training.steps": None, "training.epochs": None, "training.time_budget": None},
    {"training.max_length": None, "training.phases": []},
)
_SIZE = ("num_hidden_layers", "hidden_size")


class Section(BaseModel):
    """A group of settings. Unknown keys are refused, so that a typo cannot pass for a default."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)


class Recipe(Section):
    """A whole recipe file."""

    version: Literal[1] = 1

    def to_yaml(self) -> str:
        return yaml.safe_dump(self.model_dump(mode="json"), sort_keys=False, allow_unicode=True)


R = TypeVar("R", bound=Section)


def recipe_names(kind: str) -> list[str]:
    """Return the names of the shipped recipes of one kind (`pretrain`, `finetune` or `reproduce`)."""
    return sorted(path.stem for path in shipped(f"recipes/{kind}").glob("*.yaml"))


def ablations(kind: str) -> dict[str, dict[str, Any]]:
    """Return the shipped changes, by name, that can go on top of a recipe of this kind."""
    path = shipped(f"recipes/ablations/{kind}.yaml")
    return _parse_yaml(path.read_bytes(), str(path)) if path.is_file() else {}


def read_recipe(source: StrPath, kind: str) -> dict[str, Any]:
    """Read a shipped recipe by name, or a YAML file. A file's `extends: NAME|FILE` key supplies its defaults.

    Either may be followed by `+NAME`, any number of times, to lay one of `ablations` on it. With nothing
    before the first `+`, the result holds those changes alone.
    """
    return _read(source, kind, beside=Path(), seen=())


def chosen_settings(source: StrPath | None, kind: str, overrides: Overrides) -> dict[str, Any]:
    """Return the settings that the user chose with a recipe and `overrides`.

    Of a shipped recipe, that is only its name and size.
    """
    return {**(flatten(_read(source, kind, Path(), (), defaults=False)) if source else {}), **flatten(overrides)}


def with_overrides(values: Mapping[str, Any], overrides: Overrides) -> dict[str, Any]:
    """Return `values` with each dotted key replaced."""
    for alternatives in _ALTERNATIVES:
        if any(overrides.get(key) for key in alternatives):
            overrides = {**alternatives, **overrides}
    result = dict(values)
    for dotted, value in overrides.items():
        *parents, leaf = dotted.split(".")
        level = result
        for name in parents:
            inner = level.get(name) or {}
            if not isinstance(inner, Mapping):
                raise UserError(f"Cannot set {dotted}: {name} is not a section.")
            level[name] = level = dict(inner)
        level[leaf] = value
    return result


def validate(schema: type[R], values: Mapping[str, Any], origin: str = "The recipe") -> R:
    """Check `values` against `schema`, naming each wrong key and the key that was probably meant."""
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        problems = []
        for problem in error.errors():
            key = ".".join(str(part) for part in problem["loc"])
            if problem["type"] == "extra_forbidden":
                close = difflib.get_close_matches(key, _known_keys(schema), n=1, cutoff=0.4)
                problems.append(f"unknown key {key}" + (f"; did you mean {close[0]}?" if close else ""))
            elif key == "version":
                problems.append(
                    f"version {problem['input']!r} is unknown; it may need a newer release of hf_bert_repro"
                )
            elif problem["type"] == "value_error":
                problems.append(f"{key}: {problem['ctx']['error']}".removeprefix(": "))
            else:
                problems.append(f"{key}: {problem['msg']} (got {problem['input']!r:.200})")
        raise UserError(f"{origin} cannot be used:\n  " + "\n  ".join(problems)) from None


def read_section(schema: type[R], name: str, overrides: Overrides, origin: str) -> R:
    """Build one section from overrides alone, for callers that have no recipe. Keys of other sections are refused."""
    fields: dict[str, Any] = {name: (schema, schema())}
    whole = create_model("Settings", __base__=Section, **fields)
    return getattr(validate(whole, with_overrides({}, overrides), origin), name)


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """Turn `section.key=value` strings into overrides. Values are YAML."""
    overrides = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals or not key.strip():
            raise UserError(f"--set takes section.key=value, such as optimizer.lr=1e-3, but got {assignment!r}.")
        overrides[key.strip()] = _parse_yaml(text, f"--set {assignment}")
    return overrides


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Return nested sections as one mapping with dotted keys."""
    flat = {}
    for key, value in values.items():
        if isinstance(value, Mapping):
            flat.update(flatten(value, f"{prefix}{key}."))
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def _read(source: StrPath, kind: str, beside: Path, seen: tuple[Path, ...], defaults: bool = True) -> dict[str, Any]:
    names = recipe_names(kind)
    path = shipped(f"recipes/{kind}/{source}.yaml") if source in names else beside / Path(source).expanduser()
    if not path.is_file():
        under, plus, change = str(source).rpartition("+")
        if plus and "/" not in change and (known := ablations(kind)):
            if change not in known:
                raise UserError(f"There is no recipe {source}. After a +, name one of: {', '.join(known)}.")
            return with_overrides(_read(under, kind, beside, seen, defaults) if under else {}, flatten(known[change]))
        raise UserError(f"There is no recipe {source}. Name a YAML file, or one of: {', '.join(names)}.")
    if source in names and not defaults:
        size = {key: value for key, value in _read(source, kind, beside, seen).get("model", {}).items() if key in _SIZE}
        return {"extends": source, "model": size}
    if path.resolve() in seen:
        raise UserError(f"{path} extends itself.")
    values = _parse_yaml(path.read_bytes(), str(path)) or {}
    if not isinstance(values, dict):
        raise UserError(f"{path} is not a recipe: it should hold sections such as `training:` and `optimizer:`.")
    if (parent := values.pop("extends", None)) is None:
        return values
    return with_overrides(_read(str(parent), kind, path.parent, (*seen, path.resolve()), defaults), flatten(values))


def _parse_yaml(text: str | bytes, origin: str) -> Any:
    try:
        return parse_yaml(text)
    except (yaml.YAMLError, RecursionError) as error:
        raise UserError(f"{origin} is not valid YAML: {error}") from None


def _known_keys(schema: type[BaseModel], prefix: str = "") -> list[str]:
    keys = []
    for name, field in schema.model_fields.items():
        keys.append(prefix + name)
        for kind in (field.annotation, *get_args(field.annotation)):
            if isinstance(kind, type) and issubclass(kind, BaseModel):
                keys += _known_keys(kind, f"{prefix}{name}.")
    return keys
