"""`convert` turns one of Google's original TensorFlow checkpoints into a model folder."""

from pathlib import Path
from typing import Any

from hf_bert_repro.checkpoint.filling import MOVING_FILE, filling
from hf_bert_repro.checkpoint.loading import quiet_transformers
from hf_bert_repro.checkpoint.tensorflow_import import find_prefix, read_checkpoint
from hf_bert_repro.hub.cards import write_card
from hf_bert_repro.locate import StrPath
from hf_bert_repro.runs.folder import Owner, RunFolder
from hf_bert_repro.tokenization.tokenizer import save_tokenizer

_OWNER = Owner("conversion", lock=".convert.lock", marks=(MOVING_FILE,))


def convert(checkpoint: StrPath, *, output: StrPath, cased: bool | None = None) -> dict[str, Any]:
    """Import `checkpoint`: a folder with bert_config.json, vocab.txt and bert_model.ckpt, or one checkpoint in it.

    Needs the `tensorflow` extra. `cased=None` goes by the vocabulary. `output` must be new or empty, and is left alone
    after a refusal. Returns `folder`, `architecture`, `parameters` and `cased`.
    """
    prefix = find_prefix(Path(checkpoint).expanduser())
    with RunFolder(output, _OWNER).claimed() as folder:
        model, tokenizer = read_checkpoint(prefix, cased)
        with filling(folder.path) as draft, quiet_transformers():
            model.save_pretrained(draft)
            save_tokenizer(tokenizer, draft, model.config.max_position_embeddings)
            write_card(draft)
    return {
        "folder": str(folder.path),
        "architecture": type(model).__name__,
        "parameters": model.num_parameters(),
        "cased": not tokenizer.do_lower_case,
    }
