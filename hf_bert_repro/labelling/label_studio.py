"""Write a round as Label Studio's tasks: the chosen rows first, with predictions, and the labels as annotations."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from xml.sax.saxutils import quoteattr

from hf_bert_repro.io.outputs import Replacing, replacing_output
from hf_bert_repro.io.tables import open_table
from hf_bert_repro.io.writing.spool import as_cell, as_text
from hf_bert_repro.labelling.rounds import Advice, Suggestion
from hf_bert_repro.labelling.sheet import LabelSheet
from hf_bert_repro.labelling.words import spans_of, words_of

TASKS_SUFFIX = ".json"

_MODEL_VERSION = "bert-repro suggest"
_Json = dict[str, Any]


def is_task_file(sheet: LabelSheet) -> bool:
    facts = sheet.table.describe() if sheet.table else {}
    return facts.get("tool") == "Label Studio" and facts["format"] in ("json", "jsonl")


def form_path(target: Path) -> Path:
    return target.with_suffix(".xml")


def write_tasks(
    target: Path,
    sheet: LabelSheet,
    chosen: Mapping[int, Suggestion],
    advice: Advice,
    tagging: bool,
    replacing: Replacing,
) -> None:
    """Write every row as a task. `chosen` goes by the examples' numbers. An export keeps all that its tasks had."""
    if is_task_file(sheet):
        tasks = [row.values for row in open_table(Path(sheet.name), encoding=sheet.settings.encoding)]
        tasks = [{key: value for key, value in tasks[row].items() if value is not None} for row in sheet.row_numbers]
        results = (part for task in tasks for each in task.get("annotations", ()) for part in each.get("result", ()))
        shown = next((part["to_name"] for part in results if "to_name" in part), "text")
        names = {"from_name": sheet.label_columns[0] if sheet.label_columns[0] in sheet.columns else "label"}
        names["to_name"] = shown
    else:
        names = {"from_name": "label", "to_name": "text"}
        tasks = list(_new_tasks(sheet, names, tagging))
    for number, task in enumerate(tasks):
        others = task.get("predictions", ())
        task["predictions"] = [p for p in others if isinstance(p, dict) and p.get("model_version") != _MODEL_VERSION]
        if (suggestion := chosen.get(number)) and suggestion.label is not None:
            result = _result(suggestion.label, names, tagging)
            task["predictions"].insert(
                0, {"model_version": _MODEL_VERSION, "score": suggestion.score, "result": result}
            )
    order = [*chosen, *(number for number in range(len(tasks)) if number not in chosen)]
    with replacing(target) as draft, draft.open("w", encoding="utf-8") as file:
        for place, number in enumerate(order):
            file.write(
                (",\n" if place else "[\n") + json.dumps(as_cell(tasks[number]), ensure_ascii=False, default=as_text)
            )
        file.write("\n]\n")


def write_form(target: Path, advice: Advice, tagging: bool, has_pairs: bool) -> None:
    """Write the labelling configuration that the tasks' predictions refer to."""
    control, option = ("Labels", "Label") if tagging else ("Choices", "Choice")
    how_many = "" if tagging else f' choice="{"multiple" if advice.multi_label else "single"}"'
    lines = ["<View>", '  <Text name="text" value="$text"/>']
    if has_pairs:
        lines.append('  <Text name="text_pair" value="$text_pair"/>')
    lines.append(f'  <{control} name="label" toName="text"{how_many}>')
    lines += [f"    <{option} value={quoteattr(name)}/>" for name in advice.names]
    with replacing_output(target) as draft:
        draft.write_text("\n".join([*lines, f"  </{control}>", "</View>", ""]), encoding="utf-8")


def _new_tasks(sheet: LabelSheet, names: _Json, tagging: bool) -> Iterator[_Json]:
    left_out = {*sheet.text_columns, *sheet.label_columns, "text", "label"}
    for example, row in zip(sheet.examples, sheet.row_numbers, strict=True):
        data = {"text": words_of(example).laid_out()[0] if tagging else example.text}
        if example.text_pair is not None:
            data["text_pair"] = example.text_pair
        cells = sheet.rows[row].items()
        data |= {key: cell for key, cell in cells if key not in left_out and not key.startswith("suggested_")}
        annotations = []
        if example.gold is not None:
            label = spans_of(example, example.gold) if tagging else example.gold
            annotations.append({"result": _result(label, names, tagging)})
        yield {"data": data, "annotations": annotations}


def _result(label: Any, names: _Json, tagging: bool) -> list[_Json]:
    if not tagging:
        return [{**names, "type": "choices", "value": {"choices": [label] if isinstance(label, str) else list(label)}}]
    values = ({key: span[key] for key in ("start", "end", "text")} | {"labels": [span["label"]]} for span in label)
    return [{**names, "type": "labels", "value": value} for value in values]
