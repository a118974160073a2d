"""Open a model in whichever form it was saved, and import only the libraries that this form needs."""

from hf_bert_repro.devices.choice import require_cpu
from hf_bert_repro.inference.compiled import CompiledModel
from hf_bert_repro.inference.exported import ExportedModel
from hf_bert_repro.inference.model import Model
from hf_bert_repro.locate import StrPath, is_export, refuse_setfit
from hf_bert_repro.recipe.training import Precision


def open_model(name: StrPath, allow_pickle: bool = False) -> Model:
    """Return the model whose head is to be run."""
    refuse_setfit(name)
    if is_export(name):
        require_cpu(name)
        return ExportedModel(name)
    from hf_bert_repro.inference.stored import StoredModel

    return StoredModel(name, allow_pickle)


def open_for_predicting(name: StrPath, allow_pickle: bool, precision: Precision, *, is_brief: bool = False) -> Model:
    """Return the model in the form that predicts soonest. A brief job is a few texts, and then the process ends."""
    may_compile = precision in ("auto", "fp32") and not is_export(name)
    compiled = CompiledModel.open(name, is_brief=is_brief) if may_compile else None
    return compiled or open_model(name, allow_pickle)
