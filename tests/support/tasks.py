"""Small labelled sets that a tiny random model can learn in seconds, and ways to write and read them."""

import csv
import json
import random

import numpy as np

import hf_bert_repro

FILLER = ["the", "day", "was", "long", "and", "we", "went", "home", "then", "ate"]
WORDS = [*FILLER, "good", "bad", "red", "blue", "ada", "moss", "oslo", "who", "where"]


def write_csv(path, rows, **options):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, **options).writerows(rows)
    return path


def write_jsonl(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path


def read_jsonl(text):
    return [json.loads(line) for line in text.splitlines()]


def rows_of(task, path, **flags):
    return list(hf_bert_repro.inspect(task, path, rows=True, **flags))


def summary_of(task, path, **flags):
    [summary] = hf_bert_repro.inspect(task, path, **flags)
    return summary


def phrases(count, *cues, seed=0):
    """(text, cue): filler words with one of `cues` among them, in turn."""
    chance = random.Random(seed)
    for number in range(count):
        words = chance.choices(FILLER, k=chance.randint(3, 6))
        words.insert(chance.randint(0, len(words)), cue := cues[number % len(cues)])
        yield " ".join(words), cue


def reviews(count=80, seed=0):
    return [
        {"text": t, "label": {"good": "up", "bad": "down"}[cue]} for t, cue in phrases(count, "good", "bad", seed=seed)
    ]


def questions(count=80, seed=0, unanswerable=False):
    rows = []
    for number, (text, cue) in enumerate(phrases(count, "ada moss", "red" if unanswerable else "oslo", seed=seed)):
        texts = [] if cue == "red" else [cue]
        answers = {"text": texts, "answer_start": [text.index(each) for each in texts]}
        rows.append({"id": f"q{number}", "question": "who", "context": text, "answers": answers})
    return rows


def sentences(count=80, seed=0):
    tags = {"ada": "B-PER", "moss": "I-PER", "oslo": "B-LOC"}
    texts = [text.split() for text, _ in phrases(count, "ada moss", "oslo", seed=seed)]
    return [{"tokens": words, "ner_tags": [tags.get(word, "O") for word in words]} for words in texts]


def choices(count=80, seed=0):
    """Two to four choices, of which the one with `good` is right."""
    chance, rows = random.Random(seed), []
    for text, _ in phrases(count, "who", seed=seed):
        options = ["bad day"] * chance.randint(2, 4)
        options[label := chance.randrange(len(options))] = "good day"
        rows.append({"question": text, "choices": options, "label": label})
    return rows


def fit(folder, task, base, train, validation=None, **settings):
    """Fine-tune on rows, and return the run's result. The rate suits a tiny model with random weights."""
    folder.mkdir(exist_ok=True)
    files = {
        name: write_jsonl(folder / f"{name}.jsonl", rows)
        for name, rows in (("train", train), ("validation", validation))
        if rows
    }
    overrides = {"training.eval_every": 0, **settings.pop("overrides", {})}
    settings = {"steps": 60, "lr": 5e-3, "batch_size": 16, "max_length": 24} | settings
    return hf_bert_repro.finetune(task, model=base, output=folder / "model", overrides=overrides, **files, **settings)


def scores_of(metrics):
    """A run's metrics that `evaluate` gives too: without the baselines and the rest that puts them in context."""
    context = ("baseline/", "interval/", "shared/", "train/", "cross_fitted/")
    return {name: value for name, value in metrics.items() if not name.startswith(context)}


def perfect_logits(rows):
    """What a model gives that has learnt its targets."""
    return {
        f"{side}_logits": [10.0 * (np.arange(len(row["input_ids"])) == row[f"{side}_positions"]) for row in rows]
        for side in ("start", "end")
    }
