"""Time one optimiser step: this package against stock BERT and its stronger variants.

    python -m benchmarks.step [tiny mini base sst2 gpu] [--against stock masked-head compiled grouped]

Every contender has dropout 0.1, and the same fused AdamW and clipping. Times are scaled to the same number of real
tokens. `stock` is as it comes: fp32, SDPA, dynamic padding and glibc's own allocator setting. `rival` is stock with
this package's precision and allocator setting, and each further contender adds one thing to that.

On a GPU, the default is the work `gpu`. The report ends with parity with stock and the share of the device's peak.
"""

import argparse
import os
import statistics
from collections.abc import Callable
from contextlib import ExitStack, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers
from torch.nn import functional

from benchmarks.standard import HINTS
from benchmarks.timing import OwnProcess, interleaved, matrix_rate, spread
from benchmarks.workloads import WORKS, Work, draw_batches
from hf_bert_repro import model as ours
from hf_bert_repro.batch import Batch
from hf_bert_repro.devices.memory import keep_freed_memory
from hf_bert_repro.devices.runtime import Runtime, has_native_bf16
from hf_bert_repro.recipe.training import OptimizerSettings
from hf_bert_repro.training.initialisation import set_dropout
from hf_bert_repro.training.optimizers import clip_gradients, make_optimizer

OTHERS = ("stock", "masked-head", "compiled", "grouped")
APART = ("ours", "rival", "stock")  # each in a process of its own, for its allocator and its peak memory


def masked_head_loss(model: Any, labels: torch.Tensor, next_sentence_label: torch.Tensor, **inputs: Any) -> Any:
    """Stock BERT with its MLM head at the masked positions only, as in Google's and NVIDIA's code."""
    encoded, chosen = model.bert(**inputs), labels != -100
    words, order = model.cls(encoded.last_hidden_state[chosen], encoded.pooler_output)
    return functional.cross_entropy(words, labels[chosen]) + functional.cross_entropy(order, next_sentence_label)


def make_model(library: Any, work: Work) -> Any:
    cls = library.BertForPreTraining if work.pretraining else library.BertForSequenceClassification
    return cls(library.BertConfig(**work.config, attn_implementation="sdpa"))


def parity(work: Work, batch: Batch, runtime: Runtime) -> str:
    """How far the loss and the gradient lie from stock's in fp32, on four rows with no dropout."""
    rows = runtime.send({key: value[:4] for key, value in batch.items() if key not in HINTS})
    stock, fast = (runtime.place(make_model(library, work)) for library in (transformers, ours))
    fast.load_state_dict(stock.state_dict())

    def result(model: Any, *, exact: bool = False) -> tuple[float, torch.Tensor]:
        model.train().zero_grad()
        set_dropout(model, 0)
        with nullcontext() if exact else runtime.autocast():
            loss = model(**rows).loss
        loss.backward()
        return loss.item(), torch.cat([each.grad.flatten() for _, each in sorted(model.named_parameters())])

    loss, gradient = result(stock, exact=True)
    gaps = {name: result(model) for name, model in (("ours", fast), ("the rival's", stock))}
    return "; ".join(
        f"{name}: loss {abs(value - loss):.1e}, gradient {(each - gradient).norm() / gradient.norm():.2%}"
        for name, (value, each) in gaps.items()
    )


def make_round(name: str, work: Work, batches: list[Batch], precision: Any) -> Callable[[], None]:
    """A function that takes a step on each of `batches`."""
    compile: Any = "auto" if name == "ours" else False
    runtime = Runtime(precision="fp32" if name == "stock" else precision)
    runtime.set_compile(compile)
    if name != "stock":
        keep_freed_memory()
    model = runtime.place(make_model(ours if name == "ours" else transformers, work)).train()
    optimizer = make_optimizer(model, OptimizerSettings())
    several_shapes = len({batch["input_ids"].shape for batch in batches}) > 1
    forward = torch.compile(model, dynamic=several_shapes) if name == "compiled" else runtime.compiled(model)
    hints = () if name == "ours" else HINTS
    batches = [runtime.send({key: value for key, value in batch.items() if key not in hints}) for batch in batches]

    def take_steps() -> None:
        for batch in batches:
            with runtime.autocast():
                loss = masked_head_loss(model, **batch) if name == "masked-head" else forward(**batch).loss
            loss.backward()
            clip_gradients(list(model.parameters()), 1.0)
            optimizer.step()
            optimizer.zero_grad()

    return take_steps


def compare(work: Work, options: argparse.Namespace, runtime: Runtime) -> None:
    drawn = draw_batches(work, options.data)
    names = ["ours", "rival", *(name for name in options.against if work.pretraining or name != "masked-head")]
    batches = {name: drawn["grouped" if name == "grouped" else "shuffled"] for name in names}
    tokens = {name: sum(batch["token_count"] for batch in batches[name]) for name in names}
    makers = {name: partial(make_round, name, work, batches[name], runtime.precision) for name in names}
    with ExitStack() as stack:
        apart = {name: stack.enter_context(OwnProcess(makers[name])) for name in names if name in APART}
        times = interleaved({name: apart.get(name) or makers[name]() for name in names}, options.rounds)
        memory = ", ".join(f"{name} {process.peak_memory() / 1e6:,.0f} MB" for name, process in apart.items())
    scales = {name: tokens["ours"] / tokens[name] / work.batches_a_round for name in names}
    step = {name: statistics.median(times[name]) * scales[name] for name in names}

    print(f"\n{work.title}\n\n| | ms a step: median (range) | Ours is faster by |\n|---|---|---|")
    for name in names:
        print(f"| {name} | {spread(times[name], 1000 * scales[name])} | {step[name] / step['ours']:.2f}× |")
    rate, peak = statistics.mean(map(work.operations, batches["ours"])) / step["ours"], matrix_rate(runtime)
    print(f"\nNeeded arithmetic: {rate / 1e9:.0f} GFLOP/s, {rate / peak:.0%} of a large product's {peak / 1e9:.0f}.")
    if options.peak:
        print(f"That is {rate / options.peak / 1e12:.1%} of the stated peak.")
    print(f"Peak memory: {memory}.")
    print(f"Distance from stock in fp32: {parity(work, batches['ours'][0], runtime)}.", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("works", nargs="*", metavar="WORK", help=f"any of {', '.join(WORKS)}")
    parser.add_argument("--against", nargs="*", choices=OTHERS, help="default: all, or on a GPU `compiled`")
    parser.add_argument("--precision", choices=("fp32", "bf16"), help="default: bf16 where the device has it")
    parser.add_argument("--peak", type=float, metavar="TFLOPS", help="from the device's data sheet, without sparsity")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--data", type=Path, default=os.environ.get("BERT_REPRO_DATA") or None)
    options = parser.parse_args()
    if unknown := set(options.works) - WORKS.keys():
        parser.error(f"unknown work: {', '.join(unknown)}")
    on_gpu = torch.cuda.is_available()
    runtime = Runtime(precision=options.precision or ("bf16" if on_gpu or has_native_bf16() else "fp32"))
    if options.against is None:
        options.against = ["compiled"] if on_gpu else OTHERS
    usual = ["gpu"] if on_gpu else ["tiny", "mini", "base", *(["sst2"] if options.data else [])]
    print(f"{runtime.hardware}, {runtime.precision}, torch {torch.__version__}, {options.rounds} rounds")
    for name in options.works or usual:
        torch.compiler.reset()
        compare(WORKS[name], options, runtime)


if __name__ == "__main__":
    main()
