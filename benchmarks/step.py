"""Time one optimiser step: this package against stock BERT and its stronger variants.

    python -m benchmarks.step [tiny mini base sst2] [--against kept-memory masked-head compiled grouped]

Every contender has dropout 0.1, and the same fused AdamW, clipping and precision. Times are scaled to the same number
of real tokens. `stock` uses SDPA and dynamic padding, in a process of its own with glibc's allocator as it comes.
`kept-memory` is stock with this package's allocator setting, and each further contender adds one thing to that.
"""

import argparse
import os
import statistics
from collections.abc import Callable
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
from hf_bert_repro.recipe.training import OptimizerSettings
from hf_bert_repro.training.memory import keep_freed_memory
from hf_bert_repro.training.optimizers import clip_gradients, make_optimizer
from hf_bert_repro.training.runtime import Runtime

RIVALS = ("kept-memory", "masked-head", "compiled", "grouped")


def masked_head_loss(model: Any, labels: torch.Tensor, next_sentence_label: torch.Tensor, **inputs: Any) -> Any:
    """Stock BERT with its MLM head at the masked positions only, as in Google's and NVIDIA's code."""
    encoded, chosen = model.bert(**inputs), labels != -100
    words, order = model.cls(encoded.last_hidden_state[chosen], encoded.pooler_output)
    return functional.cross_entropy(words, labels[chosen]) + functional.cross_entropy(order, next_sentence_label)


def make_round(name: str, work: Work, batches: list[Batch]) -> Callable[[], None]:
    """A function that takes a step on each of `batches`."""
    runtime = Runtime()
    if name != "stock":
        keep_freed_memory()
    library = ours if name == "ours" else transformers
    cls = library.BertForPreTraining if work.pretraining else library.BertForSequenceClassification
    model = runtime.place(cls(library.BertConfig(**work.config, attn_implementation="sdpa"))).train()
    optimizer = make_optimizer(model, OptimizerSettings())
    several_shapes = len({batch["input_ids"].shape for batch in batches}) > 1
    forward = torch.compile(model, dynamic=several_shapes) if name == "compiled" else model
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
    names = ["ours", "stock", *(name for name in options.against if work.pretraining or name != "masked-head")]
    batches = {name: drawn["grouped" if name == "grouped" else "shuffled"] for name in names}
    tokens = {name: sum(batch["token_count"] for batch in batches[name]) for name in names}
    makers = {name: partial(make_round, name, work, batches[name]) for name in names}
    with OwnProcess(makers["ours"]) as fast, OwnProcess(makers["stock"]) as stock:
        contenders = {"ours": fast, "stock": stock} | {name: makers[name]() for name in names[2:]}
        times = interleaved(contenders, options.rounds)
        memory = f"ours {fast.peak_memory() / 1e6:,.0f} MB, stock {stock.peak_memory() / 1e6:,.0f} MB"
    scales = {name: tokens["ours"] / tokens[name] / work.batches_a_round for name in names}
    step = {name: statistics.median(times[name]) * scales[name] for name in names}

    print(f"\n{work.title}\n\n| | ms a step: median (range) | Ours is faster by |\n|---|---|---|")
    for name in names:
        print(f"| {name} | {spread(times[name], 1000 * scales[name])} | {step[name] / step['ours']:.2f}× |")
    rate, peak = statistics.mean(map(work.operations, batches["ours"])) / step["ours"], matrix_rate(runtime.device)
    print(f"\nNeeded arithmetic: {rate / 1e9:.0f} GFLOP/s, {rate / peak:.0%} of a large product's {peak / 1e9:.0f}.")
    print(f"Peak memory: {memory}.", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("works", nargs="*", metavar="WORK", help=f"any of {', '.join(WORKS)}; default: all")
    parser.add_argument("--against", nargs="*", choices=RIVALS, default=RIVALS)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--data", type=Path, default=os.environ.get("BERT_REPRO_DATA") or None)
    options = parser.parse_args()
    if unknown := set(options.works) - WORKS.keys():
        parser.error(f"unknown work: {', '.join(unknown)}")
    runtime = Runtime()
    print(f"{runtime.hardware}, {runtime.precision}, torch {torch.__version__}, {options.rounds} rounds")
    for name in options.works or [name for name, work in WORKS.items() if work.pretraining or options.data]:
        torch.compiler.reset()
        compare(WORKS[name], options, runtime)


if __name__ == "__main__":
    main()
