"""`adapt` with no flag but a budget, on eleven settings, beside logistic regression on TF-IDF and on a frozen encoder.

    python -m benchmarks.leaderboard DATA --output DIR [--only SETTING...] [--split dev]

Choose defaults with `--split dev`. The same command resumes, and the table has the settings that are finished. `adapt`
runs against the clock, so give it a quiet machine.
"""

import argparse
import json
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas
from sentence_transformers import SentenceTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import MultiLabelBinarizer

from benchmarks.adapt import MINILM, MULTILINGUAL
from hf_bert_repro import adapt, evaluate
from hf_bert_repro.recipe.finetune import DataFlags
from hf_bert_repro.tasks.catalogue import TASKS
from hf_bert_repro.tasks.data.splits import Split, read_split
from hf_bert_repro.tasks.metrics.baselines import score_baselines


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


def ours(setting: Setting, data: Path, output: Path, split: str) -> dict[str, Any]:
    """Return the scores of the model that `adapt` keeps, and of the one that it puts beside it."""
    result = adapt(
        setting.task,
        train=setting.file(data, output, "train"),
        unlabelled=data / setting.folder / setting.unlabelled if setting.unlabelled else (),
        label_separator=setting.separator,
        time_budget=60 * setting.minutes,
        output=output / "model",
    )
    spare = {path.parent.name: path.parent for path in output.glob("model-private/*/config.json")}
    kept = "student" if "teacher" in spare else "teacher"
    flags = {"data": setting.file(data, output, split), "label_separator": setting.separator}
    models = spare | {kept: result.folder}
    scores = {name: evaluate(setting.task, model=path, **flags)[setting.metric] for name, path in models.items()}
    record = json.loads((result.folder / "run.json").read_bytes())
    return scores | {"kept": kept, "parameters": record["parameters"], "seconds": record["seconds"]}


def rivals(setting: Setting, data: Path, output: Path, split: str) -> dict[str, float]:
    """Return the scores of TF-IDF or, for tags, a word lookup, and of the frozen encoder. They learn every label."""
    train, scored = (setting.read(setting.file(data, output, name)) for name in ("train", split))
    scores = {"words": max(each[setting.metric] for each in score_baselines(train, [scored]).values())}
    if setting.encoder is None:
        return scores
    encoder, probe = SentenceTransformer(setting.encoder), LogisticRegression(C=100, max_iter=1000)
    known, asked = (
        encoder.encode([each.text for each in rows.examples], normalize_embeddings=True) for rows in (train, scored)
    )
    if not train.multi_label:
        return scores | {"frozen": probe.fit(known, train.golds).score(asked, scored.golds)}
    names = MultiLabelBinarizer().fit(train.golds)
    shares = OneVsRestClassifier(probe).fit(known, names.transform(train.golds)).predict_proba(asked)
    chosen = shares >= np.minimum(0.5, shares.max(axis=1, keepdims=True))  # every row has at least one label
    found = [{"labels": list(own)} for own in names.inverse_transform(chosen)]
    return scores | {"frozen": scored.score(found)[setting.metric]}


METHODS: tuple[Callable[..., dict[str, Any]], ...] = (ours, rivals)
BESIDE = ("teacher", "student", "words", "frozen")


def print_table(output: Path, split: str) -> None:
    print("| Setting | `adapt` | Lead | Parameters | Minutes | Teacher | Student | TF-IDF or lookup | Frozen encoder |")
    print("|---" * 9 + "|")
    leads = []
    for name in SETTINGS:
        paths = [output / name / f"{method.__name__}.{split}.json" for method in METHODS]
        if all(path.exists() for path in paths):
            row = {key: value for path in paths for key, value in json.loads(path.read_bytes()).items()}
            score = 100 * row[row["kept"]]
            leads.append(score - 100 * max(row["words"], row.get("frozen", 0)))
            cells = [name, f"{score:.1f}", f"{leads[-1]:+.1f}", f"{row['parameters'] / 1e6:.0f}M"]
            cells.append(f"{row['seconds'] / 60:.1f}")
            cells += [f"{100 * row[key]:.1f}" if key in row else "" for key in BESIDE]
            print(f"| {' | '.join(cells)} |")
    if leads:
        print(f"\nLead over the better rival: {statistics.mean(leads):+.1f} on average, {min(leads):+.1f} at worst.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder of public data that CONTRIBUTING.md describes")
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--only", nargs="*", choices=SETTINGS, metavar="SETTING", help=f"of {', '.join(SETTINGS)}")
    parser.add_argument("--split", choices=("dev", "test"), default="test")
    options = parser.parse_args()
    for name in SETTINGS if options.only is None else options.only:
        (folder := options.output / name).mkdir(parents=True, exist_ok=True)
        for method in METHODS:
            if not (path := folder / f"{method.__name__}.{options.split}.json").exists():
                path.write_text(json.dumps(method(SETTINGS[name], options.data, folder, options.split)))
    print_table(options.output, options.split)


if __name__ == "__main__":
    main()
