"""The heads' losses. Each is a mean over its targets, and 0 when there is none."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional

from .bert_repro_kernels import in_cpu_bf16, in_cpu_fp32, is_plain, product, weight_gradient
from .bert_repro_layout import EXCLUDED

IGNORED = -100
CHUNK_VALUES = 1 << 20  # logits computed at a time: 4 MB stays in cache while it is exponentiated
_Exponentials = tuple[list[Tensor], Tensor, Tensor]  # exp(logit - peak) by slice; peaks and sums [slices, targets]


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """Mean cross-entropy of `logits` [..., classes] against `labels` [...]."""
    labels = labels.flatten()
    logits = logits.flatten(0, -2).to(torch.promote_types(logits.dtype, torch.float32))
    return functional.cross_entropy(logits, labels, reduction="sum") / (labels != IGNORED).sum().clamp(min=1)


def vocabulary_loss(decoder: Any, hidden: Tensor, labels: Tensor) -> Tensor:
    """`cross_entropy(decoder(hidden), labels)` for `hidden` [targets, width]."""
    if not is_plain(decoder):
        return cross_entropy(decoder(hidden), labels)
    if in_cpu_fp32(hidden) or in_cpu_bf16(hidden):
        return _ChunkedVocabularyLoss.apply(hidden, decoder.weight, decoder.bias, labels)
    spare = -len(decoder.bias) % 64  # a GPU's fastest products need aligned rows, and 30,522 is 2 × an odd number
    weight = functional.pad(decoder.weight, (0, 0, 0, spare))
    bias = functional.pad(decoder.bias, (0, spare), value=EXCLUDED)
    return cross_entropy(functional.linear(hidden, weight, bias), labels)


def span_loss(start_logits: Tensor, end_logits: Tensor, starts: Tensor, ends: Tensor) -> Tensor:
    """The mean of the start and end losses (§4.2). A position beyond the row lies in another window, and is ignored."""

    def one_end(logits: Tensor, positions: Tensor) -> Tensor:
        return cross_entropy(logits, positions.clamp(min=0).masked_fill(positions >= logits.shape[1], IGNORED))

    return (one_end(start_logits, starts) + one_end(end_logits, ends)) / 2


def sequence_loss(config: Any, logits: Tensor, labels: Tensor) -> Tensor:
    """The loss for `config.problem_type`. As in stock, the first labels seen settle that type if it is unset."""
    if config.problem_type is None:
        if config.num_labels == 1:
            config.problem_type = "regression"
        elif labels.dtype in (torch.int64, torch.int32):
            config.problem_type = "single_label_classification"
        else:
            config.problem_type = "multi_label_classification"
    if config.problem_type == "single_label_classification":
        return cross_entropy(logits, labels.long())
    logits = logits.to(torch.promote_types(logits.dtype, torch.float32))
    loss = functional.mse_loss if config.problem_type == "regression" else functional.binary_cross_entropy_with_logits
    return loss(logits, labels.reshape(logits.shape).to(logits.dtype))


def share_of_step(loss: Tensor | None, labels: Tensor | None, options: dict[str, Any]) -> Tensor | None:
    """Weigh a micro-batch's mean by its share of the step's labels, when Trainer says how many those are."""
    total = options.get("num_items_in_batch")
    if total is None or loss is None or labels is None:
        return loss
    return loss * (labels != IGNORED).sum() / torch.as_tensor(total, device=loss.device).reshape(()).clamp(min=1)


class _ChunkedVocabularyLoss(torch.autograd.Function):
    """The vocabulary projection and its cross-entropy, a slice of the vocabulary at a time.

    The plain form writes four [targets, vocabulary] tensors, and in a small model that traffic costs more than the
    arithmetic. This writes one. Each slice keeps exp(logit - a peak); the factor that would turn those into
    probabilities is applied to the narrow side of each product instead.
    """

    @staticmethod
    def forward(ctx: Any, hidden: Tensor, weight: Tensor, bias: Tensor, labels: Tensor) -> Tensor:
        if bool(((labels != IGNORED) & ((labels < 0) | (labels >= len(weight)))).any()):
            raise IndexError(f"Labels must be {IGNORED}, or token ids below {len(weight)}.")
        ctx.size = max(256, CHUNK_VALUES // len(hidden) // 64 * 64)
        if in_cpu_bf16(hidden):
            hidden, weight = hidden.bfloat16(), weight.bfloat16()
        counted = labels != IGNORED
        shares, labels = counted / counted.sum().clamp(min=1), labels.clamp(min=0)
        products = (hidden.float() * weight[labels]).sum(1)  # [targets]
        slices = list(zip(weight.split(ctx.size), bias.split(ctx.size), strict=True))
        found = None
        if hidden.dtype == torch.bfloat16:
            found = _exponentiate_in_product(hidden, slices, (products + bias[labels]).max())
        exponentials, peaks, sums = found or _exponentiate(hidden, slices)
        normaliser = (peaks + sums.log()).logsumexp(0)  # [targets]
        ctx.save_for_backward(hidden, weight, labels, shares, (peaks - normaliser).exp(), *exponentials)
        return ((normaliser - products - bias[labels]) * shares).sum()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        # The logits' gradient is (probabilities - one-hot labels) × shares.
        hidden, weight, labels, shares, factors, *exponentials = ctx.saved_tensors
        shares = shares * gradient
        factors = factors * shares  # [slices, targets]
        for_hidden = weight[labels] * -shares[:, None]
        for values, factor, weights in zip(exponentials, factors, weight.split(ctx.size), strict=True):
            for_hidden.addcmul_(product(values, weights.T), factor[:, None])
        for_bias = torch.cat([f @ values for values, f in zip(exponentials, factors.to(weight), strict=True)]).float()
        for_bias.index_add_(0, labels, -shares)
        if not ctx.needs_input_grad[1]:
            return for_hidden, None, for_bias, None
        for_weight = torch.empty_like(weight, dtype=torch.float32)
        for values, factor, target in zip(exponentials, factors, for_weight.split(ctx.size), strict=True):
            target.copy_(weight_gradient(values, (hidden * factor[:, None]).to(weight)))
        return for_hidden, for_weight.index_add_(0, labels, hidden * -shares[:, None]), for_bias, None


def _exponentiate(hidden: Tensor, slices: list[tuple[Tensor, Tensor]]) -> _Exponentials:
    """Each slice's peak is its maximum."""
    exponentials, peaks, sums = [], [], []
    for weights, biases in slices:
        logits = product(hidden, weights, biases).float()  # [targets, slice]
        peaks.append(logits.amax(1))
        logits.sub_(peaks[-1][:, None]).mul_(math.log2(math.e)).exp2_()  # faster than exp
        exponentials.append(logits.to(hidden))
        sums.append(logits.sum(1))
    return exponentials, torch.stack(peaks), torch.stack(sums)


def _exponentiate_in_product(hidden: Tensor, slices: list[tuple[Tensor, Tensor]], high: Tensor) -> _Exponentials | None:
    """In bf16, with no logit written or rounded. None if the targets' largest logits lie too far from `high`.

    oneDNN can apply a sigmoid to its fp32 sums, and below -6 that is exp to within bf16's rounding. So one peak, well
    above every logit, serves all the targets.
    """
    peak = high + 20
    exponentials = [
        torch.ops.mkldnn._linear_pointwise(hidden, weights, biases - peak, "sigmoid", [], "")
        for weights, biases in slices
    ]
    sums = torch.stack([values.sum(1) for values in exponentials]).float()
    totals = sums.sum(0).log()
    return (exponentials, peak.expand_as(sums), sums) if bool(((totals > -65) & (totals < -6)).all()) else None
