"""The student of `distill` and `adapt`: a model that the user names, or a size to make from the teacher."""

import math
import random
from collections.abc import Sequence
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np

from hf_bert_repro.errors import UserError
from hf_bert_repro.locate import StrPath
from hf_bert_repro.recipe.base import Overrides, flatten, read_recipe, recipe_names, validate, with_overrides
from hf_bert_repro.recipe.finetune import FinetuneRecipe
from hf_bert_repro.runs.pretraining import RecipeRequest
from hf_bert_repro.runs.stored import StoredModel
from hf_bert_repro.runs.teacher_choice import check_language
from hf_bert_repro.tasks.examples import Example

REMEDY = "a longer --time-budget or a larger --student"
_PASSES = 10  # over the text, in pre-training
_TOKENS_A_STEP, _BYTES_A_TOKEN = 2048, 4
_FEWEST_BYTES = 2000
_FEWEST_STEPS, _RECIPE_WIDTH = 600, 192


def is_size(student: StrPath) -> bool:
    """A pre-training recipe's name or file, as opposed to a model."""
    return student in recipe_names("pretrain") or Path(student).suffix in (".yaml", ".yml")


def width_of(student: StrPath) -> int:
    """That a teacher must have in order to make it."""
    return RecipeRequest(student, {}, None, True, False, taught=True).draft.model.hidden_size if is_size(student) else 0


def check_student(student: StrPath, teacher: StoredModel, examples: Sequence[Example]) -> None:
    """Before any work is done."""
    if is_size(student):
        if sum(len(example.prose.encode()) for example in examples[:_FEWEST_BYTES]) < _FEWEST_BYTES:
            raise UserError(
                "There is too little text to make a student from. Add some with --unlabelled, or name a model that "
                "exists, as in --student google/bert_uncased_L-2_H-128_A-2."
            )
        if (width := width_of(student)) > teacher.config.hidden_size:
            raise UserError(
                f"The width of {teacher.name}, {teacher.config.hidden_size}, is below the student's {width}. "
                "Choose a wider --teacher, or a smaller or a named --student."
            )
    elif not Path(student).exists() and "/" not in str(student):
        raise UserError(f"There is no student {student}. Name a size such as tiny or mini, a folder, or owner/name.")
    else:
        check_language(student, StoredModel(student, teacher.allow_pickle).tokenizer(), examples, "text", "--student")


def best_first(labelled: Sequence[Example], unlabelled: Sequence[Example]) -> list[Example]:
    """A teacher that cannot read everything should read the task's own rows, and a fair sample if not all of those."""
    return [*random.Random(0).sample(labelled, len(labelled)), *unlabelled]


def pretraining_of(
    student: StrPath, teacher: StoredModel, examples: Sequence[Example], *, pairs: bool, seconds: float
) -> dict[str, Any]:
    """The arguments of `pretrain` that make a student on the first of these examples, in rows like the task's own."""
    texts = [example.prose for example in examples]
    tokens = np.mean([len(text.encode()) for text in texts]) / _BYTES_A_TOKEN + 2
    length = min(128, teacher.config.max_position_embeddings)
    changes = {
        "objective.next_sentence": pairs and teacher.config.type_vocab_size > 1,
        "objective.short_rate": 0,
        "teacher.shuffle": False,
        "training.max_length": length,
        "training.batch_size": int(np.clip(_TOKENS_A_STEP / min(tokens, length), 16, 64)),
        "training.time_limit": seconds,
    }
    if not flatten(read_recipe(student, "pretrain")).keys() & {"training.steps", "training.epochs"}:
        changes["training.epochs"] = _PASSES
    corpus = [{"text": text} for text in texts]
    arguments = {"corpus": corpus, "recipe": student, "teacher": teacher.name, "allow_pickle": teacher.allow_pickle}
    return arguments | {"overrides": changes}


def distilling_recipe(changes: Overrides, *, width: int, max_length: int, examples: int = 0) -> FinetuneRecipe:
    shipped = read_recipe("distill", "finetune")
    training, rate = shipped["training"], shipped["optimizer"]["lr"] * min(1, _RECIPE_WIDTH / width) ** 1.5
    steps = max(_FEWEST_STEPS, math.ceil(training["epochs"] * examples / training["batch_size"]))
    fitted = {"optimizer.lr": float(f"{rate:.2g}"), "training.steps": steps, "training.max_length": max_length}
    recipe = validate(FinetuneRecipe, reduce(with_overrides, (fitted, changes), shipped))
    if recipe.training.keep_best:
        raise UserError("A student is scored only at the end of its training. Leave out training.keep_best.")
    return recipe
