"""Score `adapt` on Banking77's 770 labels at several budgets, for this checkout and for an earlier one.

    git worktree add ../earlier f59b802
    OMP_NUM_THREADS=1 python -m benchmarks.adapt_time DATA --output DIR --checkout ../earlier --budgets 5m 10m
    OMP_NUM_THREADS=1 python -m benchmarks.adapt_time DATA --output DIR --budgets 1m 2m 3m

Each run is the command with no other flag, and its minutes include starting Python. Each finished row is kept, and the
table has all the rows in the folder.
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path

from hf_bert_repro import evaluate


def measure(checkout: Path, data: Path, budget: str, model: Path) -> dict[str, float]:
    flags = ["--train", data / "10-shot.csv", "--unlabelled", data / "unlabelled.txt", "--time-budget", budget]
    began = time.perf_counter()
    # With -m, Python takes the package from the working folder.
    command = [sys.executable, "-m", "hf_bert_repro", "adapt", "classify", *flags, "--output", model]
    subprocess.run(command, cwd=checkout, check=True)
    minutes = (time.perf_counter() - began) / 60
    parameters = json.loads((model / "run.json").read_bytes())["parameters"]
    accuracy = evaluate("classify", model=model, data=data / "test.csv")["accuracy"]
    return {"minutes": minutes, "accuracy": accuracy, "parameters": parameters}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--checkout", type=Path, default=Path(__file__).parents[1])
    parser.add_argument("--budgets", nargs="*", default=["1m", "2m", "3m"])
    options = parser.parse_args()
    checkout, data = options.checkout.resolve(), options.data.resolve() / "domain/banking77"
    (folder := options.output.resolve() / checkout.name).mkdir(parents=True, exist_ok=True)
    for budget in options.budgets:
        if not (path := folder / f"{budget}.json").exists():
            path.write_text(json.dumps(measure(checkout, data, budget, folder / budget)))

    print("| Checkout | Budget | Minutes | Test accuracy | Parameters |\n|---|---|---|---|---|")
    for path in sorted(folder.parent.glob("*/*.json")):
        row = json.loads(path.read_bytes())
        figures = f"{row['minutes']:.1f} | {100 * row['accuracy']:.1f} | {row['parameters'] / 1e6:.1f}M"
        print(f"| {path.parent.name} | {path.stem} | {figures} |")


if __name__ == "__main__":
    main()
