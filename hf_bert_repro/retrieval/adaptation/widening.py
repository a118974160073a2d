"""Widen a BERT so that it carries a bag of token vectors beside its own states, and is still a plain BERT.

No linear layer reads or writes the new dimensions, so a token's vector there reaches the last layer by the residual
connections alone. Each LayerNorm divides it by the spread of the token's own state. It therefore arrives multiplied by
one number, the token's gain, which depends on its context. The vectors are kept too small to affect those spreads, so
the old dimensions stay nearly as they were, and the pooled output is linear in the table of vectors. That table can be
fitted from one pass over the text, with no backward pass through the encoder.
"""

import math
from copy import deepcopy
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from hf_bert_repro.batch import Batch
from hf_bert_repro.model import BertModel
from hf_bert_repro.model.bert_repro_layers import BertOutput
from hf_bert_repro.tasks.encoding.head import inputs

# The size of a large token vector in the new dimensions, beside the spread of the old ones: as it is stored, where
# int8 must still resolve it, and in the layers, where it must not change the spread.
_STORED_SIZE, _CARRIED_SIZE = 0.25, 0.04
_LARGE = 0.995  # the quantile of the vectors' sizes that counts as large
_PROBE_SIZE = 0.01


@dataclass(frozen=True)
class Widening:
    """A network, with the typical spread of the input and mean of the output of each of its LayerNorms, in order."""

    network: BertModel
    spreads: list[float]
    means: list[float]

    @classmethod
    @torch.no_grad()
    def measure(cls, network: BertModel, sample: Batch) -> Self:
        """`sample` is a batch with little padding."""
        spreads: list[float] = []
        means: list[float] = []

        def note(_: nn.Module, arguments: tuple[Tensor, ...], output: Tensor) -> None:
            spreads.append(float(arguments[0].std(-1).median()))
            means.append(float(output.mean(-1).median()))

        hooks = [norm.register_forward_hook(note) for norm in _norms(network)]
        network.eval()(**inputs(sample))
        for hook in hooks:
            hook.remove()
        return cls(network, spreads, means)

    @property
    def width(self) -> int:
        return self.network.config.hidden_size

    def whole_heads(self, dimensions: int) -> int:
        """Round up to a width that can be added, since all of a BERT's attention heads have one size."""
        head = self.width // self.network.config.num_attention_heads
        return head * math.ceil(dimensions / head)

    def probe(self) -> BertModel:
        """Return the network with one more head's width, in which every token has the same vector. See `gains`."""
        table = torch.zeros(self.network.config.vocab_size, self.whole_heads(2))
        table[:, 0], table[:, 1] = _PROBE_SIZE * self.spreads[0], -_PROBE_SIZE * self.spreads[0]
        return self._widened(table)

    def gains(self, states: NDArray[np.float32]) -> NDArray[np.float32]:
        """Return each token's gain, from the probe's [tokens, width] last states."""
        return (states[:, self.width] - states[:, self.width + 1]) / (2 * _PROBE_SIZE * self.spreads[0])

    def carrying(self, table: NDArray[np.float32]) -> tuple[BertModel, NDArray[np.float32]]:
        """Return a network that carries the [vocabulary, size] table, whose rows must each have a mean of 0.

        Also return the [size, size] matrix that turns a token's new dimensions into its gain times its row.
        """
        sizes = table.std(axis=1)
        scale = _STORED_SIZE * self.spreads[0] / float(np.quantile(sizes[sizes > 0], _LARGE)) if sizes.any() else 1.0
        centring = np.eye(table.shape[1]) - 1 / table.shape[1]  # each LayerNorm shifts all dimensions alike
        return self._widened(torch.from_numpy(table * scale)), (centring / scale).astype(np.float32)

    @torch.no_grad()
    def _widened(self, table: Tensor) -> BertModel:
        config, old = deepcopy(self.network.config), self.width
        config.hidden_size = old + table.shape[1]
        config.num_attention_heads = config.num_attention_heads * config.hidden_size // old
        with torch.device("meta"):
            wide = BertModel(config, add_pooling_layer=self.network.pooler is not None)
        weights = {name: torch.zeros(weight.shape) for name, weight in wide.state_dict().items()}
        for name, weight in self.network.state_dict().items():
            # A LayerNorm would take a mean out of the old dimensions and put it into the new. So none is written.
            if name.endswith("_embeddings.weight"):
                weight = weight - weight.mean(1, keepdim=True)
            elif ".output.dense." in name:
                weight = weight - weight.mean(0, keepdim=True)
            weights[name][tuple(map(slice, weight.shape))] = weight
        weights["embeddings.word_embeddings.weight"][:, old:] = table
        wide.load_state_dict(weights, assign=True)
        # The residual connections bring a mean too, which is nearly the same for every token.
        blocks = (module for module in wide.modules() if isinstance(module, BertOutput))
        for block, mean in zip(blocks, self.means[:-1], strict=True):
            block.dense.bias[:old] -= mean

        scales = [_CARRIED_SIZE * min(self.spreads[1:], default=1) / _STORED_SIZE, *self.spreads[1:]]
        for norm, scale in zip(_norms(wide), scales, strict=True):
            norm.weight[old:] = scale  # in the layers, this gives a typical token a gain of 1
            norm.weight.mul_(math.sqrt(old / config.hidden_size))  # the spread is now taken over more dimensions
        return wide.eval()


def _norms(network: BertModel) -> list[nn.LayerNorm]:
    return [module for module in network.modules() if isinstance(module, nn.LayerNorm)]
