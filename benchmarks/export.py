"""Time int8 exports against our fp32 `predict` and against the plain graph, and score what int8 loses.

    python -m benchmarks.export banking77/test.csv runs/tiny runs/minilm [--texts 512] [--rounds 3]

The models are classifiers that were fine-tuned for the file, and the first should be the smallest: it also times one
text, and the start of the command. Base is added with random weights, on which speed does not depend. Each contender
goes from texts to probabilities, 32 rows at a time, sorted by length. The plain graph is stock BERT, traced by torch
and quantised by ONNX Runtime's `quantize_dynamic` with a scale for each channel, with all graph optimisations on.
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
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

# isort: split
import onnxruntime
import torch
import transformers
from onnxruntime.quantization import quantize_dynamic

from benchmarks.predict import sorted_by_length
from benchmarks.timing import interleaved
from benchmarks.workloads import VOCABULARY
from hf_bert_repro import Predictor, export, inspect
from hf_bert_repro.tokenization.tokenizer import load_tokenizer

CALLS = 1000  # of one text, in a round


def session_of(path: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    return onnxruntime.InferenceSession(path, options)


def plain_graph(model: Path, folder: Path) -> tuple[Path, Path]:
    """In fp32 and in int8. It is traced as Optimum traces it."""
    stock = transformers.BertForSequenceClassification.from_pretrained(model)
    example = dict(load_tokenizer(model)(["One short text.", "Two."], padding=True, return_tensors="pt"))
    names = ["input_ids", "attention_mask", "token_type_ids"]
    axes = {name: {0: "batch", 1: "length"} for name in names}
    traced, quantised = folder / "plain.onnx", folder / "plain-int8.onnx"
    inputs = tuple(example[name] for name in names)
    torch.onnx.export(stock, inputs, traced, input_names=names, dynamic_axes=axes, dynamo=False)
    quantize_dynamic(traced, quantised, per_channel=True)
    return traced, quantised


def medians(contenders: Mapping[str, Callable[[], object]], rounds: int) -> list[float]:
    return [statistics.median(seconds) for seconds in interleaved(contenders, rounds).values()]


def throughput(model: Path, folder: Path, texts: list[str], rounds: int) -> str:
    ours, int8, tokenizer = Predictor(model), Predictor(folder / "int8"), load_tokenizer(model)
    plain = session_of(plain_graph(model, folder)[1])
    contenders = {
        "fp32": lambda: list(ours(texts)),
        "plain": lambda: sorted_by_length(lambda arrays: plain.run(None, arrays)[0], tokenizer, texts),
        "int8": lambda: list(int8(texts)),
    }
    seconds = medians(contenders, rounds)
    rates = " | ".join(f"{len(texts) / each:,.0f}" for each in seconds)
    return f"{rates} | {seconds[0] / seconds[2]:.2f}× | {seconds[1] / seconds[2]:.2f}×"


def one_text(model: Path, folder: Path, text: str, rounds: int) -> None:
    """A bare call is `session.run` on a text that is already tokenised."""
    predictor, arrays = Predictor(folder / "int8"), dict(load_tokenizer(model)([text], return_tensors="np"))

    def repeated(call: Callable[..., Any], *arguments: Any) -> Callable[[], object]:
        return lambda: [call(*arguments) for _ in range(CALLS)]

    graphs = {"the same graph": "int8/model.onnx", "the plain graph": "plain.onnx", "it in int8": "plain-int8.onnx"}
    contenders = {"`Predictor`": repeated(lambda: next(predictor(text)))}
    for name, path in graphs.items():
        contenders[f"A bare call of {name}"] = repeated(session_of(folder / path).run, None, arrays)
    seconds = medians(contenders, rounds)
    print(f"\nOne text of {arrays['input_ids'].size} tokens with {model.name}\n")
    print("| | Milliseconds | `Predictor` takes |\n|---|---|---|")
    for name, each in zip(contenders, seconds, strict=True):
        print(f"| {name} | {1000 * each / CALLS:.3f} | {seconds[0] / each:.2f}× |")


def start(model: Path, text: str) -> tuple[float, bool]:
    command = [sys.executable, "-X", "importtime", "-m", "hf_bert_repro", "predict", "--model", model, text]
    began = time.perf_counter()
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    return time.perf_counter() - began, "torch" in imports.split()


def random_base(folder: Path, labels: int) -> Path:
    transformers.BertForSequenceClassification(transformers.BertConfig(num_labels=labels)).save_pretrained(folder)
    load_tokenizer(VOCABULARY).save_pretrained(folder)
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", type=Path)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--texts", type=int, default=512, help="to time; scores are of the whole file")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--no-base", action="store_true")
    options = parser.parse_args()
    warnings.simplefilter("ignore")  # the tracer's
    logging.disable(logging.WARNING)
    transformers.logging.disable_progress_bar()
    rows = list(inspect("classify", options.file, rows=True))
    texts = [row["text"] for row in random.Random(0).sample(rows, min(options.texts, len(rows)))]

    print(f"\nTexts a second, on {len(texts)} texts, and accuracy on {len(rows):,}\n")
    print("| Model | Our fp32 | Plain int8 | Our int8 | Over our fp32 | Over plain int8 | Accuracy | MB |")
    print("|---" * 8 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        base = [] if options.no_base else [random_base(Path(scratch, "Base"), len({row["label"] for row in rows}))]
        for number, model in enumerate(options.models + base):
            folder, trained = Path(scratch, str(number)), model not in base
            report = export(model, output=folder / "int8", int8=True, data=options.file if trained else None)
            scores = f"{100 * report['source_score']:.2f} → {100 * report['score']:.2f}" if trained else ""
            sizes = f"{report['source_bytes'] / 1e6:.0f} → {report['bytes'] / 1e6:.0f}"
            print(f"| {model.name} | {throughput(model, folder, texts, options.rounds)} | {scores} | {sizes} |")

        model, folder, text = options.models[0], Path(scratch, "0"), sorted(texts, key=len)[len(texts) // 2]
        one_text(model, folder, text, options.rounds)
        print("\n| `predict` on one text | Seconds | Imports torch |\n|---|---|---|")
        for name, path in (("The checkpoint", model), ("The export", folder / "int8")):
            seconds, with_torch = start(path, text)
            print(f"| {name} | {seconds:.1f} | {'yes' if with_torch else 'no'} |")


if __name__ == "__main__":
    main()
