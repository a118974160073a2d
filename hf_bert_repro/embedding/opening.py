"""Open a model or an export with the head that makes the vectors that were asked for."""

from collections.abc import Sequence
from typing import NamedTuple

from hf_bert_repro.checkpoint.sentence_encoder import load_sentence_encoder, other_modules
from hf_bert_repro.console import notice, warn
from hf_bert_repro.devices.choice import require_cpu
from hf_bert_repro.embedding.pooling import (
    Combine,
    ExportedSentenceHead,
    FeatureHead,
    Pooling,
    StoredSentenceHead,
)
from hf_bert_repro.errors import UserError
from hf_bert_repro.inference.exported import ExportedModel
from hf_bert_repro.inference.model import Model
from hf_bert_repro.inference.running import Inference
from hf_bert_repro.locate import StrPath, is_export, is_sentence_encoder
from hf_bert_repro.recipe.finetune import HeadSettings
from hf_bert_repro.recipe.training import Precision
from hf_bert_repro.tasks.encoding.vocabulary import Vocabulary
from hf_bert_repro.tokenization.tokenizer import tokenizer_fingerprint


class Features(NamedTuple):
    """The caller's choice of vectors. None leaves a setting to the model."""

    layers: Sequence[int] = (-1,)
    combine: Combine = "concat"
    pooling: Pooling | None = None
    max_length: int | None = None

    def settings(self, model: Model, stated_length: int | None = None) -> HeadSettings:
        return model.settings(None, stated_length if self.max_length is None else self.max_length)


def open_embedder(
    name: StrPath, allow_pickle: bool, asked: Features, precision: Precision, batch_size: int
) -> tuple[Model, Inference]:
    """Return the model, and what makes its vectors. An export is opened without torch."""
    if is_export(name):
        require_cpu(name)
        exported = ExportedModel(name)
        head, runtime = _exported_head(exported, asked), exported.runtime("auto" if precision == "fp32" else precision)
        return exported, Inference(exported.network(), head, runtime, batch_size)
    from hf_bert_repro.inference.encoder import open_encoder
    from hf_bert_repro.model import BertModel

    stored = open_encoder(name, allow_pickle)
    head, network = _stored_head(stored, asked, allow_pickle), stored.network(BertModel)
    if asked.pooling == "cls" and stored.is_bert and network.left_to_right:
        raise UserError(f"{name} reads from left to right, so [CLS] is the same for every text. Use --pooling mean.")
    return stored, Inference(network, head, stored.runtime(precision), batch_size)


def _stored_head(model: Model, asked: Features, allow_pickle: bool) -> FeatureHead:
    depth, tokenizer = model.config.num_hidden_layers, model.tokenizer()
    if not asked.layers or not all(-depth - 1 <= layer <= depth for layer in asked.layers):
        raise UserError(f"--layers takes numbers from 0 (the embeddings) to {depth}, or from -1 (the last) backwards.")
    if asked.pooling is None and list(asked.layers) in ([-1], [depth]):
        if is_sentence_encoder(model.name):
            stated = load_sentence_encoder(model.name, model.config, tokenizer, allow_pickle=allow_pickle)
            poolings = " and ".join(stated.poolings)
            notice(f"Making sentence-transformers' vectors, with the {poolings} pooling that it states.")
            settings = asked.settings(model, stated.input.max_length)
            return StoredSentenceHead(Vocabulary.of(tokenizer), settings, reading=stated.input, stated=stated)
        if modules := other_modules(model.name):
            warn(f"These are the mean hidden states of {model.name}, without its other modules: {', '.join(modules)}.")
    return _feature_head(model, asked, tuple(asked.layers))


def _exported_head(model: ExportedModel, asked: Features) -> FeatureHead:
    record, remedy = model.record, "Name the model that it came from"
    if model.architecture != "BertModel":
        raise UserError(f"{model.name} is an export of a {model.architecture}, which gives no vectors. {remedy}.")
    if list(asked.layers) not in ([-1], [model.config.num_hidden_layers]):
        raise UserError(f"{model.name} is an export, which gives only its last layer. {remedy}, or leave out --layers.")
    if asked.pooling is None and record.sentence:
        settings = asked.settings(model, record.sentence.input.max_length)
        vocabulary = Vocabulary.of(model.tokenizer())
        return ExportedSentenceHead(vocabulary, settings, reading=record.sentence.input, record=record.sentence)
    if asked.pooling is None and record.left_out != []:
        if record.left_out is None:
            cause = f"from an earlier release, which left out any pooling that its source had. {remedy}, or redo it"
        else:
            cause = f"that left out these modules of its source: {', '.join(record.left_out)}. {remedy}"
        raise UserError(
            f"{model.name} is an export {cause}. For the graph's hidden states, pass --pooling mean or --pooling cls."
        )
    return _feature_head(model, asked, (-1,))


def _feature_head(model: Model, asked: Features, layers: tuple[int, ...]) -> FeatureHead:
    vocabulary, pooling = Vocabulary.of(model.tokenizer()), asked.pooling or "mean"
    return FeatureHead(vocabulary, asked.settings(model), layers=layers, combine=asked.combine, pooling=pooling)


def vector_identity(model: Model, head: FeatureHead, precision: Precision) -> dict[str, object]:
    """Return all that a text's vectors depend on."""
    identity: dict[str, object] = {"weights": model.fingerprint()}
    if not isinstance(model, ExportedModel):  # an export's tokenizer is checked against its record
        identity["tokenizer"] = tokenizer_fingerprint(head.tokenizer)
    if precision != "fp32":
        identity["precision"] = precision
    return identity | head.identity()
