"""Lay out what will be published in a scratch folder, and prove that it loads. The user's folder is only read."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
import transformers
import yaml
from huggingface_hub import ModelCard, get_token

from hf_bert_repro.checkpoint.export.record import ExportRecord
from hf_bert_repro.checkpoint.export.session import Session
from hf_bert_repro.checkpoint.loading import load_config, quiet_transformers, saved_class
from hf_bert_repro.checkpoint.sentence_encoder import load_sentence_encoder
from hf_bert_repro.console import warn
from hf_bert_repro.errors import UserError
from hf_bert_repro.hub.cards import LISTINGS, LOCAL_MODEL_LINE, render_card
from hf_bert_repro.hub.contents import CARD_FILE, is_public, public_text, refuse_secrets
from hf_bert_repro.hub.licences import licence_problem
from hf_bert_repro.locate import ANY_GRAPH, EXPORT_FILE, SENTENCE_MODULES, config_file, is_export
from hf_bert_repro.model import ship_code
from hf_bert_repro.model.bert_repro_configuration import Variant
from hf_bert_repro.tokenization.tokenizer import load_tokenizer


@contextmanager
def staged(folder: Path, repo_id: str, *, license: str | None = None) -> Iterator[Path]:
    """Yield a temporary folder that holds exactly the files to upload."""
    load_config(folder)  # refuses other kinds of model, and a damaged file, by the user's own path
    if (config := config_file(folder)).name != "config.json":
        raise UserError(f"Stock transformers does not read {config}. Rename it config.json, then publish again.")
    load_tokenizer(folder)
    architecture = None if is_export(folder) else saved_class(folder).__name__
    with TemporaryDirectory() as scratch:
        # transformers keeps a copy of loaded code under the folder's name. One fixed name keeps it to one copy.
        stage = Path(scratch) / "bert_repro_publish"
        stage.mkdir()
        texts = {CARD_FILE: _card(folder, repo_id, license)}
        for path in _public_files(folder, architecture):
            name = path.relative_to(folder).as_posix()
            (stage / name).parent.mkdir(exist_ok=True)
            if path.suffix in (".safetensors", ".onnx", ".png"):
                _link(path, stage / name)
            elif name not in texts:
                texts[name] = public_text(path)
        for name, text in texts.items():
            refuse_secrets(text, folder / name, get_token())
            (stage / name).write_bytes(text.encode())
        if architecture:
            ship_code(stage)
            _check_loading(stage, architecture, folder)
        else:
            Session.of_export(folder, ExportRecord.load(folder))  # refuses a graph that is not as checked
        yield stage


def _public_files(folder: Path, architecture: str | None) -> list[Path]:
    """Return the files to publish. An export has no `architecture`."""
    paths = {path for path in folder.iterdir() if is_public(path.name)}
    paths -= {folder / name for name in (*ANY_GRAPH, EXPORT_FILE)}
    if not architecture:  # nothing says that a graph beside the weights was made from them
        paths |= {folder / ExportRecord.load(folder).graph_file, folder / EXPORT_FILE}
    modules = {path for pattern in SENTENCE_MODULES for path in folder.glob(pattern)}
    paths = paths | modules if architecture == "BertModel" and _has_whole_modules(folder) else paths - modules
    return sorted(path for path in paths if path.is_file())


def _has_whole_modules(folder: Path) -> bool:
    """Return whether the folder is a sentence encoder whose modules are all among the files that may be published."""
    try:
        load_sentence_encoder(folder, load_config(folder), load_tokenizer(folder))
    except UserError:
        return False
    return True


def _card(folder: Path, repo_id: str, license: str | None) -> str:
    path = folder / CARD_FILE
    text = public_text(path) if path.is_file() else render_card(folder)
    text = text.replace(LOCAL_MODEL_LINE, f'model_id = "{repo_id}"')
    try:
        card = ModelCard(text)
    except (ValueError, yaml.YAMLError) as error:
        raise UserError(f"The header of {path} is not valid: {error}. Repair it, or delete the file.") from None
    if license is None:
        if problem := licence_problem(card.data.get("license")):  # only a warning, since the Hub's list grows
            warn(f"{problem} Correct {path}, or pass --license.")
        return text
    card.data["license"] = license
    return card.content


def _link(source: Path, target: Path) -> None:
    try:
        target.symlink_to(source.resolve())
    except OSError:  # Windows allows links only in developer mode
        shutil.copyfile(source, target)


def _check_loading(stage: Path, architecture: str, folder: Path) -> None:
    """Load the model as a downloader will, in each way that applies. The only code that runs is `ship_code`'s."""
    auto_class = getattr(transformers, LISTINGS[architecture].auto_class)
    with quiet_transformers():
        tokenizer = transformers.AutoTokenizer.from_pretrained(stage, trust_remote_code=False)
    pair = ["And a pair."] if load_config(stage).type_vocab_size > 1 else None
    inputs = tokenizer(["A short check."], pair, truncation=True, max_length=8, return_tensors="pt")
    if architecture == "BertForMultipleChoice":
        inputs = {name: values[:, None] for name, values in inputs.items()}
    outputs = []
    ways = {} if Variant.of(load_config(stage)) else {False: "as stock BERT"}
    for remote, way in (ways | {True: "with trust_remote_code=True"}).items():
        problem = f"{folder} does not load {way}, so nothing was uploaded"
        try:
            with torch.random.fork_rng(devices=[]), torch.no_grad(), quiet_transformers():
                model, report = auto_class.from_pretrained(
                    stage, trust_remote_code=remote, use_safetensors=True, dtype=torch.float32, output_loading_info=True
                )
                outputs.append(model(**inputs)[0])
        except Exception as error:  # safetensors, torch and transformers each have errors of their own
            raise UserError(f"{problem}: {str(error).replace(str(stage), str(folder))}") from error
        # A masked-LM model has no pooler, and AutoModel is only asked for its hidden states.
        if missing := sorted(key for key in report["missing_keys"] if not key.startswith("pooler.")):
            raise UserError(f"{problem}: it lacks the weights {', '.join(missing[:5])}. Save the model again.")
        if len(tokenizer) > model.config.vocab_size:
            raise UserError(
                f"{problem}: its tokenizer has {len(tokenizer):,} pieces and its model {model.config.vocab_size:,}. "
                "Save the tokenizer that the model was trained with."
            )
        del model
    if not all(output.isfinite().all() for output in outputs):
        raise UserError(f"{folder} gives outputs that are not finite, so nothing was uploaded. Its training diverged.")
    if not torch.allclose(outputs[0], outputs[-1], rtol=1e-3, atol=1e-3):
        raise UserError(f"{folder} gives other outputs as stock BERT than with its own code, so nothing was uploaded.")
