"""`--precision` in the commands that only run a model."""

import json

import numpy as np
import pytest

from hf_bert_repro import UserError, embed, evaluate, predict

TEXTS = ["the day was good", "the day was bad"]


def test_numbers_beyond_fp16s_range_survive_either_low_precision(trained, cli):
    model = trained("regress").folder
    full = [each["value"] for each in predict(model, TEXTS)]
    assert full == [each["value"] for each in predict(model, TEXTS, precision="fp32")]
    assert max(full) > np.finfo(np.float16).max.item()
    for precision in ("bf16", "fp16"):
        _, out, _ = cli("predict", "--model", model, "--precision", precision, *TEXTS)
        low = [json.loads(line)["value"] for line in out.splitlines()]
        assert low != full
        assert low == pytest.approx(full, rel=0.01)
    rows = [{"text": text, "price": value} for text, value in zip(TEXTS, full, strict=True)]
    errors = [evaluate("regress", model=model, data=rows, precision=each)["mae"] for each in ("auto", "bf16")]
    assert errors[0] < errors[1] < 0.01 * max(full)


def test_vectors_are_fp32_and_close_and_an_unknown_precision_is_refused(base):
    full, low = embed(base, TEXTS), embed(base, TEXTS, precision="bf16")
    assert low.dtype == np.float32
    assert 0 < np.abs(low - full).max() < 0.05
    with pytest.raises(UserError, match="--precision takes"):
        embed(base, TEXTS, precision="int4")
