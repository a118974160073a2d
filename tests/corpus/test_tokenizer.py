import json

import pytest
from tokenizers import Tokenizer, models

from hf_bert_repro.errors import UserError
from hf_bert_repro.tokenization.encoder import text_encoder
from hf_bert_repro.tokenization.tokenizer import SPECIAL_TOKENS, load_tokenizer, tokenizer_fingerprint
from tests.support.corpora import save_tokenizer

PIECES = ["paris", "Paris", "[", "]", "sep", "mask", "SEP"]


@pytest.mark.parametrize("files", ["all", "tokenizer.json", "vocab.txt"])
@pytest.mark.parametrize("cased", [False, True])
def test_case_survives_whichever_files_are_there(tmp_path, files, cased):
    pieces = [piece for piece in PIECES if cased or piece == piece.lower()]
    whole = load_tokenizer(save_tokenizer(tmp_path, pieces, cased))
    if files != "all":
        (tmp_path / "tokenizer_config.json").unlink()
    if files == "vocab.txt":
        (tmp_path / "tokenizer.json").unlink()
        (tmp_path / "vocab.txt").write_text("\n".join([*SPECIAL_TOKENS, *pieces]) + "\n")
    tokenizer = load_tokenizer(tmp_path)
    assert tokenizer.tokenize("Paris") == ["Paris" if cased else "paris"]
    assert tokenizer_fingerprint(tokenizer) == tokenizer_fingerprint(whole)


def test_fingerprints_tell_case_and_order_apart(tmp_path):
    kinds = [(PIECES, False), (PIECES, True), (PIECES[::-1], False)]
    assert len({tokenizer_fingerprint(load_tokenizer(save_tokenizer(tmp_path, *kind))) for kind in kinds}) == 3


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("config.json", json.dumps({"model_type": "bert"}), "has no tokenizer"),
        ("tokenizer.json", "{", "cannot be used"),
        ("tokenizer.json", Tokenizer(models.BPE()).to_str(), r"no \[CLS\] and \[SEP\]"),
        ("vocab.txt", "", r"no \[UNK\]"),
        ("vocab.txt", "just\nwords\n", r"no \[UNK\]"),
    ],
)
def test_a_missing_or_foreign_tokenizer_is_refused(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(UserError, match=message):
        load_tokenizer(tmp_path)


def test_the_text_encoder_keeps_text_as_text_and_leaves_the_tokenizer_alone(tmp_path):
    tokenizer = load_tokenizer(save_tokenizer(tmp_path, PIECES))
    tokenizer("paris", padding="max_length", truncation=True, max_length=4)
    encoder = text_encoder(tokenizer)
    assert encoder.encode("[SEP] [MASK]").tokens == ["[CLS]", "[", "sep", "]", "[", "mask", "]", "[SEP]"]
    assert encoder.encode("paris").tokens == ["[CLS]", "paris", "[SEP]"]
    assert tokenizer.tokenize("[MASK]") == ["[MASK]"]
