"""Open any teacher by its name."""

from hf_bert_repro.inference.encoder import open_encoder
from hf_bert_repro.inference.stored import StoredModel
from hf_bert_repro.locate import StrPath, is_setfit
from hf_bert_repro.teachers.bert import BertTeacher
from hf_bert_repro.teachers.encoder import EncoderTeacher
from hf_bert_repro.teachers.setfit import SetFitTeacher
from hf_bert_repro.teachers.teacher import Teacher


def open_teacher(name: StrPath, allow_pickle: bool = False) -> Teacher:
    """Return the teacher in a folder or on the Hub. Its weights are not fetched until they are needed."""
    teacher = as_teacher(model := open_encoder(name, allow_pickle))
    return SetFitTeacher(model, teacher) if allow_pickle and is_setfit(name) else teacher


def as_teacher(model: StoredModel) -> Teacher:
    return BertTeacher(model) if model.is_bert else EncoderTeacher(model)
