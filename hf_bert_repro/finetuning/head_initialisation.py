"""Start a new head from a sample of the training rows. How it is fitted is up to the kind's head."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import TypeVar

import numpy as np
import torch
from transformers import PreTrainedModel

from hf_bert_repro.batch import Batch, Indices, Readout
from hf_bert_repro.checkpoint.sentence_encoder import pools_by_mean
from hf_bert_repro.console import notice
from hf_bert_repro.devices.runtime import Runtime
from hf_bert_repro.inference.encoder_network import EncoderNetwork
from hf_bert_repro.inference.running import BATCH_SIZE
from hf_bert_repro.locate import StrPath
from hf_bert_repro.model import BertForSequenceClassification
from hf_bert_repro.tasks.encoding.decoder import Outputs
from hf_bert_repro.tasks.encoding.encoded import Encoded
from hf_bert_repro.tasks.encoding.head import Head, LogitHead
from hf_bert_repro.tasks.encoding.probes import start_any_head

T = TypeVar("T")

_TOKENS, _ROWS_A_LABEL = 65_536, 10  # the sample has about the larger of these
_MOST_WORK = 1.4e12  # tokens × the encoder's weights, so that Base does not spend its time on the sample
# The mean is this many times as large as the state of [CLS] itself, which the residual connection adds.
_MEAN_GAIN = 10


@torch.no_grad()
def restore_pooling(network: PreTrainedModel, base: StrPath, head: Head) -> None:
    """Give a sentence encoder one more layer, which puts the mean of the tokens where stock's head reads: at [CLS].

    Its own last layer cannot serve, since much of what it knows comes from that layer's work on each token.
    """
    whole_texts = isinstance(network, BertForSequenceClassification) and head.settings.data.pair_column is None
    if not (whole_texts and pools_by_mean(base)):
        return
    notice(f"{base} is a sentence encoder, so it gets one more layer, which starts as the mean of its tokens.")
    layers, identity = network.bert.encoder.layer, torch.eye(network.config.hidden_size)
    added = deepcopy(layers[-1])
    attention, mixing = added.attention.self, added.attention.output
    weights = {attention.query: 0, attention.value: identity, mixing.dense: _MEAN_GAIN * identity}
    for part, weight in (weights | {added.output.dense: 0, mixing.LayerNorm: 1, added.output.LayerNorm: 1}).items():
        part.weight[:], part.bias[:] = weight, 0
    layers.append(added)
    network.config.num_hidden_layers = len(layers)


def fit_head(network: PreTrainedModel, head: Head, kept: Sequence[int], rows: Encoded, runtime: Runtime) -> None:
    """Fit all outputs but the `kept` ones to a sample of `rows`, on every process. The run's seed is not used."""
    sample = _Sample(network, rows, _ROWS_A_LABEL * len(head.labels), runtime)
    if not isinstance(network, EncoderNetwork):
        head.initialise(network, sample, kept)
    elif isinstance(head, LogitHead):
        start_any_head(network, network.pooler, sample, kept)


class _Sample:
    def __init__(self, network: PreTrainedModel, rows: Encoded, fewest: int, runtime: Runtime) -> None:
        self._network, self._rows, self._runtime = network, rows, runtime
        shuffled, lengths = np.random.default_rng(0).permutation(len(rows)), rows.lengths()
        layers = network.layers if isinstance(network, EncoderNetwork) else network.bert.encoder
        tokens = min(_TOKENS, _MOST_WORK / max(1, sum(each.numel() for each in layers.parameters())))
        chosen = shuffled[: max(fewest, int(np.searchsorted(lengths[shuffled].cumsum(), tokens)) + 1)]
        self._chosen = chosen[np.argsort(-lengths[chosen], kind="stable")]

    def __len__(self) -> int:
        return len(self._chosen)

    def batch(self, rows: Indices, epochs: Indices, *, fixed_shape: bool) -> Batch:
        return self._rows.batch(self._chosen[rows], epochs, fixed_shape=fixed_shape)

    def read(self, readout: Readout) -> Outputs:
        return self._runtime.collect(
            self._network, readout, self, batch_size=BATCH_SIZE, description="Fitting the head"
        )

    def once(self, work: Callable[[], T]) -> T:
        return self._runtime.on_main(work)
