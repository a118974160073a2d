"""Choose or make the student of `distill` and `adapt`: a model that the user names, or a size for a new one."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from pathlib import Path

import numpy as np

from hf_bert_repro import __version__
from hf_bert_repro.corpus.documents import corpus_parts
from hf_bert_repro.devices.runtime import Runtime
from hf_bert_repro.distillation.embedding_start import start_from_embeddings
from hf_bert_repro.distillation.plan import MachineNote
from hf_bert_repro.errors import UserError
from hf_bert_repro.inference.loaded import LoadedModel
from hf_bert_repro.inference.stored import StoredModel
from hf_bert_repro.io.disk import remove, replacing
from hf_bert_repro.io.files import digest
from hf_bert_repro.locate import StrPath, public_name
from hf_bert_repro.pretraining.request import RecipeRequest
from hf_bert_repro.pretraining.run import Pretraining
from hf_bert_repro.recipe.base import (
    Overrides,
    chosen_settings,
    flatten,
    read_recipe,
    recipe_names,
    validate,
    with_overrides,
)
from hf_bert_repro.recipe.finetune import DataSettings, FinetuneRecipe
from hf_bert_repro.recipe.training import flag_overrides
from hf_bert_repro.record import DataRecord
from hf_bert_repro.runs.folder_run import open_run
from hf_bert_repro.runs.output import lost_files
from hf_bert_repro.runs.result import TrainedModel
from hf_bert_repro.runs.run import Run
from hf_bert_repro.tasks.encoding.distillation_targets import DistillationTargets, SequenceTargets
from hf_bert_repro.tasks.examples import Example
from hf_bert_repro.teachers.choice import check_language, peak_rate
from hf_bert_repro.teachers.teacher import Teacher
from hf_bert_repro.training.budget import Budget, Workload

AUTO, NANO, TINY, MINI, NO_STUDENT = "auto", "nano", "tiny", "mini", "none"
REMEDY = "a longer --time-budget or a larger --student"
_PASSES = 10  # over the text, in pre-training
_TOKENS_A_STEP = 2048
_FEWEST_BYTES = 2000
_DEVICE_KEYS = ("training.compile", "training.precision", "training.micro_batch_size")  # pre-training takes these too
_FEWEST_STEPS, _RECIPE_WIDTH = 600, 192
# The operations that a budget must buy, at the device's peak rate, before a size can learn more than a smaller one.
_LEAST_OPERATIONS = {MINI: 4e14, TINY: 2e13}
# A student that starts from embeddings takes these settings, and at most so many steps.
_FROM_EMBEDDINGS = {"training.batch_size": 64}
_ONE_LAYER_RATE, _EMBEDDING_PASSES = 2e-3, 8


@dataclass(frozen=True)
class Student:
    """The student that --student names. With no `model`, `name` is a size: a pre-training recipe's name or file."""

    name: StrPath
    model: StoredModel | None

    @classmethod
    def named(cls, name: StrPath, allow_pickle: bool) -> "Student":
        if name in recipe_names("pretrain") or Path(name).suffix in (".yaml", ".yml"):
            return cls(name, None)
        if not Path(name).expanduser().exists() and "/" not in str(name):
            raise UserError(f"There is no student {name}. Name nano, tiny or mini, a folder, or owner/name.")
        return cls(name, StoredModel(name, allow_pickle))

    @property
    def least_teacher_width(self) -> int:
        """Return the smallest hidden size of a teacher that can initialise this student."""
        if self.model is not None:
            return 0
        return RecipeRequest(self.name, {}, None, True, False, taught=True).draft.model.hidden_size

    def starts_from_embeddings(self, targets: DistillationTargets, settings: DataSettings) -> bool:
        """Return whether it needs no pre-training. A small student of single texts learns enough from made-up ones."""
        return self.model is None and self.name in (NANO, TINY) and settings.augment and reads_single_texts(targets)

    def inputs(self) -> dict[str, str]:
        """Return the fingerprints by which a manifest knows the student. A shipped recipe goes by its name."""
        if self.model is not None:
            contents = self.model.inputs("student")
        else:
            contents = {"student's recipe": digest(chosen_settings(self.name, "pretrain", {}))[:16]}
        return {"student's name": public_name(self.name), **contents}

    def check(self, teacher: Teacher, examples: Sequence[Example]) -> None:
        """Refuse, before any work is done, a student that cannot be made or cannot read the examples."""
        if self.model is not None:
            check_language(self.name, self.model.tokenizer(), examples, "text", "--student")
        elif obstacle := self.obstacle(teacher, examples):
            raise UserError(obstacle)

    def obstacle(self, teacher: Teacher, examples: Sequence[Example]) -> str | None:
        """Return why a student of this size cannot be made, or None if it can."""
        if sum(len(example.prose.encode()) for example in examples[:_FEWEST_BYTES]) < _FEWEST_BYTES:
            return (
                "There is too little text to make a student from. Add some with --unlabelled, or name a model that "
                "exists, as in --student google/bert_uncased_L-2_H-128_A-2."
            )
        if self.least_teacher_width > teacher.shape.width:
            return (
                f"The width of {teacher.name}, {teacher.shape.width}, is below the student's "
                f"{self.least_teacher_width}. Choose a wider --teacher, or a smaller or a named --student."
            )
        return None

    def origin(self) -> dict[str, str | bool | None]:
        """Return the fields of run.json that say which model the student began as."""
        if self.model is None:
            return {"base_model": None, "base_model_on_hub": False}
        return {"base_model": public_name(self.name), "base_model_on_hub": not Path(self.name).exists()}


def machine_rate(runtime: Runtime) -> float:
    """Return the operations a second. They are timed only once, so that the same command makes the same choices."""
    note = MachineNote(runtime, "rate", __version__)
    if not (rate := note.read()):
        note.write(rate := peak_rate(runtime))
    return float(rate)


def suitable_size(seconds: float, runtime: Runtime, teacher_width: int, single_texts: bool) -> str:
    """Return the largest size that this time can train well.

    One layer cannot compare two texts or tag a word by its neighbours, so `nano` is only for single texts.
    """
    for size, least in _LEAST_OPERATIONS.items():
        if seconds * machine_rate(runtime) >= least and (
            size == TINY or Student(size, None).least_teacher_width <= teacher_width
        ):
            return size
    return NANO if single_texts else NO_STUDENT


def reads_single_texts(targets: DistillationTargets) -> bool:
    """Return whether the task has one output for one whole text."""
    return isinstance(targets, SequenceTargets) and targets.reads_prose


def best_first(labelled: Sequence[Example], unlabelled: Sequence[Example]) -> list[Example]:
    """Return the task's own rows first, shuffled, so that a teacher that cannot read everything reads a fair sample."""
    return [*random.Random(0).sample(labelled, len(labelled)), *unlabelled]


def make_student(
    size: StrPath,
    teacher: Teacher,
    examples: Sequence[Example],
    folder: Path,
    seconds: float,
    budget: Budget,
    *,
    pairs: bool,
    seed: int | None,
    given: Overrides,
) -> tuple[TrainedModel, Workload]:
    """Pre-train a student on the teacher's features for the first of these examples, in rows like the task's own."""
    texts = [example.prose for example in examples]
    tokens = float(np.mean([example.rough_tokens for example in examples]))
    length = min(128, teacher.shape.max_length)
    changes = {
        "objective.next_sentence": pairs and teacher.shape.reads_pairs,
        "objective.short_rate": 0,
        "teacher.shuffle": False,
        "training.max_length": length,
        "training.batch_size": int(np.clip(_TOKENS_A_STEP / min(tokens, length), 16, 64)),
        "training.time_limit": seconds,
    }
    if not flatten(read_recipe(size, "pretrain")).keys() & {"training.steps", "training.epochs"}:
        changes["training.epochs"] = _PASSES
    changes = flag_overrides(seed=seed, overrides=changes | {key: given[key] for key in _DEVICE_KEYS if key in given})
    request = RecipeRequest(size, changes, None, True, False, taught=True)
    corpus, asked = corpus_parts([{"text": text} for text in texts]), chosen_settings(size, "pretrain", changes)
    training = request.draft.training
    with open_run(folder, name="student", training=training, asked=asked, is_stage=True, budget=budget) as run:
        trained = Pretraining.prepare(run, corpus, request, teacher=teacher).train()
        run.finish(trained)
        return trained, run.workload


def make_from_embeddings(
    size: StrPath, teacher: Teacher, examples: Sequence[Example], folder: Path, runtime: Runtime, seed: int | None
) -> TrainedModel:
    """Return a student that starts from the teacher's embeddings. It is saved, so that a resumed run has the same."""

    def write() -> None:
        if not lost_files(folder):
            return
        recipe = RecipeRequest(size, flag_overrides(seed=seed), None, True, False, taught=True).draft
        model, tokenizer = start_from_embeddings(recipe, teacher, [example.prose for example in examples])
        start, data = LoadedModel(model, tokenizer, None), DataRecord(names=[])
        remove(folder)
        folder.parent.mkdir(parents=True, exist_ok=True)
        with replacing(folder) as draft:
            draft.mkdir()
            Run(runtime).result(start, {}, recipe, task="pretrain", data=data, base_model=None).write(draft)

    runtime.on_main(write)
    return TrainedModel.load(folder)


def embedding_settings(layers: int, examples: int) -> Overrides:
    """Return the changes to the distilling recipe for a student that starts from embeddings."""
    steps = max(_FEWEST_STEPS, math.ceil(_EMBEDDING_PASSES * examples / _FROM_EMBEDDINGS["training.batch_size"]))
    return _FROM_EMBEDDINGS | {"training.steps": steps} | ({"optimizer.lr": _ONE_LAYER_RATE} if layers == 1 else {})


def distilling_recipe(
    changes: Overrides, *, width: int, max_length: int, examples: int = 0, defaults: Overrides | None = None
) -> FinetuneRecipe:
    """Return the settings for a student of this width that learns from so many examples.

    `defaults` go over the shipped recipe, and `changes` over both.
    """
    shipped = read_recipe("distill", "finetune")
    training, rate = shipped["training"], shipped["optimizer"]["lr"] * min(1, _RECIPE_WIDTH / width) ** 1.5
    steps = max(_FEWEST_STEPS, math.ceil(training["epochs"] * examples / training["batch_size"]))
    fitted = {"optimizer.lr": float(f"{rate:.2g}"), "training.steps": steps, "training.max_length": max_length}
    recipe = validate(FinetuneRecipe, reduce(with_overrides, (fitted, defaults or {}, changes), shipped))
    if recipe.training.keep_best:
        raise UserError("A student is scored only at the end of its training. Leave out training.keep_best.")
    return recipe
