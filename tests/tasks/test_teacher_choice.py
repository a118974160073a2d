import csv

import pytest
import torch

from hf_bert_repro.devices.runtime import Runtime
from hf_bert_repro.errors import UserError
from hf_bert_repro.io.tables import MemoryTable
from hf_bert_repro.model import bert_repro_kernels
from hf_bert_repro.recipe.finetune import DataSettings
from hf_bert_repro.tasks.catalogue import TASKS
from hf_bert_repro.tasks.data.splits import read_split
from hf_bert_repro.tasks.examples import Text
from hf_bert_repro.teachers.choice import check_language, choose_teacher
from tests.support.models import make_tokenizer

ENGLISH = ["My parcel has not arrived yet", "Why is there a fee on my card", "The invoice shows the wrong total"]


def teacher_for(texts):
    rows = [{"text": f"{text} {n}", "label": "ab"[n % 2]} for n, text in enumerate(texts)]
    return choose_teacher(read_split(TASKS["classify"], "train", [MemoryTable(rows)], DataSettings()), 60, Runtime())[0]


def test_mixed_languages_get_the_multilingual_teacher(cases):
    with (cases / "mixed_languages.csv").open(encoding="utf-8") as file:
        assert "multilingual" in teacher_for([row["text"] for row in csv.DictReader(file)])


@pytest.mark.parametrize("other", ["Mein Paket ist noch nicht angekommen", "我的包裹到现在还没有送到"])
def test_a_fifth_in_another_language_counts_and_a_stray_row_does_not(other):
    assert "multilingual" in teacher_for(ENGLISH * 8 + [other] * 6)
    assert teacher_for([*ENGLISH * 8, other]).endswith("/all-MiniLM-L6-v2")


def test_emoji_are_no_reason_to_refuse_a_teacher_but_a_script_is():
    tokenizer = make_tokenizer(["my", "parcel", "is", "late"])
    check_language("model", tokenizer, [Text("my parcel is late😡")], "rows", "--teacher")
    with pytest.raises(UserError, match="lacks 25% of the tokens"):
        check_language("model", tokenizer, [Text("my parcel is ช้า")], "rows", "--teacher")


@torch.no_grad()
def test_the_timed_product_keeps_other_devices_away_from_onednn(monkeypatch):
    monkeypatch.setattr(bert_repro_kernels, "USE_ONEDNN", True)
    monkeypatch.setattr(torch.ops.mkldnn, "_linear_pointwise", lambda *_: pytest.fail("oneDNN runs only on the CPU"))
    matrix = torch.ones(1024, 1024, device="meta")
    assert bert_repro_kernels.product(matrix, matrix).device == matrix.device
