"""BERT and its task heads, with the names, arguments and outputs of the classes in `transformers`.

Results equal stock's at real tokens. Padding is not computed: hidden states there are zero, and logits mean nothing.
All public classes share this file because `save_pretrained` ships a class's own file and what that imports.
"""

import os
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from .bert_repro_configuration import AUTO_MAP, BertConfig, Variant, check_supported

# isort: split
# After the configuration, which explains a transformers that is too old for these.
from transformers import PreTrainedModel, initialization
from transformers import modeling_outputs as outputs
from transformers.utils import ModelOutput, can_return_tuple

from .bert_repro_dropout import Dropout
from .bert_repro_layers import BertEmbeddings, BertEncoder, BertPooler
from .bert_repro_layout import EXCLUDED, Layout, attention_bias
from .bert_repro_losses import IGNORED, cross_entropy, sequence_loss, share_of_step, span_loss
from .bert_repro_pretraining_heads import BertLMPredictionHead, BertPreTrainingHeads, Targets
from .bert_repro_variants import BertBiLSTM, last_positions, real_tokens


@dataclass
class BertForPreTrainingOutput(ModelOutput):
    """The summed loss, masked-LM logits [batch, length, vocabulary] and next-sentence logits [batch, 2]."""

    loss: Tensor | None = None
    prediction_logits: Tensor | None = None
    seq_relationship_logits: Tensor | None = None
    hidden_states: tuple[Tensor, ...] | None = None
    attentions: tuple[Tensor, ...] | None = None


class BertPreTrainedModel(PreTrainedModel):
    """Initialisation and saving, shared by every class here."""

    config_class = BertConfig
    base_model_prefix = "bert"
    supports_gradient_checkpointing = True
    _supports_sdpa = True
    _no_split_modules: ClassVar = ["BertEmbeddings", "BertLayer"]
    _keys_to_ignore_on_load_unexpected: ClassVar = [r"embeddings\.position_ids"]

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls._auto_class = None  # if inherited, saving a user's subclass would copy their source file, and publish it

    @torch.no_grad()
    def _init_weights(self, module: nn.Module) -> None:
        super()._init_weights(module)
        if isinstance(module, BertLMPredictionHead):
            initialization.zeros_(module.bias)
        elif isinstance(module, nn.LSTM):
            for weight in module.parameters():
                initialization.uniform_(weight, -(module.hidden_size**-0.5), module.hidden_size**-0.5)
        elif isinstance(module, BertBiLSTM) and module.mix is not None:
            initialization.zeros_(module.mix)

    def save_pretrained(self, save_directory: str | os.PathLike[str], *args: Any, **kwargs: Any) -> None:
        """Save a plain BERT checkpoint, with this implementation beside it for every `Auto` class."""
        if type(self).__module__ == __name__:
            self.config.auto_map = dict(AUTO_MAP)
        elif named := getattr(self.config, "auto_map", None):  # a subclass does not ship this file, so cannot name it
            self.config.auto_map = {key: value for key, value in named.items() if value != AUTO_MAP.get(key)}
        # The "original" format brings back old checkpoints' gamma and beta names, which Trainer skips on resuming.
        kwargs.setdefault("save_original_format", False)
        super().save_pretrained(save_directory, *args, **kwargs)


class BertModel(BertPreTrainedModel):
    """The encoder."""

    def __init__(self, config: BertConfig, add_pooling_layer: bool = True) -> None:
        check_supported(config)
        super().__init__(config)
        self.embeddings = BertEmbeddings(config)
        self.encoder = BertEncoder(config)
        variant = Variant.of(config)
        self.left_to_right = variant.left_to_right
        self.bilstm = BertBiLSTM(config, variant) if variant.lstm_layers else None
        self.pooler = BertPooler(config) if add_pooling_layer else None
        self.post_init()

    def get_input_embeddings(self) -> nn.Embedding:
        return self.embeddings.word_embeddings

    def set_input_embeddings(self, value: nn.Embedding) -> None:
        self.embeddings.word_embeddings = value

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        position_ids: Tensor | None = None,
        inputs_embeds: Tensor | None = None,
        encoder_hidden_states: Tensor | None = None,
        encoder_attention_mask: Tensor | None = None,
        **kwargs: Any,
    ) -> outputs.BaseModelOutputWithPoolingAndCrossAttentions:
        """Encode a batch.

        Besides stock's keyword arguments this takes `token_count`, the sum of a right-padded `attention_mask` as an
        int, which saves a GPU from stopping to count. The heads pass two more: `_reads` [batch, reads] cuts the last
        layer down to those positions, and `_labels` [batch, length] has labelled padding computed, as stock would.
        """
        if encoder_hidden_states is not None or encoder_attention_mask is not None or kwargs.get("use_cache"):
            raise ValueError("This implementation is an encoder only: it has no cross-attention and no cache.")
        if (input_ids is None) == (inputs_embeds is None):
            raise ValueError("Pass exactly one of input_ids and inputs_embeds.")
        length = (input_ids if inputs_embeds is None else inputs_embeds).shape[1]  # type: ignore[union-attr]
        if position_ids is None and length > self.config.max_position_embeddings:
            raise ValueError(f"The input has {length} tokens; this model has {self.config.max_position_embeddings}.")

        grid = self.embeddings(input_ids, token_type_ids, position_ids, inputs_embeds)  # [batch, length, width]
        layout, wanted = Layout(grid.shape[0], length), None
        if attention_mask is not None and attention_mask.dim() == 2:
            real = (attention_mask != 0).expand(grid.shape[:2])
            wanted = real | (torch.arange(length, device=grid.device) == 0)  # the pooler reads position 0 regardless
            if (labels := kwargs.get("_labels")) is not None:
                wanted = wanted | (labels != IGNORED)
            layout = Layout.covering(real.int() + wanted.int(), kwargs.get("token_count"))
        causal = self.left_to_right or getattr(self.config, "is_decoder", False)
        # A GPU's flash kernel takes no mask, so a batch with no padding goes without one.
        is_full = grid.is_cuda and wanted is not None and kwargs.get("token_count") == grid.shape[0] * length
        bias = attention_bias(None if is_full else attention_mask, length, causal=causal, like=grid)

        def as_grid(tokens: Tensor) -> Tensor:
            return layout.unpack(tokens) if wanted is None else layout.unpack(tokens) * wanted[..., None]

        reads = kwargs.get("_reads")
        want_states, want_weights = (
            getattr(self.config, name) if kwargs.get(name) is None else kwargs[name]
            for name in ("output_hidden_states", "output_attentions")
        )
        if self.bilstm is None:
            tokens, states, weights = self.encoder(layout.pack(grid), layout, bias, reads, want_states, want_weights)
        else:
            _, states, weights = self.encoder(layout.pack(grid), layout, bias, None, True, want_weights)
            chosen = [layout.unpack(states[depth]) for depth in self.bilstm.reads]
            tokens = layout.pack(self.bilstm(chosen, real_tokens(attention_mask, grid)))
            tokens = tokens if reads is None else layout.select(tokens, reads)
        last = summary = as_grid(tokens) if reads is None else tokens.reshape(*reads.shape, tokens.shape[1])
        if self.left_to_right and reads is None and self.pooler is not None:
            summary = last.take_along_dim(last_positions(attention_mask, grid)[..., None], dim=1)
        return outputs.BaseModelOutputWithPoolingAndCrossAttentions(
            last_hidden_state=last,
            pooler_output=None if self.pooler is None else self.pooler(summary),
            hidden_states=tuple(as_grid(state) for state in states) if want_states else None,
            attentions=tuple(weights) if want_weights else None,
        )


class _HeadedModel(BertPreTrainedModel):
    """An encoder under a head."""

    def _encode(self, inputs: tuple[Tensor | None, ...], options: dict[str, Any], **private: Tensor | None) -> Any:
        return self.bert(*inputs, **options, **private, return_dict=True)

    def _summarise(self, inputs: tuple[Tensor | None, ...], options: dict[str, Any]) -> Any:
        """Encode for a head that reads one token: `[CLS]` or, in a left-to-right model, the last."""
        first = next((tensor for tensor in (inputs[0], inputs[4]) if tensor is not None), None)
        reads = None if first is None else first.new_zeros(first.shape[0], 1, dtype=torch.long)
        if first is not None and self.bert.left_to_right:
            reads = last_positions(inputs[1], first)
        return self._encode(inputs, options, _reads=reads)


class _MaskedLanguageModel(_HeadedModel):
    """An encoder under a masked-LM head whose decoder is the token embedding.

    Logits cover every position, with two exceptions. In training mode with `labels` there are none (unless
    `config.dense_logits`), and only labelled positions are projected. With `masked_positions` [batch, reads] and no
    `labels` they are [batch, reads, vocabulary]. Beside `labels`, `masked_positions` says where the labels are (unused
    slots point at an unlabelled position, such as 0), which keeps shapes fixed and saves a GPU from searching.
    """

    _tied_weights_keys: ClassVar = {
        "cls.predictions.decoder.weight": "bert.embeddings.word_embeddings.weight",
        "cls.predictions.decoder.bias": "cls.predictions.bias",
    }

    def get_output_embeddings(self) -> nn.Linear:
        return self.cls.predictions.decoder

    def set_output_embeddings(self, new_embeddings: nn.Linear) -> None:
        self.cls.predictions.decoder = new_embeddings
        self.cls.predictions.bias = new_embeddings.bias

    def _predict(
        self, inputs: tuple[Tensor | None, ...], options: dict[str, Any], labels: Tensor | None, where: Tensor | None
    ) -> tuple[Tensor | None, Tensor | None, Any]:
        sparse = self.training and not getattr(self.config, "dense_logits", False)
        targets = Targets.choose(labels, where, sparse=sparse)
        encoded = self._encode(inputs, options, _reads=targets.reads, _labels=labels)
        loss, logits = self.cls.predictions.answer(encoded.last_hidden_state, targets)
        return loss, logits, encoded


def _details(encoded: Any) -> dict[str, Any]:
    return {"hidden_states": encoded.hidden_states, "attentions": encoded.attentions}


def _classifier_dropout(config: BertConfig) -> Dropout:
    return Dropout(config.hidden_dropout_prob if config.classifier_dropout is None else config.classifier_dropout)


class BertForPreTraining(_MaskedLanguageModel):
    """Masked-LM and next-sentence heads (§3.1). The loss is the sum of the terms whose labels are given."""

    def __init__(self, config: BertConfig) -> None:
        super().__init__(config)
        self.bert = BertModel(config)
        self.cls = BertPreTrainingHeads(config)
        self.post_init()

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        position_ids: Tensor | None = None,
        inputs_embeds: Tensor | None = None,
        labels: Tensor | None = None,
        next_sentence_label: Tensor | None = None,
        masked_positions: Tensor | None = None,
        **kwargs: Any,
    ) -> BertForPreTrainingOutput:
        inputs = (input_ids, attention_mask, token_type_ids, position_ids, inputs_embeds)
        loss, logits, encoded = self._predict(inputs, kwargs, labels, masked_positions)
        order_logits = self.cls.seq_relationship(encoded.pooler_output)
        if next_sentence_label is not None:
            order_loss = cross_entropy(order_logits, next_sentence_label)
            loss = order_loss if loss is None else loss + order_loss
        return BertForPreTrainingOutput(
            loss=share_of_step(loss, labels, kwargs),
            prediction_logits=logits,
            seq_relationship_logits=order_logits,
            **_details(encoded),
        )


class BertForMaskedLM(_MaskedLanguageModel):
    """The masked-LM head alone."""

    def __init__(self, config: BertConfig) -> None:
        super().__init__(config)
        self.bert = BertModel(config, add_pooling_layer=False)
        self.cls = BertPreTrainingHeads(config, next_sentence=False)
        self.post_init()

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        position_ids: Tensor | None = None,
        inputs_embeds: Tensor | None = None,
        encoder_hidden_states: Tensor | None = None,
        encoder_attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        masked_positions: Tensor | None = None,
        **kwargs: Any,
    ) -> outputs.MaskedLMOutput:
        inputs = (input_ids, attention_mask, token_type_ids, position_ids, inputs_embeds)
        crossed = (encoder_hidden_states, encoder_attention_mask)
        loss, logits, encoded = self._predict(inputs + crossed, kwargs, labels, masked_positions)
        return outputs.MaskedLMOutput(loss=share_of_step(loss, labels, kwargs), logits=logits, **_details(encoded))


class BertForNextSentencePrediction(_HeadedModel):
    """The next-sentence head alone. Label 0 means that B follows A."""

    def __init__(self, config: BertConfig) -> None:
        super().__init__(config)
        self.bert = BertModel(config)
        self.cls = BertPreTrainingHeads(config, masked_lm=False)
        self.post_init()

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        position_ids: Tensor | None = None,
        inputs_embeds: Tensor | None = None,
        labels: Tensor | None = None,
        **kwargs: Any,
    ) -> outputs.NextSentencePredictorOutput:
        encoded = self._summarise((input_ids, attention_mask, token_type_ids, position_ids, inputs_embeds), kwargs)
        logits = self.cls.seq_relationship(encoded.pooler_output)  # [batch, 2]
        loss = None if labels is None else share_of_step(cross_entropy(logits, labels), labels, kwargs)
        return outputs.NextSentencePredictorOutput(loss=loss, logits=logits, **_details(encoded))


class BertForSequenceClassification(_HeadedModel):
    """One label, several labels or a number for each sequence (§4.1), by `config.problem_type`."""

    def __init__(self, config: BertConfig) -> None:
        super().__init__(config)
        self.num_labels = config.num_labels
        self.bert = BertModel(config)
        self.dropout = _classifier_dropout(config)
        self.classifier = nn.Linear(config.hidden_size, config.num_labels)
        self.post_init()

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        position_ids: Tensor | None = None,
        inputs_embeds: Tensor | None = None,
        labels: Tensor | None = None,
        **kwargs: Any,
    ) -> outputs.SequenceClassifierOutput:
        encoded = self._summarise((input_ids, attention_mask, token_type_ids, position_ids, inputs_embeds), kwargs)
        summary = self.dropout(encoded.pooler_output)
        if summary.dtype.itemsize < 4 and (self.num_labels == 1 or self.config.problem_type == "regression"):
            with torch.autocast(summary.device.type, enabled=False):  # bf16 would round the year 2019 to 2016
                widened = {name: each.float() for name, each in self.classifier.named_parameters() if each.itemsize < 4}
                head = partial(torch.func.functional_call, self.classifier, widened) if widened else self.classifier
                logits = head(summary.float())
        else:
            logits = self.classifier(summary)  # [batch, labels]
        loss = None if labels is None else share_of_step(sequence_loss(self.config, logits, labels), labels, kwargs)
        return outputs.SequenceClassifierOutput(loss=loss, logits=logits, **_details(encoded))


class BertForMultipleChoice(_HeadedModel):
    """A score for each of an example's sequences (§4.4). Inputs are [batch, choices, length]."""

    def __init__(self, config: BertConfig) -> None:
        super().__init__(config)
        self.bert = BertModel(config)
        self.dropout = _classifier_dropout(config)
        self.classifier = nn.Linear(config.hidden_size, 1)
        self.post_init()

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        position_ids: Tensor | None = None,
        inputs_embeds: Tensor | None = None,
        labels: Tensor | None = None,
        **kwargs: Any,
    ) -> outputs.MultipleChoiceModelOutput:
        inputs = (input_ids, attention_mask, token_type_ids, position_ids, inputs_embeds)
        rows = tuple(x.flatten(0, 1) if x is not None and x.dim() > 2 else x for x in inputs)  # [batch × choices, ...]
        encoded = self._summarise(rows, kwargs)
        choices = (input_ids if inputs_embeds is None else inputs_embeds).shape[1]  # type: ignore[union-attr]
        logits = self.classifier(self.dropout(encoded.pooler_output)).reshape(-1, choices)
        loss = None if labels is None else share_of_step(cross_entropy(logits, labels), labels, kwargs)
        return outputs.MultipleChoiceModelOutput(loss=loss, logits=logits, **_details(encoded))


class BertForTokenClassification(_HeadedModel):
    """A label for each token (§5.3)."""

    def __init__(self, config: BertConfig) -> None:
        super().__init__(config)
        self.num_labels = config.num_labels
        self.bert = BertModel(config, add_pooling_layer=False)
        self.dropout = _classifier_dropout(config)
        self.classifier = nn.Linear(config.hidden_size, config.num_labels)
        self.post_init()

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        position_ids: Tensor | None = None,
        inputs_embeds: Tensor | None = None,
        labels: Tensor | None = None,
        **kwargs: Any,
    ) -> outputs.TokenClassifierOutput:
        inputs = (input_ids, attention_mask, token_type_ids, position_ids, inputs_embeds)
        encoded = self._encode(inputs, kwargs, _labels=labels)
        logits = self.classifier(self.dropout(encoded.last_hidden_state))  # [batch, length, labels]
        loss = None if labels is None else share_of_step(cross_entropy(logits, labels), labels, kwargs)
        return outputs.TokenClassifierOutput(loss=loss, logits=logits, **_details(encoded))


class BertForQuestionAnswering(_HeadedModel):
    """Start and end scores for each token (§4.2).

    Unlike stock's, the softmax leaves padding out, so that an example's loss does not depend on its batch.
    """

    def __init__(self, config: BertConfig) -> None:
        super().__init__(config)
        self.num_labels = config.num_labels
        self.bert = BertModel(config, add_pooling_layer=False)
        self.qa_outputs = nn.Linear(config.hidden_size, 2)
        self.post_init()

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        position_ids: Tensor | None = None,
        inputs_embeds: Tensor | None = None,
        start_positions: Tensor | None = None,
        end_positions: Tensor | None = None,
        **kwargs: Any,
    ) -> outputs.QuestionAnsweringModelOutput:
        encoded = self._encode((input_ids, attention_mask, token_type_ids, position_ids, inputs_embeds), kwargs)
        logits = self.qa_outputs(encoded.last_hidden_state)  # [batch, length, 2]
        if attention_mask is not None and attention_mask.dim() == 2:
            logits = logits.masked_fill(attention_mask[..., None] == 0, EXCLUDED)
        start, end = logits[..., 0].contiguous(), logits[..., 1].contiguous()
        loss = None
        if start_positions is not None and end_positions is not None:
            loss = span_loss(start, end, start_positions, end_positions)
        return outputs.QuestionAnsweringModelOutput(loss=loss, start_logits=start, end_logits=end, **_details(encoded))


for _auto_class, _reference in AUTO_MAP.items():
    globals()[_reference.partition(".")[2]].register_for_auto_class(_auto_class)
