"""Decide how much cross-validation a run can afford. A whole fold costs about as much as the run itself."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

from transformers import PreTrainedModel

from hf_bert_repro.console import say
from hf_bert_repro.recipe.finetune import FinetuneRecipe
from hf_bert_repro.runs.run import Run
from hf_bert_repro.tasks.encoding.calibration import FEWEST_EXAMPLES
from hf_bert_repro.tasks.training_data import Fold, TrainingData

_MOST_OPERATIONS = 2e13  # of all the further folds of a run with no time limit; a few minutes on a CPU
# Where whole folds do not fit, they take fewer steps, down to this share. A slightly low score on many rows says more
# than a fair one on a handful.
_LEAST_LENGTH = 0.25
_FEW_HELD_OUT = 40


@contextmanager
def keeping_time_for_folds(data: TrainingData, recipe: FinetuneRecipe, run: Run) -> Iterator[None]:
    """Keep half of a time limit from the first run, if its held-out rows are too few to score or calibrate by."""
    are_few = data.whole is not None and len(data.validation[0].examples) < _FEW_HELD_OUT
    reserved = run.reserved
    if are_few and recipe.training.time_limit:
        run.reserved += (recipe.training.time_limit - reserved) / 2
    yield
    run.reserved = reserved


def affordable_folds(
    data: TrainingData, network: PreTrainedModel, recipe: FinetuneRecipe, run: Run
) -> Iterator[tuple[Fold, FinetuneRecipe]]:
    """Yield each fold to train after the hold-out, on which `run` has just trained, with its settings."""
    folds, planned, progress = data.folds()[1:], run.budget.workload, run.progress
    if not folds or recipe.training.time_budget:  # such a run has used all its time
        return
    if planned:
        count, steps = planned.folds or (0, 1)
        if (limit := recipe.training.time_limit) and not run.budget.is_exact:  # the machine may be busier than it was
            left = limit * run.budget.slack - (run.seconds_before or 0) - progress.seconds
            count = min(count, max(0, int(left * progress.step / max(steps * progress.seconds, 1e-9))))
    elif limit := recipe.training.time_limit:
        before = run.seconds_before or 0  # for loading the model and fitting its head, as each fold will
        left = limit - run.reserved - before - progress.seconds
        count, steps = _fitting(len(folds), progress.step, left, progress.seconds, min(before, progress.seconds / 3))
    else:
        weights = network.num_parameters() - network.get_input_embeddings().weight.numel()
        count, steps = _fitting(len(folds), progress.step, _MOST_OPERATIONS, 6 * weights * progress.tokens, 0)
        count = max(count, len(data.validation[0].examples) < FEWEST_EXAMPLES)
    run.workload = run.workload.model_copy(update={"folds": (count, steps) if count else None})
    shortened = unwatched(recipe, steps=steps, epochs=None, time_limit=None)
    for number, fold in enumerate(folds[:count], 2):
        say(f"Cross-validating on fold {number} of {count + 1} ({len(fold.held_out.examples):,} examples).")
        yield fold, shortened


def _fitting(wanted: int, steps: int, allowance: float, training: float, overhead: float) -> tuple[int, int]:
    """Return how many folds fit in an allowance, and their steps. A whole one costs `training` and `overhead`."""
    length = min(1, max(_LEAST_LENGTH, (allowance / wanted - overhead) / max(training, 1e-9)))
    count = int(allowance / max(length * training + overhead, 1e-9) + 1e-6)
    return min(wanted, max(0, count)), math.ceil(length * steps)


def unwatched(recipe: FinetuneRecipe, **changes: object) -> FinetuneRecipe:
    """Return the recipe for a further run with no validation and no trackers, with these training settings changed."""
    quiet = {"report_to": (), "keep_best": False, "eval_every": 0.0}
    return recipe.model_copy(update={"training": recipe.training.model_copy(update=quiet | changes)})
