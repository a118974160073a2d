"""Load any BERT checkpoint into our classes, and say plainly when it lacks what the caller needs."""

import hashlib
import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from pickle import UnpicklingError
from typing import Any, TypeVar

import torch
from safetensors import SafetensorError, safe_open
from transformers import PretrainedConfig
from transformers.utils import logging

from hf_bert_repro import model as bert
from hf_bert_repro.checkpoint.trained_length import fill_trained_length
from hf_bert_repro.console import notice
from hf_bert_repro.errors import UserError
from hf_bert_repro.locate import StrPath, config_file, model_folder
from hf_bert_repro.model.bert_repro_configuration import VARIANT_TYPE, check_supported

M = TypeVar("M", bound=bert.BertPreTrainedModel)

_CLASSIFIERS = (bert.BertForSequenceClassification, bert.BertForTokenClassification, bert.BertForMultipleChoice)


def load_config(name: StrPath) -> bert.BertConfig:
    """Read a model's configuration, refusing anything but BERT."""
    path = config_file(model_folder(name, weights=False))
    if not path.is_file():
        raise UserError(
            f"{name} has no config.json, so it is not a model folder. "
            "If it is an unfinished run, repeat the command that started it."
        )
    try:
        values = json.loads(path.read_bytes())
        # Google's own miniature checkpoints name no model type.
        if (kind := values.get("model_type", "bert")) not in ("bert", VARIANT_TYPE):
            raise ValueError(f"its model type is {kind!r}, and only 'bert' is supported")
        config = bert.BertConfig.from_dict(values)
        check_supported(config)
    except Exception as error:  # transformers validates fields with exception classes of its own
        raise UserError(f"The {path.name} of {name} cannot be used: {error}") from error
    fill_trained_length(config, path.parent)
    return config


def saved_class(name: StrPath, *, allow_pickle: bool = False) -> type[bert.BertPreTrainedModel]:
    """Return the model class whose head a checkpoint holds.

    The weights decide, since many configurations name no class or one with fewer heads.
    """
    with _reading_weights(name):
        files = _weight_files(model_folder(name, allow_pickle=allow_pickle))
        keys = [key for path in files for key in _weight_names(path)]
    return class_holding(keys, lambda: load_config(name).architectures or [])


def class_holding(keys: Collection[str], named: Callable[[], list[str]] = list) -> type[bert.BertPreTrainedModel]:
    """Return the model class that has weights of these names. If several have, `named` is called to choose one."""

    def holds(part: str) -> bool:
        return any(part in key for key in keys)

    if holds("qa_outputs."):
        return bert.BertForQuestionAnswering
    if holds("classifier."):
        fallback = bert.BertForSequenceClassification if holds("pooler.") else bert.BertForTokenClassification
        return next((cls for cls in _CLASSIFIERS if cls.__name__ in named()), fallback)
    if holds("cls.predictions."):
        return bert.BertForPreTraining if holds("cls.seq_relationship.") else bert.BertForMaskedLM
    return bert.BertForNextSentencePrediction if holds("cls.seq_relationship.") else bert.BertModel


def load_model(
    name: StrPath,
    cls: type[M],
    *,
    new_head: bool = False,
    allow_pickle: bool = False,
    loaded: tuple[bert.BertConfig, Mapping[str, torch.Tensor]] | None = None,
    **config_changes: Any,
) -> M:
    """Load `name` as `cls`, in fp32.

    With `new_head`, head weights that are absent or of another size are drawn from torch's generator. Without it they
    are an error, because an untrained head predicts as readily as a trained one.

    `loaded` is the configuration and weights of a model in memory. They are copied, and `name` serves only in messages.
    """
    if loaded is None:
        config, weights = load_config(name), None
    else:
        config, weights = deepcopy(loaded[0]), loaded[1]
    config.update(config_changes)
    model, missing, resized = build_model(name, cls, config, weights, allow_pickle=allow_pickle)
    absent = missing | resized
    if damaged := sorted(key for key in absent if key.removeprefix("bert.").startswith(("embeddings.", "encoder."))):
        raise UserError(
            f"The weights of {name} do not fit its config.json: {len(damaged)} are missing or of another size, "
            f"such as {damaged[0]}."
        )
    if absent and isinstance(model, bert.BertModel):  # only the pooler is left, and features do not need it
        model.pooler = None
    elif absent:
        parts = ", ".join(sorted({re.sub(r"(?<=bilstm)\..*|\.\w+$", "", key) for key in absent}))
        if not new_head:
            raise UserError(f"{name} has no trained weights for {parts}. Fine-tune it for this task first.")
        if missing:  # what becomes of a trained head of another size is for the caller to say
            notice(f"New weights: {parts}.")
    return model


def build_model(
    name: StrPath,
    cls: Any,
    config: PretrainedConfig,
    weights: Mapping[str, torch.Tensor] | None,
    *,
    allow_pickle: bool,
) -> tuple[Any, set[str], set[str]]:
    """Return a model of any class in fp32, and the names of the weights that were missing and that had another size.

    It gets a copy of `weights` or, with None, those that are stored under `name`.
    """
    source: dict[str, Any]
    if weights is None:
        folder = model_folder(name, allow_pickle=allow_pickle)
        source = {"use_safetensors": any(path.suffix == ".safetensors" for path in _weight_files(folder))}
    else:
        folder, source = None, {"state_dict": {key: weight.detach().clone() for key, weight in weights.items()}}
    with quiet_transformers(), _reading_weights(name):
        model, report = cls.from_pretrained(
            folder,
            config=config,
            dtype=torch.float32,
            use_kernels=False,  # the default may fetch kernel code from the Hub and run it
            ignore_mismatched_sizes=True,
            output_loading_info=True,
            **source,
        )
    return model, set(report["missing_keys"]), {entry[0] for entry in report["mismatched_keys"]}


def weights_fingerprint(name: StrPath, *, allow_pickle: bool = False) -> str:
    """Return a hash of a model's weight files, which does not depend on where they are."""
    digest = hashlib.sha256()
    for path in _weight_files(model_folder(name, allow_pickle=allow_pickle)):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Hide transformers' progress bars and load report, where the caller reports for itself."""
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def _weight_files(folder: Path) -> list[Path]:
    """Return a folder's weight files. `model_folder` accepts one without safetensors only if pickles are allowed."""
    return sorted(folder.glob("model*.safetensors")) or sorted(folder.glob("pytorch_model*.bin"))


def _weight_names(path: Path) -> list[str]:
    if path.suffix == ".bin":
        return list(torch.load(path, map_location="meta", weights_only=True))
    with safe_open(path, framework="pt") as weights:
        return list(weights.keys())


@contextmanager
def _reading_weights(name: StrPath) -> Iterator[None]:
    try:
        yield
    except (OSError, SafetensorError, UnpicklingError) as error:
        raise UserError(f"The weights of {name} cannot be read: {error}") from error
