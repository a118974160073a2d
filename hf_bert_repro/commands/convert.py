"""`convert`: turn one of Google's original TensorFlow checkpoints into a model folder."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hf_bert_repro.checkpoint.loading import quiet_transformers
from hf_bert_repro.checkpoint.tensorflow_import import (
    build_model,
    find_prefix,
    read_config,
    read_tokenizer,
    read_variables,
)
from hf_bert_repro.errors import UserError
from hf_bert_repro.hub.cards import write_card
from hf_bert_repro.locate import StrPath


def convert(checkpoint: StrPath, *, output: StrPath, cased: bool | None = None) -> dict[str, Any]:
    """Import `checkpoint`: a folder with bert_config.json, vocab.txt and bert_model.ckpt, or one checkpoint in it.

    Needs the `tensorflow` extra. `cased=None` goes by the vocabulary. `output` must be new or empty, and is left alone
    after a refusal. Returns `folder`, `architecture`, `parameters` and `cased`.
    """
    prefix = find_prefix(Path(checkpoint).expanduser())
    folder = Path(output).expanduser()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{output} holds other work. Choose a new or empty folder with --output.")
    config = read_config(prefix.parent)
    tokenizer = read_tokenizer(prefix.parent, config, cased)
    config.pad_token_id = tokenizer.pad_token_id
    model = build_model(read_variables(prefix), config, prefix)
    try:
        target = folder.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=target.parent, prefix=f".{target.name}-") as scratch, quiet_transformers():
            partial = Path(scratch) / "model"
            model.save_pretrained(partial)
            tokenizer.save_pretrained(partial)
            write_card(partial)
            target.mkdir(exist_ok=True)  # filled, not replaced: it may be somebody's working directory
            for path in sorted(partial.iterdir(), key=lambda path: path.suffix == ".safetensors"):
                path.rename(target / path.name)
    except OSError as error:
        raise UserError(f"Cannot write {output}: {error.strerror}. Choose another folder with --output.") from error
    return {
        "folder": str(folder),
        "architecture": type(model).__name__,
        "parameters": model.num_parameters(),
        "cased": not tokenizer.do_lower_case,
    }
