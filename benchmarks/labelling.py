"""What class names and chosen labels give, beside random labels and small-text's best strategy on the same vectors.

    python -m benchmarks.labelling DATA --output DIR [--only SET...] [--seeds 3] [--adapt] [--missing] [--plot FILE]

The training file is the pool, its labels stand in for the user, and scores are accuracies on the test set. The curves
score the linear model on frozen vectors that `suggest` itself uses. `--adapt` also runs `adapt` for five minutes on the
names alone and on the chosen labels, so give it a quiet machine. `--missing` counts the rows of an unknown class in a
round. The same command resumes. It needs `pip install small-text==1.4.1`.
"""

import argparse
import json
import statistics
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas
from sklearn.linear_model import LogisticRegression

import hf_bert_repro
from hf_bert_repro.console import only_warnings
from hf_bert_repro.labelling.classes import Classes
from hf_bert_repro.labelling.learner import Learner
from hf_bert_repro.labelling.vectors import FrozenVectors
from hf_bert_repro.tasks.examples import Text

Curve = dict[str, float]  # accuracy by the number of labels


class Problem(NamedTuple):
    folder: str
    labels: int
    round: int
    scored: tuple[int, ...]  # the numbers of labels at which a model is scored


PROBLEMS = {
    "banking77": Problem("domain/banking77", 385, 55, (0, 110, 220, 385)),
    "hwu64": Problem("classes/hwu64", 320, 54, (0, 108, 216, 320)),
    "ag-news": Problem("classes/ag-news", 32, 8, (0, 8, 16, 24, 32)),
    "emotion": Problem("classes/emotion", 128, 32, (0, 32, 64, 96, 128)),
    "trec": Problem("classes/trec", 128, 32, (0, 32, 64, 96, 128)),
}
STRATEGIES = ("BreakingTies", "LeastConfidence", "PredictionEntropy", "LightweightCoreset")


@dataclass
class Bench:
    problem: Problem
    data: Path

    def frame(self, split: str) -> pandas.DataFrame:
        path = self.data / self.problem.folder / f"{split}.csv"
        return pandas.read_csv(path, keep_default_na=False).rename(columns={"category": "label"})

    @cached_property
    def pool(self) -> pandas.DataFrame:
        return self.frame("train")

    @cached_property
    def names(self) -> list[str]:
        return sorted(set(self.pool["label"]))

    @cached_property
    def vectors(self) -> dict[str, np.ndarray]:
        frozen = FrozenVectors(None, list(map(Text, self.pool["text"])))
        texts = {"pool": self.pool["text"], "test": self.frame("test")["text"]}
        texts["names"] = Classes.of_labels(self.names).texts()
        return {name: frozen.of_texts(list(each)).astype(np.float32) for name, each in texts.items()}

    @cached_property
    def golds(self) -> dict[str, np.ndarray]:
        frames = {"pool": self.pool, "test": self.frame("test")}
        return {name: np.searchsorted(self.names, frame["label"]) for name, frame in frames.items()}

    def accuracy(self, found: np.ndarray) -> float:
        return 100 * float(np.mean(found == self.golds["test"]))

    def with_labels(self, rows: list[int]) -> pandas.DataFrame:
        return self.pool.assign(label=self.pool["label"].where(self.pool.index.isin(rows)))

    def ours(self, rows: list[int]) -> float:
        pool, labels = self.vectors["pool"], self.golds["pool"][rows]
        fit = Learner(len(self.names), self.vectors["names"], pool[rows], labels, np.delete(pool, rows, 0)).fit()
        return self.accuracy(fit.classifier.logits(self.vectors["test"]).argmax(axis=1))

    def plain(self, rows: list[int]) -> float:
        model = LogisticRegression(C=100).fit(self.vectors["pool"][rows], self.golds["pool"][rows])
        return self.accuracy(model.predict(self.vectors["test"]))

    def curve(self, score: Callable[[list[int]], float], rows: list[int], first: int = 0) -> Curve:
        return {str(count): score(rows[:count]) for count in self.problem.scored[first:]}

    def shuffled(self, seed: int) -> list[int]:
        return np.random.default_rng(seed).permutation(len(self.pool))[: self.problem.labels].tolist()


def chosen_rows(bench: Bench, seed: int) -> dict[str, Any]:
    """Return the rows that `suggest` chooses, in order, and the accuracy that it estimates before each round."""
    rows, estimates = [], {}
    while left := bench.problem.labels - len(rows):
        flags = {"classes": bench.names, "count": min(left, bench.problem.round), "seed": seed}
        with only_warnings():
            chosen = hf_bert_repro.suggest("classify", data=bench.with_labels(rows), **flags)
        estimates[len(rows)] = chosen.attrs
        rows += chosen.index.tolist()
    return {"rows": rows, "estimates": estimates}


def small_text_rows(bench: Bench, strategy: str, seed: int) -> list[int]:
    """Return the rows that small-text chooses after a first round of random ones."""
    import small_text

    class Classifier(small_text.SklearnClassifier):
        def embed(self, dataset: Any, return_proba: bool = False, **_: Any) -> Any:  # for its core-set strategy
            return (dataset.x, self.predict_proba(dataset)) if return_proba else dataset.x

    class Factory(small_text.SklearnClassifierFactory):
        def new(self) -> Classifier:
            return Classifier(LogisticRegression(C=100), len(bench.names))

    np.random.seed(seed)  # small-text draws from the global generator
    labels, rows = bench.golds["pool"], bench.shuffled(seed)[: bench.problem.round]
    dataset = small_text.SklearnDataset(bench.vectors["pool"], labels, target_labels=np.arange(len(bench.names)))
    factory = Factory(LogisticRegression(C=100), len(bench.names))
    learner = small_text.PoolBasedActiveLearner(factory, getattr(small_text, strategy)(), dataset)
    learner.initialize_data(np.array(rows), labels[rows])
    while left := bench.problem.labels - len(rows):
        found = learner.query(min(left, bench.problem.round))
        learner.update(labels[found])
        rows += found.tolist()
    return rows


def rivals(bench: Bench, seed: int) -> dict[str, Any]:
    """Return the curve of each of small-text's strategies, and our model's score from the rows of the best one."""
    with warnings.catch_warnings(action="ignore"):  # of few rows a class, and of libraries that have moved on
        rows = {strategy: small_text_rows(bench, strategy, seed) for strategy in STRATEGIES}
        curves = {strategy: bench.curve(bench.plain, each, first=1) for strategy, each in rows.items()}
        random = bench.curve(bench.plain, bench.shuffled(seed), first=1)
    best = max(curves, key=lambda strategy: curves[strategy][str(bench.problem.labels)])
    return {"strategies": curves, "best": best, "best with our model": bench.ours(rows[best]), "random": random}


def adapted(bench: Bench, rows: list[int], folder: Path, seed: int) -> float:
    folder.mkdir(parents=True, exist_ok=True)
    bench.with_labels(rows).to_csv(train := folder / "train.csv", index=False)
    flags = {"classes": bench.names, "time_budget": "5m", "output": folder / "model", "seed": seed}
    model = hf_bert_repro.adapt("classify", train=train, **flags).folder
    return 100 * hf_bert_repro.evaluate("classify", model=model, data=bench.frame("test"))["accuracy"]


def missing_class(bench: Bench, shots: int) -> list[int]:
    """Return how many rows of a round of 50 are of the unknown class, which has 8% of the pool, for several classes."""
    counts, pool = [], bench.pool.sample(frac=1, random_state=0)
    common = sorted(name for name, rows in pool["label"].value_counts().items() if rows >= 100)
    for unknown in common[:: max(1, len(common) // 5)][:5]:
        known = pool[pool["label"] != unknown]
        labelled = known.groupby("label").head(shots)
        hidden = pandas.concat([pool[pool["label"] == unknown][:80], known.drop(labelled.index)[:920]])
        frame, names = pandas.concat([labelled, hidden.assign(label=None)]), sorted(set(known["label"]))
        with only_warnings():
            chosen = hf_bert_repro.suggest("classify", data=frame, classes=names)
        counts.append(int((pool.loc[chosen.index, "label"] == unknown).sum()))
    return counts


def saved(path: Path, make: Callable[[], Any]) -> Any:
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(make()))
    return json.loads(path.read_text())


def measure(bench: Bench, folder: Path, seed: int, with_adapt: bool) -> dict[str, Curve]:
    last, vectors = str(bench.problem.labels), bench.vectors
    rows = saved(folder / "chosen.json", partial(chosen_rows, bench, seed))["rows"]
    chosen = saved(folder / "curve.json", partial(bench.curve, bench.ours, rows))
    random = saved(folder / "random.json", partial(bench.curve, bench.ours, bench.shuffled(seed), first=1))
    others = saved(folder / "rivals.json", partial(rivals, bench, seed))
    curves = {
        "suggest": chosen,
        "random rows, our model": {"0": chosen["0"], **random},
        "small-text's best": others["strategies"][others["best"]],
        "random rows, logistic regression": others["random"],
        "small-text's rows, our model": {last: others["best with our model"]},
        "nearest name": {"0": bench.accuracy((vectors["test"] @ vectors["names"].T).argmax(axis=1))},
    }
    for count, given in (("0", []), (last, rows)):
        if with_adapt or (folder / f"adapt-{count}.json").exists():
            make = partial(adapted, bench, given, folder / f"adapt-{count}", seed)
            curves.setdefault("adapt", {})[count] = saved(folder / f"adapt-{count}.json", make)
    return curves


def plot(results: dict[str, dict[str, Curve]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(2.8 * len(results), 3.4), layout="constrained")
    styles = {"suggest": "C0o-", "random rows, our model": "C0o:", "small-text's best": "C1s-"}
    styles |= {"random rows, logistic regression": "C1s:", "nearest name": "C7D", "adapt": "C3*"}
    lines = {}
    for axes, (name, curves) in zip(figure.subplots(1, len(results), squeeze=False)[0], results.items(), strict=True):
        for label in styles.keys() & curves.keys():
            size = 10 if label == "adapt" else 4
            (lines[label],) = axes.plot(list(map(int, curves[label])), curves[label].values(), styles[label], ms=size)
        axes.set(title=name, xlabel="Labels")
        axes.grid(alpha=0.3)
    figure.axes[0].set_ylabel("Test accuracy")
    shown = [label for label in styles if label in lines]
    figure.legend([lines[label] for label in shown], shown, loc="outside lower center", ncols=6, frameon=False)
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--only", nargs="+", choices=PROBLEMS, default=list(PROBLEMS))
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--adapt", action="store_true")
    parser.add_argument("--missing", action="store_true")
    parser.add_argument("--plot", type=Path)
    flags, results = parser.parse_args(), {}
    for name in flags.only:
        bench, folder = Bench(PROBLEMS[name], flags.data), flags.output / name
        runs = [measure(bench, folder / f"seed-{seed}", seed, flags.adapt) for seed in range(flags.seeds)]
        results[name] = {
            label: {count: statistics.mean(run[label][count] for run in runs if label in run) for count in curve}
            for label, curve in runs[0].items()
        }
        for label, curve in results[name].items():
            print(f"| {name} | {label} | {', '.join(f'{n}: {score:.1f}' for n, score in curve.items())} |", flush=True)
        for shots in (0, 5) if flags.missing else ():
            counts = saved(folder / f"missing-{shots}.json", partial(missing_class, bench, shots))
            print(f"| {name} | rows of a missing class, with {shots} labels a class | {counts} |", flush=True)
    if flags.plot:
        plot(results, flags.plot)


if __name__ == "__main__":
    main()
