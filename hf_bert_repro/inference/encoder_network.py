"""Run one of transformers' own encoders in the way that heads and the training loop run this package's BERT."""

from pathlib import Path
from types import SimpleNamespace

from torch import Tensor, nn
from transformers import PretrainedConfig, PreTrainedModel

from hf_bert_repro.model import BertForQuestionAnswering, BertForSequenceClassification, BertPreTrainedModel
from hf_bert_repro.model.bert_repro_layout import EXCLUDED
from hf_bert_repro.model.bert_repro_losses import cross_entropy, sequence_loss, span_loss


class EncoderNetwork(nn.Module):
    """A `stock` model with the inputs, the losses and the last layer's name of the BERT class that it is `like`.

    It is saved as the stock model alone.
    """

    def __init__(self, stock: PreTrainedModel, like: type[BertPreTrainedModel]) -> None:
        super().__init__()
        self.stock, self.like = stock, like
        self.train(stock.training)

    @property
    def config(self) -> PretrainedConfig:
        return self.stock.config

    @property
    def layers(self) -> nn.ModuleList:
        return next(part for part in self.stock.base_model.modules() if isinstance(part, nn.ModuleList))

    @property
    def classifier(self) -> nn.Linear:
        """Return the layer that gives the logits."""
        return self._head_layers()[-1]

    qa_outputs = classifier

    @property
    def pooler(self) -> nn.Linear | None:
        """Return the layer between a text's vector and the classifier, if it can be set to centre that vector."""
        hidden = self._head_layers()[:-1]
        return next((each for each in hidden if each.in_features == each.out_features and each.bias is not None), None)

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor,
        token_type_ids: Tensor | None = None,
        token_count: int | None = None,
        labels: Tensor | None = None,
        start_positions: Tensor | None = None,
        end_positions: Tensor | None = None,
        output_hidden_states: bool = False,
    ) -> SimpleNamespace:
        inputs = {"input_ids": input_ids, "attention_mask": attention_mask}
        if token_type_ids is not None and getattr(self.config, "type_vocab_size", 0) > 1:
            inputs["token_type_ids"] = token_type_ids
        result = SimpleNamespace(**self.stock(**inputs, output_hidden_states=output_hidden_states, return_dict=True))
        if self.like is BertForQuestionAnswering:  # an example's loss must not depend on the padding of its batch
            result.start_logits = result.start_logits.masked_fill(attention_mask == 0, EXCLUDED)
            result.end_logits = result.end_logits.masked_fill(attention_mask == 0, EXCLUDED)
        if start_positions is not None and end_positions is not None:
            result.loss = span_loss(result.start_logits, result.end_logits, start_positions, end_positions)
        elif labels is not None and self.like is BertForSequenceClassification:
            result.loss = sequence_loss(self.config, result.logits, labels)
        elif labels is not None:
            result.loss = cross_entropy(result.logits, labels)
        return result

    def get_input_embeddings(self) -> nn.Embedding:
        return self.stock.get_input_embeddings()

    def resize_token_embeddings(self, size: int, *, mean_resizing: bool) -> nn.Embedding:
        return self.stock.resize_token_embeddings(size, mean_resizing=mean_resizing)

    def num_parameters(self) -> int:
        return self.stock.num_parameters()

    def save_pretrained(self, folder: Path) -> None:
        self.stock.save_pretrained(folder)

    def _head_layers(self) -> list[nn.Linear]:
        """Return the linear layers outside the encoder, which transformers declares in the order in which they run."""
        inside = set(self.stock.base_model.modules())
        return [part for part in self.stock.modules() if isinstance(part, nn.Linear) and part not in inside]
