"""Time `predict` against stock BERT and ONNX Runtime, both on batches sorted by length.

    python -m benchmarks.predict SST-2/dev.tsv [--texts 256] [--rounds 3]

The model is a Base classifier with random weights. Each contender goes from texts to probabilities, 32 rows at a time.
ONNX Runtime runs stock's exported graph in fp32, with all of its graph optimisations.
"""

import argparse
import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

# isort: split
import onnxruntime
import torch
import transformers
from scipy.special import softmax

from benchmarks.timing import interleaved, spread
from benchmarks.workloads import VOCABULARY
from hf_bert_repro import Predictor, inspect
from hf_bert_repro.tokenization.tokenizer import load_tokenizer

BATCH_SIZE = 32
Arrays = dict[str, np.ndarray]


def sorted_by_length(forward: Callable[[Arrays], Any], tokenizer: Any, texts: list[str]) -> np.ndarray:
    encoded = tokenizer(texts)
    order = np.argsort([-len(ids) for ids in encoded["input_ids"]], kind="stable")
    logits = []
    for first in range(0, len(order), BATCH_SIZE):
        rows = {name: [values[row] for row in order[first : first + BATCH_SIZE]] for name, values in encoded.items()}
        logits.append(np.asarray(forward(dict(tokenizer.pad(rows, return_tensors="np")))))
    return softmax(np.concatenate(logits), axis=1)[np.argsort(order)]


def export(model: Any, tokenizer: Any, path: Path) -> onnxruntime.InferenceSession:
    example = dict(tokenizer(["One short text.", "Two."], padding=True, return_tensors="pt"))
    shapes = dict.fromkeys(example, (torch.export.Dim("batch"), torch.export.Dim("length", max=512)))
    torch.onnx.export(model, (), path, kwargs=example, dynamic_shapes=shapes, verbose=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    return onnxruntime.InferenceSession(path, options)


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", type=Path)
    parser.add_argument("--texts", type=int, default=256)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    texts = [row["text"] for row in inspect("sst2", options.file, rows=True)][: options.texts]
    tokenizer = load_tokenizer(VOCABULARY)
    stock = transformers.BertForSequenceClassification(transformers.BertConfig(attn_implementation="sdpa")).eval()

    def run_stock(arrays: Arrays) -> torch.Tensor:
        return stock(**{name: torch.from_numpy(values) for name, values in arrays.items()}).logits

    with tempfile.TemporaryDirectory() as scratch:
        stock.save_pretrained(scratch)
        tokenizer.save_pretrained(scratch)
        predictor = Predictor(scratch, batch_size=BATCH_SIZE)
        session = export(stock, tokenizer, Path(scratch, "bert.onnx"))
        contenders = {
            "ours": lambda texts: np.array([each["probabilities"]["LABEL_1"] for each in predictor(texts)]),
            "stock, sorted": lambda texts: sorted_by_length(run_stock, tokenizer, texts)[:, 1],
            "ONNX Runtime, sorted": lambda texts: sorted_by_length(
                lambda arrays: session.run(None, arrays)[0], tokenizer, texts
            )[:, 1],
        }
        for run in contenders.values():
            np.testing.assert_allclose(run(texts[:4]), contenders["ours"](texts[:4]), atol=1e-4)
        times = interleaved({name: lambda run=run: run(texts) for name, run in contenders.items()}, options.rounds)

    print(f"\nClassifying {len(texts)} texts with Base\n\n| | ms: median (range) | Ours is faster by |\n|---|---|---|")
    for name, seconds in times.items():
        ratio = statistics.median(seconds) / statistics.median(times["ours"])
        print(f"| {name} | {spread(seconds, 1000)} | {ratio:.2f}× |")


if __name__ == "__main__":
    main()
