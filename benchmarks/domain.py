"""What pre-training on a domain's text gains on that domain's tasks, for each minute spent.

    python -m benchmarks.domain DATA --output DIR [--domain pubmed] [--only MODEL...] [--stage pretrain|finetune]

Each model is pre-trained once, and fine-tuned on each task with several seeds and the same settings as every other.
Given several --rates, the first seed's validation score chooses one for each model and task. The table has test scores.

The same command resumes, and the report covers whatever is finished. Pre-training runs against the clock, so give it a
quiet machine. Fine-tuning does not: with `--stage finetune --only MODEL`, it can be spread over cores.
"""

import argparse
import json
import re
import statistics
from pathlib import Path
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from hf_bert_repro import evaluate, finetune, pretrain
from hf_bert_repro.io.tables import open_table
from hf_bert_repro.tasks.kind import kind_of

TINY, BASE = "google/bert_uncased_L-2_H-128_A-2", "google-bert/bert-base-uncased"


class Model(NamedTuple):
    title: str
    minutes: float  # 0 for a public model
    arguments: dict[str, Any]


class Task(NamedTuple):
    kind: str
    train: str
    validation: str | None
    test: str
    metric: str
    epochs: int


GOOGLE = {"google": Model("Google's Tiny", 0, {})}
DOMAINS = {
    "pubmed": (
        "pubmed",
        GOOGLE
        | {
            "scratch": Model("No teacher, from scratch", 10, {"recipe": "tiny"}),
            "continued": Model("No teacher, --from Google's Tiny", 10, {"from_model": TINY}),
            "tiny": Model("--teacher, tiny", 15, {"teacher": BASE, "recipe": "tiny"}),
            "mini": Model("--teacher, mini", 40, {"teacher": BASE, "recipe": "mini"}),
        },
        {
            "NCBI F1": Task("ner", *(f"ncbi-disease/{n}.tsv" for n in ("1000-sentences", "dev", "test")), "f1", 8),
            "ChemProt accuracy": Task(
                "classify", *(f"chemprot/{n}.jsonl" for n in ("train", "dev", "test")), "accuracy", 3
            ),
        },
    ),
    "fomc": (
        "fomc/minutes",
        GOOGLE | {"tiny": Model("--teacher, tiny", 15, {"teacher": BASE, "recipe": "tiny"})},
        {"FOMC accuracy": Task("classify", "fomc/train.xlsx", None, "fomc/test.xlsx", "accuracy", 4)},
    ),
    "eprstmt": (
        "eprstmt/unlabelled.jsonl",
        {"tiny": Model("--teacher, tiny", 15, {"teacher": "google-bert/bert-base-chinese", "recipe": "tiny"})},
        {
            "EPRSTMT accuracy": Task(
                "classify", *(f"eprstmt/{n}.jsonl" for n in ("train", "dev", "test")), "accuracy", 20
            )
        },
    ),
}


def without_test_sentences(minutes: Path, test: Path) -> list[dict[str, str]]:
    """The FOMC's minutes, less every sentence that shares eight words in a row with a test sentence, or equals one."""

    def runs(text: str) -> set[tuple[str, ...]]:
        words = re.findall(r"\w+", text.lower())
        return {tuple(words[start : start + 8]) for start in range(max(1, len(words) - 7))}

    banned = set().union(*(runs(row.values["sentence"]) for row in open_table(test)))
    documents = (re.split(r"(?<=[.?!])\s+", path.read_text("utf-8")) for path in sorted(minutes.glob("*.txt")))
    return [{"text": " ".join(each for each in sentences if not runs(each) & banned)} for sentences in documents]


def test_scores(model: str | Path, task: Task, folder: Path, options: argparse.Namespace) -> list[float]:
    def tuned(rate: float, seed: int) -> Any:
        files = {"train": options.data / task.train, "validation": task.validation and options.data / task.validation}
        tuning = {"lr": rate, "epochs": task.epochs, "batch_size": 16, "overrides": {"training.eval_every": 0}}
        return finetune(kind_of(task), model=model, output=folder / f"{rate:g}-{seed}", seed=seed, **files, **tuning)

    rate = max(options.rates, key=lambda rate: tuned(rate, 0).metrics[task.metric])
    folders = [tuned(rate, seed).folder for seed in range(options.seeds)]
    return [100 * evaluate(kind_of(task), model=each, data=options.data / task.test)[task.metric] for each in folders]


def report(models: dict[str, Model], tasks: dict[str, Task], output: Path) -> None:
    found = {name: json.loads(path.read_bytes()) for name in models if (path := output / f"{name}.json").exists()}
    print(f"| Model | Minutes | {' | '.join(tasks)} |\n{'|---' * (2 + len(tasks))}|")
    figure = Figure(figsize=(4.2 * len(tasks) + 0.5, 3.8), layout="constrained")
    panels = dict(zip(tasks, figure.subplots(1, len(tasks), squeeze=False)[0], strict=True))
    for name, result in found.items():
        cells, style = [], {"color": f"C{list(models).index(name)}" if result["minutes"] else "0.3"}
        for task, axes in panels.items():
            mean, spread = statistics.mean(result[task]), statistics.stdev(result[task]) if result[task][1:] else 0
            cells.append(f"{mean:.1f} ± {spread:.1f}")
            axes.errorbar(result["minutes"], mean, spread, fmt="o", capsize=3, label=models[name].title, **style)
            if not result["minutes"]:
                axes.axhline(mean, linestyle=":", **style)
        print(f"| {models[name].title} | {result['minutes']:.1f} | {' | '.join(cells)} |")
    for task, axes in panels.items():
        axes.set(title=task, xlabel="Minutes of pre-training")
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(output / "domain.png", dpi=110, metadata={"Software": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the `domain` folder that CONTRIBUTING.md describes")
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--domain", choices=DOMAINS, default="pubmed")
    parser.add_argument("--only", nargs="*", choices=DOMAINS["pubmed"][1])
    parser.add_argument("--stage", choices=("pretrain", "finetune"))
    parser.add_argument("--minutes", type=float, help="in place of each model's own budget")
    parser.add_argument("--rates", type=float, nargs="+", default=[5e-4])
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    (text, models, tasks), output = DOMAINS[options.domain], options.output / options.domain
    corpus: Any = options.data / text
    if options.domain == "fomc":
        corpus = without_test_sentences(corpus, options.data / "fomc/test.xlsx")

    for name, model in models.items():
        folder, scores = output / name / "model", output / f"{name}.json"
        if scores.exists() or name not in (models if options.only is None else options.only):
            continue
        if model.minutes and options.stage != "finetune":
            pretrain(corpus, output=folder, time_budget=60 * (options.minutes or model.minutes), **model.arguments)
        if options.stage != "pretrain":
            start = folder if model.minutes else TINY
            result = {
                title: test_scores(start, task, output / name / kind_of(task), options) for title, task in tasks.items()
            }
            minutes = json.loads((folder / "run.json").read_bytes())["seconds"] / 60 if model.minutes else 0
            scores.write_text(json.dumps({"minutes": minutes, **result}))
    if options.stage != "pretrain":
        report(models, tasks, output)


if __name__ == "__main__":
    main()
