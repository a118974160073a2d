"""Tiny random checkpoints."""

import string

import torch
import yaml
from transformers import BertTokenizer

from hf_bert_repro.model import BertConfig, BertForPreTraining

SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]


def make_tokenizer(words=(), cased=False):
    """A vocabulary that spells any ASCII text letter by letter, and knows `words` whole."""
    letters = (string.ascii_letters if cased else string.ascii_lowercase) + string.digits
    pieces = dict.fromkeys([*SPECIAL, *string.punctuation, *letters, *(f"##{c}" for c in letters), *words])
    return BertTokenizer(vocab={piece: i for i, piece in enumerate(pieces)}, do_lower_case=not cased)


def make_model_folder(path, cls=BertForPreTraining, words=(), cased=False, **config):
    tokenizer = make_tokenizer(words, cased)
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}
    with torch.random.fork_rng():
        torch.manual_seed(0)
        cls(BertConfig(**{"vocab_size": len(tokenizer), **sizes, **config})).save_pretrained(path)
    tokenizer.save_pretrained(path)
    return path


def save_encoder(folder, base, pooling, *later, **options):
    from sentence_transformers import SentenceTransformer, models

    first = models.Transformer(str(base), max_seq_length=12)
    modules = [first, models.Pooling(32, pooling, include_prompt=not options), *later]
    encoder = SentenceTransformer(modules=modules, device="cpu", **options)
    encoder.save(str(folder), create_model_card=False)
    return encoder


def make_student_recipe(folder, steps):
    """A size for a student that is narrow enough for the toy teachers."""
    recipe = {"extends": "tiny", "model": {"hidden_size": 32, "num_hidden_layers": 1}, "training": {"steps": steps}}
    (path := folder / "speck.yaml").write_text(yaml.safe_dump(recipe))
    return path
