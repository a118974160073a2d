"""A release's exports, audits, and unfinished predictions and embeddings open whole."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.promises.comparing import CLOSE, assert_use_is_unchanged, read_lines
from tests.promises.recorded import each_entry, each_release, read_json
from tests.support.records import assert_holds

pytestmark = pytest.mark.usefixtures("stored")

MARK = 0.125  # put among saved results, where no new pass through the model would give it


def read_rows(path):
    return read_lines(path) if path.endswith(".jsonl") else pd.read_csv(path).to_dict("records")


@each_entry("expected.json", "exports")
def test_an_export_is_used_as_before(release, name, case, run):
    assert_use_is_unchanged(name, case, run)
    assert_holds(run(case["evaluate"]["command"]), case["evaluate"]["printed"], CLOSE)


@each_release("expected.json", "audit")
def test_a_model_still_knows_the_rows_that_it_was_trained_on(release, case, run):
    [scores] = run(case["command"].replace("--output audit", "--output again"))
    assert (scores["examples"], scores["all/examples"]) == (24, 36)
    assert_holds([scores], case["printed"], CLOSE)


@each_release("expected.json", "audit")
def test_an_audit_is_repeated_in_its_folder(release, case, run):
    Path("audit/notes.txt").write_text("Mine.")
    listed = [name for name in read_json("audit/audit.json")["files"] if Path("audit", name).exists()]
    Path("audit/audit.html").write_text("Old.")

    assert_holds(run(case["command"]), case["printed"], CLOSE)

    assert Path("audit/notes.txt").read_text() == "Mine."
    assert Path("audit/audit.html").read_bytes() != b"Old."
    assert [name for name in listed if not Path("audit", name).exists()] == []


@each_entry("expected.json", "predictions")
def test_a_stopped_prediction_keeps_the_rows_that_it_has(release, name, case, run):
    journal = Path(f".{name}.resume")
    [chunk], (first, *others) = read_lines(journal), read_rows(case["ending"])
    assert 0 < len(chunk["predictions"]) <= len(others)
    chunk["predictions"][0]["score"] = MARK
    journal.write_text(json.dumps(chunk) + "\n")

    assert_holds(run(case["command"]), case["printed"])

    assert_holds(read_rows(name), [first | {"score": MARK}, *others], CLOSE)
    assert not journal.exists()


@each_entry("expected.json", "embeddings")
def test_a_stopped_embedding_keeps_the_vectors_that_it_has(release, name, case, run):
    journal, expected = Path(f".{name}.resume"), np.load(case["ending"])
    [chunk] = journal.glob("chunks/*")
    with chunk.open("rb") as file:
        title, vectors = file.readline(), np.load(file)
    assert 0 < len(vectors) < len(expected)
    vectors[0] = expected[0] = MARK
    with chunk.open("wb") as file:
        file.write(title)
        np.save(file, vectors)

    assert_holds(run(case["command"]), case["printed"])

    np.testing.assert_allclose(np.load(name), expected, atol=CLOSE)
    assert not journal.exists()
