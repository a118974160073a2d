"""Decide what of a model folder may be published. Files are allowed by name, so that a new kind stays private."""

import json
import re
from fnmatch import fnmatchcase
from pathlib import Path, PureWindowsPath
from typing import Any

import yaml

from hf_bert_repro.errors import UserError
from hf_bert_repro.locate import ANY_GRAPH, SAFETENSORS, SENTENCE_MODULES, SMALL_FILES, could_be_hub_id, read_settings

CARD_FILE = "README.md"
RECIPE_FILE = "recipe.yaml"

_PUBLIC_FILES = (*SAFETENSORS, *ANY_GRAPH, *SMALL_FILES, *SENTENCE_MODULES, CARD_FILE, "metrics.json", "curves.png")
_PATH_START = re.compile(r"(~|\.\.?|[A-Za-z]:)?[/\\]")
_HUB_TOKEN = re.compile(r"\bhf_[A-Za-z0-9]{30,}")


def is_public(name: str) -> bool:
    """Return whether a file of this name is published. Code never is, because it is taken from the package."""
    return any(name.count("/") == pattern.count("/") and fnmatchcase(name, pattern) for pattern in _PUBLIC_FILES)


def public_text(path: Path) -> str:
    """Return a text file as it is published. Settings lose their local paths and their pointers to code."""
    if path.name in ("config.json", "tokenizer_config.json"):
        private = {"name_or_path", "_name_or_path", "auto_map", "custom_pipelines"}
        kept = {key: value for key, value in read_settings(path).items() if key not in private and key[-5:] != "_file"}
        return json.dumps(kept, indent=2, ensure_ascii=False) + "\n"
    if path.name == RECIPE_FILE:
        return yaml.safe_dump(public_recipe(path.parent), sort_keys=False, allow_unicode=True)
    try:
        return path.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8, which the Hub requires. Save it as UTF-8.") from None


def public_recipe(folder: Path) -> dict[str, Any]:
    """Return the folder's recipe, if it has one, with each local path cut to its last part."""
    return _without_paths(read_settings(folder / RECIPE_FILE)) if (folder / RECIPE_FILE).is_file() else {}


def _without_paths(value: Any, key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _without_paths(inner, name) for name, inner in value.items()}
    if isinstance(value, list):
        return [_without_paths(inner, key) for inner in value]
    if not isinstance(value, str):
        return value
    # Elsewhere a slash may be part of a column's name, so only what starts like a path is cut.
    names_a_file = key == "add_words" or (key == "tokenizer" and not could_be_hub_id(value))
    if names_a_file or _PATH_START.match(value):
        return PureWindowsPath(value).name or value  # this flavour splits at both kinds of slash
    return value


def refuse_secrets(text: str, source: Path, token: str | None) -> None:
    """Refuse text that holds an access token, or a path into the model's, the working or the home folder."""
    places = {source.parent.resolve(), source.parent.absolute(), Path.home(), Path.cwd()}
    # The look-behind spares URLs, whose paths may well contain /data or /root.
    local = "|".join(rf"(?<![\w.-]){re.escape(str(place))}(?![\w-])" for place in places if place.parent != place)
    patterns = {
        "an access token": _HUB_TOKEN.pattern + (f"|{re.escape(token)}" if token else ""),
        "a local path": local,
    }
    for kind, pattern in patterns.items():
        if found := re.search(pattern, text):
            line = text.count("\n", 0, found.start()) + 1
            raise UserError(f"{source}, line {line} holds {kind}. Remove it, then publish again. Nothing was uploaded.")
