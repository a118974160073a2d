"""Teach a student all of whose weights are trained to give the adapted encoder's vectors."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from hf_bert_repro.batch import Batch, Indices
from hf_bert_repro.embedding.pooling import Part
from hf_bert_repro.model import BertModel
from hf_bert_repro.model.bert_repro_layers import BertPooler
from hf_bert_repro.retrieval.adaptation.encoders import MadeEncoder
from hf_bert_repro.retrieval.ranking import Vectors, unit_length
from hf_bert_repro.tasks.encoding.encoded import Encoded
from hf_bert_repro.tasks.encoding.head import inputs
from hf_bert_repro.training.loop import Job

_FITTED_TEXTS, _RIDGE = 1000, 0.01


@dataclass(frozen=True)
class _Vectors:
    rows: Encoded
    targets: Vectors

    def __len__(self) -> int:
        return len(self.targets)

    def batch(self, rows: Indices, epochs: Indices, *, fixed_shape: bool) -> Batch:
        return self.rows.batch(rows, epochs, fixed_shape=fixed_shape) | {
            "targets": torch.from_numpy(self.targets[rows])
        }


class _CosineLoss:
    splittable = True

    def counts(self, batch: Batch) -> dict[str, int]:
        return {"cosine": len(batch["targets"])}

    def losses(self, model: nn.Module, batch: Batch) -> dict[str, torch.Tensor]:
        sums = model(**inputs(batch)).last_hidden_state.sum(1)  # the states at padding are 0
        vectors = functional.linear(sums, model.get_parameter("pooler.dense.weight")).float()
        return {"cosine": (1 - functional.cosine_similarity(vectors, batch["targets"])).sum()}


class VectorStudent:
    """A student that pools by the mean, with no prompts. While it trains, BERT's idle pooler is its dense layer."""

    def __init__(self, start: MadeEncoder, texts: Sequence[str], vectors: Vectors) -> None:
        """`vectors` are those of `texts`, whose last ones should be short. Only their main axes are learnt."""
        network: BertModel = start.source.model.network(BertModel)  # type: ignore[call-arg]
        width = network.config.hidden_size
        # LayerNorm gives all tokens one length, so a token can count for less only by pointing along a spare axis.
        axes = np.linalg.eigh(vectors.T @ vectors)[1][:, ::-1][:, : width - width // 8]
        targets = unit_length(np.pad(vectors @ axes, [(0, 0), (0, width - axes.shape[1])]))
        self._plain = start.without_prompts().projected(network, ["mean"], np.eye(width, dtype=np.float32))
        encoder = self._plain.opened()
        self._examples = _Vectors(encoder.head.encode(list(map(Part, texts))), targets)

        means = encoder.encode(texts[-_FITTED_TEXTS:])
        gram = means.T @ means
        ridge = _RIDGE * np.trace(gram) / width * np.eye(width)
        weight = np.linalg.solve(gram + ridge, means.T @ targets[-_FITTED_TEXTS:]).T
        network.pooler = BertPooler(network.config).to(network.device)
        with torch.no_grad():
            network.pooler.dense.weight.copy_(torch.from_numpy(weight / (weight.std() * width**0.5)))
            network.pooler.dense.bias.zero_()

    def job(self) -> Job:
        return Job(self._plain.network, _CosineLoss(), lambda _: self._examples)

    def encoder(self) -> MadeEncoder:
        network = self._plain.network
        return self._plain.projected(
            network, ["mean"], network.get_parameter("pooler.dense.weight").detach().cpu().numpy()
        )
