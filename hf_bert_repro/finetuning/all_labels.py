"""Train the final model on every label, once a model without some of them has been scored and calibrated."""

from dataclasses import replace

from hf_bert_repro.console import say, without_notices
from hf_bert_repro.finetuning.assessment import LEARNT, TEMPERATURE
from hf_bert_repro.finetuning.fit import EncodedTask, Encoder, RecipeFor, encode_labels, fit
from hf_bert_repro.finetuning.folds import unwatched
from hf_bert_repro.inference.stored import StoredModel
from hf_bert_repro.recipe.finetune import FinetuneRecipe
from hf_bert_repro.record import finite
from hf_bert_repro.runs.result import TrainedModel
from hf_bert_repro.runs.run import Run
from hf_bert_repro.tasks.encoding.calibration import Calibrated
from hf_bert_repro.tasks.training_data import TrainingData

FINAL_SHARE = 0.55  # of `finetune`'s time, if it is limited


def calibrated_like(scored: TrainedModel, encode: Encoder = encode_labels) -> Encoder:
    """Return an encoder whose head has the temperature, the thresholds and whatever else was tuned for `scored`."""

    def with_tuning(start: StoredModel, data: TrainingData, recipe: RecipeFor) -> EncodedTask:
        task, tuned = encode(start, data, recipe), scored.model.head().settings
        head = task.head.with_settings(
            task=tuned.task, thresholds=tuned.thresholds, entity_calibration=tuned.entity_calibration
        )
        if isinstance(head, Calibrated):
            head = replace(head, temperature=scored.metrics.get(TEMPERATURE, 1.0))
        return replace(task, head=head, continues=task.continues or start is scored.model)

    return with_tuning


def with_scores_of(scored: TrainedModel, final: TrainedModel, data: TrainingData) -> TrainedModel:
    """Return the model that has learnt every label, with the scores and the predictions of the one that had not."""
    examples = len(data.with_all_labels().train.examples)
    metrics = scored.metrics | {LEARNT: examples}
    counts = {"training examples": examples, "validation examples": int(scored.metrics["examples"])}
    earlier, last = scored.record.data, final.record.data  # only the last may have learnt unlabelled text
    sources = {
        "names": list(dict.fromkeys(earlier.names + last.names)),
        "counts": earlier.counts | last.counts | counts,
    }
    facts = {
        "metrics": finite(metrics),
        "data": earlier.model_copy(update=sources),
        "collapsed": scored.record.collapsed,
    }
    return replace(scored, model=final.model, metrics=metrics, record=final.record.model_copy(update=facts))


def fit_all_labels(start: StoredModel, scored: TrainedModel, data: TrainingData, run: Run) -> TrainedModel:
    """Train `start` as `run` trained `scored`, but on every labelled row."""
    assert isinstance(scored.recipe, FinetuneRecipe)
    whole, training = data.with_all_labels(), scored.recipe.training
    say(f"Training the final model on all {len(whole.train.examples):,} examples.")
    limits = {name: FINAL_SHARE * own for name in ("time_budget", "time_limit") if (own := getattr(training, name))}
    recipe = unwatched(scored.recipe, **limits)
    with without_notices():
        final = fit(start, whole, lambda size: recipe, encode=calibrated_like(scored), run=run.part("final"))
    final.record.seconds += scored.record.seconds
    return with_scores_of(scored, final, data)
