"""Read a checkpoint written by google-research/bert: bert_config.json, vocab.txt and TensorFlow variables."""

import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from transformers import BertTokenizer, PreTrainedModel

from hf_bert_repro.checkpoint.loading import class_holding
from hf_bert_repro.console import notice, some
from hf_bert_repro.errors import UserError
from hf_bert_repro.locate import read_settings
from hf_bert_repro.model import BertConfig, BertForMaskedLM, BertForQuestionAnswering, BertModel
from hf_bert_repro.recipe.pretrain import ModelSettings
from hf_bert_repro.tokenization.tokenizer import SPECIAL_TOKENS, build_tokenizer

OPTIMISER_STATE = (
    r"/(adam_[mv]|(Adam|AdamWeightDecayOptimizer|LAMB|LAMBOptimizer)(_1)?)$"
    r"|^(global_step|beta[12]_power|(current_)?loss_scale|good_steps|bad_steps)$"
)
_RENAMES = (
    (r"^output_(weights|bias)$", r"classifier/output_\1"),  # run_classifier.py gives its head no scope
    (r"^cls/squad/", "qa_outputs/"),
    (r"/layer_(\d+)/", r"/layer/\1/"),
    (r"_embeddings$", "_embeddings/weight"),
    (r"/(kernel|gamma|output_weights)$", "/weight"),
    (r"/(beta|output_bias)$", "/bias"),
)
_BESIDE_THE_SHAPE = ("vocab_size", "type_vocab_size", "hidden_dropout_prob", "attention_probs_dropout_prob")
_CONFIG_KEYS = (*ModelSettings().architecture(), *_BESIDE_THE_SHAPE)


def find_prefix(path: Path) -> Path:
    """Return TensorFlow's name for a checkpoint, such as `bert_model.ckpt`.

    `path` is the checkpoint's folder, that name, or one of its files.
    """
    if not path.is_dir():
        prefix = path.with_name(re.sub(r"\.(index|meta|data-\d+-of-\d+)$", "", path.name))
        if Path(f"{prefix}.index").is_file():
            return prefix
        if path.is_file():
            raise UserError(
                f"{path} is not a TensorFlow checkpoint. If it is an archive, unpack it and name the folder."
            )
        raise UserError(f"There is no folder or checkpoint {path}. Name the folder that holds bert_config.json.")
    prefixes = sorted(index.with_suffix("") for index in path.glob("*.index"))
    if not prefixes:
        raise UserError(f"{path} holds no TensorFlow checkpoint: there is no file such as bert_model.ckpt.index.")
    if len(prefixes) > 1:
        raise UserError(f"{path} holds several checkpoints. Name one of: {', '.join(map(str, prefixes))}.")
    return prefixes[0]


def read_checkpoint(prefix: Path, cased: bool | None) -> tuple[PreTrainedModel, BertTokenizer]:
    config = read_config(prefix.parent)
    tokenizer = read_tokenizer(prefix.parent, config, cased)
    config.pad_token_id = tokenizer.pad_token_id
    return build_model(read_variables(prefix), config, prefix), tokenizer


def read_tokenizer(folder: Path, config: BertConfig, cased: bool | None) -> BertTokenizer:
    """Build the tokenizer from vocab.txt.

    Google's files do not say whether text is lower-cased, so `cased=None` looks for capitals in the vocabulary.
    """
    path = _beside(folder, "vocab.txt")
    try:
        # Not splitlines(): the Chinese vocabulary has U+2028, a line separator, among its pieces.
        pieces = [line.strip(" \t\r") for line in path.read_bytes().decode("utf-8-sig").rstrip("\r\n").split("\n")]
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8. Use the file that came with the checkpoint.") from None
    if missing := [token for token in SPECIAL_TOKENS if token not in pieces]:
        raise UserError(f"{path} lacks {', '.join(missing)}. Use the file that came with the checkpoint.")
    if len(pieces) != config.vocab_size:
        sizes = f"{path} has {len(pieces):,} lines, and bert_config.json a vocab_size of {config.vocab_size:,}."
        if len(pieces) > config.vocab_size:
            raise UserError(f"{sizes} Use the files that came with the checkpoint.")
        notice(f"{sizes} The other embeddings are kept, but no text reaches them.")
    if cased is None:
        capitals = sum(piece != piece.lower() for piece in pieces if piece[:1] + piece[-1:] not in ("[]", "<>"))
        cased = capitals > 0.01 * len(pieces)
        notice(f"The vocabulary looks {'cased' if cased else 'uncased'}. If not, pass --{'un' if cased else ''}cased.")
    return build_tokenizer(pieces, cased=cased)


def read_config(folder: Path) -> BertConfig:
    path = _beside(folder, "bert_config.json")
    values = read_settings(path)
    # Google's defaults are transformers', except for this one.
    known = {"type_vocab_size": 16} | {key: values[key] for key in _CONFIG_KEYS if key in values}
    try:
        config = BertConfig(**known)
        with torch.device("meta"):
            BertModel(config)
    except Exception as error:  # a wrong type, size or activation; which error is raised varies between releases
        raise UserError(f"{path} does not describe a BERT: {error}") from error
    return config


def read_variables(prefix: Path) -> dict[str, np.ndarray]:
    """Return every variable but the optimiser's, by its TensorFlow name. Only tensors are read; no graph is run."""
    if find_spec("tensorflow") is None:
        raise UserError("convert needs TensorFlow. Install the `tensorflow` extra, or run `pip install tensorflow`.")
    with TemporaryDirectory() as scratch:
        archive = Path(scratch) / "variables.npz"
        script = Path(__file__).with_name("tensorflow_reader.py")
        # -P keeps our module names from hiding any that TensorFlow imports.
        command = [sys.executable, "-P", str(script), str(prefix.absolute()), str(archive), OPTIMISER_STATE]
        reader = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if reader.returncode:
            cause = reader.stderr.strip().rpartition("\n")[2] or f"exit code {reader.returncode}"
            raise UserError(f"TensorFlow could not read {prefix} ({cause}). Check that all its files are whole.")
        with np.load(archive, allow_pickle=False) as variables:
            return dict(variables)


def build_model(variables: dict[str, np.ndarray], config: BertConfig, origin: Path) -> PreTrainedModel:
    """Build the model with the head that the variables hold. Each of its weights must be there, and nothing else."""
    weights, sources = {}, {}
    for source, values in variables.items():
        name = source
        for pattern, replacement in _RENAMES:
            name = re.sub(pattern, replacement, name)
        name = name.replace("/", ".")
        weights[name] = torch.from_numpy(values.T if source.endswith("/kernel") else values)  # a kernel is [in, out]
        sources[name] = source

    if "classifier.bias" in weights:
        config.num_labels = weights["classifier.bias"].numel()
    model = class_holding(weights)(config)
    prefix = "bert." if isinstance(model, BertModel) else ""
    parameters = {prefix + name: parameter for name, parameter in model.named_parameters()}  # tied ones come once
    if isinstance(model, BertForMaskedLM | BertForQuestionAnswering):  # Google's code always builds the pooler
        weights = {name: weight for name, weight in weights.items() if not name.startswith("bert.pooler.dense.")}
    problems = [f"unknown variable {sources[name]}" for name in sorted(weights.keys() - parameters.keys())]
    problems += [f"no variable for {name}" for name in sorted(parameters.keys() - weights.keys())]
    problems += [
        f"{sources[name]} has the shape {list(variables[sources[name]].shape)}, which does not fit"
        for name, parameter in parameters.items()
        if name in weights and weights[name].shape != parameter.shape
    ]
    if problems:
        shown = some(problems, 8, between="\n  ")
        raise UserError(f"{origin} is not the BERT that its bert_config.json describes:\n  {shown}")
    with torch.no_grad():
        for name, parameter in parameters.items():
            parameter.copy_(weights[name])
    return model.eval()


def _beside(folder: Path, name: str) -> Path:
    if not (folder / name).is_file():
        raise UserError(f"{folder} has no {name}. Copy it there from the model that the checkpoint started from.")
    return folder / name
