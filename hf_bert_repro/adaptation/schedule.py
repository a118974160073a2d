"""Share the budget out among the stages of `adapt`, and say what they will do."""

import math

from hf_bert_repro.adaptation.job import AdaptJob
from hf_bert_repro.adaptation.smaller_teacher import CutModel
from hf_bert_repro.console import notice, warn
from hf_bert_repro.distillation.plan import FINAL
from hf_bert_repro.distillation.students import (
    NANO,
)
from hf_bert_repro.progress import duration
from hf_bert_repro.record import RunRecord
from hf_bert_repro.runs.output import TEACHER
from hf_bert_repro.training.budget import Workload

# The most that each stage takes of the time that is left when it starts. One that ends early leaves more to the rest.
_SHARES = {TEACHER: 0.4, "student": 0.4, "direct": 0.15, "distilled": 0.97}
_LAST_SHARE = 0.9
# A run that ends on all labels keeps this much of the time that the teacher leaves, or what the teacher would need.
_LEAST_RESERVE, _MOST_RESERVE = 0.25, 0.7
_LEAST_FURTHER = 0.4  # of the planned steps, in which a model that goes on learns the held-out rows
_FINAL_OVERHEAD = 1.2  # for its further rows, and for loading and saving


def stage_shares(job: AdaptJob) -> dict[str, float]:
    """Return each stage's share, in order. With little text the teacher is likely to be kept, so it may take longer."""
    shares = dict(_SHARES)
    if job.judged or job.data.whole:
        shares["distilled"] = _LAST_SHARE  # the rest is for judging
    if job.from_embeddings:
        shares |= {"student": 0.02, "direct": 0.04}
        if job.student and job.student.name != NANO:
            shares |= {NANO: 0.75 if job.is_auto else 0.6, "distilled": shares.pop("distilled")}
    elif job.is_auto and not job.judged:
        shares |= {TEACHER: 0.7} | ({} if job.has_text else {"direct": _LAST_SHARE})
    if not job.has_labels:
        del shares["direct"]
    if job.obstacle:
        shares = {TEACHER: _LAST_SHARE}
    if job.data.whole:
        # A student of single texts learns corrected labels, and may pass its teacher. Any other ends about level.
        shares |= {TEACHER: 0.3 if job.from_embeddings and not job.obstacle else 0.42, FINAL: _LAST_SHARE}
    return shares


def final_steps(scored: RunRecord) -> int:
    """Return about the steps of the last stage: a whole run or, after one that was cut short, the rest of it."""
    if scored.planned_steps is None:
        return scored.steps
    return max(scored.planned_steps - scored.steps, math.ceil(_LEAST_FURTHER * scored.planned_steps))


def final_reserve(job: AdaptJob, teacher: RunRecord, workload: Workload, left: float) -> float:
    """Return the seconds to keep for the last stage. If the teacher may be kept, it must have time to train again."""
    folds, fold_steps = workload.folds or (0, 0)
    one_step = teacher.seconds / (teacher.steps + folds * fold_steps)
    needed = _FINAL_OVERHEAD * one_step * final_steps(teacher) if job.is_auto else 0
    return min(max(needed, _LEAST_RESERVE * left), _MOST_RESERVE * left)


def announce(job: AdaptJob, reason: str, seconds: float) -> dict[str, float]:
    """Say what will be done, and return the seconds of each stage if every one takes all that it may."""
    notice(f"Teacher: {job.teacher.name} ({reason}).")
    if isinstance(job.teacher, CutModel):
        notice("Its vocabulary is cut to the scripts of your text. To keep every script, name it with --teacher.")
    notice(f"Plan, for {duration(seconds)} at most:")
    shares, doing, plan = stage_shares(job), _descriptions(job), dict[str, float]()
    for number, stage in enumerate(filter(doing.__contains__, shares), 1):
        left = seconds - sum(plan.values())
        if job.data.whole and stage not in (TEACHER, FINAL):
            left -= _LEAST_RESERVE * (seconds - plan[f"seconds/{TEACHER}"])
        plan[f"seconds/{stage}"] = share = round(shares[stage] * left)
        notice(f"  {number}. {doing[stage]} ({duration(share)}).")
    if job.obstacle:
        notice(f"The tuned teacher will be the result. {job.obstacle}")
    elif job.is_auto:
        notice("The smallest model that is about as good as the best is kept, which may be the teacher.")
    elif not job.unlabelled:
        warn("There is no unlabelled text, so the student will be weaker. See --unlabelled.")
    if not job.data.validation and job.has_labels:
        warn("No rows are held out, so no model can be scored.")
    return plan


def _descriptions(job: AdaptJob) -> dict[str, str]:
    doing = {TEACHER: f"Tune the teacher on {len(job.data.train.examples):,} labelled examples"}
    if not job.has_labels:
        doing[TEACHER] = "Label text by the names of the classes, and tune the teacher on that"
    if job.data.whole:
        doing[TEACHER] += ", and cross-validate it"
        doing[FINAL] = f"Train the model that is kept on all {len(job.data.whole.examples):,} labels"
    if (student := job.student) is None:
        return doing
    if student.model is None:
        source = "embeddings" if job.from_embeddings else "features on the text"
        doing["student"] = f"Make a {student.name} student from the teacher's {source}"
    doing["direct"] = f"Tune {student.name if student.model else 'it'} on the labels alone, as the score to beat"
    if job.has_text:
        text = f"up to {len(job.unlabelled):,} examples" if job.unlabelled else "made-up texts"
        doing["distilled"] = f"Label {text} with the teacher, and distil"
        if NANO in stage_shares(job):
            doing[NANO] = f"{doing['distilled']} into one layer"
            doing["distilled"] = (
                f"Grow that into the {student.name} student{', if it falls short' if job.is_auto else ''}"
            )
    return doing
