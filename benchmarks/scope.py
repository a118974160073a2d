"""Measure "none of these" on hwu64, with a quarter of its classes left out of the labels and the unlabelled text.

    python -m benchmarks.scope $DATA --output DIR [--student auto] [--time-budget 5m] [--split test]

`adapt` gets ten labels for each remaining class, and the other training texts of those classes without labels.
"""

import argparse
import random
from pathlib import Path

import pandas
from sklearn.metrics import roc_auc_score

from hf_bert_repro import Predictor, adapt


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--student", default="auto")
    parser.add_argument("--time-budget", default="5m")
    parser.add_argument("--split", choices=["dev", "test"], default="test")
    parser.add_argument("--seed", type=int, default=0, help="chooses the classes")
    options = parser.parse_args()
    few, pool, rows = (
        pandas.read_csv(options.data / f"classes/hwu64/{name}.csv") for name in ("10-shot", "train", options.split)
    )
    classes = sorted(set(few["label"]))
    left_out = random.Random(options.seed).sample(classes, len(classes) // 4)
    options.output.mkdir(parents=True, exist_ok=True)
    few[~few["label"].isin(left_out)].to_csv(train := options.output / "train.csv", index=False)
    pool.loc[~pool["label"].isin(left_out), ["text"]].to_csv(texts := options.output / "pool.csv", index=False)
    run = adapt(
        "classify",
        train=train,
        unlabelled=texts,
        student=options.student,
        time_budget=options.time_budget,
        output=options.output / "model",
    )

    predictor, is_known = Predictor(run), ~rows["label"].isin(left_out)
    found = predictor.frame(rows[["text"]])
    banking = predictor.frame(pandas.read_csv(options.data / "domain/banking77/test.csv")[["text"]])
    figures = {
        "AUROC of `scope_score`": roc_auc_score(is_known, found["scope_score"]),
        "AUROC of the top probability": roc_auc_score(is_known, found["score"]),
        "Known classes kept": found["in_scope"][is_known].mean(),
        "Left-out classes refused": 1 - found["in_scope"][~is_known].mean(),
        "Banking77 refused": 1 - banking["in_scope"].mean(),
        "Accuracy on known classes": (found["label"] == rows["label"])[is_known].mean(),
    }
    print(
        "| Figure | % |\n|---|---|", *(f"| {name} | {100 * value:.1f} |" for name, value in figures.items()), sep="\n"
    )


if __name__ == "__main__":
    main()
