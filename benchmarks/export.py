"""Time our exports against model2vec, plain ONNX Runtime and OpenVINO, and the `predict` command on one text.

    pip install 'model2vec[train]' skeletoken openvino nncf
    python -m benchmarks.export banking77/ runs/nano runs/tiny runs/minilm [--static minishlab/potion-base-8M]

The models are classifiers that were trained on the folder's 10-shot.csv, and the first has one layer. Each contender
goes from the texts of test.csv to their labels.

model2vec trains its own classifier on the same rows, with its defaults. The plain graph is stock BERT as torch traces
it, on 32 rows at a time sorted by length. ONNX Runtime runs it after `quantize_dynamic`. OpenVINO runs it in its own
choice of precision and after NNCF's int8 quantisation, and the faster counts.
"""

import argparse
import logging
import random
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

# ruff: noqa: E402
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # OpenVINO and NNCF then report nothing

# isort: split
import nncf
import numpy as np
import onnxruntime
import openvino
import psutil
import torch
import transformers
from model2vec import StaticModel
from model2vec.distill import distill
from model2vec.train import StaticModelForClassification
from onnxruntime.quantization import quantize_dynamic

from benchmarks.predict import sorted_by_length
from benchmarks.timing import interleaved
from hf_bert_repro import Predictor, export, inspect
from hf_bert_repro.tokenization.tokenizer import load_tokenizer

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
CALIBRATION_TEXTS = 64

Clock = Callable[[], float]


def medians(contenders: Mapping[str, Callable[[], object]], rounds: int, clock: Clock) -> dict[str, float]:
    return {name: statistics.median(seconds) for name, seconds in interleaved(contenders, rounds, clock).items()}


def processor_time() -> float:
    """Return the seconds that this process and its finished children have computed for."""
    times = psutil.Process().cpu_times()
    return time.process_time() + times.children_user + times.children_system


def columns(path: Path) -> tuple[list[str], list[str]]:
    rows = list(inspect("classify", path, rows=True))
    return [row["text"] for row in rows], [row["label"] for row in rows]


def accuracy(found: Sequence[str], labels: Sequence[str]) -> str:
    return f"{100 * np.mean(np.array(found) == labels):.1f}"


def against_static(folder: Path, static: str | None, data: Path, rounds: int, clock: Clock) -> None:
    encoder = StaticModel.from_pretrained(static) if static else distill(ENCODER)
    rival = StaticModelForClassification.from_static_model(model=encoder).fit(*columns(data / "10-shot.csv"))
    pipeline, (texts, labels) = rival.to_pipeline(), columns(data / "test.csv")
    best, ranking = Predictor(folder, top_k=1), Predictor(folder)
    fresh = [Predictor(folder, top_k=1) for _ in range(rounds + 2)]
    contenders = {
        "model2vec's classifier": lambda: pipeline.predict(texts),
        "Ours, with `top_k=1`": lambda: [each["label"] for each in best(texts)],
        "The same, in its first call": lambda: [each["label"] for each in fresh.pop(0)(texts)],
        "Ours, ranking every class": lambda: [each["label"] for each in ranking(texts)],
    }
    seconds = medians(contenders, rounds, clock)
    print(f"\n| {len(texts):,} texts | Texts a second | Against model2vec | Accuracy |\n|---|---|---|---|")
    for name, each in seconds.items():
        ratio = next(iter(seconds.values())) / each
        print(f"| {name} | {len(texts) / each:,.0f} | {ratio:.2f}× | {accuracy(contenders[name](), labels)} |")


def plain_runtimes(model: Path, folder: Path, texts: list[str]) -> dict[str, Callable[[Any], Any]]:
    """Return each rival's function from a batch to its logits. The graph is traced as Optimum traces it."""
    stock, tokenizer = transformers.BertForSequenceClassification.from_pretrained(model), load_tokenizer(model)
    example = dict(tokenizer(["One short text.", "Two."], padding=True, return_tensors="pt"))
    names = ["input_ids", "attention_mask", "token_type_ids"]
    axes = {name: {0: "batch", 1: "length"} for name in names}
    traced, quantised = folder / "plain.onnx", folder / "plain-int8.onnx"
    inputs = tuple(example[name] for name in names)
    torch.onnx.export(stock, inputs, traced, input_names=names, dynamic_axes=axes, dynamo=False)
    quantize_dynamic(traced, quantised, per_channel=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(quantised, options)

    core, threads = openvino.Core(), {"INFERENCE_NUM_THREADS": torch.get_num_threads()}
    samples = nncf.Dataset([dict(tokenizer([text], return_tensors="np")) for text in texts[:CALIBRATION_TEXTS]])
    int8 = nncf.quantize(core.read_model(traced), samples, model_type=nncf.ModelType.TRANSFORMER)
    own, in_int8 = (core.compile_model(graph, "CPU", threads) for graph in (core.read_model(traced), int8))
    return {
        "ONNX Runtime int8": lambda arrays: session.run(None, arrays)[0],
        "OpenVINO": lambda arrays: own(arrays)[0],
        "OpenVINO int8": lambda arrays: in_int8(arrays)[0],
    }


def against_runtimes(model: Path, folder: Path, texts: list[str], rounds: int, clock: Clock) -> str:
    ours, tokenizer = Predictor(folder / "int8", top_k=1), load_tokenizer(model)
    rivals = {
        name: lambda run=run: sorted_by_length(run, tokenizer, texts).argmax(axis=1)
        for name, run in plain_runtimes(model, folder, texts).items()
    }
    seconds = medians(rivals | {"ours": lambda: [each["label"] for each in ours(texts)]}, rounds, clock)
    rates = " | ".join(f"{len(texts) / each:,.0f}" for each in seconds.values())
    return f"{rates} | {min(seconds[name] for name in rivals) / seconds['ours']:.2f}×"


def one_text(model: Path, folder: Path, text: str, rounds: int, clock: Clock) -> str:
    def command(path: Path) -> Callable[[], object]:
        arguments = [sys.executable, "-m", "hf_bert_repro", "predict", "--model", str(path), text]
        return lambda: subprocess.run(arguments, capture_output=True, check=True)

    seconds = medians({"checkpoint": command(model), "export": command(folder / "int8")}, rounds, clock)
    return f"{seconds['checkpoint']:.2f} | {seconds['export']:.2f} | {seconds['checkpoint'] / seconds['export']:.2f}×"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--static", help="model2vec's encoder. Default: it distils one from MiniLM")
    parser.add_argument("--texts", type=int, default=512, help="to time against the runtimes")
    parser.add_argument("--rounds", type=int, default=3, help="model2vec's short rounds are five times as many")
    parser.add_argument("--processor-time", action="store_true", help="for one thread on a core that is shared")
    options = parser.parse_args()
    warnings.simplefilter("ignore")  # the tracer's
    logging.disable(logging.WARNING)
    transformers.logging.disable_progress_bar()
    clock, rounds = processor_time if options.processor_time else time.perf_counter, options.rounds
    texts = random.Random(0).sample(columns(options.data / "test.csv")[0], options.texts)

    with tempfile.TemporaryDirectory() as scratch:
        folders = {model: Path(scratch, str(number)) for number, model in enumerate(options.models)}
        print("| Model | Accuracy, fp32 → int8 | Equal labels | MB |\n|---|---|---|---|")
        for model, folder in folders.items():
            report = export(model, output=folder / "int8", int8=True, data=options.data / "test.csv")
            scores = f"{100 * report['source_score']:.2f} → {100 * report['score']:.2f} | {report['agreement']:.1%}"
            print(f"| {model.name} | {scores} | {report['source_bytes'] / 1e6:.0f} → {report['bytes'] / 1e6:.0f} |")

        against_static(folders[options.models[0]] / "int8", options.static, options.data, 5 * rounds, clock)
        lines = [
            f"| {model.name} | {against_runtimes(model, folders[model], texts, rounds, clock)} |"
            for model in options.models[1:]
        ]
        print("\n| Texts a second | ONNX Runtime int8 | OpenVINO | OpenVINO int8 | Our int8 | Against the fastest |")
        print("|---" * 6 + "|", *lines, sep="\n")
        print("\n| Seconds for `predict` on one text | Checkpoint | Export | Ratio |\n|---|---|---|---|")
        for model, folder in folders.items():
            print(f"| {model.name} | {one_text(model, folder, texts[0], rounds, clock)} |")


if __name__ == "__main__":
    main()
