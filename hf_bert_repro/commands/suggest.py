"""`suggest` picks the rows that are most worth labelling next, and suggests a label for each."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hf_bert_repro.console import notice, warn
from hf_bert_repro.devices.choice import on_device
from hf_bert_repro.errors import UserError
from hf_bert_repro.inference.model import Model
from hf_bert_repro.inference.opening import open_model
from hf_bert_repro.io.files import printable
from hf_bert_repro.io.outputs import InputReplacement, replacing_output
from hf_bert_repro.io.tables import Data, local_origin
from hf_bert_repro.io.tables.memory import container
from hf_bert_repro.io.writing import WRITERS
from hf_bert_repro.labelling import class_round, tag_round
from hf_bert_repro.labelling.class_file import ClassesArgument, read_classes
from hf_bert_repro.labelling.label_studio import TASKS_SUFFIX, form_path, is_task_file, write_form, write_tasks
from hf_bert_repro.labelling.output import TableOutput, check_writable
from hf_bert_repro.labelling.rounds import Advice, Request
from hf_bert_repro.labelling.sampling import draw_sample
from hf_bert_repro.labelling.selection import MOST_ROWS
from hf_bert_repro.labelling.sheet import LabelSheet, Origin, is_tagging, read_sheet
from hf_bert_repro.labelling.trend import FEWEST_LABELS
from hf_bert_repro.labelling.vectors import FrozenVectors
from hf_bert_repro.locate import StrPath
from hf_bert_repro.recipe.finetune import DataFlags, DataSettings
from hf_bert_repro.runs.folder import claim_file
from hf_bert_repro.tasks.catalogue import TASKS, Task, find_task
from hf_bert_repro.tasks.data.sources import find_split
from hf_bert_repro.tasks.data.splits import read_split


@on_device
def suggest(
    task: str,
    *,
    data: Data,
    output: StrPath | None = None,
    classes: ClassesArgument | None = None,
    model: StrPath | None = None,
    train: Data | None = None,
    count: int = 50,
    encoder: StrPath | None = None,
    text_column: str | Sequence[str] | None = None,
    pair_column: str | None = None,
    label_column: str | Sequence[str] | None = None,
    label_separator: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    seed: int | None = None,
    allow_pickle: bool = False,
    device: str | None = None,
) -> Any:
    """Choose the `count` rows of `data` with a blank label that are most worth labelling, for `classify` or `ner`.

        chosen = suggest("classify", data=frame, classes=["billing", "login", "bug"], count=50)

    With `output` (.csv, .tsv, .xlsx, .parquet or .jsonl), writes all of `data` there with those rows first and a
    suggestion beside each, and returns a summary. A .json file gets Label Studio's tasks. `output` may be `data`
    itself, which is then kept as a backup. With no `output`, returns the chosen rows: for a DataFrame, a DataFrame with
    its index and the summary in `attrs`, and otherwise a list of dicts.

    It learns from the labels in `data` and `train`, from the names in `classes` and from `model`, and needs none of
    them. `encoder` gives the frozen vectors; by default it is a small public model for the texts' language.
    """
    spec, origin = _checked_task(task, count, seed), local_origin(data)
    target, in_place = (None, None) if output is None else _claim(output, origin, train, classes)
    listed = None if classes is None else read_classes(classes, encoding)
    opened = None if model is None else _open(model, spec, allow_pickle)
    given = DataFlags(text_column, pair_column, label_column, label_separator, encoding, sheet).settings()
    known = opened.settings(opened.task).data if opened else DataSettings()
    table = read_sheet(spec, origin, given, known, listed)
    if target:
        check_writable(table, target, in_place is not None)
        if target.suffix.lower() == TASKS_SUFFIX and not is_task_file(table):
            claim_file(form_path(target), [origin])

    labelled = [example for example in table.examples if example.gold is not None]
    if train is not None:
        for name, sources in find_split(spec, train, "train").items():
            settings = given.model_copy(update={"skip_unlabelled": True})
            labelled += read_split(spec, name, sources, settings, known).require_labels().examples
    if is_tagging(spec):
        counts, limits, advise = tag_round.type_counts(labelled), tag_round.LIMITS, tag_round.advise_on_tags
    else:
        counts, limits, advise = class_round.label_counts(labelled), class_round.LIMITS, class_round.advise_on_classes
    listed = listed and listed.checked_against(counts, table.name, may_grow=True)
    sample = draw_sample(table.examples, labelled, limits, 2 * count)
    if not sample.candidates:
        raise UserError(
            f"Every text of {table.name} already has a label, in {' and '.join(map(repr, table.label_columns))}, so "
            "there is nothing to choose. Give this file as --train and unlabelled texts as --data or, to start a new "
            "column, name it with --label-column."
        )
    if len(sample.candidates) < sample.left:
        notice(f"Choosing from a random {len(sample.candidates):,} of the {sample.left:,} unlabelled texts.")
    pool = [table.examples[number] for number in sample.candidates]
    vectors = FrozenVectors(encoder, sample.examples, allow_pickle)
    advice = advise(Request(pool, sample.labelled, sample.is_random, listed, opened, vectors, count, seed or 0))

    notice(advice.report or f"The score is unknown: an estimate needs {FEWEST_LABELS} rows with one label each.")
    chosen = {sample.candidates[suggestion.place]: suggestion for suggestion in advice.suggestions}
    written = TableOutput(table, chosen, advice, is_tagging(spec))
    summary = {"chosen": len(chosen), "labelled": len(labelled), "unlabelled": sample.left, **advice.summary}
    if target is None:
        return _chosen_rows(data, written, summary)
    replacing = in_place or replacing_output
    if target.suffix.lower() != TASKS_SUFFIX:
        written.write(target, replacing)
    else:
        write_tasks(target, table, chosen, advice, is_tagging(spec), replacing)
    _tell_next_step(spec, written, target, advice)
    backup = {"backup": printable(in_place.backup)} if in_place else {}
    return {"output": printable(target), **backup, **summary}


def _checked_task(task: str, count: int, seed: int | None) -> Task:
    spec = find_task(task)
    if not is_tagging(spec) and spec is not TASKS["classify"]:
        raise UserError(f"`suggest` takes the task classify or ner, but got {task!r}.")
    if not 1 <= count <= MOST_ROWS:
        raise UserError(f"--count must be from 1 to {MOST_ROWS:,}, but is {count}. Small rounds choose best.")
    if seed is not None and seed < 0:
        raise UserError(f"--seed must not be negative, but is {seed}.")
    return spec


def _claim(output: StrPath, origin: Origin, *others: object) -> tuple[Path, InputReplacement | None]:
    path = Path(output).expanduser()
    if path.suffix.lower() not in (*WRITERS, TASKS_SUFFIX):
        raise UserError(f"--output must end in one of {', '.join(WRITERS)} or {TASKS_SUFFIX}, but is {output}.")
    if not (isinstance(origin, Path) and origin.is_file() and path.exists() and path.samefile(origin)):
        inputs = [Path(each).expanduser() for each in others if isinstance(each, str | Path)]
        return claim_file(path, inputs), None
    path = path.resolve() if path.is_symlink() else path
    if any(path.with_name(name).exists() for name in (f"~${path.name}", f".~lock.{path.name}#")):
        warn(
            f"{path} seems to be open in a spreadsheet program. Close it without saving, and open it again afterwards."
        )
    return path, InputReplacement(path)


def _open(name: StrPath, task: Task, allow_pickle: bool) -> Model:
    model = open_model(name, allow_pickle)
    model.task_like(task)
    return model


def _chosen_rows(data: Any, written: TableOutput, summary: dict[str, Any]) -> Any:
    rows, suggestions = list(written.cells), list(written.cells.values())
    if container(data) not in ("DataFrame", "Series") or written.sheet.table is None:
        return [written.sheet.rows[row] | {written.suggested: cell} for row, cell in written.cells.items()]
    import pandas

    frame = pandas.DataFrame(data).iloc[rows].copy()
    frame[written.suggested] = pandas.Series(suggestions, index=frame.index)
    frame.attrs = frame.attrs | summary
    return frame


def _tell_next_step(task: Task, written: TableOutput, target: Path, advice: Advice) -> None:
    table: LabelSheet = written.sheet
    count, name = len(written.cells), shlex.quote(str(target))
    if target.suffix.lower() == TASKS_SUFFIX:
        form = ""
        if not is_task_file(table):
            write_form(form_path(target), advice, written.tagging, table.examples[0].text_pair is not None)
            form = f", with the labelling configuration in {form_path(target)}"
        notice(
            f"Import {target} into a new project of Label Studio{form}, and label its first {count:,} tasks. "
            "Export all the tasks as JSON, and give that file to `suggest` as --data or to `adapt` as --train."
        )
        return
    labels = [written.names[column] for column in table.label_columns]
    flags = "".join(
        f" --label-column {shlex.quote(each)}" for each in labels if each not in ("label", "entities", "tags")
    )
    notice(
        f"Fill in {' and '.join(map(repr, labels))} for the first {count:,} rows of {target}. A suggestion is "
        f"not a label until you enter it there. Then repeat this command with --data {name} --output {name}{flags}, "
        f"or run `adapt {task.name}` with --train {name}{flags}."
    )
