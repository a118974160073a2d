"""`adapt` with no flag but a budget, on eleven settings, beside TF-IDF, a frozen encoder, `setfit` and `model2vec`.

    OMP_NUM_THREADS=1 python -m benchmarks.leaderboard DATA --output DIR --rivals PYTHON [--only SETTING...]

`--rivals` names the Python of the environment that benchmarks/rivals.py describes. Choose defaults with `--split dev`.
Each finished result is kept, so the same command resumes, and `--methods` runs only some. `adapt` runs against the
clock, so give it a quiet core. The rivals' times, and all speeds, are processor times.
"""

import argparse
import json
import statistics
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas
from sentence_transformers import SentenceTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import MultiLabelBinarizer

from hf_bert_repro import Predictor, adapt, distill, evaluate
from hf_bert_repro.recipe.finetune import DataFlags
from hf_bert_repro.tasks.catalogue import TASKS
from hf_bert_repro.tasks.data.splits import Split, read_split

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
SST2_TEACHER = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
TIMED_TEXTS = 500
Result = dict[str, Any]  # the score, from 0 to 1, with the parameters, the seconds of training and the texts a second


@dataclass(frozen=True)
class Setting:
    folder: str
    train: str = "train.csv"
    labels: int | None = None  # only so many of the first rows keep their labels
    unlabelled: str | None = None
    encoder: str | None = MINILM
    task: str = "classify"
    metric: str = "accuracy"
    separator: str | None = None
    minutes: int = 5

    def file(self, data: Path, output: Path, split: str) -> Path:
        """Return the file of a split. One that the data set lacks in that form is written to `output`."""
        folder, made = data / self.folder, output / f"{split}.csv"
        path = folder / (self.train if split == "train" else split + Path(self.train).suffix)
        if split == "train" and self.labels:
            rows = pandas.read_csv(path, dtype=str, keep_default_na=False)
            rows.loc[self.labels :, "label"] = ""
        elif not path.exists():  # Banking77 has no dev file, so it has training rows whose labels the run did not see
            rows, seen = (pandas.read_csv(folder / name) for name in ("train.csv", self.train))
            rows = rows[~rows["text"].isin(seen["text"])].iloc[::5]
        else:
            return path
        rows.to_csv(made, index=False)
        return made

    def read(self, path: Path) -> Split:
        settings = DataFlags(label_separator=self.separator).settings()
        return read_split(TASKS[self.task], "validation", [path], settings)


SETTINGS = {
    "banking77": Setting("domain/banking77", "10-shot.csv", unlabelled="unlabelled.txt"),
    "hwu64": Setting("classes/hwu64", "10-shot.csv"),
    "emotion": Setting("classes/emotion", labels=128),
    "trec": Setting("classes/trec", labels=128),
    "ag-news": Setting("classes/ag-news", labels=64),
    "german-tweets": Setting("classes/german-tweets", labels=192, encoder=MULTILINGUAL),
    "taipei-qa": Setting("classes/taipei-qa", labels=500, encoder=MULTILINGUAL),
    "goemotions": Setting("classes/goemotions", labels=1000, metric="f1", separator="|"),
    "bbc-news": Setting("classes/bbc-news", labels=50),
    "eprstmt": Setting("domain/eprstmt", "train.jsonl", unlabelled="unlabelled.jsonl", encoder=MULTILINGUAL),
    "ncbi-disease": Setting(
        "domain/ncbi-disease", "1000-sentences.tsv", None, "unlabelled.txt", None, "ner", "f1", minutes=20
    ),
}


@dataclass(frozen=True)
class Job:
    setting: Setting
    data: Path
    output: Path
    split: str
    rivals: str | None
    rival_seconds: float | None

    def file(self, split: str) -> Path:
        return self.setting.file(self.data, self.output, split)

    def rows(self) -> tuple[Split, Split]:
        return self.setting.read(self.file("train")), self.setting.read(self.file(self.split))


def ours(job: Job, student: str = "auto") -> Result:
    setting = job.setting
    result = adapt(
        setting.task,
        train=job.file("train"),
        unlabelled=job.data / setting.folder / setting.unlabelled if setting.unlabelled else (),
        student=student,
        label_separator=setting.separator,
        time_budget=60 * setting.minutes,
        output=job.output / student,
    )
    flags = {"data": job.file(job.split), "label_separator": setting.separator}
    scores = evaluate(setting.task, model=result, **flags)
    main = next(key.split("/")[1] for key in result.metrics if key.startswith("interval/"))
    low, high = (result.metrics[f"interval/{main}/{end}"] for end in ("low", "high"))
    facts = {"score": scores[setting.metric], "interval": [low, high], "covers": low <= scores[main] <= high}
    return facts | _described(result.folder, job.rows()[1])


def _described(model: Path, rows: Split) -> Result:
    record, config = (json.loads((model / name).read_bytes()) for name in ("run.json", "config.json"))
    predictor, texts = Predictor(model), [" ".join(each.words() or [each.text]) for each in rows.examples[:TIMED_TEXTS]]
    list(predictor(texts[:2]))
    began = time.process_time()
    list(predictor(texts))
    speed = len(texts) / (time.process_time() - began)
    return {
        "parameters": record["parameters"],
        "seconds": record["seconds"],
        "speed": speed,
        "layers": config["num_hidden_layers"],
    }


def words(job: Job) -> Result:
    """Return the result of TF-IDF or, for tags, of a word lookup. Its one time covers training and predicting."""
    train, scored = job.rows()
    began = time.process_time()
    found = list(train.kind.baselines().values())[-1](train, scored.examples)
    return {"score": scored.score(found)[job.setting.metric], "seconds": time.process_time() - began}


def frozen(job: Job) -> Result:
    train, scored = job.rows()
    encoder, probe = SentenceTransformer(job.setting.encoder), LogisticRegression(C=100, max_iter=1000)
    began = time.process_time()
    known = encoder.encode([each.text for each in train.examples], normalize_embeddings=True)
    names = MultiLabelBinarizer().fit(train.golds) if train.multi_label else None
    probe = (
        OneVsRestClassifier(probe).fit(known, names.transform(train.golds)) if names else probe.fit(known, train.golds)
    )
    trained = time.process_time()
    asked = encoder.encode([each.text for each in scored.examples], normalize_embeddings=True)
    if names:  # every row has at least one label
        shares = probe.predict_proba(asked)
        found = names.inverse_transform(shares >= np.minimum(0.5, shares.max(axis=1, keepdims=True)))
    else:
        found = probe.predict(asked).tolist()
    facts = {"seconds": trained - began, "speed": len(found) / (time.process_time() - trained)}
    return facts | {
        "score": _score(job, scored, found),
        "parameters": sum(each.numel() for each in encoder.parameters()),
    }


def package(name: str, job: Job) -> Result:
    train, scored = job.rows()
    asked, answer = job.output / "job.json", job.output / f"{name}.predictions.json"
    texts, others = ([each.text for each in rows.examples] for rows in (train, scored))
    limits = {"encoder": job.setting.encoder, "seconds": job.rival_seconds or 60 * job.setting.minutes}
    asked.write_text(json.dumps({"texts": texts, "labels": train.golds, "asked": others, **limits}))
    script = Path(__file__).with_name("rivals.py")
    subprocess.run([str(job.rivals), "-I", script, name, asked, answer, job.output.parent], check=True, cwd=job.output)
    result = json.loads(answer.read_bytes())
    return {"score": _score(job, scored, result.pop("found"))} | result


def _score(job: Job, scored: Split, found: list[Any]) -> float:
    predictions = [{"labels": list(each)} if scored.multi_label else {"label": each} for each in found]
    return scored.score(predictions)[job.setting.metric]


def sst2(data: Path, output: Path) -> Result:
    """Distil a public DistilBERT on SST-2's training texts, without their labels, and score it on the dev set."""
    texts = pandas.read_csv(data / "glue/SST-2/train.tsv", sep="\t", quoting=3)[["sentence"]]
    result = distill(teacher=SST2_TEACHER, unlabelled=texts, student="tiny", time_budget="15m", output=output / "tiny")
    dev = data / "glue/SST-2/dev.tsv"
    rows = read_split(TASKS["sst2"], "validation", [dev], DataFlags().settings())
    return {"score": evaluate("sst2", model=result, data=dev)["accuracy"]} | _described(result.folder, rows)


METHODS: dict[str, Callable[[Job], Result]] = {
    "auto": ours,
    "words": words,
    "frozen": frozen,
    "setfit": partial(package, "setfit"),
    "model2vec": partial(package, "model2vec"),
    "tiny": partial(ours, student="tiny"),
    "nano": partial(ours, student="nano"),
}
TITLES = {
    "auto": "`adapt`",
    "words": "TF-IDF or lookup",
    "frozen": "Frozen encoder",
    "setfit": "SetFit",
    "model2vec": "model2vec",
}
NAMED_SIZES = {"tiny": "hwu64", "nano": "banking77"}  # each runs on one setting


def suits(method: str, name: str, rivals: str | None) -> bool:
    if method in NAMED_SIZES:
        return NAMED_SIZES[method] == name
    return method in ("auto", "words") or (
        SETTINGS[name].encoder is not None and (method == "frozen" or rivals is not None)
    )


def _row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |")


def _costs(results: list[Result]) -> list[str]:
    """Return the medians of the size, the minutes and the speed."""
    forms = {"parameters": lambda n: f"{n / 1e6:.1f}M", "seconds": lambda n: f"{n / 60:.1f}", "speed": "{:,.0f}".format}
    return [
        show(statistics.median(each[key] for each in results)) if key in results[0] else ""
        for key, show in forms.items()
    ]


def print_tables(output: Path, split: str) -> None:
    paths = {
        name: {method: output / name / f"{method}.{split}.json" for method in METHODS} for name in [*SETTINGS, "sst2"]
    }
    found = {
        name: {key: json.loads(path.read_bytes()) for key, path in own.items() if path.exists()}
        for name, own in paths.items()
    }
    finished = {name: own for name, own in found.items() if {"auto", "words"} <= own.keys()}
    _row("Setting", *TITLES.values(), "Lead", "Its 95% interval", "Parameters", "Minutes", "Texts a second")
    print("|---" * 11 + "|")
    leads = []
    for name, own in finished.items():
        scores = {method: 100 * result["score"] for method, result in own.items()}
        leads.append(scores["auto"] - max(scores["words"], scores.get("frozen", 0)))
        interval = "{:.0f} to {:.0f}".format(*(100 * end for end in own["auto"]["interval"]))
        shown = (f"{scores[method]:.1f}" if method in scores else "" for method in TITLES)
        _row(
            name,
            *shown,
            f"{leads[-1]:+.1f}",
            interval + ("" if own["auto"]["covers"] else ", missed"),
            *_costs([own["auto"]]),
        )
    if leads:
        print(f"\nLead over the simple rivals: {statistics.mean(leads):+.1f} on average, {min(leads):+.1f} at worst.")

    shared = [own for own in finished.values() if TITLES.keys() <= own.keys()]
    print(f"\nMean scores and median costs on the {len(shared)} settings that every method has, and the named sizes:\n")
    _row("Method", "Score", "Parameters", "Minutes", "Texts a second")
    print("|---" * 5 + "|")
    for method, title in TITLES.items() if shared else ():
        _row(
            title,
            f"{statistics.mean(100 * own[method]['score'] for own in shared):.1f}",
            *_costs([own[method] for own in shared]),
        )
    for method, name in [*NAMED_SIZES.items(), ("tiny", "sst2")]:
        if result := found[name].get(method):
            _row(f"`{method}` on {name}", f"{100 * result['score']:.1f}", *_costs([result]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder of public data that CONTRIBUTING.md describes")
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--only", nargs="*", choices=[*SETTINGS, "sst2"], default=[*SETTINGS, "sst2"])
    parser.add_argument("--methods", nargs="*", choices=METHODS, default=list(METHODS))
    parser.add_argument("--rivals", metavar="PYTHON")
    parser.add_argument("--rival-seconds", type=float, help="the time that SetFit gets; by default, that of `adapt`")
    parser.add_argument("--split", choices=("dev", "test"), default="test")
    options = parser.parse_args()
    for name in options.only:
        (folder := options.output.resolve() / name).mkdir(parents=True, exist_ok=True)
        if name == "sst2":
            work = {"tiny": partial(sst2, options.data, folder)}
        else:
            job = Job(SETTINGS[name], options.data, folder, options.split, options.rivals, options.rival_seconds)
            work = {method: partial(run, job) for method, run in METHODS.items() if suits(method, name, options.rivals)}
        for method in filter(work.__contains__, options.methods):
            if not (path := folder / f"{method}.{options.split}.json").exists():
                path.write_text(json.dumps(work[method]()))
    print_tables(options.output, options.split)


if __name__ == "__main__":
    main()
