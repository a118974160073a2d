"""Two processes against one, on the same global batch: seconds for a pre-training step.

    python -m benchmarks.processes [--size mini] [--batch-size 32] [--steps 12]

On a CPU each process has one thread, and one process with two threads is timed as well. With GPUs each has one.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from contextlib import closing

import numpy as np
import torch

from hf_bert_repro.devices.runtime import Runtime
from hf_bert_repro.model import BertConfig, BertForPreTraining
from hf_bert_repro.objectives.masked import MaskedWords
from hf_bert_repro.recipe.corpus import ObjectiveSettings
from hf_bert_repro.recipe.training import TrainingRecipe, TrainingSettings
from hf_bert_repro.training.plan import Progress, Stage
from hf_bert_repro.training.step import Stepper

SIZES = {"tiny": (2, 128), "mini": (4, 256), "base": (12, 768)}  # layers, width
FSDP = {"ACCELERATE_USE_FSDP": "true", "FSDP_VERSION": "2"}
SETUPS = {  # processes, threads, environment
    "One process, one thread": (1, 1, {}),
    "One process, two threads": (1, 2, {}),
    "Two processes, DDP": (2, 1, {}),
    "Two processes, FSDP2": (2, 1, FSDP),
}
LENGTH, MASKED, WARM_UP = 128, 19, 3


class FullRows:
    def __len__(self) -> int:
        return 10**6

    def batch(self, rows: np.ndarray, epochs: np.ndarray, *, fixed_shape: bool) -> dict:
        ids = torch.from_numpy(np.random.default_rng(rows).integers(1000, 30_000, (len(rows), LENGTH)))
        positions = torch.arange(1, MASKED + 1).repeat(len(rows), 1) * (LENGTH // MASKED)
        return {
            "input_ids": ids.scatter(1, positions, 103),
            "attention_mask": torch.ones_like(ids),
            "labels": torch.full_like(ids, -100).scatter(1, positions, ids.gather(1, positions)),
            "masked_positions": positions,
            "next_sentence_label": torch.from_numpy(rows % 2),
            "token_count": ids.numel(),
        }


def time_steps(options: argparse.Namespace) -> None:
    runtime, (layers, width) = Runtime(precision=options.precision), SIZES[options.size]
    runtime.set_compile("auto")
    sizes = {"num_hidden_layers": layers, "num_attention_heads": width // 64, "intermediate_size": 4 * width}
    model = BertForPreTraining(BertConfig(hidden_size=width, **sizes))
    stage, seconds = Stage(FullRows(), LENGTH, options.batch_size), []
    runtime.suit_precision(width, stage.examples, stage.batch_size, LENGTH)
    recipe = TrainingRecipe(training=TrainingSettings(batch_size=stage.batch_size))
    with closing(Stepper(model, MaskedWords(ObjectiveSettings()), recipe, runtime)) as stepper:
        for step in range(WARM_UP + options.steps):
            began = time.perf_counter()
            stepper.step(stage, Progress(step=step, position=step * stage.batch_size), 1e-4).values.cpu()
            seconds.append(max(runtime.gather(time.perf_counter() - began)))
    if runtime.is_main:
        print(statistics.median(seconds[WARM_UP:]), runtime.precision)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", choices=SIZES, default="mini")
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--steps", type=int, default=12)
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    if (options := parser.parse_args()).worker:
        return time_steps(options)

    print(f"| {options.size}, {options.batch_size} × {LENGTH} | Precision | Median ms | Speed-up |\n|---|---|---|---|")
    first = None
    for name, (processes, threads, variables) in SETUPS.items():
        launcher = ["-m", "torch.distributed.run", "--nproc-per-node", str(processes)] * (processes > 1)
        line = [sys.executable, *launcher, "-m", "benchmarks.processes", "--worker", *sys.argv[1:]]
        environment = {**os.environ, **variables, "OMP_NUM_THREADS": str(threads)}
        seconds, precision = subprocess.check_output(line, env=environment, text=True).split()[-2:]
        first = first or float(seconds)
        print(f"| {name} | {precision} | {1000 * float(seconds):,.0f} | {first / float(seconds):.2f}× |", flush=True)


if __name__ == "__main__":
    main()
