"""Tiny random encoders of other architectures than BERT's, each with its own kind of tokenizer."""

import json
import string

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

from tests.support.models import SPECIAL, make_tokenizer

CONTROLS = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
ARCHITECTURES = ("distilbert", "roberta", "xlm-roberta", "mpnet", "modernbert")


def _byte_level(words, controls):
    """Like a real one, it knows a word whole only after a space."""
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(special_tokens=controls, initial_alphabet=alphabet, show_progress=False)
    backend.train_from_iterator([f" {word}" for word in words], trainer)
    return backend


def _tokenizer(kind, words):
    if kind == "roberta":
        backend = _byte_level(words, CONTROLS)
        model = json.loads(backend.to_str())["model"]
        return transformers.RobertaTokenizer(vocab=model["vocab"], merges=list(map(tuple, model["merges"])))
    if kind == "modernbert":
        backend = _byte_level(words, SPECIAL)
        backend.post_processor = processors.TemplateProcessing(
            single="[CLS] $A [SEP]", pair="[CLS] $A [SEP] $B [SEP]", special_tokens=[("[CLS]", 2), ("[SEP]", 3)]
        )
        roles = dict(zip(("pad_token", "unk_token", "cls_token", "sep_token", "mask_token"), SPECIAL, strict=True))
        return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, **roles)
    if kind == "xlm-roberta":
        letters = [(each, -5.0) for each in "▁" + string.ascii_letters + string.digits + string.punctuation]
        whole = [(f"▁{word}", -2.0) for word in words]
        return transformers.XLMRobertaTokenizer(vocab=[*((token, 0.0) for token in CONTROLS), *whole, *letters])
    pieces = sorted(vocabulary := make_tokenizer(words).get_vocab(), key=vocabulary.get)
    if kind == "mpnet":
        return transformers.MPNetTokenizer(vocab={piece: id for id, piece in enumerate([*CONTROLS, *pieces])})
    return transformers.DistilBertTokenizer(vocab=vocabulary)


def make_encoder(folder, kind, auto=transformers.AutoModel, words=(), length=48, dtype=torch.float32, **changes):
    """Save a model that takes `length` tokens. The tokenizer declares no limit."""
    tokenizer = _tokenizer(kind, words)
    values = {"vocab_size": len(tokenizer), "hidden_size": 48, "num_hidden_layers": 3, "num_attention_heads": 2}
    values |= {"hidden_dim" if kind == "distilbert" else "intermediate_size": 64, "initializer_range": 0.1}
    values |= {"max_position_embeddings": length + 2 * (kind in ("roberta", "xlm-roberta", "mpnet"))}
    values |= {"pad_token_id": tokenizer.pad_token_id} | ({"type_vocab_size": 1} if "roberta" in kind else {})
    if kind == "modernbert":
        values |= {"bos_token_id": 2, "cls_token_id": 2, "eos_token_id": 3, "sep_token_id": 3}
    with torch.random.fork_rng():
        torch.manual_seed(0)
        auto.from_config(transformers.AutoConfig.for_model(kind, **values | changes)).to(dtype).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder
