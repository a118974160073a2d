"""List the kinds of task and the tasks by name, with each task's kind, data and metrics."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pkgutil import resolve_name
from typing import Any

from hf_bert_repro.errors import UserError

# Each is imported on first use, because `--help` lists the tasks and must not wait for NumPy.
KINDS = {
    "classes": "hf_bert_repro.tasks.classes:Classes",
    "numbers": "hf_bert_repro.tasks.numbers:Numbers",
    "tags": "hf_bert_repro.tasks.tags:Tags",
    "answers": "hf_bert_repro.tasks.answers:Answers",
    "choices": "hf_bert_repro.tasks.choices:MultipleChoice",
}


@cache
def find_kind(name: str) -> Any:
    """Return the `Kind` of this name. Each layer that calls this says what it needs of one."""
    if name not in KINDS:
        raise LookupError(f"There is no kind of task {name!r}. The kinds are: {', '.join(KINDS)}.")
    return resolve_name(KINDS[name])()


@dataclass(frozen=True)
class Task:
    name: str
    kind_name: str
    recipe: str
    # The rest describes a benchmark, up to `allows_no_answer`. A task on the user's own data leaves it out.
    family: str | None = None  # names the folder that a download has, and the group of tasks that `sweep` takes
    metrics: tuple[str, ...] = ()  # the official ones; otherwise all that suit the kind
    languages: tuple[str, ...] = ()
    hub_id: str | None = None
    hub_config: str | None = None
    labels: tuple[str, ...] = ()  # in the order that the files' numbers refer to
    texts: tuple[tuple[str, ...], ...] = ()  # the text columns: in the official files, then on the Hub
    label_columns: tuple[str, ...] = ()  # if there are any, no other column is taken for the label
    headerless_columns: tuple[str, ...] = ()  # the roles of the columns, where the official files have no header
    file_hint: str | None = None  # tells the files apart where both versions of SQuAD share a folder
    truncates: bool = False  # whether a long text is cut, as in the paper, where others are read in windows
    standardises: bool = True  # whether numbers are learnt in standard units, where the paper learns them as they are
    allows_no_answer: bool = False
    allows_several_labels: bool = False

    @property
    def is_benchmark(self) -> bool:
        return self.family is not None


def _glue(
    name: str, metrics: str, labels: str, *texts: tuple[str, ...], label: str = "label", headerless: str = ""
) -> Task:
    return Task(
        name,
        kind_name="classes" if labels else "numbers",
        recipe="glue",
        family="glue",
        languages=("en",),
        truncates=True,
        standardises=False,
        headerless_columns=tuple(headerless.split()),
        metrics=tuple(metrics.split()),
        hub_id="nyu-mll/glue",
        hub_config=name,
        labels=tuple(labels.split()),
        texts=texts,
        label_columns=(label, "label"),
    )


_PAIR = ("sentence1", "sentence2")
TASKS = {
    task.name: task
    for task in (
        _glue(
            "cola",
            "matthews_correlation accuracy",
            "unacceptable acceptable",
            ("sentence",),
            headerless="source label mark text",
        ),
        _glue("sst2", "accuracy", "negative positive", ("sentence",)),
        _glue("mrpc", "accuracy f1", "not_equivalent equivalent", ("#1 String", "#2 String"), _PAIR, label="Quality"),
        _glue("stsb", "pearson spearmanr", "", _PAIR, label="score"),
        _glue("qqp", "accuracy f1", "not_duplicate duplicate", ("question1", "question2"), label="is_duplicate"),
        _glue(
            "mnli", "accuracy", "entailment neutral contradiction", _PAIR, ("premise", "hypothesis"), label="gold_label"
        ),
        _glue("qnli", "accuracy", "entailment not_entailment", ("question", "sentence")),
        _glue("rte", "accuracy", "entailment not_entailment", _PAIR),
        _glue("wnli", "accuracy", "not_entailment entailment", _PAIR),
        Task("squad", "answers", "squad", family="squad", hub_id="rajpurkar/squad", file_hint="v1.1"),
        Task(
            "squad_v2",
            "answers",
            "squad_v2",
            family="squad",
            hub_id="rajpurkar/squad_v2",
            file_hint="v2.0",
            allows_no_answer=True,
        ),
        Task("swag", "choices", "swag", family="swag", hub_id="allenai/swag", hub_config="regular"),
        Task("ner", "tags", "ner"),
        Task("classify", "classes", "table", allows_several_labels=True),
        Task("regress", "numbers", "table"),
    )
}


def squeeze(name: str) -> str:
    """Strip a name of case, spaces and punctuation, so that `SST-2` finds `sst2` and `Not entailment` its label."""
    return "".join(filter(str.isalnum, name)).casefold()


def find_tasks(names: Iterable[str]) -> list[Task]:
    """Return the named tasks, each once. The name `glue` stands for all nine of GLUE's."""
    glue = [task for task in TASKS.values() if task.family == "glue"]
    return list(
        dict.fromkeys(task for name in names for task in (glue if squeeze(name) == "glue" else [find_task(name)]))
    )


def find_task(name: str) -> Task:
    for task in TASKS.values():
        if squeeze(task.name) == squeeze(name):
            return task
    close = difflib.get_close_matches(name.lower(), TASKS, n=1)
    guess = f" Did you mean {close[0]}?" if close else ""
    raise UserError(f"There is no task {name!r}.{guess} The tasks are: {', '.join(TASKS)}.")
