"""Time to quality: a fast recipe against the standard one, by held-out masked-LM loss at the paper's 15% masking.

    python -m benchmarks.quality PREPARED_CORPUS --output DIR [--size tiny] [--budget 3600] [--rates 1e-3 2e-3 4e-3]

Every run has batches of 32 x 64, NSP and a schedule that decays to zero. Stock BERT trains for the budget at the first
rate. The other rates take the same number of steps on this package's classes, which compute the same in less time,
and are shown on stock's clock. The fast recipe trains for the budget, and for a twentieth of it.

The same command resumes. `--only` picks runs, so that they can be spread over cores; the report covers those finished.
"""

import argparse
import json
from pathlib import Path
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from benchmarks.standard import pretrain_standard, standard_settings
from hf_bert_repro import pretrain
from hf_bert_repro.recipe.pretrain import SIZES

SHORT = 20


class Curve(NamedTuple):
    title: str
    ours: bool
    minutes: list[float]
    rows: list[dict[str, Any]]  # the evaluations in log.jsonl

    @property
    def losses(self) -> list[float]:
        return [row["eval/mlm_loss"] for row in self.rows]


def evaluations(folder: Path) -> list[dict[str, Any]]:
    if not (folder / "metrics.json").exists():
        return []
    return [row for row in map(json.loads, (folder / "log.jsonl").read_bytes().splitlines()) if "eval/mlm_loss" in row]


def train(name: str, options: argparse.Namespace) -> None:
    corpus, folder = options.corpus, options.output / name
    # Evaluations count against the budget, so short runs have only the last.
    shape = {"training.max_length": 64, "training.eval_every": 0.05 if options.budget >= 1800 else 0}
    shape |= {"model.head_width": 64, "training.precision": "fp32"}  # the published sizes, and the same on any CPU
    if name.startswith("ours"):
        budget = options.budget / (SHORT if name == "ours-short" else 1)
        shape["training.eval_every"] *= 4 if name == "ours-short" else 1
        pretrain(corpus, recipe=options.size, output=folder, time_budget=budget, overrides=shape)
    elif name == "standard":
        length = {"training.time_budget": options.budget}
        pretrain_standard(corpus, folder, standard_settings(options.size, options.rates[0]) | shape | length)
    else:
        settings = standard_settings(options.size, float(name.removeprefix("rate-"))) | shape
        steps = evaluations(options.output / "standard")[-1]["step"]
        pretrain(corpus, recipe="paper-base", output=folder, steps=steps, overrides=settings)


def read_curves(names: list[str], options: argparse.Namespace) -> list[Curve]:
    titles = {"standard": f"standard, rate {options.rates[0]:g}", "ours": "ours", "ours-short": f"ours, 1/{SHORT}"}
    curves = []
    for name in names:
        if rows := evaluations(options.output / name):
            minutes = [row["seconds"] / 60 for row in rows]
            if name.startswith("rate-"):
                minutes = [row["step"] / rows[-1]["step"] * options.budget / 60 for row in rows]
            title = titles.get(name, f"standard, rate {name.removeprefix('rate-')}")
            curves.append(Curve(title, name.startswith("ours"), minutes, rows))
    return curves


def report(curves: list[Curve], target: Path) -> None:
    print("| Run | Minutes | Steps | MLM loss | MLM accuracy | NSP accuracy |\n|---|---|---|---|---|---|")
    for curve in curves:
        last = curve.rows[-1]
        scores = f"{curve.losses[-1]:.3f} | {last['eval/mlm_accuracy']:.1%} | {last['eval/nsp_accuracy']:.1%}"
        print(f"| {curve.title} | {curve.minutes[-1]:.1f} | {last['step']:,} | {scores} |")
    unigram = curves[0].rows[-1]["eval/unigram_loss"]
    print(f"\nUnigram loss: {unigram:.3f}")

    figure = Figure(figsize=(7.5, 4.2), layout="constrained")
    axes = figure.subplots()
    colours = {False: iter(["0.15", "0.45", "0.65"] * len(curves)), True: iter(["C1", "C0"])}
    for curve in curves:
        label = f"{curve.title}: {curve.losses[-1]:.2f}"
        axes.plot(curve.minutes, curve.losses, ".-", color=next(colours[curve.ours]), label=label)
    axes.axhline(unigram, color="0.5", linestyle=":", label="token frequencies alone")
    if baselines := [curve.losses[-1] for curve in curves if not curve.ours]:
        axes.axhline(min(baselines), color="0.5", linestyle="--", linewidth=0.8)
    axes.set(xlabel="Minutes of training", ylabel="Held-out masked-LM loss", xlim=(0, None))
    axes.set_ylim(top=unigram + 0.2)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="upper right", bbox_to_anchor=(1, 0.92), frameon=False)
    figure.savefig(target, dpi=110, metadata={"Software": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--size", choices=SIZES, default="tiny")
    parser.add_argument("--budget", type=float, default=3600, help="in seconds")
    parser.add_argument("--rates", type=float, nargs="+", default=[1e-3, 2e-3, 4e-3])
    parser.add_argument("--only", nargs="*", help="any of standard, rate-0.002 and the like, ours-short and ours")
    options = parser.parse_args()
    names = ["standard", *(f"rate-{rate:g}" for rate in options.rates[1:]), "ours-short", "ours"]
    if unknown := set(options.only or ()) - set(names):
        parser.error(f"--only takes {', '.join(names)}, but got {', '.join(unknown)}")
    for name in names if options.only is None else options.only:
        if not evaluations(options.output / name):
            train(name, options)
    report(read_curves(names, options), options.output / "quality.png")


if __name__ == "__main__":
    main()
