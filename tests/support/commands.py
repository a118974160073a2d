"""Real training commands on generated data, small enough to take a moment: pre-training and each kind of head."""

import csv
import json
import random

from tests.support.models import make_model_folder

HEADS = ("pretrain", "classify", "multi-label", "regress", "ner", "squad", "swag")
# The paper's variants that change what the model computes: a head, and the recipe that goes on it.
VARIANTS = {
    "left-to-right": ("pretrain", "tiny+left-to-right"),
    "bilstm": ("classify", "+bilstm"),
    "features": ("ner", "+features-sum-all"),
}
VALIDATION_EXAMPLES = 7  # which no number of processes in the tests divides

_WORDS = "red blue green cat dog bird runs sleeps sings near under over house river stone old young quiet".split()  # noqa: SIM905


def make_commands(folder, dropout=0.0, fitted=False):
    """The arguments of each of `HEADS` and `VARIANTS`, but for --output and the run's length.

    A head fitted to this untrained encoder magnifies rounding, so it suits only tests that compare bit for bit.
    """
    rng = random.Random(0)

    def words(low=3, high=9):
        return rng.choices(_WORDS, k=rng.randint(low, high))

    def text(low=3, high=9):
        return " ".join(words(low, high))

    def question(number):
        context = text(8, 30)
        answer = rng.choice(context.split())
        answers = [{"text": answer, "answer_start": context.index(answer)}]
        return {"context": context, "qas": [{"id": str(number), "question": text(2, 4), "answers": answers}]}

    folder.mkdir(exist_ok=True)
    documents = ["\n".join(f"{text().capitalize()}." for _ in range(12)) for _ in range(60)]
    (folder / "corpus.txt").write_text("\n\n".join(documents) + "\n")
    for split, size in (("train", 41), ("dev", VALIDATION_EXAMPLES)):
        rows = range(size)
        _write_csv(folder / f"classify-{split}.csv", [{"text": text(), "label": "abc"[n % 3]} for n in rows])
        _write_csv(folder / f"regress-{split}.csv", [{"text": text(), "label": round(rng.random(), 2)} for _ in rows])
        several = [{"text": text(), "label": [["a"], ["a", "b"], ["c"]][n % 3]} for n in rows]
        (folder / f"multi-label-{split}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in several))
        tagged = [[f"{word} {'B-PET' if word in ('cat', 'dog') else 'O'}" for word in ["cat", *words()]] for _ in rows]
        (folder / f"ner-{split}.conll").write_text("\n\n".join(map("\n".join, tagged)) + "\n")
        articles = [{"title": "t", "paragraphs": [question(n) for n in rows]}]
        (folder / f"squad-{split}.json").write_text(json.dumps({"version": "1.1", "data": articles}))
        choices = [{"sent1": text(), "sent2": text(1, 2), **{f"ending{i}": text() for i in range(4)}} for _ in rows]
        _write_csv(folder / f"swag-{split}.csv", [{**row, "label": n % 4} for n, row in enumerate(choices)])

    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32}
    rates = {"hidden_dropout_prob": dropout, "attention_probs_dropout_prob": dropout}
    model = make_model_folder(folder / "model", words=_WORDS, **sizes, **rates)
    shared = ["--batch-size", "6", "--lr", "1e-3", *settings({"training.log_every": 1})]
    architecture = settings({f"model.{key}": value for key, value in {**sizes, "dropout": dropout}.items()})
    phases = settings({"training.phases": [{"share": 0.5, "max_length": 16}, {"share": 0.5, "max_length": 24}]})
    start = settings({"model.start": "standard", "optimizer.name": "muon"})  # the heads cover AdamW
    commands = {"pretrain": ["pretrain", folder / "corpus.txt", "--recipe", "tiny", *architecture, *start, *phases]}
    for head in HEADS[1:]:
        train, dev = (next(folder.glob(f"{head}-{split}.*")) for split in ("train", "dev"))
        task = "classify" if head == "multi-label" else head
        commands[head] = ["finetune", task, "--model", model, "--train", train, "--validation", dev, "--max-length", 32]
        commands[head] += [] if fitted else settings({"head.start": "random"})
    commands |= {name: [*commands[head], "--recipe", recipe] for name, (head, recipe) in VARIANTS.items()}
    return {head: [str(argument) for argument in [*arguments, *shared]] for head, arguments in commands.items()}


def settings(values):
    """`--set` flags."""
    return [part for key, value in values.items() for part in ("--set", f"{key}={json.dumps(value)}")]


def _write_csv(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
