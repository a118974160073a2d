"""What a few labels and a few minutes give: `finetune` and `adapt` with no flags, beside the simple rivals.

    python -m benchmarks.adapt DATA --output DIR [--only ROW...] [--seeds 3]

Scores are on the test sets. Each rival sees the same labels as the row that it stands beside, and may take as long.
The same command resumes, and the table has the rows that are finished. `adapt` runs against the clock, so give it a
quiet machine.
"""

import argparse
import json
import random
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
from sentence_transformers import SentenceTransformer
from sklearn.linear_model import LogisticRegression

from hf_bert_repro import adapt, evaluate, finetune
from hf_bert_repro.devices.memory import keep_freed_memory
from hf_bert_repro.devices.runtime import has_native_bf16
from hf_bert_repro.recipe.finetune import DataSettings
from hf_bert_repro.tasks.catalogue import TASKS
from hf_bert_repro.tasks.data.splits import Split, read_split
from hf_bert_repro.tasks.metrics.baselines import score_baselines

TINY, MINILM = "google/bert_uncased_L-2_H-128_A-2", "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
SETFIT_PAIRS_A_ROW, SETFIT_BATCH, SETFIT_RATE = 40, 16, 2e-5  # Tunstall et al. (2022), for one epoch


class Problem(NamedTuple):
    task: str
    train: str
    validation: str | None
    test: str
    unlabelled: str
    encoder: str = MINILM

    def split(self, data: Path, name: str) -> Split:
        return read_split(TASKS[self.task], name, [data / getattr(self, name)], DataSettings())


BANKING = Problem("classify", "banking77/10-shot.csv", None, "banking77/test.csv", "banking77/unlabelled.txt")
NCBI = Problem("ner", *(f"ncbi-disease/{n}" for n in ("1000-sentences.tsv", "dev.tsv", "test.tsv", "unlabelled.txt")))
CHEMPROT = Problem("classify", *(f"chemprot/{n}.jsonl" for n in ("train", "dev", "test")), "pubmed")
EPRSTMT = Problem("classify", *(f"eprstmt/{n}.jsonl" for n in ("train", "dev", "test", "unlabelled")), MULTILINGUAL)


def ours(command: Callable[..., Any], problem: Problem, data: Path, output: Path, seed: int, **flags: Any) -> dict:
    files = {"train": data / problem.train, "validation": problem.validation and data / problem.validation}
    if command is adapt:
        files["unlabelled"] = data / problem.unlabelled
    folder, metric = command(problem.task, output=output, seed=seed, **files, **flags).folder, metric_of(problem)
    models = {"score": folder} | (
        {"teacher": folder.with_name(f"{folder.name}-private") / "teacher"} if command is adapt else {}
    )
    scores = {
        name: evaluate(problem.task, model=path, data=data / problem.test)[metric] for name, path in models.items()
    }
    return scores | {"seconds": json.loads((folder / "run.json").read_bytes())["seconds"]}


def baseline(problem: Problem, data: Path, output: Path, seed: int) -> dict:
    """TF-IDF or, for tags, a word lookup."""
    began, scores = time.monotonic(), score_baselines(problem.split(data, "train"), [problem.split(data, "test")])
    return {"score": max(each[metric_of(problem)] for each in scores.values()), "seconds": time.monotonic() - began}


def sentence_vectors(problem: Problem, data: Path, output: Path, seed: int, seconds: float = 0) -> dict:
    """Logistic regression on a sentence encoder: frozen or, given `seconds`, after SetFit's training on pairs."""
    began, encoder = time.monotonic(), SentenceTransformer(problem.encoder)
    train, test = problem.split(data, "train"), problem.split(data, "test")
    if seconds:
        keep_freed_memory()
        torch.manual_seed(seed)
        train_on_pairs(encoder, train.examples, random.Random(seed), seconds)
    vectors = [
        encoder.encode([each.text for each in split.examples], normalize_embeddings=True) for split in (train, test)
    ]
    score = LogisticRegression(C=100, max_iter=1000).fit(vectors[0], train.golds).score(vectors[1], test.golds)
    return {"score": score, "seconds": time.monotonic() - began}


def train_on_pairs(encoder: Any, examples: list[Any], draw: random.Random, seconds: float) -> None:
    """Pull texts of one class to a cosine of 1, and others to 0, for one epoch of pairs or for as long as allowed."""
    by_label = {each.label: [other for other in examples if other.label == each.label] for each in examples}
    optimizer, began = torch.optim.AdamW(encoder.train().parameters(), fused=True), time.monotonic()
    steps, step = SETFIT_PAIRS_A_ROW * len(examples) // SETFIT_BATCH, 0
    while (done := max((step := step + 1) / steps, (time.monotonic() - began) / seconds)) < 1:
        firsts = draw.choices(examples, k=SETFIT_BATCH)
        seconds_of = [draw.choice(examples if n % 2 else by_label[each.label]) for n, each in enumerate(firsts)]
        same = torch.tensor([float(a.label == b.label) for a, b in zip(firsts, seconds_of, strict=True)])
        vectors = vectors_of(encoder, [each.text for each in firsts + seconds_of])
        (torch.cosine_similarity(*vectors.split(SETFIT_BATCH)) - same).square().mean().backward()
        optimizer.param_groups[0]["lr"] = SETFIT_RATE * min(done / 0.1, (1 - done) / 0.9)
        optimizer.step()
        optimizer.zero_grad()
    encoder.eval()


def vectors_of(encoder: Any, texts: list[str]) -> torch.Tensor:
    """As fast as the library can be made: in bf16 where the CPU has it, and with short and long texts padded apart."""
    order = torch.tensor([len(text) for text in texts]).argsort()
    with torch.autocast("cpu", enabled=has_native_bf16()):
        parts = [encoder(encoder.preprocess([texts[n] for n in part]))["sentence_embedding"] for part in order.chunk(2)]
    return torch.cat(parts).float()[order.argsort()]


def metric_of(problem: Problem) -> str:
    return "f1" if problem.task == "ner" else "accuracy"


def rows() -> dict[str, tuple[Callable[..., dict], bool]]:
    """Each row's method, and whether it is short and random enough to be run with several seeds."""
    found = {
        "banking77-finetune-tiny": (partial(ours, finetune, BANKING, model=TINY), True),
        "banking77-finetune-minilm": (partial(ours, finetune, BANKING, model=MINILM), True),
        "ncbi-finetune-tiny": (partial(ours, finetune, NCBI, model=TINY), True),
    }
    for name, problem, size, minutes in [
        ("banking77", BANKING, "tiny", 10),
        ("ncbi", NCBI, "tiny", 20),
        ("ncbi", NCBI, "mini", 40),
        ("chemprot", CHEMPROT, "mini", 40),
        ("eprstmt", EPRSTMT, "mini", 20),
    ]:
        found[f"{name}-adapt-{size}"] = (
            partial(ours, adapt, problem, student=size, time_budget=60 * minutes),
            minutes <= 10,
        )
        found[f"{name}-baseline"] = partial(baseline, problem), False
        if problem.task == "classify":
            found[f"{name}-frozen"] = partial(sentence_vectors, problem), False
            found[f"{name}-setfit"] = partial(sentence_vectors, problem, seconds=60 * minutes), minutes <= 10
    return dict(sorted(found.items()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the `domain` folder that CONTRIBUTING.md describes")
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--only", nargs="*", choices=rows(), metavar="ROW", help=f"any of {', '.join(rows())}")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    options.output.mkdir(parents=True, exist_ok=True)
    for name in rows() if options.only is None else options.only:
        method, repeated = rows()[name]
        for seed in range(options.seeds if repeated else 1):
            if not (path := options.output / f"{name}.{seed}.json").exists():
                path.write_text(json.dumps(method(options.data, options.output / f"{name}-{seed}", seed)))

    print("| Row | Runs | Test score | Its teacher's | Minutes |\n|---|---|---|---|---|")
    for name in rows():
        if runs := [json.loads(path.read_bytes()) for path in options.output.glob(f"{name}.*.json")]:
            means, scores = (
                {key: statistics.mean(run[key] for run in runs) for key in runs[0]},
                [run["score"] for run in runs],
            )
            spread = f" ± {100 * statistics.stdev(scores):.1f}" if scores[1:] else ""
            teacher = f"{100 * means['teacher']:.1f}" if "teacher" in means else ""
            score, minutes = 100 * means["score"], means["seconds"] / 60
            print(f"| {name} | {len(runs)} | {score:.1f}{spread} | {teacher} | {minutes:.1f} |")


if __name__ == "__main__":
    main()
