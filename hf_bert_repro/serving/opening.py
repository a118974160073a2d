"""Load a model as the service that suits its head."""

from hf_bert_repro.embedding.encoder import open_text_encoder
from hf_bert_repro.errors import UserError
from hf_bert_repro.inference.opening import open_for_predicting
from hf_bert_repro.locate import StrPath, is_bert
from hf_bert_repro.recipe.training import Precision
from hf_bert_repro.serving.embedding import Embedder
from hf_bert_repro.serving.predicting import SERVICES
from hf_bert_repro.serving.service import Service


def open_service(
    name: StrPath, batch_size: int, max_length: int | None, allow_pickle: bool, precision: Precision
) -> Service:
    """Return the service of the model's task. A model that was not fine-tuned for one gives vectors."""
    model = open_for_predicting(name, allow_pickle, precision)
    if _is_other_encoder(name, allow_pickle) or model.task is None:
        exact = "fp32" if precision == "auto" else precision  # as in `embed`
        return Embedder(
            open_text_encoder(
                name, max_length=max_length, batch_size=batch_size, precision=exact, allow_pickle=allow_pickle
            )
        )
    if (service := SERVICES.get(model.task.kind_name)) is None:
        raise UserError(
            f"{name} is a model for {model.task.name}, which has no protocol to serve. `serve` takes a model of "
            "classes, numbers, tags or answers, or an encoder. Use `Predictor` in a server of your own."
        )
    return service(model, model.settings(model.task, max_length, top_k=service.candidates), batch_size, precision)


def _is_other_encoder(name: StrPath, allow_pickle: bool) -> bool:
    """Return whether the model is not a BERT and has no head. With a head, it is refused as `predict` refuses it."""
    if is_bert(name):
        return False
    from hf_bert_repro.inference.encoder import open_encoder

    return open_encoder(name, allow_pickle).task is None
