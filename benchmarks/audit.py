"""Calibration on a test set, and how many labels that were swapped at random `audit` ranks first.

    python -m benchmarks.audit banking77/train.csv banking77/test.csv --output DIR [--model MODEL]

The files are CSV, with the text and then the label. Two models are fine-tuned with the defaults, one on the swapped
labels. The same command resumes.
"""

import argparse
import csv
import json
import random
import time
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from hf_bert_repro import audit, finetune

SWAPPED = 0.03
BINS = 15


def read(path: Path) -> list[list[str]]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))[1:]


def calibration(model: Path, test: Path) -> dict[str, float]:
    """From stock classes, so that nothing of this package's is in the figure but the weights."""
    texts, labels = zip(*read(test), strict=True)
    tokenizer, stock = AutoTokenizer.from_pretrained(model), AutoModelForSequenceClassification.from_pretrained(model)
    batches = (tokenizer(texts[i : i + 32], padding=True, return_tensors="pt") for i in range(0, len(texts), 32))
    with torch.no_grad():
        sure, found = torch.cat([stock(**batch).logits for batch in batches]).softmax(1).max(1)
    right = np.array([stock.config.id2label[number] for number in found.tolist()]) == np.array(labels)
    gaps = np.bincount(np.ceil(sure.numpy() * BINS).astype(int), weights=sure.numpy() - right)
    return {"accuracy": right.mean(), "calibration_error": np.abs(gaps).sum() / len(texts)}


def swapped_labels(model: str, train: Path, folder: Path) -> dict[str, float]:
    rows, chance = read(train), random.Random(0)
    names, swapped = sorted({label for _, label in rows}), chance.sample(range(len(rows)), round(SWAPPED * len(rows)))
    for number in swapped:
        rows[number][1] = chance.choice([name for name in names if name != rows[number][1]])
    with (data := folder / "swapped.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("id", "text", "label"), *((number, *row) for number, row in enumerate(rows))])
    run = finetune("classify", model=model, train=data, output=folder / "swapped")
    start = time.process_time()
    audit("classify", model=run.folder, data=data, output=folder / "audit")
    seconds, top = time.process_time() - start, read(folder / "audit/suspect_labels.csv")[: len(swapped)]
    return {"swapped": len(swapped), "in_top": len({int(row[0]) for row in top} & set(swapped)), "cpu_seconds": seconds}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("train", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--model", default="google/bert_uncased_L-2_H-128_A-2")
    arguments = parser.parse_args()
    run = finetune("classify", model=arguments.model, train=arguments.train, output=arguments.output / "clean")
    print(json.dumps(calibration(run.folder, arguments.test)), flush=True)
    print(json.dumps(swapped_labels(arguments.model, arguments.train, arguments.output)))


if __name__ == "__main__":
    main()
