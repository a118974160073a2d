"""Initialise a head as a linear probe of the encoder, using only the layers that the stock model has.

With few rows, a random head spends most of the run finding the classes, and its gradients spoil the encoder meanwhile.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from transformers import PreTrainedModel

from hf_bert_repro.batch import IGNORED, Batch
from hf_bert_repro.console import notice
from hf_bert_repro.model.bert_repro_losses import sequence_loss
from hf_bert_repro.tasks.encoding.head import Sample, SavedConfig, inputs

_POOLER_SPREAD = 0.5  # This is the spread of the inputs to the pooler's tanh, which is nearly linear there.
_BIAS_PENALTY = 0.1  # keeps the log-odds of a label that the sample lacks finite
_CLEARLY_LESS = 0.97


@dataclass
class _Vectors:
    """A readout of the encoder's vector for each text, or for each token, with the targets."""

    by_token: bool

    def outputs(self, model: PreTrainedModel, batch: Batch) -> dict[str, Tensor]:
        states = model.bert(**inputs(batch)).last_hidden_state.float()  # [batch, length, width]; zero at padding
        if self.by_token:
            return {"states": states, "labels": batch["labels"]}
        mean = states.sum(1) / batch["attention_mask"].sum(1, keepdim=True)
        return {"first": states[:, 0].clone(), "mean": mean, "labels": batch["labels"]}


@torch.no_grad()
def start_tagger(model: PreTrainedModel, sample: Sample, kept: Sequence[int] = ()) -> None:
    found = sample.read(_Vectors(by_token=True))
    rows = zip(found["states"], found["labels"], strict=True)
    states = torch.from_numpy(np.concatenate([states[labels != IGNORED] for states, labels in rows]))
    labels = torch.from_numpy(np.concatenate(found["labels"]))
    if len(labels := labels[labels != IGNORED]):
        _fit(model.classifier, states, lambda logits: functional.cross_entropy(logits, labels), sample, kept)


@torch.no_grad()
def start_pooled(model: PreTrainedModel, sample: Sample, kept: Sequence[int] = ()) -> None:
    """Fit the classifier's outputs, apart from the `kept` ones, which are trained and need the pooler as it is."""

    def read() -> dict[str, Tensor]:
        return {name: torch.from_numpy(np.stack(rows)) for name, rows in sample.read(_Vectors(by_token=False)).items()}

    found = read()
    labels = found["labels"]
    if not kept and sample.once(lambda: _error(found["mean"], labels) < _CLEARLY_LESS * _error(found["first"], labels)):
        # With no queries, attention takes a mean.
        notice("The mean of the tokens says more than [CLS], so the last layer's attention starts as an average.")
        for parameter in model.bert.encoder.layer[-1].attention.self.query.parameters():
            parameter.zero_()
        found = read()
    pooler = model.bert.pooler.dense
    if kept:
        pooled = torch.tanh(functional.linear(found["first"], pooler.weight.cpu(), pooler.bias.cpu()))
    else:  # the pooler passes on [CLS], centred and scaled
        centre, spread = _centre_and_spread(found["first"])
        gain = _POOLER_SPREAD / spread
        pooler.weight.copy_(gain * torch.eye(len(centre)))
        pooler.bias.copy_(-gain * centre)
        pooled = torch.tanh(gain * (found["first"] - centre))
    _fit_to_texts(model.classifier, model.config, pooled, labels, sample, kept)


@dataclass
class _LayerInputs:
    """A readout of what one layer of the head is given, with the targets."""

    layer: torch.nn.Module

    def outputs(self, model: torch.nn.Module, batch: Batch) -> dict[str, Tensor]:
        given: list[Tensor] = []
        with self.layer.register_forward_pre_hook(lambda _, arguments: given.append(arguments[0])):
            model(**inputs(batch))
        return {"vectors": given[0].to(torch.float32, copy=True), "labels": batch["labels"]}


@torch.no_grad()
def start_any_head(model: PreTrainedModel, pooler: torch.nn.Linear | None, sample: Sample, kept: Sequence[int]) -> None:
    """Fit `model.classifier` to whatever it is given, for a text or for each token. The encoder can be of any kind."""
    classifier, config = model.classifier, model.config
    if pooler is not None and not kept:  # it passes on the text's vector, centred and scaled
        centre, spread = _centre_and_spread(torch.from_numpy(np.stack(sample.read(_LayerInputs(pooler))["vectors"])))
        pooler.weight.copy_(_POOLER_SPREAD / spread * torch.eye(len(centre)))
        pooler.bias.copy_(-_POOLER_SPREAD / spread * centre)
    found = sample.read(_LayerInputs(classifier))
    by_token = found["vectors"][0].ndim > 1
    join = np.concatenate if by_token else np.stack
    vectors, labels = torch.from_numpy(join(found["vectors"])), torch.from_numpy(join(found["labels"]))
    if not by_token:
        _fit_to_texts(classifier, config, vectors, labels, sample, kept)
    elif (asked := labels != IGNORED).any():
        _fit(classifier, vectors[asked], lambda logits: functional.cross_entropy(logits, labels[asked]), sample, kept)


def _fit_to_texts(
    layer: torch.nn.Linear, config: SavedConfig, vectors: Tensor, labels: Tensor, sample: Sample, kept: Sequence[int]
) -> None:
    terms = labels[0].numel()  # several labels a row are as many problems, so their losses add up
    penalty = 6 if config.problem_type == "regression" else None
    _fit(layer, vectors, lambda logits: terms * sequence_loss(config, logits, labels), sample, kept, penalty)


def _centre_and_spread(vectors: Tensor) -> tuple[Tensor, float]:
    """Return the vectors' mean and spread. The spread has a floor, since dropout would drown a tiny one."""
    centre = vectors.mean(0)
    return centre, max(float((vectors - centre).square().mean()), 0.01 * float(vectors.square().mean()), 1e-4) ** 0.5


def _error(vectors: Tensor, labels: Tensor) -> float:
    """Return the leave-one-out squared error of ridge regression, which takes classes, sets and numbers alike."""
    from sklearn.linear_model import RidgeCV

    if len(labels) < 3:
        return 0
    targets = labels if labels.is_floating_point() else functional.one_hot(labels)
    centre, spread = _centre_and_spread(vectors)
    features = (vectors - centre).double() / (spread * len(centre) ** 0.5)
    return -float(RidgeCV(alphas=np.logspace(-2, 2, 9)).fit(features.numpy(), targets.double().numpy()).best_score_)


def _fit(
    layer: torch.nn.Linear,
    vectors: Tensor,
    loss: Callable[[Tensor], Tensor],
    sample: Sample,
    kept: Sequence[int],
    penalty: float | None = None,
) -> None:
    """Set `layer` to minimise the mean `loss` of its outputs, with an L2 penalty for features of unit length.

    The `kept` outputs take part in the loss, but do not change.
    """
    is_kept = torch.zeros(layer.out_features, dtype=torch.bool)
    is_kept[list(kept)] = True
    old_weight, old_bias = layer.weight.detach().cpu(), layer.bias.detach().cpu()
    centre, spread = _centre_and_spread(vectors)
    length = spread * len(centre) ** 0.5
    penalty = penalty or layer.out_features**-0.5  # the more classes, the larger the logits that tell them apart

    def solve() -> tuple[Tensor, Tensor]:
        features = (vectors - centre).double() / length  # [targets, width]
        weight, bias = (torch.zeros(each.shape, dtype=torch.float64, requires_grad=True) for each in layer.parameters())
        old_logits = functional.linear(vectors, old_weight, old_bias).double()
        solver = torch.optim.LBFGS([weight, bias], max_iter=60, history_size=10, line_search_fn="strong_wolfe")

        def objective() -> Tensor:
            solver.zero_grad()
            size = penalty * weight.square().sum() + _BIAS_PENALTY * bias.square().sum()
            logits = torch.where(is_kept, old_logits, functional.linear(features, weight, bias))
            total = loss(logits) + size / (2 * len(features))
            total.backward()
            return total

        solver.step(objective)
        return weight.detach().float() / length, bias.detach().float()

    weight, bias = sample.once(solve)
    layer.weight.copy_(torch.where(is_kept[:, None], old_weight, weight))
    layer.bias.copy_(torch.where(is_kept, old_bias, bias - weight @ centre))
