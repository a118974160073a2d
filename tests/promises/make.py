"""Record a release: its public interface, and small things that it stored.

    python tests/promises/make.py CHECKOUT_OF_THE_RELEASE tests/promises/releases/NAME

It writes `interface.json`, `stored.tar.xz` (a user's working folder) and `expected.json` (each command, and what the
release made of that folder). The archive leaves out plots and the copies of the model's code, which no command reads.
"""

import contextlib
import io
import json
import os
import re
import shlex
import shutil
import signal
import sys
import tarfile
import tempfile
import typing
from pathlib import Path

from inputs import write_inputs

FP32 = "--set training.precision=fp32"
TOY = (
    "--max-length 32 --set model.hidden_size=8 --set model.num_attention_heads=2 --set model.intermediate_size=16 "
    "--set model.max_position_embeddings=64"
)
BASE = "--model inputs/base"
REVIEWS = "--train inputs/reviews.csv --validation inputs/reviews-dev.csv"
QUICK = "--steps 120 --lr 2e-2"
SKEWED = "--train inputs/skewed.csv"
STUDENT = "--unlabelled inputs/unlabelled.csv --student inputs/student.yaml --time-budget 2h"
SHORT = f"--set training.steps=40 --set optimizer.lr=1e-2 {FP32}"
ADAPT = f"adapt classify --teacher inputs/base {SKEWED} {STUDENT}"
DISTILL = f"distill --teacher skewed {SKEWED} {STUDENT} {SHORT}"
TAUGHT = "pretrain inputs/unlabelled.csv --teacher inputs/base --recipe inputs/student.yaml"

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
    "skewed": (f"finetune classify {BASE} {SKEWED} {QUICK}", TEXTS),
}
# The same for the commands that have stages.
STAGED = {"adapted": (f"{ADAPT} {SHORT}", TEXTS), "distilled": (DISTILL, TEXTS)}
# A command, and the step after which it is stopped. Those with no --output go under runs/.
STOPPED = {
    "pretraining": (f"pretrain inputs/text.txt {TOY} --batch-size 4 --steps 16 {FP32} --output pretraining", 11),
    "pretraining-by-default": (f"pretrain inputs/text.txt {TOY}", 193),
    "finetuning": (
        f"finetune classify {BASE} {SKEWED} --epochs 8 --lr 1e-2 --keep-best {FP32} --output finetuning",
        13,
    ),
    "finetuning-by-default": (f"finetune classify {BASE} {SKEWED}", 112),
    "teaching": (f"{TAUGHT} --output teaching", 5),
}
# A command with stages, and when it is stopped: after so many steps in all, or once its folder has such a file.
STOPPED_STAGES = {
    "adapt-in-teacher": (f"{ADAPT} {SHORT}", 25),
    "adapt-in-student": (f"{ADAPT} {SHORT}", 40 + 5),
    "adapt-in-distilling": (f"{ADAPT} {SHORT}", 40 + 12 + 40 + 25),
    "distill-in-labelling": (DISTILL, "stages/labels/*/0.safetensors"),
    "distill-in-training": (DISTILL, 12 + 25),
    "distill-without-labels": (f"distill --teacher classes {STUDENT} {SHORT}", 12 + 25),
    "pretrain-in-reading": (TAUGHT, "teacher/*/0.safetensors"),
}
EXPORTS = {"fp32": "export classes --output fp32", "int8": "export classes --int8 --output int8"}
AUDIT = "audit classify --model classes --data inputs/partly-seen.csv --output audit"
PREDICTIONS = {
    name: f"predict --model classes --input inputs/longer.csv --output {name}"
    for name in ("labels.csv", "labels.jsonl")
}
EMBEDDINGS = {
    "base.npy": f"embed {BASE} --input inputs/long.csv --output base.npy",
    "short.npy": "embed --model pretrained --input inputs/long.csv --max-length 32 --output short.npy",
    "pretrained.npy": "embed --model pretrained --input inputs/long.csv --output pretrained.npy",
}
SWEEP = f"sweep classify {BASE} --model pretrained {REVIEWS} --lr 2e-2 --epochs 4 --seeds 2 --output sweep"
STOPPED_SWEEP = (
    f"sweep classify {BASE} {SKEWED} --lr 1e-2,2e-2 --epochs 4 --seeds 1 {FP32} --output stopped-sweep",
    35,
)
# Commands whose printed fields a program may read.
REPORTS = (
    "inspect classify inputs/reviews.csv",
    "inspect classify inputs/reviews-dev.csv --rows",
    "inspect pretrain inputs/text.txt",
    "inspect pretrain corpus",
    "evaluate classify --predictions classes/predictions.jsonl --data inputs/reviews-dev.csv",
    "evaluate classify --model classes --data inputs/unseen.csv",
    "evaluate classify --model classes --data inputs/partly-seen.csv",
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
    "training.time_limit": [90, "1h30m"],
    "training.compile": [True, False, "auto"],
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
    "corpus.keep_pieces": [1000],
    "corpus.cased": [True],
    "corpus.add_words": ["auto"],
    "corpus.workers": [2],
    "teacher.layer": [1],
    "teacher.components": [4],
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
            kinds = (field.annotation, *typing.get_args(field.annotation))
            if sections := [kind for kind in kinds if hasattr(kind, "model_fields") and prefix + name not in SAMPLES]:
                yield from keys(sections[0], values, f"{prefix}{name}.")
                continue
            choices = re.findall(r"'([\w-]+)'", "".join(re.findall(r"Literal\[.*?\]", str(field.annotation))))
            key = prefix + name
            yield key, SAMPLES.get(key) or choices or [values[key]]

    recipes = {}
    for kind, recipe in (
        ("pretrain", PretrainRecipe(teacher={})),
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
    from hooks import counting_steps

    with counting_steps(lambda count: count == steps and signal.raise_signal(signal.SIGTERM)):
        run(command, expect=75)


def stop_reading(command, folder, pattern):
    """Stop a teacher once it has saved a file that matches `pattern`."""
    from torch.nn.modules.module import register_module_forward_pre_hook

    def stop(*_):
        if any(Path(folder).glob(pattern)):
            hook.remove()
            signal.raise_signal(signal.SIGTERM)

    with register_module_forward_pre_hook(stop) as hook:
        run(command, expect=75)


def interrupt(command, pattern, lines=1):
    """Press Ctrl-C once a file that matches `pattern` has so many lines."""
    from torch.nn.modules.module import register_module_forward_pre_hook

    def stop(*_):
        if any(path.read_bytes().count(b"\n") >= lines for path in Path().glob(pattern)):
            raise KeyboardInterrupt

    with register_module_forward_pre_hook(stop):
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


def record_use(name, texts):
    predict = f"predict --model {name} {texts}"
    return {
        "predict": {"command": predict, "printed": run(predict)},
        "published": run(f"publish {name} someone/{name} --dry-run")[0],
    }


def record_model(name, command, texts):
    command = f"{command} --output {name}"
    return {"command": command, "printed": run(command), **record_use(name, texts)}


def stop_stages():
    for name, (command, when) in STOPPED_STAGES.items():
        if isinstance(when, int):
            stop_training(f"{command} --output {name}", when)
        else:
            stop_reading(f"{command} --output {name}", name, when)


def finish_stages(kept):
    from hooks import counting_steps

    cases = {}
    for name, (command, _) in STOPPED_STAGES.items():
        case = cases[name] = {"command": f"{command} --output {name}", "weights": f"endings/{name}.safetensors"}
        with counting_steps() as steps:
            case["printed"] = run(case["command"])
        case["steps left"] = len(steps)
        case["data"] = json.loads(Path(name, "run.json").read_bytes())["data"]
        shutil.copyfile(Path(name, "model.safetensors"), kept / case["weights"])
    return cases


def finish_files(commands, kept):
    cases = {}
    for name, command in commands.items():
        cases[name] = {"command": command, "printed": run(command), "ending": f"endings/{name}"}
        shutil.copyfile(name, kept / cases[name]["ending"])
    return cases


def record_stored(kept):
    """Fill the working folder, and copy it to `kept`. Then finish what was stopped, to see how it ends."""
    write_inputs(Path("inputs"))
    expected = {"corpus": {"command": CORPUS, "printed": run(CORPUS)}, "finished": {}, "stopped": {}}
    stop_preparing(HALF_CORPUS)
    for name, (command, texts) in FINISHED.items():
        expected["finished"][name] = record_model(name, command, texts)
        if name == "pretrained":
            save_base_model()
    expected["staged"] = {name: record_model(name, *case) for name, case in STAGED.items()}
    expected["exports"] = {}
    for name, command in EXPORTS.items():
        run(command)
        evaluate = f"evaluate classify --model {name} --data inputs/unseen.csv"
        expected["exports"][name] = record_use(name, TEXTS) | {
            "evaluate": {"command": evaluate, "printed": run(evaluate)}
        }
    expected["audit"] = {"command": AUDIT, "printed": run(AUDIT)}
    for name, (command, step) in STOPPED.items():
        before = {*Path().glob("runs/*")}
        stop_training(command, step)
        [folder] = {*Path().glob("runs/*")} - before or [Path(name)]
        expected["stopped"][name] = {"command": command, "folder": folder.as_posix(), "step": step}
    run(SWEEP)
    stop_training(*STOPPED_SWEEP)
    stop_stages()
    interrupt(EVALUATION, ".scored.jsonl.*.resume", lines=2)
    for name, command in PREDICTIONS.items():
        interrupt(command, f".{name}.resume")
    for name, command in EMBEDDINGS.items():
        interrupt(command, f".{name}.resume/chunks/0-*")
    shutil.copytree(".", kept, ignore=shutil.ignore_patterns("*.py", "*.png"))

    (kept / "endings").mkdir()
    for name, case in expected["stopped"].items():
        case["printed"] = run(case["command"])
        case["steps"] = json.loads(Path(case["folder"], "run.json").read_bytes())["steps"]
        if FP32 in case["command"] or TAUGHT in case["command"]:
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
        "stopped-stages": finish_stages(kept),
        "predictions": finish_files(PREDICTIONS, kept),
        "embeddings": finish_files(EMBEDDINGS, kept),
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
    from hooks import without_int8

    import hf_bert_repro

    assert Path(hf_bert_repro.__file__).is_relative_to(checkout), f"{checkout} holds no hf_bert_repro"
    with tempfile.TemporaryDirectory() as scratch:
        work, kept = Path(scratch, "work"), Path(scratch, "kept")
        work.mkdir()
        with contextlib.chdir(work), without_int8():
            records = {"interface": record_interface(), "expected": record_stored(kept)}
        output.mkdir(parents=True, exist_ok=True)
        pack(kept, output / "stored.tar.xz", private=(scratch, checkout, sys.prefix))
    for name, record in records.items():
        (output / f"{name}.json").write_text(as_json(record) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
