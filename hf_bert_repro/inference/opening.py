"""Open a model in whichever form it was saved, and import only the libraries that this form needs."""

from hf_bert_repro.devices.choice import require_cpu
from hf_bert_repro.inference.exported import ExportedModel
from hf_bert_repro.inference.model import Model
from hf_bert_repro.locate import StrPath, is_export, refuse_setfit


def open_model(name: StrPath, allow_pickle: bool = False) -> Model:
    """Return the model whose head is to be run."""
    refuse_setfit(name)
    if is_export(name):
        require_cpu(name)
        return ExportedModel(name)
    from hf_bert_repro.inference.stored import StoredModel

    return StoredModel(name, allow_pickle)
