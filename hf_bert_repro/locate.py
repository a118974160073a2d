"""Turn a name into a local folder: a model on disk or on the Hub, or files that ship with the package."""

import json
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from hf_bert_repro.errors import UserError
from hf_bert_repro.yaml_text import parse_yaml

StrPath = str | os.PathLike[str]

EXPORT_FILE = "export.json"
GRAPH_FILES = {"fp32": "onnx/model.onnx", "int8": "onnx/model_quantized.onnx"}  # where transformers.js looks
FIRST_GRAPH_FILE = "model.onnx"  # in an export of version 1
ANY_GRAPH = [*GRAPH_FILES.values(), FIRST_GRAPH_FILE]
WEIGHTS_FILE, SCOPE_FILE = "model.safetensors", "scope.safetensors"

_HUB_ID = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
# A model folder needs these files besides its weights. They are downloaded, and published.
SMALL_FILES = [
    "config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "vocab.txt",
    "recipe.yaml",
    "run.json",
    EXPORT_FILE,
    SCOPE_FILE,
]
# These files say how sentence-transformers makes one vector of a text.
_SENTENCE_FILES = ["modules.json", "sentence_bert_config.json", "config_sentence_transformers.json", "?_*/config.json"]
_SENTENCE_WEIGHTS = ["?_Dense/model.safetensors"]
SENTENCE_MODULES = [*_SENTENCE_FILES, *_SENTENCE_WEIGHTS]
SAFETENSORS = [WEIGHTS_FILE, "model-*-of-*.safetensors", "model.safetensors.index.json"]
_PICKLES = ["pytorch_model.bin", "pytorch_model-*.bin", "pytorch_model.bin.index.json"]
OLDER_TOKENIZER_FILES = ["vocab.json", "merges.txt", "sentencepiece.bpe.model", "spiece.model", "spm.model"]
_BERT_TYPES = ("bert", "bert-repro-variant")
_GOOGLE_CONFIG, _ADAPTER_CONFIG = "bert_config.json", "adapter_config.json"
SETFIT_CONFIG, _SETFIT_HEAD = "config_setfit.json", "model_head.pkl"
_snapshots: dict[tuple[str, ...], Path] = {}


def shipped(relative: str) -> Path:
    """Find `recipes/...` or `model_cards/templates/...`: inside an installed wheel, or at the top of a checkout."""
    package = Path(__file__).parent
    root = package / "shipped"
    return (root if root.is_dir() else package.parent) / relative


def could_be_hub_id(name: StrPath) -> bool:
    """Return whether to ask the Hub for a name that is not on disk. `runs/typo` is no id if `runs/` exists."""
    if not isinstance(name, str) or not _HUB_ID.fullmatch(name):
        return False
    owner, slash, _ = name.partition("/")
    return not (slash and Path(owner).exists())


def public_name(name: StrPath) -> str:
    """Return the name that a card may show: a whole Hub id, a path's last part, a glob from its last fixed folder."""
    path = Path(name).expanduser()
    if path.exists():
        return Path(os.path.abspath(path)).name  # noqa: PTH100 (a link keeps the name that the user gave it)
    wild = [index for index, part in enumerate(path.parts) if re.search(r"[*?\[]", part)]
    if wild:
        return Path(*path.parts[max(wild[0] - 1, 0) :]).as_posix()
    on_hub = isinstance(name, str) and could_be_hub_id(re.split("[:@]", name)[0])
    return str(name) if on_hub else path.name  # a folder may have been moved while the run trained


def model_folder(name: StrPath, *, weights: bool = True, allow_pickle: bool = False) -> Path:
    """Return the local folder of a model, downloading it if `name` is a Hub id. Code files are never fetched."""
    path = Path(name).expanduser()
    if path.is_file():
        raise UserError(f"{name} is a file. Name the model's folder, which holds config.json and the tokenizer.")
    if not path.is_dir():
        if not could_be_hub_id(name):
            raise UserError(f"There is no folder {name}. Check the path, or name a Hub model as owner/name.")
        settings = [*SMALL_FILES, _GOOGLE_CONFIG, SETFIT_CONFIG, *_SENTENCE_FILES]
        path = _download(str(name), [*settings, *SAFETENSORS, *_SENTENCE_WEIGHTS] if weights else settings)
        if not _holds(path, [config_file(path).name, *SAFETENSORS]):  # only to say what it is
            path = _download(str(name), [_ADAPTER_CONFIG])
        if weights and allow_pickle and not _holds(path, SAFETENSORS):
            path = _download(str(name), _PICKLES)
    if weights and is_export(path):
        raise UserError(
            f"{name} is an export, which runs but cannot be trained or exported. Name the model that it came from."
        )
    if (path / _ADAPTER_CONFIG).is_file() and not config_file(path).is_file():
        base = read_settings(path / _ADAPTER_CONFIG).get("base_model_name_or_path") or "its base model"
        raise UserError(
            f"{name} is a PEFT adapter, such as LoRA's, for {base}, and not a whole model. Merge the two with "
            "`peft.PeftModel.from_pretrained(base_model, adapter).merge_and_unload().save_pretrained(folder)`, "
            "save the base model's tokenizer into that folder too, and name it."
        )
    if weights and not _holds(path, SAFETENSORS) and not (allow_pickle and _holds(path, _PICKLES)):
        if _holds(path, ["*.ckpt*.index"]):
            raise UserError(f"{name} is a TensorFlow checkpoint. Import it with `bert-repro convert`.")
        raise UserError(
            f"{name} has no model.safetensors. If it is an unfinished run, repeat the command that started it. "
            "If its weights are a pickle (pytorch_model.bin) from a source that you trust, pass --allow-pickle."
        )
    return path


def is_bert(name: StrPath) -> bool:
    """Return whether nothing says that the model has another architecture. Google's miniatures name no model type."""
    path = config_file(model_folder(name, weights=False))
    with suppress(UserError):  # whoever loads the configuration says what is wrong with it
        return read_settings(path).get("model_type", "bert") in _BERT_TYPES
    return True


def tokenizer_folder(name: StrPath) -> Path:
    """Return the local folder of a tokenizer. Older models of other architectures keep theirs in further files."""
    folder = model_folder(name, weights=False)
    if Path(name).expanduser().is_dir() or _holds(folder, ["tokenizer.json"]) or is_bert(name):
        return folder
    return _download(str(name), [*SMALL_FILES, *OLDER_TOKENIZER_FILES])


def is_sentence_encoder(name: StrPath) -> bool:
    """Return whether sentence-transformers saved the model with a way to pool its states into one vector."""
    folder = model_folder(name, weights=False)
    if (modules := folder / "modules.json").is_file():
        return b'.Pooling"' in modules.read_bytes() or any(folder.glob("?_Pooling/config.json"))
    if not Path(name).expanduser().is_dir() and _is_bare_encoder(folder) and not _lacks_on_hub(name, modules):
        raise UserError(
            f"The Hub cannot be reached, and the cached copy of {name} does not say whether it is a sentence encoder: "
            "AutoModel does not download modules.json or the pooling. Run this command once with a connection. If it "
            f"is a plain encoder, name its folder in place of its id: {folder}"
        )
    return False


def is_setfit(name: StrPath) -> bool:
    folder = model_folder(name, weights=False)
    if _holds(folder, [SETFIT_CONFIG, _SETFIT_HEAD]):
        return True
    if _holds(folder, ["modules.json"]) and not Path(name).expanduser().is_dir():
        from huggingface_hub import file_exists

        with suppress(Exception):  # early SetFit models have only the pickle, which is not downloaded
            return file_exists(str(name), _SETFIT_HEAD)
    return False


def setfit_head_file(name: StrPath) -> Path:
    """Return the pickle that holds a SetFit model's classifier, downloading it if `name` is a Hub id."""
    folder = Path(name).expanduser()
    if not (path := (folder if folder.is_dir() else _download(str(name), [_SETFIT_HEAD])) / _SETFIT_HEAD).is_file():
        raise UserError(f"{name} is a SetFit model, but it has no {_SETFIT_HEAD}. Copy or download the whole model.")
    return path


def refuse_setfit(name: StrPath) -> None:
    """Stop a command that needs the model's classifier, if that is SetFit's."""
    if is_setfit(name):
        raise UserError(
            f"{name} is a SetFit model. SetFit's head is a pickle ({_SETFIT_HEAD}), and without it the encoder does "
            f"not classify. If you trust its source, `bert-repro distill --teacher {name} --allow-pickle` makes a BERT "
            f"of it. Or train a head on its encoder with `bert-repro finetune classify --model {name} --train FILE` "
            "and use the result. `embed` gives the encoder's vectors."
        )


def is_export(name: StrPath) -> bool:
    """Return whether `export` wrote the model. A checkpoint with a graph beside it is not one."""
    folder = model_folder(name, weights=False)
    return not _holds(folder, SAFETENSORS + _PICKLES) and _holds(folder, [*ANY_GRAPH, EXPORT_FILE])


def export_folder(name: StrPath) -> Path:
    """Return the local folder of an export, downloading it if `name` is a Hub id."""
    path = Path(name).expanduser()
    return path if path.is_dir() else _download(str(name), [*SMALL_FILES, *ANY_GRAPH])


def is_model_file(path: Path) -> bool:
    """Return whether a file of this name is, or would become, part of a model that lies in its folder or above."""
    weights = [*SAFETENSORS, *_PICKLES, *ANY_GRAPH]
    parts = [*weights, *SMALL_FILES, *SENTENCE_MODULES]
    parts += ["*.safetensors", "*.py", "README.md", "metrics.json", "log.jsonl"]
    homes = [path.absolute().parents[part.count("/")] for part in parts if path.absolute().match(part)]
    return any(_holds(home, [*weights, "tokenizer.json"]) for home in homes)


def config_file(folder: Path) -> Path:
    """Return a model's configuration file, which early ports of Google's checkpoints name as Google does."""
    usual, early = folder / "config.json", folder / _GOOGLE_CONFIG
    return early if early.is_file() and not usual.is_file() else usual


def read_settings(path: Path) -> dict[str, Any]:
    """Return the contents of one of a model folder's JSON or YAML files."""
    try:
        values = (json.loads if path.suffix == ".json" else parse_yaml)(path.read_bytes())
    except FileNotFoundError:
        raise UserError(f"{path.parent} has no {path.name}. Name a model's folder.") from None
    except (OSError, ValueError, RecursionError, yaml.YAMLError) as error:
        raise UserError(f"{path} cannot be read: {error}. Repair it, or save the model again.") from None
    if not isinstance(values, dict):
        raise UserError(f"{path} should hold keys and values. Repair it, or save the model again.")
    return values


def _holds(folder: Path, patterns: list[str]) -> bool:
    return any(any(folder.glob(pattern)) for pattern in patterns)


def _is_bare_encoder(folder: Path) -> bool:
    """Return whether the model was saved with no head, as sentence-transformers saves its encoder."""
    return (path := config_file(folder)).is_file() and b'"BertModel"' in path.read_bytes()


def _lacks_on_hub(repo_id: StrPath, path: Path) -> bool:
    """Return whether the Hub is known to lack this file of a cached snapshot. Offline, only the cache can say."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    # Newer clients keep the list of a snapshot's files, and have checked the snapshot against it.
    commit = path.parent.name
    if (path.parents[2] / "trees" / f"{commit}.json").is_file():
        return True
    with suppress(Exception):  # a miss is recorded in the cache, and a failed connection is not
        hf_hub_download(str(repo_id), path.name, revision=commit)
    return try_to_load_from_cache(str(repo_id), path.name, revision=commit) is not None and not path.is_file()


def _download(repo_id: str, patterns: list[str]) -> Path:
    """Return a snapshot with these files. It is remembered, since one command asks for a model several times."""
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import tqdm

    class Bar(tqdm):
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            super().__init__(*args, **kwargs | {"delay": 2, "leave": False})  # a cached model shows nothing

    key = (repo_id, *patterns)
    try:
        if key not in _snapshots or not _snapshots[key].is_dir():
            _snapshots[key] = Path(snapshot_download(repo_id, allow_patterns=patterns, tqdm_class=Bar))
    except Exception as error:  # the client raises from its own tree and from that of its HTTP library
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise UserError(
            f"There is no folder {repo_id}, and the Hub did not supply a model of that name ({cause}). "
            "Check the spelling; for a private model, run `hf auth login`."
        ) from error
    return _snapshots[key]
