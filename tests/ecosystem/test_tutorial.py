"""Run the commands of docs/tutorial.md in their order, and check what the page says of them."""

import json
import shlex
import shutil
from pathlib import Path

import openpyxl
import pytest
from markdown_it import MarkdownIt

CHECKOUT = Path(__file__).parents[2]
LABELS = {"billing", "delivery", "account", "returns"}
# A small teacher and student, and few steps, keep `adapt` to seconds. The other commands run as they are written.
TINY = "google/bert_uncased_L-2_H-128_A-2"
CHEAPER = ("--teacher", TINY, "--student", TINY, "--set", "training.steps=4")


@pytest.mark.slow
@pytest.mark.draws
def test_the_tutorial(cli, tmp_path, monkeypatch):
    shutil.copytree(CHECKOUT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    results, messages, names = {}, {}, {}
    for block in MarkdownIt().parse((CHECKOUT / "docs/tutorial.md").read_text(encoding="utf-8")):
        if block.info == "python":
            exec(block.content, names)
        elif block.info == "sh":
            program, command, *arguments = shlex.split(block.content)
            code, out, messages[command] = cli(command, *arguments, *(CHEAPER if command == "adapt" else ()))
            assert (program, code) == ("bert-repro", 0), messages[command]
            results[command] = json.loads(out)

    assert list(results) == ["inspect", "adapt", "audit", "predict", "export", "publish"]
    assert (results["inspect"]["labels"], results["inspect"]["unlabelled"]) == (dict.fromkeys(LABELS, 15), 100)
    assert "Tune the teacher on 54 labelled examples" in messages["adapt"]
    assert "trained on all of these rows" in messages["audit"]
    assert results["adapt"]["stage/teacher/examples"] == 60
    assert results["audit"]["accuracy"] == results["export"]["source_score"]
    for path in (
        "tickets/stages.png",
        "tickets/confusion.png",
        "tickets-audit/audit.html",
        "tickets-private/teacher/config.json",
    ):
        assert Path("runs", path).is_file()
    header, *rows = openpyxl.load_workbook("labelled.xlsx").active.values
    assert (header, len(rows)) == (
        ("text", "label", "predicted_label", "predicted_score", "predicted_scope_score", "predicted_in_scope"),
        160,
    )
    assert {row[2] for row in rows} | {names["prediction"]["label"]} <= LABELS
    assert json.loads(cli("inspect", "classify", "labelled.xlsx")[1])["unlabelled"] == 100
    assert "model.safetensors" in results["publish"]["files"]
