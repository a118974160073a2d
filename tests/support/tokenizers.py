"""Toy models with the kinds of tokenizer that other people bring."""

import json
import string

from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors
from transformers import PreTrainedTokenizerFast

from tests.support.models import SPECIAL, make_model_folder, make_tokenizer
from tests.support.tasks import WORDS


def unigram(folder):
    """XLM-R's, as multilingual MiniLM has it, but with the space counted into each piece."""
    controls = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    pieces = [(f"▁{word}", -2.0) for word in WORDS] + [
        (each, -5.0) for each in ("北京", *"▁<>/,北京", *string.ascii_letters)
    ]
    backend = Tokenizer(models.Unigram([(token, 0.0) for token in controls] + pieces, unk_id=3))
    backend.normalizer, backend.pre_tokenizer = normalizers.NFKC(), pre_tokenizers.Metaspace()
    backend.post_processor = processors.TemplateProcessing(
        single="<s> $A </s>", pair="<s> $A </s> </s> $B </s>", special_tokens=[("<s>", 0), ("</s>", 2)]
    )
    roles = ("cls_token", "pad_token", "sep_token", "unk_token", "mask_token")
    PreTrainedTokenizerFast(tokenizer_object=backend, **dict(zip(roles, controls, strict=True))).save_pretrained(folder)


def own_normaliser(folder):
    backend = make_tokenizer([*WORDS, "Müller", "Köln"], cased=True).backend_tokenizer
    backend.normalizer = normalizers.NFC()
    roles = ("pad_token", "unk_token", "cls_token", "sep_token", "mask_token")
    PreTrainedTokenizerFast(tokenizer_object=backend, **dict(zip(roles, SPECIAL, strict=True))).save_pretrained(folder)


def markers(folder):
    tokenizer = make_tokenizer(WORDS)
    tokenizer.add_special_tokens({"extra_special_tokens": ["[E1]", "[/E1]"]})
    tokenizer.save_pretrained(folder)


def japanese(folder):
    """Written in Python, so it has no tokenizer.json and gives no offsets."""
    pieces = [*make_tokenizer([*WORDS, "東京", "##で", "パンダ"]).get_vocab().items()]
    text = "".join(f"{piece}\n" for piece, _ in sorted(pieces, key=lambda entry: entry[1]))
    (folder / "vocab.txt").write_text(text, encoding="utf-8")
    (folder / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": "BertJapaneseTokenizer"}))


KINDS = {kind.__name__: kind for kind in (unigram, own_normaliser, markers, japanese)}


def model_with(kind, folder, **config):
    make_model_folder(folder, **{"vocab_size": 256, "max_position_embeddings": 64, **config})
    for path in folder.glob("tokenizer*"):
        path.unlink()
    KINDS[kind](folder)
    return folder
