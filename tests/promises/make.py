"""Record a release: its public interface, and small things that it stored.

    python tests/promises/make.py CHECKOUT_OF_THE_RELEASE tests/promises/releases/NAME

It writes `interface.json`, `stored.tar.xz` (a user's working folder) and `expected.json` (each command, and what the
release made of that folder). The archive leaves out plots and the copies of the model's code, which no command reads.
"""

import contextlib
import io
import json
import os
import random
import re
import shlex
import shutil
import signal
import sys
import tarfile
import tempfile
from pathlib import Path

FP32 = "--set training.precision=fp32"
TOY = (
    "--max-length 32 --set model.hidden_size=8 --set model.num_attention_heads=2 --set model.intermediate_size=16 "
    "--set model.max_position_embeddings=64"
)
BASE = "--model inputs/base"
REVIEWS = "--train inputs/reviews.csv --validation inputs/reviews-dev.csv"
QUICK = "--steps 120 --lr 2e-2"

CORPUS = "prepare inputs/text.txt --vocab-size 100 --output corpus"
HALF_CORPUS = "prepare inputs/text.txt --vocab-size 100 --set corpus.workers=1 --output half-corpus"
EVALUATION = "evaluate classify --model classes --data inputs/long.csv --output scored.jsonl"

# A command, and the arguments of `predict` for its model. Whatever a command does not say is left to the defaults.
TEXTS = "'The otter is glad.' 'The heron is cross near the mill.'"
FINISHED = {
    "pretrained": (f"pretrain corpus {TOY} --recipe tiny --steps 200", "'The otter [MASK] near the mill.'"),
    "classes": (f"finetune classify {BASE} {REVIEWS} {QUICK}", TEXTS),
    "several-labels": (f"finetune classify {BASE} --train inputs/topics.csv --label-separator '|' {QUICK}", TEXTS),
    "numbers": (
        f"finetune regress {BASE} --train inputs/pairs.csv --text-column text --pair-column reply --label-column score",
        f"{TEXTS} --pair 'So glad.'",
    ),
    "tags": (f"finetune ner {BASE} --train inputs/animals.conll {QUICK}", TEXTS),
    "answers": (
        f"finetune squad_v2 {BASE} --train inputs/questions.json --validation inputs/questions-dev.json {QUICK}",
        "--input inputs/questions-dev.json --top-k 1",
    ),
    "variant": (f"finetune classify {BASE} {REVIEWS} {QUICK} --recipe +bilstm", TEXTS),
}
# A command, and the step after which it is stopped. Those with no --output go under runs/.
STOPPED = {
    "pretraining": (f"pretrain inputs/text.txt {TOY} --batch-size 4 --steps 16 {FP32} --output pretraining", 11),
    "pretraining-by-default": (f"pretrain inputs/text.txt {TOY}", 193),
    "finetuning": (f"finetune classify {BASE} {REVIEWS} --epochs 8 --keep-best {FP32} --output finetuning", 13),
    "finetuning-by-default": (f"finetune classify {BASE} --train inputs/reviews.csv", 52),
}
SWEEP = f"sweep classify {BASE} --model pretrained {REVIEWS} --lr 2e-2 --epochs 4 --seeds 2 --output sweep"
STOPPED_SWEEP = (f"sweep classify {BASE} {REVIEWS} --seeds 1 {FP32} --output stopped-sweep", 3 * 60 + 45)
# Commands whose printed fields a program may read.
REPORTS = (
    "inspect classify inputs/reviews.csv",
    "inspect classify inputs/reviews-dev.csv --rows",
    "inspect pretrain inputs/text.txt",
    "inspect pretrain corpus",
    "evaluate classify --predictions classes/predictions.jsonl --data inputs/reviews-dev.csv",
    "evaluate squad_v2 --model answers --data inputs/questions-dev.json",
    "evaluate ner --model tags --data inputs/animals.conll",
    "evaluate regress --model numbers --data inputs/pairs.csv",
    "evaluate pretrain --model pretrained --data corpus",
    "embed --model pretrained --input inputs/text.txt --output vectors.npy",
)

# Values for the recipe keys whose default is empty, or would say little.
SAMPLES = {
    "training.steps": [10],
    "training.epochs": [1.5],
    "training.time_budget": [90, "1h30m"],
    "training.micro_batch_size": [4],
    "training.phases": [[{"share": 0.9, "max_length": 32, "batch_size": 8}, {"share": 0.1, "max_length": 64}]],
    "training.save_every": [5],
    "training.eval_every": [0.2, 50, "epoch"],
    "training.report_to": [["wandb", "tensorboard"], "tensorboard"],
    "optimizer.warmup": [0.1, 100],
    "card.license": ["mit"],
    "card.language": ["en", ["en", "zh"]],
    "model.num_attention_heads": [4],
    "model.intermediate_size": [64],
    "model.dropout": [0.1, None],
    "corpus.text_column": ["text"],
    "corpus.encoding": ["big5"],
    "corpus.tokenizer": ["owner/name"],
    "corpus.vocab_size": [1000],
    "corpus.cased": [True],
    "corpus.add_words": ["auto"],
    "corpus.workers": [2],
    "data.text_column": ["text"],
    "data.pair_column": ["other"],
    "data.label_columns": ["label", ["label"]],
    "data.label_separator": ["|"],
    "data.encoding": ["utf-8"],
    "task.null_threshold": [-1.5],
    "models": [{"m": "mini"}],
    "experiments": [{"e": {"about": "Why.", "models": ["m"], "tasks": ["classify"], "recipe": "+bilstm"}}],
    "pretrain": [{"training": {"steps": 10}}],
    "finetune": [{"data": {"text_column": "text"}}],
}


def record_interface():
    import surface

    import hf_bert_repro
    from hf_bert_repro.recipe.base import ablations, flatten, recipe_names
    from hf_bert_repro.recipe.finetune import FinetuneRecipe
    from hf_bert_repro.recipe.pretrain import PretrainRecipe
    from hf_bert_repro.recipe.reproduce import ReproduceRecipe
    from hf_bert_repro.tasks.catalogue import TASKS

    def keys(schema, values, prefix=""):
        for name, field in schema.model_fields.items():
            if hasattr(field.annotation, "model_fields"):
                yield from keys(field.annotation, values, f"{prefix}{name}.")
                continue
            choices = re.findall(r"'([\w-]+)'", "".join(re.findall(r"Literal\[.*?\]", str(field.annotation))))
            key = prefix + name
            yield key, SAMPLES.get(key) or choices or [values[key]]

    recipes = {}
    for kind, recipe in (
        ("pretrain", PretrainRecipe()),
        ("finetune", FinetuneRecipe()),
        ("reproduce", ReproduceRecipe(models={"m": "tiny"})),
    ):
        under = "tiny" if kind == "pretrain" else ""
        recipes[kind] = {
            "names": [*recipe_names(kind), *(f"{under}+{name}" for name in ablations(kind))],
            "keys": dict(keys(type(recipe), flatten(recipe.model_dump(mode="json")))),
        }
        assert [None] not in recipes[kind]["keys"].values(), f"A key of {kind} needs a value in SAMPLES"
    return {
        "names": {name: surface.describe_name(name) for name in sorted(hf_bert_repro.__all__)},
        "commands": surface.describe_commands(),
        "tasks": list(TASKS),
        "recipes": recipes,
    }


def write_inputs(folder):
    rng = random.Random(0)
    animals, places = ("otter", "heron", "stoat", "toad"), ("mill", "weir", "barn", "pond")
    moods = ("glad", "cross", "calm")

    def facts(count):
        for number in range(count):
            animal, place, mood = rng.choice(animals), rng.choice(places), moods[number % 3]
            yield animal, place, mood, f"The {animal} is {mood} near the {place}."

    def write(name, lines):
        (folder / name).write_text("\n".join(lines) + "\n", encoding="utf-8")

    def questions(count):
        for number, (animal, _, mood, text) in enumerate(facts(count)):
            answers = [{"text": animal, "answer_start": text.index(animal)}] if number % 2 else []
            asked = f"Who is {mood}?" if answers else "Who is at the barn?"
            question = {"id": f"q{number}", "question": asked, "answers": answers, "is_impossible": not answers}
            yield {"context": text, "qas": [question]}

    folder.mkdir()
    write("text.txt", ["\n".join(text for *_, text in facts(8)) + "\n" for _ in range(30)])
    for name, count in (("reviews.csv", 48), ("reviews-dev.csv", 12)):
        write(name, ["text,label", *(f"{text},{mood}" for *_, mood, text in facts(count))])
    # An evaluation is saved every 100,000 characters.
    write("long.csv", ["text,label", *(f"{' '.join([text] * 100)},{mood}" for *_, mood, text in facts(45))])
    write("topics.csv", ["text,label", *(f"{text},{animal}|{mood}" for animal, _, mood, text in facts(40))])
    scores = (f"{text},So {mood}.,{100 + 20 * moods.index(mood) + len(animal)}" for animal, _, mood, text in facts(40))
    write("pairs.csv", ["text,reply,score", *scores])
    tags = dict.fromkeys(animals, "B-ANIMAL") | dict.fromkeys(places, "B-PLACE")
    write("animals.conll", ["".join(f"{w} {tags.get(w, 'O')}\n" for w in text[:-1].split()) for *_, text in facts(40)])
    for name, count in (("questions.json", 40), ("questions-dev.json", 8)):
        write(name, [json.dumps({"version": "v2.0", "data": [{"title": "Pond", "paragraphs": [*questions(count)]}]})])


def run(command, *, expect=0):
    """What the command prints: its lines of JSON."""
    from hf_bert_repro import main

    with contextlib.redirect_stdout(io.StringIO()) as printed:
        try:
            main(shlex.split(command))
        except SystemExit as end:
            code = end.code or 0
    assert code == expect, f"{command} ended with {code}"
    return [json.loads(line) for line in printed.getvalue().splitlines() if line.startswith("{")]


def stop_training(command, steps):
    from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook

    depth = taken = 0

    def enter(*_):
        nonlocal depth
        depth += 1

    def leave(*_):
        nonlocal depth, taken
        depth -= 1
        taken += depth == 0  # Muon's step calls AdamW's
        if taken == steps:
            signal.raise_signal(signal.SIGTERM)

    with register_optimizer_step_pre_hook(enter), register_optimizer_step_post_hook(leave):
        run(command, expect=75)


def stop_evaluation(command):
    from torch.nn.modules.module import register_module_forward_pre_hook

    def interrupt(*_):
        if any(path.read_bytes().count(b"\n") > 1 for path in Path().glob(".*.resume")):
            raise KeyboardInterrupt

    with register_module_forward_pre_hook(interrupt):
        run(command, expect=130)


def stop_preparing(command):
    from unittest.mock import patch

    with patch("shutil.copytree", side_effect=KeyboardInterrupt):  # the shards are done, and are about to be joined
        run(command, expect=75)


def save_base_model():
    """Without dropout, so that the weights of a resumed run do not depend on how a machine draws its masks."""
    from transformers import AutoTokenizer, BertForPreTraining

    still = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
    BertForPreTraining.from_pretrained("pretrained", **still).save_pretrained("inputs/base")
    AutoTokenizer.from_pretrained("pretrained", trust_remote_code=False).save_pretrained("inputs/base")


def record_stored(kept):
    """Fill the working folder, and copy it to `kept`. Then finish what was stopped, to see how it ends."""
    write_inputs(Path("inputs"))
    expected = {"corpus": {"command": CORPUS, "printed": run(CORPUS)}, "finished": {}, "stopped": {}}
    stop_preparing(HALF_CORPUS)
    for name, (command, texts) in FINISHED.items():
        command, predict = f"{command} --output {name}", f"predict --model {name} {texts}"
        expected["finished"][name] = {
            "command": command,
            "printed": run(command),
            "predict": {"command": predict, "printed": run(predict)},
            "published": run(f"publish {name} someone/{name} --dry-run")[0],
        }
        if name == "pretrained":
            save_base_model()
    for name, (command, step) in STOPPED.items():
        before = {*Path().glob("runs/*")}
        stop_training(command, step)
        [folder] = {*Path().glob("runs/*")} - before or [Path(name)]
        expected["stopped"][name] = {"command": command, "folder": folder.as_posix(), "step": step}
    run(SWEEP)
    stop_training(*STOPPED_SWEEP)
    stop_evaluation(EVALUATION)
    shutil.copytree(".", kept, ignore=shutil.ignore_patterns("*.py", "*.png"))

    (kept / "endings").mkdir()
    for name, case in expected["stopped"].items():
        case["printed"] = run(case["command"])
        case["steps"] = json.loads(Path(case["folder"], "run.json").read_bytes())["steps"]
        if FP32 in case["command"]:
            case["weights"] = f"endings/{name}.safetensors"
            shutil.copyfile(Path(case["folder"], "model.safetensors"), kept / case["weights"])
    run(STOPPED_SWEEP[0])
    trials = json.loads(Path("stopped-sweep/sweep.json").read_bytes())["trials"]
    scores = run(EVALUATION)
    predictions = [json.loads(line) for line in Path("scored.jsonl").read_bytes().splitlines()]
    return expected | {
        "half-corpus": {"command": HALF_CORPUS, "printed": run(HALF_CORPUS)},
        "sweep": {"command": SWEEP},
        "stopped-sweep": {"command": STOPPED_SWEEP[0], "trials": trials},
        "evaluation": {
            "command": EVALUATION,
            "printed": scores,
            "predictions": [{"label": each["label"], "score": each["score"]} for each in predictions],
        },
        "reports": {command: run(command) for command in REPORTS},
    }


def pack(folder, archive, private):
    with tarfile.open(archive, "w:xz") as tar:
        for path in sorted(path for path in folder.rglob("*") if path.is_file()):
            content = path.read_bytes()
            assert not any(os.fsencode(place) in content for place in private), f"{path} holds a local path"
            entry = tarfile.TarInfo(path.relative_to(folder).as_posix())  # with no owner and no time
            entry.size = len(content)
            tar.addfile(entry, io.BytesIO(content))


def as_json(value, indent=""):
    """JSON with a line for each thing that fits on one."""
    line, inner = json.dumps(value), indent + " "
    if len(line) <= 110 or not isinstance(value, dict | list):
        return line
    if isinstance(value, list):
        return "[\n" + ",\n".join(inner + as_json(each, inner) for each in value) + f"\n{indent}]"
    items = (f"{inner}{json.dumps(key)}: {as_json(each, inner)}" for key, each in value.items())
    return "{\n" + ",\n".join(items) + f"\n{indent}}}"


def main(checkout, output):
    os.environ.update(CUDA_VISIBLE_DEVICES="", HF_HUB_OFFLINE="1", OMP_NUM_THREADS="1")
    sys.path.insert(0, str(checkout))
    import hf_bert_repro

    assert Path(hf_bert_repro.__file__).is_relative_to(checkout), f"{checkout} holds no hf_bert_repro"
    with tempfile.TemporaryDirectory() as scratch:
        work, kept = Path(scratch, "work"), Path(scratch, "kept")
        work.mkdir()
        with contextlib.chdir(work):
            records = {"interface": record_interface(), "expected": record_stored(kept)}
        output.mkdir(parents=True, exist_ok=True)
        pack(kept, output / "stored.tar.xz", private=(scratch, checkout, sys.prefix))
    for name, record in records.items():
        (output / f"{name}.json").write_text(as_json(record) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
