"""`distill`: from a fine-tuned model and unlabelled text to a small model that does its task."""

import math
import time
from collections.abc import Sequence

from accelerate.utils import set_seed

from hf_bert_repro.commands.pretrain import pretrain
from hf_bert_repro.console import hushed, notice
from hf_bert_repro.corpus.documents import corpus_parts
from hf_bert_repro.errors import UserError
from hf_bert_repro.io.disk import remove
from hf_bert_repro.io.tables import Data, data_name
from hf_bert_repro.locate import StrPath, public_name
from hf_bert_repro.objectives.distillation import Distillation
from hf_bert_repro.progress import duration
from hf_bert_repro.recipe.base import Overrides
from hf_bert_repro.recipe.finetune import CONFIG_KEY, DataFlags
from hf_bert_repro.recipe.training import flag_overrides
from hf_bert_repro.record import RunRecord
from hf_bert_repro.runs.corpus_build import digest
from hf_bert_repro.runs.distilling import Course, lesson_flags, lesson_for
from hf_bert_repro.runs.finetuning import load_with_head
from hf_bert_repro.runs.inference import Inference
from hf_bert_repro.runs.labelling import VERSION, Labeller
from hf_bert_repro.runs.stored import StoredModel
from hf_bert_repro.runs.students import REMEDY, best_first, check_student, distilling_recipe, is_size, pretraining_of
from hf_bert_repro.runs.trained_rows import write_trained_rows
from hf_bert_repro.runs.training import RunResult, open_run, stored_result
from hf_bert_repro.runs.validation import Validator
from hf_bert_repro.tasks.splits import Split
from hf_bert_repro.tasks.training_data import TrainingFiles
from hf_bert_repro.tasks.unlabelled import read_unlabelled
from hf_bert_repro.training.int8 import has_fast_int8, quantise
from hf_bert_repro.training.loop import Job

_STUDENT_SHARE, _LABELLING_SHARE = 0.4, 0.5  # at most, of the time that is left when the stage starts
_LABELLED, _SECONDS = "examples labelled", "seconds before training"  # in the run's identity, once training has begun


def distill(
    *,
    teacher: StrPath,
    output: StrPath,
    unlabelled: Data | Sequence[Data] = (),
    train: Data | None = None,
    validation: Data | None = None,
    student: StrPath = "tiny",
    task: str | None = None,
    time_budget: str | float = "10m",
    text_column: str | Sequence[str] | None = None,
    pair_column: str | None = None,
    label_column: str | Sequence[str] | None = None,
    label_separator: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    seed: int | None = None,
    allow_pickle: bool = False,
    overrides: Overrides | None = None,
) -> RunResult:
    """Train a small model to do the task of `teacher`, a fine-tuned BERT. The same call resumes an unfinished run.

    `unlabelled` is what `pretrain` takes as a corpus or, for pairs and questions, tables of them. `train` adds real
    labels. `student` is a model, or a size to make from the teacher. With neither `train` nor `validation`, the
    result's `agreement` is the student's score against the teacher's labels, on examples that were held out.
    `task` is needed only for a teacher from elsewhere whose head does not settle it, such as one for `squad_v2`.
    """
    began, sources = time.monotonic(), corpus_parts(unlabelled)
    changes = {"data.skip_unlabelled": True} | flag_overrides(time_limit=time_budget, seed=seed, overrides=overrides)
    changes |= DataFlags(text_column, pair_column, label_column, label_separator, encoding, sheet).overrides()
    larger, files = StoredModel(teacher, allow_pickle), TrainingFiles(None, train, validation)
    draft = distilling_recipe(changes, width=1, max_length=larger.settings(larger.task).max_length)
    course, budget = Course.read(larger, files, draft.data, task), draft.training.time_limit
    examples = read_unlabelled(sources, course.lesson, course.reading(draft.data), course.labelled)
    if budget is None or not (examples or course.train):
        raise UserError("There is nothing to learn from. Give text with --unlabelled, or labelled rows with --train.")
    texts = best_first(course.train.examples if course.train else (), examples)
    check_student(student, larger, texts)
    course.lesson.head.check((examples or texts)[0])

    with open_run(output, name="distill", training=draft.training, asked=changes) as run:
        runtime, kept, smaller, spent = run.runtime, run.earlier.identity if run.earlier else {}, student, 0.0
        lesson_key = digest([VERSION, larger.fingerprint(), [example.content for example in examples]])[:16]
        identity = {f"{split.name} data": split.fingerprint()[:16] for split in course.labelled}
        identity |= {
            "teacher and unlabelled text": lesson_key,
            "task": course.task.name,
            "student's name": public_name(student),
        }
        run.require_same(run.resumed(draft), kept | identity)
        if run.already_finished:
            notice(f"The run in {run.folder} is already finished.")
            return stored_result(run.folder)

        if is_size(student):
            notice(f"Making a {student} student from the teacher's features.")
            pairs, seconds = not course.lesson.reads_prose, _STUDENT_SHARE * budget
            with hushed():
                arguments = pretraining_of(student, larger, texts, pairs=pairs, seconds=seconds)
                smaller = pretrain(**arguments, seed=seed, output=run.folder / "stages/student").folder
            spent = RunRecord.require(run.folder / "stages/student").seconds
        base = StoredModel(smaller, allow_pickle)
        fit = {"width": base.config.hidden_size}
        fit["max_length"] = min(draft.training.max_length, base.config.max_position_embeddings)
        identity["student"] = base.fingerprint()

        network = larger.network()
        if runtime.precision == "fp32" and has_fast_int8(runtime.device):
            quantise(network.bert.encoder)
        labeller, folder = Labeller(network, course.lesson, runtime), run.folder / "stages/labels"
        most_seconds = math.inf if kept else _LABELLING_SHARE * (budget - spent)
        labels = labeller.label_resumably(
            examples[: int(kept.get(_LABELLED, len(examples)))], folder / lesson_key, most_seconds
        )
        labelled = examples[: len(labels.beliefs)]
        if examples:
            notice(
                f"The teacher labelled {len(labelled):,} of {len(examples):,} examples in {duration(labels.seconds)}."
            )
        syllabus = course.plan(labelled, course.smooth(labels, labeller))
        del network, labeller

        settings = run.resumed(distilling_recipe(changes, **fit, examples=len(syllabus.examples)))
        set_seed(settings.training.seed)  # whatever the stages above drew, or skipped on resuming
        head = course.student_head(tokenizer := base.tokenizer(), settings)
        (lesson := lesson_for(course.task, head)).start(syllabus.scored.train)
        objective = Distillation(lesson, syllabus.examples, syllabus.beliefs)
        model = load_with_head(base, head, course.task, settings.variant)
        spent = float(kept.get(_SECONDS) or runtime.gather(max(time.monotonic() - began, spent + labels.seconds))[0])
        job = Job(
            model,
            objective,
            lambda length: objective,
            identity=identity | {_LABELLED: str(len(labelled)), _SECONDS: str(spent)},
            seconds_before=spent,
        )
        metrics = run.train(job, settings)
        if syllabus.scored.validation:
            validator = Validator(Inference(model, head, runtime), syllabus.scored)
            validator.evaluate()
            metrics = validator.assess(remedy=REMEDY) if course.train and course.validation else validator.metrics
            if course.validation:
                runtime.on_main(lambda: validator.write(run.folder))
            else:
                metrics = _as_agreement(metrics, syllabus.scored.validation[0])
        # What the teacher was trained on reaches the student through its labels.
        runtime.on_main(lambda: write_trained_rows(run.folder, course.train.examples if course.train else (), teacher))
        head.finish_training(model)
        setattr(model.config, CONFIG_KEY, head.settings.model_dump(mode="json"))
        names = list(map(data_name, sources))
        result = run.finish(
            model,
            tokenizer,
            metrics,
            task=course.task.name,
            base_model=None if is_size(student) else student,
            teacher=teacher,
            data=course.record(names, len(labelled)),
            command=["distill", *lesson_flags(teacher, student, sources, files, budget)],
        )
        runtime.on_main(lambda: remove(folder))
        return result


def _as_agreement(metrics: dict[str, float], split: Split) -> dict[str, float]:
    """Under other keys than real scores have, since the labels are the teacher's."""
    score, rows = metrics[split.main_metric], len(split.examples)
    shown = f"{split.main_metric} {split.task.kind.to_percent * score:.1f}"
    notice(
        f"Agreement with the teacher: {shown}, on {rows:,} held-out examples. With no labels, its own score is unknown."
    )
    return {"agreement": score} | {f"agreement/{name}": value for name, value in metrics.items()}
